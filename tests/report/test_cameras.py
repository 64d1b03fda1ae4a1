from datetime import datetime, timedelta

import pytest

from skygauge.archive.store import open_store
from skygauge.core.record import Record
from skygauge.report.time_series import read_history
from tests.synthetic.history import write_records

TIMES = [datetime(2025, 12, 30) + timedelta(hours=7 * index) for index in range(12)]


def create_records(template):
    return [
        Record(source=template.format(time, index=index * 99), time=time.isoformat())
        for index, time in enumerate(TIMES)
    ]


def count_records_by_label(directory):
    with open_store(directory) as store:
        return {series.label: len(series.all_rows) for series in read_history(store).series}


@pytest.mark.parametrize(
    "template",
    [
        "/sky/{0:%Y%m%d}/image-{0:%Y%m%d%H%M%S}.jpg",
        "/sky/{0:%Y%m%d}/night/{0:%d_%H}/ccd1_{0:%Y%m%d_%H%M%S}.jpg",
        "/sky/{0:%Y}/{0.month}/{0.day}/{0:%H-%M}.jpg",
        "/sky/{0:%Y/%B/%d}/{0:%H%M}.jpg",
        "/sky/{0:%d.%m.%Y}/IMG_{index}.jpg",
        "/sky/{index}_{0:%Y%m%d}.jpg",
        "/sky/{0:%a %H}h.jpg",
        "/sky/clip_{0:%Y-%m-%dT%H}.mp4",
    ],
)
def test_read_history_keeps_one_camera_together(tmp_path, template):
    assert count_records_by_label(write_records(tmp_path, create_records(template))) == {"sky": 12}


@pytest.mark.parametrize(
    ("template", "expected_label"),
    [
        ("/sky/NAME/{0:%Y/%m/%d/%H%M}.jpg", "NAME"),
        ("/sky/{0:%Y%m%d}/camNAME/{0:%H%M}.jpg", "camNAME"),
        ("/sky/roofNAME_{0:%Y%m%d_%H%M}.jpg", "sky/roofNAME_*.jpg"),
        ("/sky/{0:%Y%m%d_%H%M}_camNAME.jpg", "sky/*_camNAME.jpg"),
        ("/sky/NAME.mp4", "sky/NAME.mp4"),
        ("http://camera.invalid/NAME.jpg", "http://camera.invalid/NAME.jpg"),
    ],
)
def test_read_history_separates_cameras_by_path(tmp_path, template, expected_label):
    for name in "12":
        write_records(tmp_path, create_records(template.replace("NAME", name)))
    assert count_records_by_label(tmp_path) == {expected_label.replace("NAME", name): 12 for name in "12"}


def test_read_history_groups_by_camera_name(tmp_path):
    records = create_records("/old/{0:%Y%m%d%H}.jpg")
    write_records(tmp_path, records[:6])
    write_records(tmp_path, records[6:] + create_records("/new/{0:%Y%m%d%H}.jpg"), "Roof")
    assert count_records_by_label(tmp_path) == {"Roof": 24}


def test_read_history_keeps_undated_videos_apart_from_each_other_and_from_photos(tmp_path):
    videos = [
        Record(source=f"/sky/{name}.mp4", frame=index, offset_s=index, cloud_cover=cover)
        for name, cover in (("a", 0.0), ("b", 1.0))
        for index in range(3)
    ]
    with open_store(write_records(tmp_path, videos + create_records("/sky/{0:%Y%m%d%H}.jpg"))) as store:
        all_series = read_history(store).series
    assert [(series.label, series.is_dated, len(series.rows), series.mean_cover) for series in all_series] == [
        ("sky", True, 12, None),
        ("sky/a.mp4", False, 3, 0),
        ("sky/b.mp4", False, 3, 1),
    ]
