import os
import resource
import signal
import sqlite3
import sys
import threading
from collections import Counter
from contextlib import closing, suppress
from itertools import count

import pytest

from skygauge.archive.exports import export_results
from skygauge.archive.file_state import FileState
from skygauge.archive.store import open_store
from skygauge.core.errors import SkygaugeError, UsageError
from skygauge.core.record import Record
from tests.synthetic.history import read_exported, read_stored
from tests.synthetic.photos import write_test_photos
from tests.synthetic.waiting import wait_until


def stage_file(store, name, statuses=("ok",)):
    records = [Record(source=name, frame=index, status=status) for index, status in enumerate(statuses)]
    list(store.stage_records(FileState(name.encode()), records))


def test_commit_loses_no_record_to_a_signal_at_any_line(tmp_path):
    def commit_with_signal(store, step):
        steps = count()

        def trace(frame, event, _):
            if "skygauge" not in frame.f_code.co_filename and "contextlib" not in frame.f_code.co_filename:
                return None
            if event in ("line", "return") and next(steps) == step:
                signal.raise_signal(signal.SIGINT)
            return trace

        previous_trace = sys.gettrace()
        sys.settrace(trace)
        try:
            store.commit()
        finally:
            sys.settrace(previous_trace)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for step in count():
            with suppress(KeyboardInterrupt), open_store(tmp_path) as store:
                stage_file(store, str(step), ["ok", "ok"])
                commit_with_signal(store, step)
                break  # the commit has fewer steps than `step`

    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert step > 50
    expected = {(str(index), frame): 1 for index in range(step + 1) for frame in (0, 1)}
    assert Counter((record["source"], record["frame"]) for record in read_stored(tmp_path)) == expected


@pytest.mark.parametrize(
    ("stored", "staged", "expected"),
    [
        ("ok ok ok", "error", "ok ok ok"),
        ("ok ok ok", "ok error", "ok ok ok"),
        ("ok ok ok", "ok error ok", "ok ok ok"),
        ("error ok", "error", "error ok"),
        ("too_dark", "error", "too_dark"),
        ("ok error", "ok ok error", "ok ok error"),
        ("ok error", "ok ok", "ok ok"),
        ("ok ok", "no_sky", "no_sky"),
    ],
)
def test_stage_records_never_replaces_a_measurement_with_an_error(tmp_path, stored, staged, expected):
    for statuses in (stored, staged):
        with open_store(tmp_path) as store:
            stage_file(store, "video", statuses.split())
    assert [record["status"] for record in read_stored(tmp_path)] == expected.split()


def test_open_store_writes_and_exports_during_a_half_read_select(tmp_path):
    with open_store(tmp_path) as store:
        stage_file(store, "first", ["ok"] * 3)
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as reader:
        cursor = reader.execute("SELECT * FROM records")
        cursor.fetchone()
        with open_store(tmp_path, lock_timeout_s=0) as store:
            stage_file(store, "second")
            export_results(store)
    assert len(read_exported(tmp_path)) == 4


def test_open_store_gives_up_on_a_writer_after_the_lock_timeout(tmp_path):
    with open_store(tmp_path), closing(sqlite3.connect(tmp_path / "results.sqlite")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(SkygaugeError, match="locked"), open_store(tmp_path, lock_timeout_s=0) as store:
            stage_file(store, "a")


def test_commit_waits_for_another_writer(tmp_path):
    with (
        open_store(tmp_path) as store,
        closing(sqlite3.connect(tmp_path / "results.sqlite", check_same_thread=False)) as writer,
    ):
        writer.execute("BEGIN IMMEDIATE")
        threading.Timer(0.6, writer.rollback).start()
        stage_file(store, "a")
        store.commit()
    assert len(read_stored(tmp_path)) == 1


def test_open_store_reads_from_read_only_media(tmp_path, monkeypatch):
    with open_store(tmp_path) as store:
        stage_file(store, "a")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root ignores permissions
    with open_store(tmp_path, create=False) as store:
        assert [record.source for record in store.iter_records()] == ["a"]
        assert os.listdir(tmp_path) == ["results.sqlite"]


@pytest.mark.parametrize(("pragma", "message"), [("user_version = 3", "Upgrade"), ("application_id = 1", "another")])
def test_open_store_refuses_later_formats_and_other_databases(tmp_path, pragma, message):
    with open_store(tmp_path), closing(sqlite3.connect(tmp_path / "results.sqlite")) as connection:
        connection.execute(f"PRAGMA {pragma}")
    with pytest.raises(UsageError, match=message), open_store(tmp_path):
        pass


def test_select_recent_returns_the_newest_records_first(tmp_path):
    with open_store(tmp_path) as store:
        for name in "bca":
            stage_file(store, name)
        store.commit()
        assert store.select_recent(["source"], 2) == [("a",), ("c",)]


ANALYZE = ("analyze", "in", "--out", "out")


def assert_exported_once(photo_count):
    assert [row["source"] for row in read_exported()] == [f"in/{index:04}.jpg" for index in range(photo_count)]


def test_analyze_resumes_after_a_kill(cli, spawn, tmp_path):
    write_test_photos(tmp_path / "in", 60)
    # The process stalls once its unread JSON fills the pipe, so it is killed with work left.
    process = spawn(*ANALYZE, "--json", pipesize=4096)
    wait_until(lambda: process.stdout.readline() and read_stored())
    process.kill()
    assert process.wait() == -signal.SIGKILL
    stored_count = len(read_stored())
    assert 0 < stored_count < 60
    assert len(cli(*ANALYZE, "--json").lines) == 60 - stored_count
    assert_exported_once(60)


def test_analyze_resumes_after_a_full_disk(cli, spawn, tmp_path):
    write_test_photos(tmp_path / "in", 60)
    process = spawn(*ANALYZE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (90_000,) * 2))
    assert process.wait() == 1
    assert "run again" in process.stderr.read()
    cli(*ANALYZE)
    assert_exported_once(60)


def test_analyze_shares_a_store_with_a_concurrent_run(cli, spawn, tmp_path):
    write_test_photos(tmp_path / "in", 40)
    # The first run stalls on its full pipe with records staged, and commits them after the second has finished.
    process = spawn(*ANALYZE, "--json", pipesize=4096)
    process.stdout.readline()
    assert cli(*ANALYZE, "--json").lines
    assert process.poll() is None
    process.communicate()
    assert process.returncode == 0
    assert_exported_once(40)
