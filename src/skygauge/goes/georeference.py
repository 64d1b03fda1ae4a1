"""The grid of a variable, from its CF coordinates and grid mapping (CF conventions, chapters 4 and 5)."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, format_exception_message
from skygauge.goes.grid import Grid, ProjectedGrid, SwathGrid, Window, is_geostationary, wrap_longitude
from skygauge.goes.netcdf import translate_read_errors

if TYPE_CHECKING:
    import xarray

PIXEL_RANGE_KM = (0.01, 500.0)
_AXIS_PATTERNS = {
    "x": re.compile(r"x|projection_x_\w+|(grid_)?longitude|lons?|degrees?_?e(ast)?"),
    "y": re.compile(r"y|projection_y_\w+|(grid_)?latitude|lats?|degrees?_?n(orth)?"),
}
_DEGREE_PATTERNS = {
    "x": re.compile(r"longitude|lons?|degrees?_?e(ast)?"),
    "y": re.compile(r"latitude|lats?|degrees?_?n(orth)?"),
}
_MICRORADIAN_UNITS = ("microrad", "urad", "\N{GREEK SMALL LETTER MU}rad")
_MIN_GEOSTATIONARY_STEP_M = 200  # no imager has smaller pixels, and none has a larger step in microradians


@dataclass(frozen=True, eq=False)
class Georeference:
    """A grid, its relation to the stored array, and the CF variables that describe it in an output file."""

    grid: Grid
    dimensions: tuple[str, str]  # of the rows and of the columns
    steps: tuple[int, int]  # -1 where the stored axis runs against the grid's
    coordinates: dict[str, xarray.Variable]  # as stored, with corrected attributes
    mapping_name: str
    mapping_attributes: dict[str, Any]

    def get_indexers(self, window: Window) -> dict[str, slice]:
        """Return the slices of the stored array that hold a window of the grid."""
        return {
            dimension: span if step > 0 else slice(length - span.stop, length - span.start)
            for dimension, span, step, length in zip(self.dimensions, window, self.steps, self.grid.shape, strict=True)
        }

    def reorient(self, values: Array) -> Array:
        """Flip (rows, columns) from the stored order to the grid's, or back."""
        return values[:: self.steps[0], :: self.steps[1]]

    def read_window(self, variable: xarray.Variable, window: Window) -> Array:
        """Return a window of a variable as (rows, columns). Its other dimensions must have length 1."""
        extra = {name: 0 for name in variable.dims if name not in self.dimensions}
        if long := [name for name in extra if variable.sizes[name] != 1]:
            raise InputError(
                f"The dimension '{long[0]}' has length {variable.sizes[long[0]]} and no time coordinate, "
                "expected length 1 or a time axis."
            )
        with translate_read_errors():
            subset = variable.isel(self.get_indexers(window) | extra).load()
        return self.reorient(subset.transpose(*self.dimensions).values)


def read_georeference(dataset: xarray.Dataset, name: str) -> Georeference:
    """Return the georeference of the variable `name`, or raise an `InputError` that names what is missing."""
    variable = dataset.variables[name]
    axes = {axis: _find_axis(dataset, variable, axis) for axis in "yx"}
    mapping_name = _find_grid_mapping(dataset, variable)
    has_axes = None not in axes.values()
    if has_axes and (mapping_name or _is_labelled(dataset, str(axes["y"]), _DEGREE_PATTERNS["y"])):
        georeference = _create_projected_georeference(dataset, (str(axes["y"]), str(axes["x"])), mapping_name)
    else:
        georeference = _create_swath_georeference(dataset, variable, name)
    pixel_km = georeference.grid.pixel_km
    if not PIXEL_RANGE_KM[0] <= pixel_km <= PIXEL_RANGE_KM[1]:
        raise InputError(
            f"The coordinates of {name} give a pixel size of {pixel_km:.3g} km, expected "
            f"{PIXEL_RANGE_KM[0]:g} to {PIXEL_RANGE_KM[1]:g} km. Check their units and the grid mapping."
        )
    return georeference


def _is_labelled(dataset: xarray.Dataset, name: str, pattern: re.Pattern[str]) -> bool:
    attributes = dataset.variables[name].attrs
    labels = (name, *(attributes.get(key, "") for key in ("axis", "standard_name", "units")))
    return any(pattern.fullmatch(str(label).casefold()) for label in labels)


