"""A GeoTIFF as an `xarray.Dataset` with one lazily read variable per band.

rioxarray's `band_as_variable` leaves files open, and without it, bands lose their own scale, units and tags.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import rasterio
import xarray
from xarray.core import indexing

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.goes.netcdf import translate_read_errors
from skygauge.media.frame import check_image_size

MAX_BAND_PIXELS = 22_000 * 22_000  # a full disk at 0.5 km has 21696 x 21696


class _BandArray(xarray.backends.BackendArray):
    """A band in its physical unit, with NaN for no data."""

    def __init__(self, file: Any, band: int) -> None:
        self._file = file
        self._band = band
        self.shape = file.shape
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read_window)

    def _read_window(self, key: tuple[slice, slice]) -> Array:
        window = tuple(span.indices(length)[:2] for span, length in zip(key, self.shape, strict=True))
        values = self._file.read(self._band, window=window, masked=True, out_dtype=np.float32).filled(np.nan)
        return np.asarray(values * self._file.scales[self._band - 1] + self._file.offsets[self._band - 1])


@contextmanager
def open_geotiff(path: PathLike) -> Iterator[xarray.Dataset]:
    """Yield the bands as band_1, band_2 and so on, with their tags as attributes."""
    with (
        translate_read_errors(),
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
    ):
        file = rasterio.open(os.path.abspath(path), driver="GTiff")
    with file:
        with translate_read_errors():
            dataset = _create_dataset(file)
        yield dataset


def _create_dataset(file: Any) -> xarray.Dataset:
    check_image_size((file.width, file.height), MAX_BAND_PIXELS)
    transform = file.transform
    if transform.b or transform.d:
        raise InputError("The GeoTIFF is rotated, expected rows along the x axis. Warp it first.")
    variables = {
        f"band_{band}": xarray.Variable(
            ("y", "x"),
            indexing.LazilyIndexedArray(_BandArray(file, band)),
            file.tags() | file.tags(band) | ({"units": units} if units else {}),
            {"rasterio_dtype": dtype},
        )
        for band, units, dtype in zip(file.indexes, file.units, file.dtypes, strict=True)
    }
    coordinates: dict[str, Any] = {
        "x": transform.c + transform.a * (np.arange(file.width) + 0.5),
        "y": transform.f + transform.e * (np.arange(file.height) + 0.5),
    }
    if file.crs:
        coordinates["spatial_ref"] = ((), 0, {"crs_wkt": file.crs.to_wkt()})
    return xarray.Dataset(variables, coordinates, file.tags())
