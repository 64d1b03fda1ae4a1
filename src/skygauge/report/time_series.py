"""A store's records as one time series for each camera."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cached_property, lru_cache
from itertools import batched

import numpy as np

from skygauge.archive.store import Store
from skygauge.camera.sun import compute_sun_position
from skygauge.camera.visibility import NIGHT_ELEVATION_DEG
from skygauge.core.arrays import Array
from skygauge.pipeline.camera_file import Camera
from skygauge.report.cameras import Stream, get_stream, group_streams

DAY_S = 86_400
HOUR_S = 3600
GAP_STEPS = 3
MAX_STEP_S = 3.5 * HOUR_S  # weather stations report every three hours
MAX_HOLD_S = HOUR_S  # the longest time that the record before a gap stands for

_SUN_GRID_STEP_S = 600
_READ_BATCH_ROWS = 20_000
_EPOCH = datetime(1970, 1, 1)
_NUMERIC_FIELDS = (
    "frame",
    "cloud_cover",
    "cloud_brightness",
    "wind_from",
    "wind_speed_m_s",
    "motion_direction",
    "motion_px_s",
    "motion_confidence",
    "sun_elevation",
    "sun_occlusion",
    "star_count",
)
_ROW_DTYPE = np.dtype(
    [
        ("record_id", "i8"),
        ("stream_index", "i4"),
        ("clock_s", "f8"),  # local time, as seconds since 1970
        ("utc_offset_s", "f4"),
        ("instant_s", "f8"),  # unlike `clock_s`, monotonic when clocks change
        ("is_night", "?"),
        ("is_day", "?"),
        ("is_clear", "?"),
        ("sky_color", "i4"),  # 0xRRGGBB, or -1
        ("cloud_genus", "S2"),
        ("offset_s", "f8"),
        *((name, "f4") for name in _NUMERIC_FIELDS),
    ]
)


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The readable records of one camera or one undated video, as structured arrays with NaN for null.

    Attributes
    ----------
    label : str
    all_rows : numpy.ndarray
    rows : numpy.ndarray
        Those of `all_rows` that have a plausible time, in order of time.
    is_dated : bool
        False if no record has a capture time. `clock_s` and `instant_s` are then the offset in the video or series.
    """

    label: str
    all_rows: Array
    rows: Array
    is_dated: bool

    @cached_property
    def step_s(self) -> float:
        """The median time between records."""
        steps_s = np.diff(self.rows["instant_s"])
        return min(float(np.median(steps_s[steps_s > 0])), MAX_STEP_S) if (steps_s > 0).any() else 60.0

    @cached_property
    def precedes_gap(self) -> Array:
        """For each of `rows`, whether the next record is more than `GAP_STEPS` steps or `MAX_STEP_S` away."""
        return np.diff(self.rows["instant_s"], append=np.inf) > min(GAP_STEPS * self.step_s, MAX_STEP_S)

    @cached_property
    def durations_s(self) -> Array:
        """The time that each of `rows` stands for: until the next record, or one step if a gap follows."""
        steps_s = np.diff(self.rows["instant_s"], append=np.inf)
        return np.where(self.precedes_gap, min(self.step_s, MAX_HOLD_S), steps_s)

    @property
    def mean_cover(self) -> float | None:
        """The mean cloud cover of all records, or None if none has one."""
        covers = self.all_rows["cloud_cover"]
        return float(np.nanmean(covers, dtype=float)) if np.isfinite(covers).any() else None


@dataclass(frozen=True, eq=False)
class History:
    """A store's time series, largest first, with the number of records of each status and the models used."""

    series: list[TimeSeries]
    status_counts: Counter[str]
    models: list[str]