def _find_axis(dataset: xarray.Dataset, variable: xarray.Variable, axis: str) -> str | None:
    names = (str(name) for name in variable.dims if name in dataset.variables)
    return next((name for name in names if _is_labelled(dataset, name, _AXIS_PATTERNS[axis])), None)


def _find_grid_mapping(dataset: xarray.Dataset, variable: xarray.Variable) -> str | None:
    declared = str(variable.attrs.get("grid_mapping", variable.encoding.get("grid_mapping")))
    keys = {"grid_mapping_name", "crs_wkt", "spatial_ref", "perspective_point_height"}
    names = [str(name) for name, candidate in dataset.variables.items() if keys & candidate.attrs.keys()]
    return declared if declared in names else next(iter(names), None)


@lru_cache(maxsize=16)
def _create_crs(attribute_items: tuple[tuple[str, Any], ...]) -> Any:
    import pyproj

    attributes = dict(attribute_items)
    # With the prime meridian stated, pyproj skips a database search of 0.4 s.
    defaults: dict[str, Any] = {"longitude_of_prime_meridian": 0.0}
    if "perspective_point_height" in attributes:
        defaults["grid_mapping_name"] = "geostationary"
        if not {"longitude_of_projection_origin", "crs_wkt"} & attributes.keys():  # pyproj would assume 0
            raise InputError("The geostationary grid mapping lacks longitude_of_projection_origin.")
    try:
        return pyproj.CRS.from_cf(defaults | attributes) if attributes else pyproj.CRS(4326)
    except (pyproj.exceptions.CRSError, KeyError, ValueError) as error:
        raise InputError(f"The grid mapping is incomplete or invalid: {format_exception_message(error)}.") from error


@lru_cache(maxsize=8)
def _get_projected_grid(x: bytes, y: bytes, attribute_items: tuple[tuple[str, Any], ...]) -> ProjectedGrid:
    """Return the same object for all scans of a sector, so that they share the terrain and site caches."""
    return ProjectedGrid(np.frombuffer(x), np.frombuffer(y), _create_crs(attribute_items))


def _create_projected_georeference(
    dataset: xarray.Dataset, dimensions: tuple[str, str], mapping_name: str | None
) -> Georeference:
    import xarray

    attributes = dataset.variables[mapping_name].attrs if mapping_name else {}
    items = tuple(
        (key, tuple(np.ravel(value).tolist()) if np.size(value) > 1 else np.asarray(value).item())
        for key, value in attributes.items()
        if key != "GeoTransform" and np.size(value)  # the transform is stale after a crop
    )
    crs = _create_crs(items)
    coordinates, axes, steps = {}, [], []
    for dimension, axis in zip(dimensions, "yx", strict=True):
        with translate_read_errors():
            stored = dataset.variables[dimension].to_base_variable().load()
        values = stored.values.astype(np.float64)
        if crs.is_geographic and axis == "x":
            values = np.unwrap(values, period=360)
        differences = np.diff(values)
        if not differences.size or not ((differences > 0).all() or (differences < 0).all()):
            raise InputError(f"The coordinate '{dimension}' must be strictly monotonic, with at least 2 values.")
        scale, stored.attrs = _interpret_axis(values, str(stored.attrs.get("units", "")), axis, crs, attributes)
        steps.append(1 if (differences[0] > 0) == (axis == "x") else -1)
        axes.append(scale * values[:: steps[-1]])
        coordinates[dimension] = stored
    grid = _get_projected_grid(axes[1].tobytes(), axes[0].tobytes(), items)
    mapping_attributes = dict(_get_cf_mapping(items))
    if "angular" in coordinates[dimensions[0]].attrs["standard_name"]:
        del mapping_attributes["crs_wkt"]  # WKT describes metres, and GDAL would not convert the angles
        # The CF compliance checker accepts scan angles only beside projection coordinates in metres.
        for dimension, axis, values, step in zip(dimensions, "yx", axes, steps, strict=True):
            attributes = {"standard_name": f"projection_{axis}_coordinate", "units": "m"}
            coordinates[f"{dimension}_m"] = xarray.Variable(dimension, values[::step], attributes)
    return Georeference(grid, dimensions, (steps[0], steps[1]), coordinates, mapping_name or "crs", mapping_attributes)


