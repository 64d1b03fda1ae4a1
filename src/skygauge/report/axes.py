"""The time axis of the report's charts: bins, resampling and ticks."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skygauge.core.arrays import Array
from skygauge.report.time_series import DAY_S, HOUR_S, TimeSeries, compute_binned_mean

MAX_TICKS = 10  # a phone shows every second one
_TICK_STEPS_S = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR_S * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY_S * days for days in (1, 2, 4, 7, 14)),
)
_TICK_STEPS_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 1200, 12_000)
_EPOCH = datetime(1970, 1, 1)


class Tick(NamedTuple):
    """A label at a `position` from 0 to 1 along an axis."""

    position: float
    label: str


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """`bin_count` equal bins that cover the rows `first_index` to `last_index` of `series`, inclusive.

    The axis ends at most `max_final_hold_s` after its last row.
    """

    series: TimeSeries
    first_index: int
    last_index: int
    bin_count: int
    max_final_hold_s: float = math.inf

    @property
    def rows(self) -> Array:
        """The rows that the axis covers."""
        return self.series.rows[self.first_index : self.last_index + 1]

    @cached_property
    def _elapsed_s(self) -> Array:
        return np.asarray(self.rows["instant_s"] - self.rows["instant_s"][0])

    @cached_property
    def span_s(self) -> float:
        """The length of the axis."""
        final_hold_s = min(self.series.durations_s[self.last_index], self.max_final_hold_s)
        return float(self._elapsed_s[-1] + final_hold_s) or self.series.step_s

    @cached_property
    def _bin_indices(self) -> Array:
        return np.minimum(self._elapsed_s / self.span_s * self.bin_count, self.bin_count - 1).astype(int)

    @cached_property
    def bin_rows(self) -> Array:
        """For each bin, the index in `rows` of a record in it or of the record that still holds, or -1 in a gap."""
        centres_s = (np.arange(self.bin_count) + 0.5) * self.span_s / self.bin_count
        indices = np.searchsorted(self._elapsed_s, centres_s, side="right") - 1
        holds = centres_s < self._elapsed_s[indices] + self.series.durations_s[self.first_index + indices]
        indices[~holds] = -1
        indices[self._bin_indices] = np.arange(len(self.rows))
        return indices

    def resample(self, values: Array) -> Array:
        """Return the mean of `values`, one for each of `rows`, in each bin. Bins in a gap are NaN."""
        means = compute_binned_mean(self._bin_indices, values, self.bin_count)
        held_values = np.where(self.bin_rows >= 0, values[self.bin_rows], np.nan)
        return np.where(np.isnan(means), held_values, means)

    def compute_ticks(self) -> list[Tick]:
        """Return ticks at round local times, or at round offsets for an undated series."""
        clock_s = self.rows["clock_s"]
        if not self.series.is_dated:
            ticks_s, _ = _find_round_times(clock_s[0], self.span_s)
            return [Tick((tick_s - clock_s[0]) / self.span_s, _format_offset(tick_s)) for tick_s in ticks_s]
        ticks_s, step_s = _find_round_times(clock_s[0], self.span_s)
        ticks = []
        for tick_s in ticks_s:
            elapsed_s = tick_s - clock_s[0]
            index = np.searchsorted(self._elapsed_s, elapsed_s, side="right") - 1
            clock_change_s = round(clock_s[index] - clock_s[0] - self._elapsed_s[index]) if step_s < DAY_S else 0
            ticks.append(Tick(elapsed_s / self.span_s, _format_tick(tick_s + clock_change_s, step_s)))
        return ticks


def compute_day_ticks(first_day: int, day_count: int) -> list[Tick]:
    """Return ticks for an axis of whole days, each in the middle of its day. `first_day` counts from 1970."""
    ticks_s, step_s = _find_round_times(first_day * DAY_S, day_count * DAY_S - 1, min_step_s=DAY_S)
    return [Tick((tick_s / DAY_S - first_day + 0.5) / day_count, _format_tick(tick_s, step_s)) for tick_s in ticks_s]


def _find_round_times(start_s: float, span_s: float, min_step_s: float = 0) -> tuple[list[int], float]:
    """Return at most `MAX_TICKS` round times in a span, and the step between them."""
    required_step_s = max(min_step_s, span_s / (MAX_TICKS - 1))
    if step_s := next((step_s for step_s in _TICK_STEPS_S if step_s >= required_step_s), None):
        return list(range(math.ceil(start_s / step_s) * step_s, int(start_s + span_s) + 1, step_s)), step_s
    month_s = 30.5 * DAY_S
    step_months = next(months for months in _TICK_STEPS_MONTHS if months * month_s >= required_step_s)
    first_month, last_month = np.array([start_s, start_s + span_s]).astype("M8[s]").astype("M8[M]").astype(int)
    months = np.arange(first_month - first_month % step_months, last_month + 1, step_months)
    ticks_s = months.astype("M8[M]").astype("M8[s]").astype(int)
    return ticks_s[ticks_s >= start_s].tolist(), step_months * month_s


def _format_tick(clock_s: float, step_s: float) -> str:
    time = _EPOCH + timedelta(seconds=clock_s)
    if step_s > _TICK_STEPS_S[-1]:
        return f"{time:%Y}" if time.month == 1 else f"{time:%b}"
    if step_s >= 6 * HOUR_S and clock_s % DAY_S == 0:
        return f"{time.day} {time:%b}"
    return f"{time:%H:%M:%S}" if step_s < 60 else f"{time:%H:%M}"


def _format_offset(offset_s: int) -> str:
    return f"{offset_s} s" if offset_s < 60 else str(timedelta(seconds=offset_s)).removeprefix("0:")