def read_history(store: Store, camera: Camera | None = None) -> History:
    """Read all records of `store`.

    Parameters
    ----------
    store : Store
    camera : Camera, optional
        Its time zone replaces the records' own, and its location gives the sun's elevation where records lack it.

    Returns
    -------
    History
    """
    camera = camera or Camera()
    get_cached_stream = lru_cache(maxsize=1)(get_stream)  # a video's records are consecutive
    stream_indices: dict[Stream, int] = {}
    status_counts: Counter[str] = Counter()
    models = set()
    parts = [np.zeros(0, _ROW_DTYPE)]
    columns = ("records.rowid", "path", "version", "camera", "status", "model", "time", "light", "condition")
    for batch in batched(
        store.select((*columns, "sky_color", "cloud_genus", "offset_s", *_NUMERIC_FIELDS)), _READ_BATCH_ROWS
    ):
        rows = []
        for record_id, path, version, name, status, model, time, light, condition, color, genus, *numbers in batch:
            status_counts[status] += 1
            models.add(model)
            if status == "error":
                continue
            stream = get_cached_stream(path, name, is_dated=time is not None, is_live=bool(version))
            stream_index = stream_indices.setdefault(stream, len(stream_indices))
            flags = (light == "night", light == "day", condition == "clear")
            color_value = int(color[1:], 16) if color else -1
            times_s = _parse_time(time, camera.zone)
            rows.append((record_id, stream_index, *times_s, np.nan, *flags, color_value, genus or "", *numbers))
        parts.append(np.array(rows, _ROW_DTYPE))
    table = np.concatenate(parts)
    table = table[np.argsort(table["stream_index"], kind="stable")]
    tables = dict(
        zip(stream_indices, np.split(table, np.flatnonzero(np.diff(table["stream_index"])) + 1), strict=False)
    )
    series = [
        _create_series(label, np.concatenate([tables[stream] for stream in streams]), camera.location)
        for label, streams in group_streams({stream: rows["clock_s"] for stream, rows in tables.items()}).items()
    ]
    series.sort(key=lambda one: (-len(one.all_rows), one.label))
    return History(series, status_counts, sorted(filter(None, models)))


def _parse_time(text: str | None, zone: tzinfo | None) -> tuple[float, float]:
    """Return `clock_s` and `utc_offset_s`."""
    if text is None:
        return np.nan, np.nan
    time = datetime.fromisoformat(text)
    if zone:
        time = time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
    utc_offset = time.utcoffset()
    clock_s = (time.replace(tzinfo=None) - _EPOCH).total_seconds()
    return clock_s, np.nan if utc_offset is None else utc_offset.total_seconds()


def _create_series(label: str, all_rows: Array, location: tuple[float, float] | None) -> TimeSeries:
    is_dated = bool(np.isfinite(all_rows["clock_s"]).any())
    if not is_dated:
        all_rows["clock_s"] = all_rows["offset_s"]
    has_zone = np.isfinite(all_rows["utc_offset_s"])
    usual_offset_s = np.median(all_rows["utc_offset_s"][has_zone]) if has_zone.any() else 0.0
    all_rows["instant_s"] = all_rows["clock_s"] - np.where(has_zone, all_rows["utc_offset_s"], usual_offset_s)
    rows = all_rows[np.isfinite(all_rows["clock_s"])]
    if len(rows) > 100:  # a camera whose clock was reset would compress all other records into one pixel
        early_s, late_s = np.quantile(rows["clock_s"], (0.01, 0.99))
        rows = rows[np.abs(rows["clock_s"] - (early_s + late_s) / 2) < late_s - early_s + 366 * DAY_S]
    rows = rows[np.argsort(rows["instant_s"], kind="stable")]
    lacks_sun = np.isnan(rows["sun_elevation"]) & np.isfinite(rows["utc_offset_s"])
    if location and lacks_sun.any():
        rows["sun_elevation"][lacks_sun] = _compute_sun_elevations(rows["instant_s"][lacks_sun], location)
    # Earlier releases stored the network's `light` even where the sun was known.
    has_sun = np.isfinite(rows["sun_elevation"])
    rows["is_day"][has_sun] = rows["sun_elevation"][has_sun] >= 0
    rows["is_night"][has_sun] = rows["sun_elevation"][has_sun] < NIGHT_ELEVATION_DEG
    return TimeSeries(label, all_rows, rows, is_dated)


def _compute_sun_elevations(instants_s: Array, location: tuple[float, float]) -> Array:
    grid_indices = instants_s // _SUN_GRID_STEP_S
    grid_s = np.union1d(grid_indices, grid_indices + 1) * _SUN_GRID_STEP_S
    elevations_deg = [compute_sun_position(datetime.fromtimestamp(instant_s, UTC), location)[1] for instant_s in grid_s]
    return np.asarray(np.interp(instants_s, grid_s, elevations_deg))


def compute_binned_mean(bin_indices: Array, values: Array, bin_count: int) -> Array:
    """Return the mean of the values that are not NaN in each of `bin_count` bins, and NaN for a bin with none."""
    is_known = ~np.isnan(values)
    counts = np.bincount(bin_indices[is_known], minlength=bin_count)
    return np.bincount(bin_indices[is_known], values[is_known], bin_count) / np.where(counts, counts, np.nan)
