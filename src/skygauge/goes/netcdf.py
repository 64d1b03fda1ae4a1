"""Opening NetCDF files, with the library's errors translated to `InputError`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, format_exception_message
from skygauge.core.files import PathLike
from skygauge.media.file_types import match_magic_bytes, read_header

HDF5_LOCK = threading.RLock()  # libnetcdf and HDF5 are not thread-safe


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Raise an `InputError` for the exceptions by which netCDF4, GDAL and xarray report a bad file. Wrap only reads."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"The file is truncated or corrupt; download it again ({format_exception_message(error)})."
        ) from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"The file cannot be decoded by the CF conventions: {format_exception_message(error)}"
        ) from error


@contextmanager
def open_netcdf(path: PathLike) -> Iterator[Any]:
    """Yield a `netCDF4.Dataset` that returns packed values. The caller holds `HDF5_LOCK` while it reads."""
    import netCDF4

    if match_magic_bytes(read_header(path, 64)) != "netcdf":
        raise InputError("The file is not NetCDF.")
    with translate_read_errors(), HDF5_LOCK:
        file = netCDF4.Dataset(os.path.abspath(path))  # an absolute path is never taken for an OPeNDAP URL
        file.set_auto_maskandscale(False)
    try:
        yield file
    finally:
        with HDF5_LOCK:
            file.close()


def check_variables(file: Any, *names: str) -> None:
    """Raise an `InputError` unless a `netCDF4.Dataset` has all these variables."""
    if missing := [name for name in names if name not in file.variables]:
        raise InputError(f"The file lacks the variables: {', '.join(missing)}.")


def read_unpacked(variable: Any) -> Array:
    """Return a netCDF4 variable as float64, with NaN for the fill value.

    `valid_range` is not applied, because GLM files state it as signed integers for unsigned data.
    """
    packed = np.asarray(variable[...])
    is_fill = packed == getattr(variable, "_FillValue", np.nan)
    if str(getattr(variable, "_Unsigned", "")).casefold() == "true" and packed.dtype.kind == "i":
        packed = packed.view(f"u{packed.dtype.itemsize}")
    scale = np.float64(getattr(variable, "scale_factor", 1))
    return np.where(is_fill, np.nan, packed * scale + getattr(variable, "add_offset", 0))
