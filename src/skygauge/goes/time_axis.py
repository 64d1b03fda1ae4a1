"""The observation times of a variable, in UTC."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.goes.filenames import parse_product_name
from skygauge.goes.netcdf import translate_read_errors
from skygauge.media.timestamps import parse_filename_time, parse_timestamp

if TYPE_CHECKING:
    import xarray

_START_TIME_KEYS = ("start_time", "time_coverage_start", "time", "TIFFTAG_DATETIME")
_TIME_NAMES = ("time", "valid_time", "t")  # in order of preference


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The time of each step. `dimension` is None for a variable without a time dimension, which has one step."""

    dimension: str | None
    times: tuple[datetime | None, ...]
    coordinate: Array | None = None  # the datetime64 values along `dimension`, as stored


def read_time_axis(dataset: xarray.Dataset, name: str, raster_dimensions: tuple[str, str]) -> TimeAxis:
    """Return the times of the variable `name`, from a coordinate, or else an attribute or the file name."""
    variable = dataset.variables[name]
    other_dimensions = set(variable.dims) - set(raster_dimensions)
    candidates = [
        str(key)
        for key, other in dataset.variables.items()
        if other.dtype.kind == "M" and other.ndim <= 1 and set(other.dims) <= other_dimensions
    ]
    candidates.sort(key=lambda key: (-dataset.variables[key].ndim, (*_TIME_NAMES, key).index(key)))
    attributes = dataset.attrs | variable.attrs
    start = _find_start_time(attributes, dataset.encoding.get("source", ""))
    if not candidates:
        return TimeAxis(None, (start,))
    coordinate = dataset.variables[candidates[0]]
    if not coordinate.size:
        raise InputError(f"The time coordinate '{candidates[0]}' is empty.")
    with translate_read_errors():
        coordinate.load()
    times = tuple(_parse_time(value) for value in np.ravel(coordinate.values))
    end = _parse_time(attributes.get("time_coverage_end") or attributes.get("end_time"))
    # ABI's coordinate is the middle of the scan, and products are matched by its start. The attributes count only if
    # they enclose the coordinate, because a step taken from a stack keeps the attributes of the first step.
    if len(times) == 1 and start and end and times[0] and start <= times[0] <= end + timedelta(seconds=1):
        times = (start,)
    return TimeAxis(str(coordinate.dims[0]), times, coordinate.values) if coordinate.ndim else TimeAxis(None, times)


def _find_start_time(attributes: Mapping[Any, Any], path: str) -> datetime | None:
    for key in _START_TIME_KEYS:
        if time := _parse_time(attributes.get(key)):
            return time
    if metadata := parse_product_name(f"{attributes.get('dataset_name')} {os.path.basename(path)}"):
        return metadata.start
    return _parse_time(parse_filename_time(path))


def _parse_time(value: Any) -> datetime | None:
    """Return a datetime, a datetime64 or text as UTC in whole seconds. Satellite times without an offset are UTC."""
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        if (parsed := parse_timestamp(str(value))) is None:
            return None
        time = parsed
    return convert_to_utc(time).replace(microsecond=0)


def convert_to_utc(time: datetime) -> datetime:
    """Return `time` in UTC. A time without an offset is taken as UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
