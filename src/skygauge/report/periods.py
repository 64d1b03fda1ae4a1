"""Summaries of a camera's days and nights."""

from dataclasses import dataclass

import numpy as np

from skygauge.core.arrays import Array
from skygauge.report.time_series import DAY_S, HOUR_S, TimeSeries

CLEAR_DAY_COVER = 0.2  # climatologists call a day clear under a fifth of cloud
MIN_DAY_HOURS = 3.0
ASTRONOMICAL_DARKNESS_DEG = -18.0
_MAX_FREE_SUN_OCCLUSION = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Period:
    """One day or night. A value that cannot be measured is None.

    Hours are counted between the period's first and last record, so a single record gives none.

    Attributes
    ----------
    date : str
        ISO date; for a night, that of its evening.
    row_indices : numpy.ndarray
        The period's records, in `TimeSeries.rows`.
    measured_hours : float
        Hours with a cloud cover.
    clear_hours, longest_clear_hours : float or None
    dark_hours, clear_dark_hours : float or None
        Measured and clear hours with the sun below `ASTRONOMICAL_DARKNESS_DEG`.
    sun_hours : float or None
        Hours with `sun_occlusion` under one half.
    mean_cover : float or None
    median_star_count : float or None
    genus : str or None
        The most frequent cloud genus.
    """

    date: str
    row_indices: Array
    first_time: str
    last_time: str
    measured_hours: float
    clear_hours: float | None
    longest_clear_hours: float | None
    dark_hours: float | None
    clear_dark_hours: float | None
    sun_hours: float | None
    mean_cover: float | None
    median_star_count: float | None
    genus: str | None

    @property
    def is_clear_day(self) -> bool | None:
        """Whether the mean cover is under `CLEAR_DAY_COVER`; None if less than `MIN_DAY_HOURS` were measured."""
        if self.mean_cover is None or self.measured_hours < MIN_DAY_HOURS:
            return None
        return self.mean_cover < CLEAR_DAY_COVER


def summarize_days(series: TimeSeries) -> list[Period]:
    """Return a summary of each day that has a daylight record, in order of date."""
    return _summarize_periods(series, series.rows["is_day"], series.rows["sun_elevation"], is_night=False)


def summarize_nights(series: TimeSeries) -> list[Period]:
    """Return a summary of each night that has a record, in order of date."""
    return _summarize_periods(series, series.rows["is_night"], -series.rows["sun_elevation"], is_night=True)


def _summarize_periods(series: TimeSeries, is_selected: Array, depth_deg: Array, *, is_night: bool) -> list[Period]:
    """Split the selected rows into 24-hour periods that are centred on the time of day of the largest `depth_deg`."""
    if not series.is_dated:
        return []
    clock_s = series.rows["clock_s"]
    half_day_s = DAY_S / 2
    # A camera on UTC can have its night at noon by its clock, so the sun decides where it is known.
    if np.isfinite(depth_deg).any():
        centre_s = clock_s[np.nanargmax(depth_deg)] % DAY_S
    else:
        centre_s = 0.0 if is_night else half_day_s
    start_s = (centre_s - half_day_s) % DAY_S if is_night else centre_s - half_day_s
    indices = np.flatnonzero(is_selected)
    day_numbers = ((clock_s[indices] - start_s) // DAY_S).astype(int)
    order = np.argsort(day_numbers, kind="stable")
    unique_days, first_positions = np.unique(day_numbers[order], return_index=True)
    return [
        _summarize_period(series, str(np.datetime64(int(day_number), "D")), row_indices)
        for day_number, row_indices in zip(unique_days, np.split(indices[order], first_positions[1:]), strict=False)
    ]


def _summarize_period(series: TimeSeries, date: str, row_indices: Array) -> Period:
    rows = series.rows[row_indices]
    has_cover = np.isfinite(rows["cloud_cover"])
    hours = np.where(has_cover, series.durations_s[row_indices] / HOUR_S, 0.0)
    hours[-1] = 0.0  # it would extend past the period's last record
    clear_hours = np.where(rows["is_clear"], hours, 0.0)
    is_measured = hours.sum() > 0
    follows_break = np.append(True, series.precedes_gap[row_indices[:-1]] | (np.diff(row_indices) > 1))
    spell_hours = np.bincount(np.cumsum(follows_break | ~rows["is_clear"]), clear_hours)
    dark_fractions = _compute_dark_fractions(series, row_indices)
    has_darkness = is_measured and np.isfinite(dark_fractions).all()
    has_occlusion = is_measured and np.isfinite(rows["sun_occlusion"]).any()
    star_counts = rows["star_count"][np.isfinite(rows["star_count"])]
    cover_weights = hours[has_cover] if is_measured else None
    return Period(
        date=date,
        row_indices=row_indices,
        first_time=format_clock(rows["clock_s"][0])[-5:],
        last_time=format_clock(rows["clock_s"][-1])[-5:],
        measured_hours=float(hours.sum()),
        clear_hours=float(clear_hours.sum()) if is_measured else None,
        longest_clear_hours=float(spell_hours.max()) if is_measured else None,
        dark_hours=float(hours @ dark_fractions) if has_darkness else None,
        clear_dark_hours=float(clear_hours @ dark_fractions) if has_darkness else None,
        sun_hours=float(hours[rows["sun_occlusion"] < _MAX_FREE_SUN_OCCLUSION].sum()) if has_occlusion else None,
        mean_cover=float(np.average(rows["cloud_cover"][has_cover], weights=cover_weights))
        if has_cover.any()
        else None,
        median_star_count=float(np.median(star_counts)) if star_counts.size else None,
        genus=next(iter(compute_genus_fractions(rows)), None),
    )


def _compute_dark_fractions(series: TimeSeries, row_indices: Array) -> Array:
    """Return the fraction of each record's duration in astronomical darkness, or NaN where the sun is unknown."""
    elevations_deg = series.rows["sun_elevation"]
    next_indices = np.where(series.precedes_gap[row_indices], row_indices, row_indices + 1)
    lowest_deg = np.fmin(elevations_deg[row_indices], elevations_deg[next_indices])
    highest_deg = np.fmax(elevations_deg[row_indices], elevations_deg[next_indices])
    # The elevation is taken as linear between two records.
    return np.asarray(
        np.clip((ASTRONOMICAL_DARKNESS_DEG - lowest_deg) / np.maximum(highest_deg - lowest_deg, 1e-6), 0, 1)
    )


def compute_genus_fractions(rows: Array) -> dict[str, float]:
    """Return each cloud genus's fraction of the rows that have one, most frequent first."""
    codes, counts = np.unique(rows["cloud_genus"][rows["cloud_genus"] != b""], return_counts=True)
    return {codes[index].decode(): float(counts[index] / counts.sum()) for index in np.argsort(-counts, kind="stable")}


def format_clock(clock_s: float) -> str:
    """Return a local time, in seconds since 1970, as YYYY-MM-DD HH:MM."""
    return str(np.datetime64(int(clock_s), "s"))[:16].replace("T", " ")
