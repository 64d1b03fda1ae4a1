import pandas
import pytest

import skygauge
from skygauge.archive.dataframe import to_dataframe
from skygauge.archive.file_state import FileState
from skygauge.archive.store import open_store
from skygauge.core.record import Record


@pytest.mark.parametrize(
    ("times", "timezone", "expected"),
    [
        (["12:00", None], None, ["12:00:00", None]),
        (["12:00+02:00", "13:00+02:00"], None, ["12:00:00+02:00", "13:00:00+02:00"]),
        (["12:00+02:00", "12:00+01:00"], None, ["10:00:00+00:00", "11:00:00+00:00"]),
        (["12:00+02:00", "13:00"], None, ["12:00:00", "13:00:00"]),
        (["12:00+00:00", "13:00"], "Europe/Berlin", ["14:00:00+02:00", "13:00:00+02:00"]),
        ([None], None, [None]),
        ([], None, []),
    ],
)
def test_to_dataframe_has_a_time_index(times, timezone, expected):
    index = to_dataframe((Record(time=time and f"2026-06-01T{time}") for time in times), timezone=timezone).index
    assert isinstance(index, pandas.DatetimeIndex)
    assert [None if time is pandas.NaT else time.isoformat().removeprefix("2026-06-01T") for time in index] == expected


def test_to_dataframe_indexes_an_undated_video_by_offset():
    table = to_dataframe([Record(offset_s=0.0), Record(offset_s=1.5)])
    assert table.index.total_seconds().tolist() == [0, 1.5]


def test_to_dataframe_sorts_a_store_and_types_its_columns(tmp_path):
    forecast = [{"lead_min": 5.0, "cloud_cover": 0.5, "sun_occlusion": None}]
    records = [
        Record(time="2026-06-01T13:10:00", cloud_cover=1.0, oktas=8, forecast=forecast, descriptor=[1.0, 0.0]),
        Record(time="2026-06-01T12:10:00", cloud_cover=0.5),
        Record(time="2026-06-01T12:20:00", cloud_cover=0.0),
    ]
    with open_store(tmp_path) as store:
        list(store.stage_records(FileState(b"video"), records))
    table = to_dataframe(tmp_path)
    assert table["cloud_cover"].resample("h").mean().tolist() == [0.25, 1.0]
    assert table.iloc[-1][["oktas", "cloud_cover_5min", "descriptor"]].tolist() == [8, 0.5, [1.0, 0.0]]
    assert table.dtypes[["oktas", "wind_from", "cie_approximate"]].astype(str).tolist() == [
        "Int64",
        "float64",
        "boolean",
    ]


def test_to_dataframe_accepts_one_result(photo):
    sky = skygauge.analyze(photo)
    assert to_dataframe(sky)["cloud_cover"].tolist() == [sky.cloud_cover]


@pytest.mark.parametrize(
    ("results", "timezone", "message"), [([], "Mars", "timezone"), (["a.jpg"], None, "str"), ("none", None, "sqlite")]
)
def test_to_dataframe_names_the_invalid_argument(results, timezone, message):
    with pytest.raises(skygauge.UsageError, match=message):
        to_dataframe(results, timezone=timezone)
