"""Flashes from the Geostationary Lightning Mapper (GLM)."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.goes.netcdf import HDF5_LOCK, check_variables, open_netcdf, read_unpacked, translate_read_errors

FLASH_WINDOW_S = 300.0  # a flash within this time of a scan's start belongs to the scan
_TIME_VARIABLE = "flash_time_offset_of_first_event"


@dataclass(frozen=True, eq=False)
class Flashes:
    """Arrays with one element per flash."""

    latitude: Array
    longitude: Array
    time_s: Array  # the Unix time of the first event


def read_flashes(path: PathLike) -> Flashes:
    """Return the flashes of an LCFA file whose quality flag is 0, which may be none."""
    with open_netcdf(path) as file, translate_read_errors(), HDF5_LOCK:
        check_variables(file, "flash_lat", "flash_lon", "flash_quality_flag", _TIME_VARIABLE)
        offsets = file[_TIME_VARIABLE]
        units = str(getattr(offsets, "units", ""))
        unit, _, epoch = units.partition(" since ")
        try:
            epoch_s = datetime.fromisoformat(epoch.strip()).replace(tzinfo=UTC).timestamp()
        except ValueError as error:
            raise InputError(f"{_TIME_VARIABLE} has units '{units}', expected 'seconds since' a time.") from error
        if unit == "milliseconds":
            seconds = read_unpacked(offsets) / 1000
        elif offsets.dtype == np.int16:  # some files of 2018 are unsigned and lack the _Unsigned attribute
            seconds = offsets[...].astype(np.uint16) * float(offsets.scale_factor) + float(offsets.add_offset)
        else:
            seconds = read_unpacked(offsets)
        is_good = file["flash_quality_flag"][...] == 0
        latitude, longitude = (read_unpacked(file[name])[is_good] for name in ("flash_lat", "flash_lon"))
    return Flashes(latitude, longitude, epoch_s + seconds[is_good])
