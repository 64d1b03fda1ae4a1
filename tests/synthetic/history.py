"""A results directory with a synthetic camera's records."""

import csv
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

import numpy as np

from skygauge.archive.dataframe import read_results
from skygauge.archive.store import FileState, open_store
from skygauge.atlas.embedding import load_atlas
from skygauge.camera.cover import classify_condition
from skygauge.core.record import Record
from skygauge.report.time_series import read_history


def write_history(directory, day_count, step_minutes, get_cover, start=datetime(2025, 1, 1)):
    """`get_cover` gives the cover at a time, or None for no record. It is night from 18:00 to 06:00."""
    atlas = load_atlas()
    rng = np.random.default_rng(0)
    order = np.argsort(atlas.cover)

    def generate_records(day_start):
        for time in (day_start + timedelta(minutes=minute) for minute in range(0, 1440, step_minutes)):
            if (cover := get_cover(time)) is not None:
                light = "day" if 6 <= time.hour < 18 else "night"
                yield Record(
                    source=f"{day_start:%Y%m%d}.mp4",
                    time=time.isoformat(),
                    cloud_cover=cover,
                    condition=classify_condition(cover),
                    light=light,
                    sky_color=None if cover > 0.9 else "#5a8fd8" if light == "day" else "#101528",
                    cloud_brightness=None if cover < 0.1 else 0.7 if light == "day" else 0.15,
                    descriptor=atlas.descriptors[order[round(cover * (len(order) - 1))]].round(5).tolist(),
                    wind_from=rng.normal(250, 35) % 360,
                    motion_px_s=rng.gamma(3),
                    motion_confidence=0.8,
                    model="synthetic",
                )

    with open_store(directory) as store:
        store.set_metadata("descriptor of synthetic", atlas.space)
        for day_start in (start + timedelta(days=index) for index in range(day_count)):
            list(store.stage_records(FileState(f"/sky/{day_start:%Y%m%d}.mp4".encode()), generate_records(day_start)))
    return directory


def write_records(directory, records, camera_name=None):
    """Store each run of records with one `source` as the file of that path."""
    with open_store(directory) as store:
        for source, group in groupby(records, key=lambda record: record.source):
            list(store.stage_records(FileState(source.encode(), camera=camera_name), group))
    return directory


def read_stored(directory="out"):
    return [record.to_dict() for record in read_results(directory)]


def read_exported(directory="out"):
    with Path(directory, "results.csv").open() as file:
        return list(csv.DictReader(file))


def read_series(directory):
    """Return the time series of a store's only camera."""
    with open_store(directory) as store:
        [series] = read_history(store).series
    return series


def get_three_day_cover(time):
    """A clear day and night with two cloudy hours, a cloudy day, and a third day with no records before noon."""
    if time.day == 3 and time.hour < 12:
        return None
    return 0.0 if (time.day == 1 and time.hour not in (22, 23)) or (time.day == 2 and time.hour < 6) else 1.0