@lru_cache(maxsize=16)
def _get_cf_mapping(attribute_items: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    return dict(_create_crs(attribute_items).to_cf())


def _interpret_axis(
    values: Array, units: str, axis: str, crs: Any, mapping_attributes: dict[str, Any]
) -> tuple[float, dict[str, str]]:
    """Return the factor from an axis's values to the units of `crs`, and the axis's CF attributes."""
    units = units.strip().casefold()
    standard_name = f"projection_{axis}_coordinate"
    if crs.is_geographic:
        scale = 1.0
        standard_name, units = ("longitude", "degrees_east") if axis == "x" else ("latitude", "degrees_north")
        if crs.is_derived:
            standard_name, units = f"grid_{standard_name}", "degrees"
    elif units.startswith(("km", "kilomet")):
        scale, units = 1000 / crs.axis_info[0].unit_conversion_factor, "km"
    elif is_geostationary(crs) and (angle := _interpret_scan_angle(values, units)):
        height_m = mapping_attributes.get("perspective_point_height") or crs.to_cf()["perspective_point_height"]
        scale, units = angle[0] * float(height_m), angle[1]
        standard_name = f"projection_{axis}_angular_coordinate"
    else:
        meters_per_unit = crs.axis_info[0].unit_conversion_factor
        scale, units = 1.0, "m" if meters_per_unit == 1 else f"{meters_per_unit!r} m"
    return scale, {"standard_name": standard_name, "units": units, "axis": axis.upper()}


def _interpret_scan_angle(values: Array, units: str) -> tuple[float, str] | None:
    """Return the factor to radians and the CF unit, or None for metres.

    The magnitude tells radians from metres, because xarray keeps a stale `units` attribute through arithmetic, and
    GeoTIFF stores none.
    """
    if units.startswith(_MICRORADIAN_UNITS):
        return 1e-6, "microradian"
    if units.startswith("deg"):
        return np.pi / 180, "degree"
    if np.abs(values).max() < 1:
        return 1.0, "rad"
    if (step := abs(values[1] - values[0])) < _MIN_GEOSTATIONARY_STEP_M:
        raise InputError(
            f"The scan angles have units '{units}' and a step of {step:g}, which do not agree. "
            "Set units to rad, microradian or m."
        )
    return None


def _create_swath_georeference(dataset: xarray.Dataset, variable: xarray.Variable, name: str) -> Georeference:
    import xarray

    candidates = [
        str(key)
        for key, other in dataset.variables.items()
        if other.ndim == 2 and set(other.dims) <= set(variable.dims)
    ]
    latitude_name, longitude_name = (
        next((key for key in candidates if _is_labelled(dataset, key, _DEGREE_PATTERNS[axis])), None) for axis in "yx"
    )
    if latitude_name is None or longitude_name is None:
        raise InputError(
            f"{name} has no geolocation, expected x and y with a grid mapping, or latitude and longitude coordinates."
        )
    dimensions = tuple(map(str, dataset.variables[latitude_name].dims))
    with translate_read_errors():
        latitude, longitude = (
            dataset.variables[key].load().transpose(*dimensions).values for key in (latitude_name, longitude_name)
        )
    is_located = np.isfinite(latitude) & np.isfinite(longitude)
    latitude = np.where(is_located, latitude, np.nan)
    longitude = np.where(is_located, longitude, np.nan)
    row_step = -1 if np.nansum(np.diff(latitude[:, latitude.shape[1] // 2])) > 0 else 1
    column_step = -1 if np.nansum(wrap_longitude(np.diff(longitude[len(longitude) // 2]))) < 0 else 1
    coordinates = {
        latitude_name: xarray.Variable(dimensions, latitude, {"standard_name": "latitude", "units": "degrees_north"}),
        longitude_name: xarray.Variable(dimensions, longitude, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    grid = SwathGrid(latitude[::row_step, ::column_step], longitude[::row_step, ::column_step])
    steps = (row_step, column_step)
    return Georeference(grid, (dimensions[0], dimensions[1]), steps, coordinates, "crs", _get_cf_mapping(()))
