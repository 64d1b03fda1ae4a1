import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from astral import Observer, sun

from skygauge.archive.store import open_store
from skygauge.core.record import Record
from skygauge.pipeline.camera_file import Camera
from skygauge.report.periods import summarize_days, summarize_nights
from skygauge.report.time_series import read_history
from tests.synthetic.history import get_three_day_cover, read_series, write_history, write_records


def create_record(time, light="night", cover=0.0, **fields):
    fields |= {"cloud_cover": cover, "condition": "clear" if cover == 0 else "overcast"}
    return Record(source="/sky/a.mp4", time=time.isoformat(), light=light, **fields)


def test_summarize_nights_and_days_count_clear_hours_and_gaps(tmp_path):
    series = read_series(write_history(tmp_path, 3, 10, get_three_day_cover))
    days = {day.date: day.is_clear_day for day in summarize_days(series)}
    assert days == {"2025-01-01": True, "2025-01-02": False, "2025-01-03": False}
    nights = summarize_nights(series)
    assert [night.date for night in nights] == ["2024-12-31", "2025-01-01", "2025-01-02", "2025-01-03"]
    half_h = 6 - 10 / 60  # each night ends at its last record, one step before 06:00 or midnight
    expected = [(half_h, half_h, half_h), (6 + half_h, 4 + half_h, half_h), (half_h, 0, 0), (half_h, 0, 0)]
    hours = [(night.measured_hours, night.clear_hours, night.longest_clear_hours) for night in nights]
    assert np.array(hours) == pytest.approx(np.array(expected))


def test_summarize_nights_gives_a_single_frame_no_hours(tmp_path):
    times = [datetime(2025, 1, 1, 8, 42) + timedelta(hours=3 * index) for index in range(3)]
    records = [create_record(time, light) for time, light in zip(times, ["night", "day", "day"], strict=True)]
    [night] = summarize_nights(read_series(write_records(tmp_path, records)))
    assert (night.measured_hours, night.clear_hours, night.mean_cover) == (0, None, 0)


def test_summarize_nights_accepts_a_camera_that_reports_every_three_hours(tmp_path):
    night = summarize_nights(read_series(write_history(tmp_path, 3, 180, lambda _: 0.0)))[1]
    assert (night.first_time, night.last_time, night.longest_clear_hours) == ("18:00", "03:00", 9)


def test_summarize_nights_never_exceeds_the_span(tmp_path):
    rng = random.Random(0)
    times = sorted(datetime(2025, 1, 1) + timedelta(minutes=rng.randrange(60 * 1440)) for _ in range(900))
    records = [create_record(time, rng.choice(["day", "night"]), rng.choice([0.0, 1.0, None])) for time in times]
    series = read_series(write_records(tmp_path, records))
    periods = [period for period in summarize_nights(series) + summarize_days(series) if period.measured_hours]
    assert len(periods) > 100
    for period in periods:
        span_h = np.ptp(series.rows["instant_s"][period.row_indices]) / 3600
        hours = [period.longest_clear_hours, period.clear_hours, period.measured_hours, span_h]
        assert all(smaller <= larger + 1e-9 for smaller, larger in pairwise(hours))


@pytest.mark.parametrize(("latitude", "longitude"), [(48.0, 11.0), (-31.3, 149.1)])
def test_summarize_nights_finds_astronomical_darkness_on_a_utc_clock(tmp_path, latitude, longitude):
    observer = Observer(latitude, longitude)
    noon = sun.noon(observer, datetime(2025, 3, 1))
    # The stored light is wrong, as it was for moonlit nights in format 1.
    records = [create_record(noon + timedelta(minutes=minute), "day") for minute in range(0, 1440, 20)]
    with open_store(write_records(tmp_path, records)) as store:
        [series] = read_history(store, Camera(latitude=latitude, longitude=longitude, timezone=UTC)).series
    [night] = summarize_nights(series)
    dusk = sun.dusk(observer, noon.date(), depression=18)
    dawn = min(time for day in (1, 2) if (time := sun.dawn(observer, datetime(2025, 3, day), depression=18)) > dusk)
    assert night.date == "2025-03-01"
    assert night.clear_dark_hours == pytest.approx((dawn - dusk) / timedelta(hours=1), abs=0.05)


def test_summarize_nights_has_no_darkness_without_a_location(tmp_path):
    nights = summarize_nights(read_series(write_history(tmp_path, 1, 60, lambda _: 0.0)))
    assert [night.clear_dark_hours for night in nights] == [None, None]


def test_summarize_days_gives_the_main_genus_and_the_hours_of_free_sun(tmp_path):
    records = [
        create_record(datetime(2025, 1, 1, 9 + index), "day", 1.0, cloud_genus=genus, sun_occlusion=occlusion)
        for index, (genus, occlusion) in enumerate([("Ci", 0.1), ("Cu", 0.9), ("Cu", 0.2), (None, 0.0)])
    ]
    [day] = summarize_days(read_series(write_records(tmp_path, records)))
    assert (day.genus, day.sun_hours) == ("Cu", 2)
