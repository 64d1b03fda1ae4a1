import os
from pathlib import Path

import pytest

from skygauge.archive.file_state import read_file_signature
from skygauge.archive.frame_log import FrameLog
from skygauge.archive.store import open_store
from skygauge.archive.workflow import ArchiveSummary, analyze_archive
from skygauge.core.record import Record
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import create_settings
from tests.synthetic.history import read_stored
from tests.synthetic.photos import encode_test_jpeg

ARRIVAL_TIME = "2026-06-01T12:00:00+02:00"


def append_file(path, **fields):
    size, mtime_ns = read_file_signature(path)
    with open_store(Path("out")) as store:
        log = FrameLog(store, Analyzer(create_settings()))
        log.append(path, Record(source=path, **fields), size=size, mtime_ns=mtime_ns)


def is_logged(path, **options):
    with open_store(Path("out")) as store:
        return FrameLog(store, Analyzer(create_settings(**options))).has_file(path, *read_file_signature(path))


def test_append_keeps_each_frame_of_an_overwritten_file_once(photos):
    for index in range(4):
        Path("image.jpg").write_bytes(encode_test_jpeg(seed=index % 2))
        os.utime("image.jpg", (index, index))
        append_file("image.jpg", status="error")
        assert not is_logged("image.jpg")
        append_file("image.jpg", oktas=index)
        append_file("image.jpg", oktas=8)
    assert [record["oktas"] for record in read_stored()] == [0, 1, 2, 3]
    assert analyze_archive("image.jpg", "out") == ArchiveSummary(current_file_count=1)
    Path("image.jpg").write_bytes(encode_test_jpeg(seed=2))
    analyze_archive("image.jpg", "out")
    assert len(read_stored()) == 5


def test_has_file_ignores_the_settings_and_follows_a_renamed_directory(photos):
    append_file("in/0000.jpg")
    assert is_logged("in/0000.jpg", cuts=(0.3, 0.7))
    photos.rename("renamed")
    assert [is_logged(f"renamed/000{index}.jpg") for index in range(2)] == [True, False]


def test_append_identifies_the_frames_of_a_url_by_their_values(tmp_path):
    url = "http://admin:hunter2@camera.invalid/x.jpg"
    with open_store(tmp_path) as store:
        log = FrameLog(store, Analyzer(create_settings()), "Roof")
        for time in (ARRIVAL_TIME, "2026-06-01T11:00:00+00:00", ARRIVAL_TIME):
            log.append(url, Record(source=url, time=time))
        log.append(url, Record(source=url, time=ARRIVAL_TIME, oktas=8))
        store.commit()
        assert list(store.select(["path", "camera"])) == [(b"http://camera.invalid/x.jpg", "Roof")] * 3


@pytest.mark.parametrize("options", [{"masks": "masks"}, {"cuts": (0.3, 0.7), "replace": True}])
def test_analyze_archive_keeps_the_arrival_time_of_a_logged_frame(photos, options):
    append_file("in/0000.jpg", time=ARRIVAL_TIME)
    analyze_archive("in/0000.jpg", "out", **options)
    [record] = read_stored()
    assert record["time"] == ARRIVAL_TIME
    assert (record["cloud_cover"] is not None) == ("replace" in options)
