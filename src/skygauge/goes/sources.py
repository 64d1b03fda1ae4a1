"""NetCDF files, GeoTIFF files and xarray objects, each as a lazily decoded `xarray.Dataset`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.goes.abi import is_auxiliary_variable
from skygauge.goes.netcdf import HDF5_LOCK, open_netcdf, translate_read_errors
from skygauge.media.file_types import match_magic_bytes, read_header
from skygauge.media.frame import check_image_size

if TYPE_CHECKING:
    import xarray

MAX_DIMENSION_LENGTH = 5_000_000


@contextmanager
def open_dataset(path: PathLike) -> Iterator[xarray.Dataset]:
    """Yield a NetCDF or GeoTIFF file, decoded by the CF rules. Pixels are read on access.

    Raises
    ------
    InputError
        If the file has another format, is corrupt, or cannot be decoded.
    """
    file_type = match_magic_bytes(read_header(path, 64))
    if file_type not in ("netcdf", "tiff"):
        raise InputError("The file is not NetCDF or GeoTIFF.")
    if file_type == "tiff":
        from skygauge.goes.geotiff import open_geotiff

        opened = open_geotiff(path)
    else:
        opened = _open_cf_netcdf(path)
    with opened as dataset:
        dataset.encoding["source"] = os.fspath(path)
        yield dataset


@contextmanager
def _open_cf_netcdf(path: PathLike) -> Iterator[xarray.Dataset]:
    import xarray

    with open_netcdf(path) as file:
        with translate_read_errors(), HDF5_LOCK:
            # Coordinate variables are loaded whole, so their size is checked first.
            for dimension in file.dimensions.values():
                check_image_size((max(1, dimension.size), 1), MAX_DIMENSION_LENGTH)
            store = xarray.backends.NetCDF4DataStore(file, lock=HDF5_LOCK)
            variables = {
                name: store.open_store_variable(name, variable)
                for name, variable in file.variables.items()
                if not is_auxiliary_variable(name, variable.dimensions, file.variables)
            }
            decoded, attributes, coordinate_names = xarray.conventions.decode_cf_variables(
                variables, store.get_attrs(), decode_timedelta=False
            )
        # Without pandas indexes, which take longer to build than a site's pixels take to mask.
        coordinates = {name: decoded[name] for name in decoded if name in coordinate_names or name in file.dimensions}
        data_variables = {name: decoded[name] for name in decoded if name not in coordinates}
        yield xarray.Dataset(data_variables, xarray.Coordinates(coordinates, indexes={}), attributes)


def convert_to_dataset(data: xarray.DataArray | xarray.Dataset) -> xarray.Dataset:
    """Return an xarray object as a CF dataset, leaving `data` unchanged.

    satpy's `area` attribute becomes CF coordinates. A DataArray that was taken from an opened file regains that
    file's scalar variables, since xarray leaves the grid mapping and the calibration behind.
    """
    import xarray

    if isinstance(data, xarray.Dataset):
        dataset = data.copy()
    else:
        dataset = data.to_dataset(name=data.attrs.get("name") or data.name or "brightness_temperature").copy()
        source = data.encoding.get("source")
        if source and data.attrs.get("grid_mapping", data.name) not in dataset.variables and os.path.isfile(source):
            _restore_scalar_variables(dataset, source)
    areas = [variable.attrs["area"] for variable in dataset.data_vars.values() if "area" in variable.attrs]
    if areas and hasattr(areas[0], "get_proj_vectors"):
        x, y = areas[0].get_proj_vectors()
        dataset = dataset.assign_coords(x=x, y=y, crs=((), 0, areas[0].crs.to_cf()))
    elif areas and hasattr(areas[0], "get_lonlats"):
        longitude, latitude = map(np.asarray, areas[0].get_lonlats())
        dataset = dataset.assign_coords(latitude=(("y", "x"), latitude), longitude=(("y", "x"), longitude))
    return xarray.decode_cf(dataset, decode_times=False, decode_coords=False, decode_timedelta=False)


def _restore_scalar_variables(dataset: xarray.Dataset, path: str) -> None:
    with open_dataset(path) as source:
        dataset.attrs = source.attrs
        for name, variable in source.variables.items():
            if variable.size == 1 and variable.dtype.kind in "iuf" and name not in dataset.variables:
                dataset[name] = variable.squeeze().to_base_variable().load()
