"""Cloud masks as CF NetCDF and as Cloud-Optimised GeoTIFF."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, format_exception_message
from skygauge.core.files import atomic_write_path, check_replaceable
from skygauge.goes.grid import ProjectedGrid
from skygauge.goes.masking import CloudMask
from skygauge.goes.netcdf import HDF5_LOCK, open_netcdf
from skygauge.goes.scenes import INVALID
from skygauge.goes.time_axis import TimeAxis
from skygauge.media.file_types import detect_file_type
from skygauge.media.frame import OUTPUT_SIGNATURE

PROBABILITY_STEPS = 100  # as fine as the methods; it fits a signed byte, which CF requires for packed values
_CHUNK_PX = 250


@dataclass(frozen=True, eq=False)
class Layer:
    """An output variable, packed as uint8 with `INVALID` as its fill value."""

    name: str
    values: Array
    attributes: dict[str, Any]


def pack_layers(result: CloudMask) -> list[Layer]:
    """Return cloud_mask, and cloud_probability and cloud_class if `result` has them."""
    mask_attributes = {"standard_name": "cloud_binary_mask", "long_name": "cloud mask", "units": "1"}
    layers = [Layer("cloud_mask", result.mask, mask_attributes | _describe_flags(("clear", "cloud")))]
    if result.probability is not None:
        steps = result.probability * np.float32(PROBABILITY_STEPS) + np.float32(0.5)
        steps = np.fmin(steps, INVALID, out=steps).astype(np.uint8)  # fmin replaces NaN
        packing = {"scale_factor": np.float32(1 / PROBABILITY_STEPS), "units": "1", "long_name": "cloud probability"}
        layers.append(Layer("cloud_probability", steps, packing))
    if result.classes is not None:
        layers.append(
            Layer("cloud_class", result.classes, {"long_name": "cloud class"} | _describe_flags(result.class_names))
        )
    return layers


def _describe_flags(names: tuple[str, ...]) -> dict[str, Any]:
    return {
        "flag_values": np.arange(len(names), dtype=np.uint8),
        "flag_meanings": " ".join(name.replace(" ", "_") for name in names),
    }


def _get_global_attributes(result: CloudMask) -> dict[str, str]:
    scene = result.scene
    attributes = {
        "title": "Cloud mask",
        "source": f"method: {result.method}; channels: {' '.join(result.channels) or 'none'}",
        "history": OUTPUT_SIGNATURE,
    }
    if scene.metadata:
        attributes["platform_ID"] = f"G{scene.metadata.satellite}"
    if scene.time:
        attributes["time_coverage_start"] = f"{scene.time:%Y-%m-%dT%H:%M:%SZ}"
    return attributes


def is_mask_file(path: Path) -> bool:
    """Return whether this module wrote the file."""
    try:
        if detect_file_type(path) == "tiff":
            import rasterio

            with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.open(os.path.abspath(path), driver="GTiff") as file:
                return bool(file.tags().get("history") == OUTPUT_SIGNATURE)
        with open_netcdf(path) as file, HDF5_LOCK:
            return str(getattr(file, "history", "")) == OUTPUT_SIGNATURE
    except InputError, OSError:
        return False


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise an `InputError` for the exceptions by which the libraries report that `path` cannot be written."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} cannot be written: {format_exception_message(error)}.") from error


@contextmanager
def open_netcdf_writer(path: Path, time_axis: TimeAxis | None = None) -> Iterator[Callable[[int, CloudMask], None]]:
    """Yield a function that writes the mask of a time step. The file appears atomically when the block ends.

    The file has the input's dimensions, and its coordinates in the input's packing and order, so that xarray aligns
    the two exactly. Steps that are not written hold the fill value. Without any step, no file is created.

    Raises
    ------
    InputError
        If `path` exists and is not an earlier output, or cannot be written.
    """
    import netCDF4

    check_replaceable(path, is_mask_file, InputError)
    with translate_write_errors(path), ExitStack() as stack:
        file: Any = None

        def close() -> None:
            with HDF5_LOCK:
                file.close()

        def write_step(index: int, result: CloudMask) -> None:
            nonlocal file
            layers = pack_layers(result)
            with translate_write_errors(path), HDF5_LOCK:
                if file is None:
                    file = netCDF4.Dataset(stack.enter_context(atomic_write_path(path)).absolute(), "w")
                    stack.callback(close)
                    _define_variables(file, result, layers, time_axis or TimeAxis(None, (result.scene.time,)))
                for layer in layers:
                    variable = file[layer.name]
                    values = result.scene.georeference.reorient(layer.values).view(variable.dtype)
                    variable[index if variable.ndim == 3 else ...] = values

        yield write_step


def _define_variables(file: Any, result: CloudMask, layers: list[Layer], time_axis: TimeAxis) -> None:
    georeference = result.scene.georeference
    file.setncatts({"Conventions": "CF-1.11"} | _get_global_attributes(result))
    time_dimensions = (time_axis.dimension,) if time_axis.dimension else ()
    dimensions = (*time_dimensions, *georeference.dimensions)
    for name, length in zip(dimensions[::-1], (*result.mask.shape[::-1], len(time_axis.times)), strict=False):
        file.createDimension(name, length)
    names = [name for name in georeference.coordinates if name not in dimensions]
    for name, coordinate in georeference.coordinates.items():
        variable = file.createVariable(
            name, coordinate.encoding.get("dtype", coordinate.dtype), coordinate.dims, zlib=coordinate.ndim > 1
        )
        packing = {
            key: coordinate.encoding[key] for key in ("scale_factor", "add_offset") if key in coordinate.encoding
        }
        variable.setncatts(coordinate.attrs | packing)
        variable[...] = coordinate.isel(georeference.get_indexers(result.scene.window), missing_dims="ignore").values
    if time_axis.coordinate is not None or time_axis.times[0]:
        _define_time(file, time_axis)
        names += [] if time_dimensions else ["time"]
    mapping_name = re.sub(r"\W", "_", georeference.mapping_name)
    mapping = file.createVariable(mapping_name, "i4")
    mapping.setncatts(georeference.mapping_attributes)
    mapping[...] = 0
    chunk_shape = [1] * len(time_dimensions) + [min(_CHUNK_PX, length) for length in result.mask.shape]
    references = {"grid_mapping": mapping_name} | ({"coordinates": " ".join(names)} if names else {})
    for layer in layers:
        dtype = "i1" if "scale_factor" in layer.attributes else "u1"
        variable = file.createVariable(
            layer.name,
            dtype,
            dimensions,
            zlib=True,
            complevel=1,
            shuffle=False,
            chunksizes=chunk_shape,
            fill_value=np.uint8(INVALID).view(dtype),
        )
        variable.setncatts(layer.attributes | references)
        variable.set_auto_maskandscale(False)


def _define_time(file: Any, time_axis: TimeAxis) -> None:
    attributes = {"standard_name": "time", "calendar": "proleptic_gregorian", "units_metadata": "leap_seconds: none"}
    if time_axis.dimension and time_axis.coordinate is not None:
        # The input's own values at full precision, so that xarray aligns the two files.
        variable = file.createVariable(time_axis.dimension, "i8", (time_axis.dimension,))
        variable.setncatts(attributes | {"units": "nanoseconds since 1970-01-01 00:00:00"})
        variable[...] = time_axis.coordinate.astype("datetime64[ns]").astype(np.int64)
    elif time := time_axis.times[0]:
        variable = file.createVariable("time", "f8")
        variable.setncatts(attributes | {"units": "seconds since 1970-01-01 00:00:00"})
        variable[...] = time.timestamp()


def write_geotiff(path: Path, result: CloudMask) -> None:
    """Write the layers as the bands of a north-up Cloud-Optimised GeoTIFF, atomically.

    Raises
    ------
    InputError
        If the grid is a swath or is unevenly spaced; or `path` is not an earlier output or cannot be written.
    """
    import rasterio

    grid = result.scene.grid
    if not isinstance(grid, ProjectedGrid) or not (_is_evenly_spaced(grid.x) and _is_evenly_spaced(grid.y)):
        raise InputError("GeoTIFF needs an evenly spaced grid, and this scene has none. Write NetCDF, or resample it.")
    check_replaceable(path, is_mask_file, InputError)
    rows, columns = result.scene.window
    step_x, step_y = ((axis[-1] - axis[0]) / (len(axis) - 1) for axis in (grid.x, grid.y))
    left = grid.x[0] + (columns.start - 0.5) * step_x
    top = grid.y[0] + (rows.start - 0.5) * step_y
    layers = pack_layers(result)
    profile = {
        "driver": "COG",
        "height": result.mask.shape[0],
        "width": result.mask.shape[1],
        "count": len(layers),
        "dtype": "uint8",
        "nodata": INVALID,
        "crs": grid.crs.to_wkt(),
        "transform": rasterio.Affine(step_x, 0, left, 0, step_y, top),
        "compress": "deflate",
        "resampling": "nearest",  # overviews of classes must not be averaged
    }
    with (
        translate_write_errors(path),
        atomic_write_path(path) as partial,
        rasterio.Env(GDAL_PAM_ENABLED=False),
        rasterio.open(partial.absolute(), "w", **profile) as file,
    ):
        file.write(np.stack([layer.values for layer in layers]))
        file.descriptions = [layer.name for layer in layers]
        file.scales = [float(layer.attributes.get("scale_factor", 1)) for layer in layers]
        file.update_tags(**_get_global_attributes(result))
        for band, layer in enumerate(layers, start=1):
            file.update_tags(band, **{key: text for key, text in layer.attributes.items() if isinstance(text, str)})


def _is_evenly_spaced(axis: Array) -> bool:
    return bool(np.abs(axis - np.linspace(axis[0], axis[-1], len(axis))).max() < 0.05 * abs(axis[1] - axis[0]))
