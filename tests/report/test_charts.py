from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import Image

from skygauge.archive.store import open_store
from skygauge.archive.workflow import analyze_archive
from skygauge.core.record import Record
from skygauge.report.axes import TimeAxis
from skygauge.report.charts import Curve, compute_hourly_cover, create_curve
from skygauge.report.keograms import KeogramReader
from skygauge.report.wind_rose import create_wind_rose
from tests.synthetic.history import get_three_day_cover, read_series, write_history, write_records


def create_axis(series, bin_count):
    return TimeAxis(series, 0, len(series.rows) - 1, bin_count)


def test_compute_hourly_cover_leaves_unmeasured_hours_blank(tmp_path):
    cover, _ = compute_hourly_cover(read_series(write_history(tmp_path, 3, 30, get_three_day_cover)))
    assert np.isnan(cover[:, 2]).tolist() == [True] * 12 + [False] * 12
    assert cover[:, 0].tolist() == [0] * 22 + [1] * 2


def test_resample_holds_a_record_until_the_next_and_draws_a_lone_one(tmp_path):
    covers = {0: 0.25, 1: 0.5, 2: 0.75, 9: 1.0}
    series = read_series(write_history(tmp_path, 1, 60, lambda time: covers.get(time.hour)))
    expected = np.repeat([covers.get(hour, np.nan) for hour in range(10)], 2)
    np.testing.assert_array_equal(create_axis(series, 20).resample(series.rows["cloud_cover"]), expected)


def test_create_curve_breaks_at_gaps():
    assert create_curve(np.array([0.25, 0.25, np.nan, 1.0])) == Curve(
        4, "M0,75V75h2M3,0V0h1", "M0,100V75h2V100zM3,100V0h1V100z", "M2,0H3V100H2z", "M3.5,0h0"
    )


def test_compute_ticks_repeats_the_hour_when_clocks_go_back(tmp_path):
    times = [datetime(2025, 10, 25, 22, tzinfo=UTC) + timedelta(hours=hour) for hour in range(6)]
    records = [Record(source="a", time=time.astimezone(ZoneInfo("Europe/Berlin")).isoformat()) for time in times]
    ticks = create_axis(read_series(write_records(tmp_path, records)), 6).compute_ticks()
    assert [tick.label for tick in ticks] == ["00:00", "01:00", "02:00", "02:00", "03:00", "04:00", "05:00"]


def test_read_history_omits_a_record_of_a_reset_clock(tmp_path):
    write_history(tmp_path, 3, 30, get_three_day_cover)
    series = read_series(write_records(tmp_path, [Record(source="/sky/19700101.jpg", time="1970-01-01T00:05:00")]))
    assert len(series.all_rows) - len(series.rows) == 1
    assert np.ptp(series.rows["clock_s"]) < 3 * 86_400


@pytest.mark.parametrize(("confident_count", "is_drawn"), [(2, False), (9, False), (10, True)])
def test_create_wind_rose_needs_enough_confident_vectors(tmp_path, confident_count, is_drawn):
    confident = Record(source="a", motion_px_s=2.0, motion_direction=90.0, motion_confidence=0.8)
    doubtful = Record(source="a", motion_px_s=2.0, motion_direction=0.0, motion_confidence=0.2)
    write_records(tmp_path, [confident] * confident_count + [doubtful] * 20)
    rose = create_wind_rose(read_series(tmp_path).all_rows)
    assert (rose is not None) == is_drawn
    if rose:
        assert rose.fractions.sum(axis=0).tolist() == [0] * 12 + [1] + [0] * 3  # all from the left


@pytest.mark.parametrize("available", ["columns", "photos"])
def test_read_keogram_shows_each_frames_central_column(tmp_path, monkeypatch, available):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    colors = {0: (230, 0, 0), 1: (0, 230, 0), 2: (0, 0, 230), 7: (230, 230, 0)}
    for hour, color in colors.items():
        frame = np.full((96, 128, 3), 60, np.uint8)
        frame[:48, 48:80] = color
        Image.fromarray(frame).save(f"in/20250101_0{hour}0000.png")
    analyze_archive("in", "out")
    series = read_series(Path("out"))
    with open_store(Path("out")) as store:
        if available == "photos":
            store._connection.execute("UPDATE records SET keogram_column = NULL")
        else:
            Path("in").rename("elsewhere")
        keogram = KeogramReader(store).read_keogram(create_axis(series, 8))
    assert keogram[10, list(colors)].tolist() == [list(color) for color in colors.values()]
    assert (keogram[80, list(colors)] == 60).all()
    assert (keogram[:, 3:7] > 220).all()
