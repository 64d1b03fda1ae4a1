"""Ordering of one camera's photos by capture time, and detection of gaps between them."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

from skygauge.core.files import PathLike
from skygauge.media.photos import read_capture_time
from skygauge.media.timestamps import localize_time

LONG_GAP_S = 1800.0  # no cloud keeps its shape for this long
LONG_GAP_STEPS = 6
_CLOCK_CHANGE = timedelta(hours=1)
# Daylight saving time ends in these months and at these local hours, in either hemisphere.
_CLOCK_CHANGE_MONTHS = (3, 4, 10, 11)
_CLOCK_CHANGE_HOURS = (23, 0, 1, 2, 3)


@dataclass(frozen=True, slots=True)
class SeriesEntry:
    """A photo's position in its series."""

    path: str
    offset_s: float | None  # since the first photo; None if it has no capture time
    after_gap: bool = False
    fold: int = 0  # as in `datetime`: 1 for a time in the second pass of the hour that repeats when clocks go back


def compute_usual_step(steps_s: Iterable[float]) -> float | None:
    """Return the low median of the positive `steps_s`, in seconds, or None if there are none."""
    positive_steps_s = sorted(step_s for step_s in steps_s if step_s > 0)
    return positive_steps_s[(len(positive_steps_s) - 1) // 2] if positive_steps_s else None


def is_long_gap(step_s: float, usual_step_s: float | None) -> bool:
    """Return whether `step_s` seconds between two frames is over 30 minutes or over six usual steps."""
    return step_s > min(LONG_GAP_S, LONG_GAP_STEPS * (usual_step_s or LONG_GAP_S))


def order_series(
    paths: Iterable[PathLike], *, interval: float | None = None, zone: tzinfo | None = None
) -> list[SeriesEntry]:
    """Order photos by capture time, followed by those without one in natural order of name.

    Parameters
    ----------
    paths : iterable of path-like
        The photos of one camera.
    interval : float, optional
        Seconds between photos. It replaces the capture times in `SeriesEntry.offset_s`.
    zone : tzinfo, optional
        The zone of capture times that state none.
    """
    sorted_paths = sorted((os.fspath(path) for path in paths), key=_get_natural_sort_key)
    times = {path: read_capture_time(path) for path in sorted_paths}
    untimed = [path for path, time in times.items() if time is None]
    aware_times = {path: time for path, time in times.items() if time and time.tzinfo}
    naive_times = {path: time for path, time in times.items() if time and not time.tzinfo}
    if zone is None:
        stated_zone = next((time.tzinfo for time in aware_times.values()), UTC)
        aware_times |= {
            path: time.replace(tzinfo=stated_zone) for path, time in _undo_clock_changes(naive_times).items()
        }
    else:
        aware_times |= _localize_times(naive_times, zone)
    timestamps = {path: aware_times[path].timestamp() for path in times if path in aware_times}
    timed = sorted(timestamps, key=timestamps.__getitem__)
    if interval is not None:
        folds = [aware_times[path].fold for path in timed] + [0] * len(untimed)
        return [SeriesEntry(path, index * interval, fold=folds[index]) for index, path in enumerate(timed + untimed)]
    steps_s = [timestamps[later] - timestamps[earlier] for earlier, later in pairwise(timed)]
    usual_step_s = compute_usual_step(steps_s)
    entries = [
        SeriesEntry(
            path, timestamps[path] - timestamps[timed[0]], is_long_gap(step_s, usual_step_s), aware_times[path].fold
        )
        for path, step_s in zip(timed, [0, *steps_s], strict=False)
    ]
    return entries + [SeriesEntry(path, None) for path in untimed]


def _get_natural_sort_key(path: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.casefold()))]


def _get_modification_time(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except OSError:  # reading the photo reports the cause
        return 0.0


def _find_descents(paths: Sequence[str], times: dict[str, datetime]) -> tuple[Sequence[str], list[int]]:
    """Return `paths` in order of writing, and the indices at which the local time is earlier than the one before.

    Numbered names give that order. Names that hold the time never descend, so then modification times give it.
    """

    def find(order: Sequence[str]) -> list[int]:
        return [index for index in range(1, len(order)) if times[order[index]] < times[order[index - 1]]]

    if descents := find(paths):
        return paths, descents
    by_modification_time = sorted(paths, key=_get_modification_time)
    return by_modification_time, find(by_modification_time)


def _localize_times(times: dict[str, datetime], zone: tzinfo) -> dict[str, datetime]:
    localized = {path: time.replace(tzinfo=zone) for path, time in times.items()}
    ambiguous_by_date = defaultdict(list)
    for path, time in localized.items():
        if time.replace(fold=1).timestamp() > time.timestamp():
            ambiguous_by_date[time.date()].append(path)
    for ambiguous in ambiguous_by_date.values():
        order, descents = _find_descents(ambiguous, times)
        if len(descents) == 1:
            localized |= {path: localized[path].replace(fold=1) for path in order[descents[0] :]}
        else:
            localized |= {path: localize_time(times[path], zone, _get_modification_time(path)) for path in order}
    return localized


def _undo_clock_changes(times: dict[str, datetime]) -> dict[str, datetime]:
    """Return times of an unknown zone, with an hour added after each point at which the clock evidently went back."""
    if not any(time.month in _CLOCK_CHANGE_MONTHS for time in times.values()):
        return times
    order, descents = _find_descents(list(times), times)
    steps_s = [(times[later] - times[earlier]).total_seconds() for earlier, later in pairwise(order)]
    usual_step_s = compute_usual_step(steps_s) or 0
    for index in descents:
        time = times[order[index]]
        is_usual_step = 0 < steps_s[index - 1] + _CLOCK_CHANGE.total_seconds() <= 2 * usual_step_s
        if not (is_usual_step and time.month in _CLOCK_CHANGE_MONTHS and time.hour in _CLOCK_CHANGE_HOURS):
            return times
    return {path: times[path] + bisect_right(descents, index) * _CLOCK_CHANGE for index, path in enumerate(order)}
