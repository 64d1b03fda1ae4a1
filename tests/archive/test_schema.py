"""Migration of tests/data/results-0.4.0, which release 0.4.0 wrote in ORIGINAL_DIRECTORY with these commands.

skygauge analyze frames http://admin:hunter2@camera.invalid/x.jpg --every 1 --out results --masks masks
skygauge analyze series --sequence --out results
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from skygauge.archive.store import open_store
from skygauge.archive.workflow import analyze_archive
from skygauge.core.record import FIELDS
from skygauge.models.loading import load_model
from tests.synthetic.history import read_exported, read_stored
from tests.synthetic.photos import DATA_DIRECTORY

ORIGINAL_DIRECTORY = "/tmp/skygauge-0.4.0-archive"
ORIGINAL_MTIME_S = 1_780_000_000


@pytest.fixture
def archive(tmp_path, monkeypatch):
    directory = shutil.copytree(DATA_DIRECTORY / "results-0.4.0", tmp_path / "archive")
    for path in directory.rglob("*.*"):
        os.utime(path, (ORIGINAL_MTIME_S, ORIGINAL_MTIME_S))
    monkeypatch.chdir(directory)
    return directory


def execute_sql(statement, *parameters):
    with closing(sqlite3.connect("results/results.sqlite")) as connection, connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(statement, parameters)]


def rerun_commands(**options):
    """Return the summaries, and the sources that were analysed."""
    records = []
    summaries = [
        analyze_archive("frames", "results", every=1, on_record=records.append, **options),
        analyze_archive("series", "results", sequence=True, on_record=records.append),
    ]
    return summaries, [record.source for record in records]


def test_open_store_keeps_every_value_of_format_1(archive):
    original = execute_sql("SELECT records.* FROM records JOIN files ON file = id WHERE source NOT LIKE 'http%'")
    assert len(original) == 9
    migrated = {(record["source"], record["frame"]): record for record in read_stored("results")}
    assert len(migrated) == 10
    for row in original:
        del row["file"]
        row["descriptor"] = json.loads(row["descriptor"] or "null")
        assert migrated[row["source"], row["frame"]] == dict.fromkeys(FIELDS) | row


def test_open_store_migrates_to_the_schema_of_a_new_store(archive):
    def read_schema(directory):
        with open_store(Path(directory)), closing(sqlite3.connect(f"{directory}/results.sqlite")) as connection:
            query = "SELECT m.name, c.name, c.type FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"
            return set(connection.execute(query))

    assert read_schema("results") == read_schema("new")


def test_open_store_removes_the_passwords_that_format_1_stored(archive):
    assert all(b"hunter2" in path.read_bytes() for path in Path("results").iterdir())
    execute_sql("INSERT INTO notes VALUES (?, '')", "last picture of 'http://camera.invalid/password=_hunter2'")
    with open_store(Path("results"), create=False):
        pass
    assert not any(b"hunter2" in path.read_bytes() for path in Path("results").iterdir())
    assert read_exported("results")[-1]["source"] == "http://camera.invalid/x.jpg"


def test_analyze_archive_analyses_nothing_again_in_a_format_1_store(archive):
    [stored] = execute_sql("SELECT DISTINCT model FROM records")
    execute_sql("UPDATE files SET stamp = replace(stamp, ?, ?)", stored["model"], load_model(None, "sky").identity)
    execute_sql("UPDATE files SET path = CAST(replace(path, ?, ?) AS BLOB)", ORIGINAL_DIRECTORY, str(archive))
    summaries, analysed_sources = rerun_commands()
    assert [summary.current_file_count for summary in summaries] == [4, 3]
    assert analysed_sources == ["frames/broken.jpg"]


@pytest.mark.parametrize("mtime_s", [ORIGINAL_MTIME_S, 1])
def test_analyze_archive_recognises_a_moved_format_1_archive_of_an_earlier_model(archive, mtime_s):
    execute_sql("UPDATE files SET stamp = replace(stamp, 'sky@', 'earlier@')")
    for path in archive.rglob("*.*"):
        os.utime(path, (mtime_s, mtime_s))
    masks = {path: path.read_bytes() for path in Path("masks").iterdir()}
    measurements = [record for record in read_stored("results") if record["status"] != "error"]
    for _ in range(2):
        summaries, analysed_sources = rerun_commands(masks="masks")
        assert [summary.other_setup_file_count for summary in summaries] == [4, 3]
        assert analysed_sources == ["frames/broken.jpg"]
    assert [record for record in read_stored("results") if record["status"] != "error"] == measurements
    assert len(read_exported("results")) == 10
    assert {path: path.read_bytes() for path in Path("masks").iterdir()} == masks
