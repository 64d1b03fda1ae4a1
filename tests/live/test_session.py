import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import Mock

import httpx
import numpy as np
import pytest
import watchfiles

from skygauge.live import alerts, storage
from skygauge.live.sources import files
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.camera_file import Camera
from tests.synthetic.cameras import CLEAR, OVERCAST, encode_jpeg, encode_live_jpeg, render_live_frame
from tests.synthetic.waiting import wait_until

YEAR = timedelta(days=365)


def write_frame(path, content, age=timedelta()):
    """Write a file atomically, with an mtime that is `age` in the past."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    partial.write_bytes(content)
    os.utime(partial, (time.time() - age.total_seconds(),) * 2)
    partial.replace(path)


def wait_for_reason(watch, expected, index=0):
    wait_until(lambda: watch.get_status(index).reason == expected)


def test_watch_command_runs_at_start_change_and_stop(spawn, frames, roof, wait_for_records, tmp_path):
    options = ["--out", "out", "--settle", 0.05, "--model", "fast", "--run", roof.command, "--port", 0]
    process = spawn("watch", frames, *options)
    url = next(line for line in process.stderr if line.startswith("Serving on http://127.0.0.1:")).split()[-1]
    roof.wait_for_call("cloudy starting")
    for index in range(3):
        assert roof.read_calls() == ["cloudy starting"]
        write_frame(frames / f"{index}.jpg", encode_live_jpeg(CLEAR))
        wait_for_records(index + 1)
    roof.wait_for_call("clear clear")
    assert httpx.get(f"{url}/api/v1/safetymonitor/0/issafe").json()["Value"] is True
    process.send_signal(signal.SIGTERM)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert roof.read_calls() == ["cloudy starting", "clear clear", "cloudy stopped"]
    assert len((tmp_path / "out" / "results.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize("exists_at_start", [True, False])
@pytest.mark.parametrize("dating", ["old exif", "future exif", "old name", "old mtime", "future mtime"])
def test_watch_is_never_clear_for_old_or_future_frames(create_watch, frames, roof, dating, exists_at_start):
    age = YEAR if dating.startswith("old") else -YEAR
    capture_time = datetime.now() - age
    path = frames / (f"{capture_time:%Y%m%d_%H%M%S}.jpg" if "name" in dating else "frame.jpg")
    content = encode_live_jpeg(CLEAR, capture_time if "exif" in dating else None)
    mtime_age = age if "mtime" in dating else timedelta()
    if exists_at_start:
        write_frame(path, content, mtime_age)
    with create_watch(frames, command=roof.command) as watch:
        if not exists_at_start:
            write_frame(path, content, mtime_age)
        wait_for_reason(watch, "stale")
        assert watch.get_status().record.condition == "clear"
    assert roof.read_calls() == ["cloudy starting", "cloudy stopped"]


def test_watch_dates_frames_with_the_cameras_zone_and_clock_offset(start_watch, frames, wait_for_records):
    camera = Camera(timezone="+13:45", clock_offset=1000)
    watch = start_watch(frames, options={"camera": camera})
    camera_time = datetime.now(timezone(timedelta(hours=13, minutes=45))) + timedelta(seconds=1000)
    write_frame(frames / "dated.jpg", encode_live_jpeg(CLEAR, camera_time))
    wait_for_reason(watch, "clear")
    write_frame(frames / "undated.jpg", encode_live_jpeg(CLEAR))
    for record in wait_for_records(2):
        assert abs(datetime.fromisoformat(record.time) - datetime.now(UTC)) < timedelta(seconds=200)


@pytest.mark.parametrize(("utc_hour", "expected_offset"), [(0, "+02:00"), (1, "+01:00")])
def test_watch_resolves_the_repeated_hour_by_mtime(start_watch, frames, wait_for_records, utc_hour, expected_offset):
    age = datetime.now(UTC) - datetime(2024, 10, 27, utc_hour, 30, tzinfo=UTC)
    write_frame(frames / "20241027_023000.jpg", encode_live_jpeg(CLEAR), age)
    start_watch(frames, options={"camera": Camera(timezone="Europe/Zurich")})
    assert wait_for_records(1)[0].time == f"2024-10-27T02:30:00{expected_offset}"


def test_watch_does_not_count_a_frozen_image_under_new_names(start_watch, frames, wait_for_records):
    watch = start_watch(frames, clear_after=2)
    image = render_live_frame(CLEAR)
    for index in range(3):
        write_frame(frames / f"{index}.jpg", encode_jpeg(image, comment=str(index)))
        wait_for_records(index + 1)
    assert watch.get_status().reason == "starting"
    write_frame(frames / "new.jpg", encode_live_jpeg(CLEAR))
    wait_for_reason(watch, "clear")


def test_watch_counts_a_frame_that_is_saved_under_two_names_once(start_watch, frames, wait_for_records):
    watch = start_watch(frames, clear_after=2, settle_s=0.3)
    for index, expected in enumerate(["starting", "clear"]):
        content = encode_live_jpeg(CLEAR)
        write_frame(frames / f"{index}.jpg", content)
        write_frame(frames / "latest.jpg", content)
        wait_for_records(2 * index + 2)
        assert watch.get_status().reason == expected


def test_watch_reads_fits_and_dates_it_in_utc(start_watch, tmp_path):
    from astropy.io import fits

    watch = start_watch(tmp_path / "latest.fits", options={"camera": Camera(timezone="+09:00")})
    header = fits.Header({"DATE-OBS": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}", "ROWORDER": "TOP-DOWN"})
    fits.writeto(tmp_path / "latest.fits", render_live_frame(CLEAR).transpose(2, 0, 1), header)
    wait_for_reason(watch, "clear")


def test_watch_dates_a_frozen_image_with_a_running_clock_by_its_first_frame(start_watch, frames, wait_for_records):
    watch = start_watch(frames)
    image = render_live_frame(CLEAR)
    write_frame(frames / "first.jpg", encode_jpeg(image), timedelta(minutes=10))
    wait_for_records(1)
    image[-8:, :48] = 255
    write_frame(frames / "second.jpg", encode_jpeg(image))
    wait_for_records(2)
    assert (watch.get_status().reason, "frozen" in watch.get_status().message) == ("stale", True)


def test_watch_runs_the_command_when_the_camera_dies(start_watch, frames, roof, monkeypatch):
    start_watch(frames, command=roof.command)
    write_frame(frames / "last.jpg", encode_live_jpeg(CLEAR))
    roof.wait_for_call("clear clear")
    monkeypatch.setattr(alerts, "MIN_DEFAULT_MAX_AGE_S", 0.0)
    roof.wait_for_call("cloudy stale")


@pytest.mark.parametrize("failure_mode", ["black", "truncated", "analysis error"])
def test_watch_has_no_cover_for_a_bad_frame_and_recovers(start_watch, tmp_path, roof, monkeypatch, failure_mode):
    monkeypatch.setattr(alerts, "DECODE_GRACE_S", 0.05)
    path = tmp_path / "latest.jpg"
    start_watch(path, command=roof.command)
    write_frame(path, encode_live_jpeg(CLEAR))
    roof.wait_for_call("clear clear")
    content = encode_jpeg(np.zeros((200, 320, 3), np.uint8)) if failure_mode == "black" else encode_live_jpeg(CLEAR)
    with monkeypatch.context() as patch:
        if failure_mode == "analysis error":
            patch.setattr(Analyzer, "segment_frames", lambda *_: 1 / 0)
        write_frame(path, content[:3000] if failure_mode == "truncated" else content)
        roof.wait_for_call("cloudy no_cover")
    write_frame(path, encode_live_jpeg(CLEAR))
    roof.wait_for_call("clear clear")


@pytest.mark.parametrize(
    ("owner", "name"),
    [(files, "read_file_signature"), (storage.RecordWriter, "_commit_batch")],
    ids=["source", "store"],
)
def test_watch_stops_cloudy_and_raises_if_a_thread_crashes(create_watch, tmp_path, roof, monkeypatch, owner, name):
    path = tmp_path / "latest.jpg"

    def run_until_crash():
        with create_watch(path, command=roof.command) as watch:
            write_frame(path, encode_live_jpeg(CLEAR))
            roof.wait_for_call("clear clear")
            monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
            write_frame(path, encode_live_jpeg(CLEAR))
            roof.wait_for_call("cloudy stopped")
            watch.wait_for_stop()

    with pytest.raises(ZeroDivisionError):
        run_until_crash()
    assert roof.read_calls() == ["cloudy starting", "clear clear", "cloudy stopped"]


def test_watch_stops_and_keeps_the_record_if_on_record_raises(create_watch, frames, roof, wait_for_records, caplog):
    write_frame(frames / "a.jpg", encode_live_jpeg(CLEAR))
    watch = create_watch(frames, command=roof.command, on_record=Mock(side_effect=BrokenPipeError))
    with pytest.raises(BrokenPipeError), watch:
        roof.wait_for_call("cloudy stopped")
    assert "cannot be watched" not in caplog.text
    assert len(wait_for_records(1)) == 1


def test_watches_that_share_a_store_have_separate_states(start_watch, tmp_path, roof, wait_for_records):
    for name in ("east.jpg", "west.jpg"):
        start_watch(tmp_path / name, command=roof.command)
        roof.wait_for_call("cloudy starting")
        write_frame(tmp_path / name, encode_live_jpeg(CLEAR))
        roof.wait_for_call("clear clear")
    assert len(wait_for_records(2)) == 2


@pytest.mark.parametrize("statement", ["SELECT * FROM records, sqlite_master", "BEGIN EXCLUSIVE"])
def test_watch_alerts_and_stops_while_the_store_is_locked_and_loses_nothing(
    create_watch, frames, roof, tmp_path, wait_for_records, monkeypatch, statement
):
    monkeypatch.setattr(storage, "CLOSE_TIMEOUT_S", 0.1)
    monkeypatch.setattr(storage, "LOCK_TIMEOUT_S", 0.05)
    monkeypatch.setattr(storage, "RETRY_INTERVAL_S", 0.05)
    watch = create_watch(frames, command=roof.command)
    with closing(sqlite3.connect(tmp_path / "out" / "results.sqlite", timeout=60)) as database, watch:
        write_frame(frames / "0.jpg", encode_live_jpeg(CLEAR))
        wait_for_records(1)
        roof.wait_for_call("clear clear")
        cursor = database.execute(statement)
        cursor.fetchone()
        write_frame(frames / "1.jpg", encode_live_jpeg(OVERCAST))
        roof.wait_for_call("cloudy cloud")
    cursor = None
    (frames / "1.jpg").unlink()
    monkeypatch.undo()
    with create_watch(frames):
        assert [record.condition for record in wait_for_records(2)] == ["clear", "overcast"]
    assert not list((tmp_path / "out").glob("unsaved*"))


@pytest.mark.parametrize("poll", [False, True])
def test_watch_stores_each_version_of_an_overwritten_file(start_watch, frames, wait_for_records, monkeypatch, poll):
    monkeypatch.setattr(watchfiles, "watch", watch_spy := Mock(wraps=watchfiles.watch))
    watch = start_watch(frames, poll=poll)
    for index in range(4):
        # Polling compares mtimes in whole seconds.
        write_frame(frames / "image.jpg", encode_live_jpeg(float(index % 2)), timedelta(seconds=8 - 2 * index))
        wait_for_records(index + 1)
    assert [record.condition for record in wait_for_records(4)] == ["clear", "overcast"] * 2
    assert bool(watch_spy.call_args.kwargs["force_polling"]) == poll
    assert watch.get_status().reason == "cloud"


@pytest.mark.parametrize("is_single_file", [False, True])
def test_watch_restart_with_other_settings_keeps_records(create_watch, frames, wait_for_records, is_single_file):
    source = frames / "a.jpg" if is_single_file else frames
    with create_watch(source):
        write_frame(frames / "a.jpg", encode_live_jpeg(CLEAR))
        [first] = wait_for_records(1)
    emitted = []
    with create_watch(source, on_record=emitted.append, options={"cuts": (0.2, 0.8)}) as watch:
        time.sleep(0.2)
        write_frame(source if is_single_file else frames / "b.jpg", encode_live_jpeg(OVERCAST))
        wait_for_reason(watch, "cloud")
    assert len(emitted) == 1
    assert wait_for_records(2)[0] == first


def test_watch_catches_up_and_announces_only_the_last_frame(create_watch, frames, roof, wait_for_records):
    for index, cover in enumerate([CLEAR, CLEAR, OVERCAST]):
        write_frame(frames / f"{9 - index}.jpg", encode_live_jpeg(cover), timedelta(seconds=30 - index))
    with create_watch(frames, command=roof.command) as watch:
        wait_for_records(3)
        assert watch.get_status().reason == "cloud"
    assert roof.read_calls() == ["cloudy starting", "cloudy stopped"]


def test_watch_gives_new_frames_priority_over_the_backlog(start_watch, frames, monkeypatch):
    monkeypatch.setattr(files, "BACKLOG_SLICE_S", 0.001)
    for index in range(40):
        write_frame(frames / f"{index}.jpg", encode_live_jpeg(OVERCAST), YEAR)
    watch = start_watch(frames)
    wait_until(lambda: watch.get_status().frame_counts)
    write_frame(frames / "new.jpg", encode_live_jpeg(CLEAR))
    wait_for_reason(watch, "clear")
    assert watch.get_status().frame_counts["ok"] < 40


def test_watch_waits_for_whole_files_and_for_a_recreated_directory(start_watch, frames, wait_for_records, caplog):
    start_watch(frames)
    content = encode_live_jpeg(CLEAR)
    (frames / "slow.jpg").write_bytes(content[:3000])
    wait_until(lambda: "slow.jpg" in caplog.text)
    (frames / "slow.jpg").write_bytes(content)
    wait_for_records(1)
    shutil.rmtree(frames)
    wait_until(lambda: "cannot be watched" in caplog.text)
    write_frame(frames / "back.jpg", encode_live_jpeg(CLEAR))
    assert [record.status for record in wait_for_records(2)] == ["ok", "ok"]


def test_watch_stores_an_error_for_a_file_that_stays_damaged(start_watch, frames, wait_for_records, monkeypatch):
    monkeypatch.setattr(files, "DECODE_TIMEOUT_S", 0.05)
    write_frame(frames / "damaged.jpg", encode_live_jpeg(CLEAR)[:3000])
    start_watch(frames)
    assert [record.status for record in wait_for_records(1)] == ["error"]


def test_watch_skips_thumbnails_excluded_files_and_its_own_outputs(create_watch, frames, wait_for_records):
    ignored_names = ["thumbnails/a.jpg", "darks/a.jpg", "night/thumbnails/a.jpg", "a_small.jpg"]
    for name in ignored_names:
        write_frame(frames / name, encode_live_jpeg(OVERCAST))
    write_frame(frames / "first.jpg", encode_live_jpeg(CLEAR))
    with create_watch(frames, exclude=["darks", "*_small.jpg"], overlays=frames / "overlays"):
        wait_for_records(1)
        for name in ignored_names:
            write_frame(frames / "new" / name, encode_live_jpeg(OVERCAST))
        write_frame(frames / "new" / "second.jpg", encode_live_jpeg(CLEAR))
        wait_for_records(2)
    assert [os.path.basename(record.source) for record in wait_for_records(2)] == ["first.jpg", "second.jpg"]
    assert (frames / "overlays" / "new" / "second.jpg").is_file()


def test_watch_follows_several_camera_files_with_one_model(start_watch, tmp_path, wait_for_records, monkeypatch):
    models = set()
    segment_frames = Analyzer.segment_frames
    monkeypatch.setattr(
        Analyzer, "segment_frames", lambda self, frames: models.add(self.model) or segment_frames(self, frames)
    )
    for name, cover in (("east", CLEAR), ("west", OVERCAST)):
        (tmp_path / f"{name}.toml").write_text(f'source = "{name}"')
        write_frame(tmp_path / name / "a.jpg", encode_live_jpeg(cover))
    watch = start_watch(tmp_path / "east.toml", tmp_path / "west.toml", masks=tmp_path / "masks")
    wait_for_reason(watch, "clear", 0)
    wait_for_reason(watch, "cloud", 1)
    assert len(wait_for_records(2)) == 2
    assert len(models) == 1
    assert sorted(path.parent.name for path in tmp_path.glob("masks/*/a.png")) == ["east", "west"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["admin:secret@127.0.0.1/x.jpg"], "http://"),
        (["admin:secret@127.0.0.1"], "http://"),
        (["127.0.0.1/x.jpg?user=admin&p=secret"], "http://"),
        (["ftp://admin:secret@127.0.0.1/x.jpg"], "rtsp://"),
        (["http://admin:secret/1@127.0.0.1/x.jpg"], "%2F"),
        (["http://admin:1?secret@127.0.0.1/x.jpg"], "%3F"),
        ([".", "--mqtt", "http://sky:secret@127.0.0.1"], "--mqtt"),
        ([".", "--max-age", "0"], "max-age"),
        ([".", "--host", "127.0.0.1"], "--port"),
        (["https://127.0.0.1/x.jpg", "--certificate", "missing.pem"], "--certificate"),
        (["a.jpg", "b.jpg"], "name keys"),
        (["--camera", "plain.toml"], "source key"),
        ([], "Give a directory"),
    ],
)
def test_watch_command_rejects_bad_options_without_printing_secrets(cli, tmp_path, arguments, expected):
    (tmp_path / "plain.toml").write_text('name = "roof"')
    result = cli("watch", "--model", "fast", *arguments, status=2)
    assert expected in result.err
    assert "secret" not in result.out + result.err
