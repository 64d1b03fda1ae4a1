"""Conversion between pixel indices and geographic coordinates, for projected grids and for swaths."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, wraps
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from skygauge.camera.sun import compute_sun_position
from skygauge.core.arrays import Array

type Window = tuple[slice, slice]  # rows and columns, each with an explicit start and stop
type Location = tuple[float, float]  # latitude and longitude in degrees

EARTH_RADIUS_KM = 6371.0
_EXTRAPOLATION_PX = 1e6


class Grid(ABC):
    """The geolocation of a raster. Row 0 is the northern edge and column 0 the western edge."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The row count and the column count."""

    @abstractmethod
    def _unproject(self, rows: Array, columns: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def project(self, latitude: Array, longitude: Array) -> tuple[Array, Array]:
        """Return fractional rows and columns, which may lie outside the grid, or NaN where there are none."""

    @property
    def window(self) -> Window:
        """The window of all pixels."""
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @property
    def satellite_position_km(self) -> Array | None:
        """The satellite's Earth-centred position, if the grid is geostationary."""
        return None

    @cached_property
    def pixel_km(self) -> float:
        """The nominal pixel size: the median over the grid of the geometric mean of a pixel's sides."""
        rows, columns = np.meshgrid(*(np.linspace(0, max(0, length - 2), 9).round() for length in self.shape))
        origins = compute_unit_vectors(*self.places(rows, columns))
        height = np.linalg.norm(compute_unit_vectors(*self.places(rows + 1, columns)) - origins, axis=-1)
        width = np.linalg.norm(compute_unit_vectors(*self.places(rows, columns + 1)) - origins, axis=-1)
        sizes = EARTH_RADIUS_KM * np.sqrt(height * width)
        return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else np.nan

    def places(self, rows: Array | None = None, columns: Array | None = None) -> tuple[Array, Array]:
        """Return the latitude and longitude of pixel centres.

        Parameters
        ----------
        rows, columns : ndarray, optional
            Pixel indices, broadcast against each other. They may be fractional. By default, all pixels.

        Returns
        -------
        latitude, longitude : ndarray
            Degrees north, and degrees east in [-180, 180]. Both are NaN off the Earth's disk.
        """
        if rows is None or columns is None:
            rows, columns = np.ogrid[self.window]
        latitude, longitude = self._unproject(np.asarray(rows), np.asarray(columns))
        is_on_earth = (np.abs(latitude) <= 90) & np.isfinite(longitude)
        return np.where(is_on_earth, latitude, np.nan), wrap_longitude(np.where(is_on_earth, longitude, np.nan))

    def find_pixels(self, latitude: Array, longitude: Array) -> tuple[Array, Array]:
        """Return the fractional rows and columns of these coordinates in degrees. Both are NaN outside the grid."""
        rows, columns = self.project(latitude, longitude)
        height, width = self.shape
        is_inside = (rows >= -0.5) & (rows < height - 0.5) & (columns >= -0.5) & (columns < width - 0.5)
        return np.where(is_inside, rows, np.nan), np.where(is_inside, columns, np.nan)

    def describe_difference(self, other: Grid) -> str | None:
        """Return how two grids differ, or None. Mesoscale sectors move, so equal shapes are not sufficient."""
        if self.shape != other.shape:
            return "The grids differ: {}x{} and {}x{} pixels.".format(*self.shape, *other.shape)
        offset_px = self.measure_offset_km(other) / self.pixel_km
        return f"The grids differ: they are {offset_px:.1f} pixels apart." if offset_px > 0.25 else None

    def measure_offset_km(self, other: Grid) -> float:
        """Return the median distance between points at the same relative positions in two grids."""
        fractions = np.linspace(0.1, 0.9, 5)
        first, second = (
            compute_unit_vectors(
                *grid.places(fractions[:, None] * grid.shape[0] - 0.5, fractions * grid.shape[1] - 0.5)
            )
            for grid in (self, other)
        )
        distances = EARTH_RADIUS_KM * np.linalg.norm(first - second, axis=-1)
        return float(np.nanmedian(distances)) if np.isfinite(distances).any() else 0.0


@dataclass(frozen=True, eq=False)
class ProjectedGrid(Grid):
    """A grid with one coordinate per column and per row, in the units of a `pyproj.CRS`. `y` descends."""

    x: Array
    y: Array
    crs: Any

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and the column count."""
        return len(self.y), len(self.x)

    @cached_property
    def _geostationary_attributes(self) -> dict[str, Any] | None:
        return self.crs.to_cf() if is_geostationary(self.crs) else None

    @cached_property
    def pixel_km(self) -> float:
        """The nominal pixel size. For a geostationary grid, this is the size at the sub-satellite point."""
        if self._geostationary_attributes is None:
            return super().pixel_km
        return float((self.x[-1] - self.x[0]) / (len(self.x) - 1) / 1000)

    @property
    def satellite_position_km(self) -> Array | None:
        """The satellite's Earth-centred position, if the grid is geostationary."""
        if (attributes := self._geostationary_attributes) is None:
            return None
        distance_km = EARTH_RADIUS_KM + attributes["perspective_point_height"] / 1000
        return np.asarray(distance_km * compute_unit_vectors(0.0, attributes["longitude_of_projection_origin"]))

    @cached_property
    def _transformer(self) -> Any:
        import pyproj

        # Only a rotated pole needs EPSG:4326, which is slow to look up. Datum shifts are far smaller than a pixel.
        target = 4326 if self.crs.is_geographic and self.crs.is_derived else self.crs.geodetic_crs
        return pyproj.Transformer.from_crs(self.crs, target, always_xy=True)

    def _unproject(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        x, y = np.broadcast_arrays(np.interp(columns, *_extend_axis(self.x)), np.interp(rows, *_extend_axis(self.y)))
        longitude, latitude = self._transform(x, y, "FORWARD")
        return latitude, longitude

    def project(self, latitude: Array, longitude: Array) -> tuple[Array, Array]:
        """Return fractional rows and columns, which may lie outside the grid, or NaN where there are none."""
        x, y = self._transform(longitude, latitude, "INVERSE")
        if self.crs.is_geographic:  # the axis may run from 0 to 360
            center = (self.x[0] + self.x[-1]) / 2
            x = center + wrap_longitude(x - center)
        rows = np.interp(-y, *_extend_axis(-self.y)[::-1], left=np.nan, right=np.nan)
        columns = np.interp(x, *_extend_axis(self.x)[::-1], left=np.nan, right=np.nan)
        return rows, columns

    def _transform(self, x: Array, y: Array, direction: str) -> tuple[Array, Array]:
        # A row vector, because pyproj takes a one-dimensional array of one element for a scalar.
        first, second = self._transformer.transform(np.reshape(x, (1, -1)), np.reshape(y, (1, -1)), direction=direction)
        return np.reshape(first, np.shape(x)), np.reshape(second, np.shape(x))


@dataclass(frozen=True, eq=False)
class SwathGrid(Grid):
    """A grid with a latitude and a longitude for each pixel, as polar orbiters have."""

    latitude: Array
    longitude: Array

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and the column count."""
        return self.latitude.shape[0], self.latitude.shape[1]

    def _unproject(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        nearest = tuple(
            np.clip(np.rint(indices), 0, length - 1).astype(int)
            for indices, length in zip((rows, columns), self.shape, strict=True)
        )
        return self.latitude[nearest].astype(float), self.longitude[nearest].astype(float)

    @cached_property
    def _search_index(self) -> tuple[Any, Array]:
        from scipy.spatial import KDTree

        vectors = compute_unit_vectors(*self.places()).reshape(-1, 3)
        pixel_indices = np.flatnonzero(np.isfinite(vectors[:, 0]))
        return KDTree(vectors[pixel_indices], balanced_tree=False, compact_nodes=False), pixel_indices

    def project(self, latitude: Array, longitude: Array) -> tuple[Array, Array]:
        """Return the row and column of the nearest pixel, or NaN if it is over three nominal pixel sizes away."""
        tree, pixel_indices = self._search_index
        vectors = np.nan_to_num(compute_unit_vectors(latitude, longitude))  # the Earth's centre has no neighbour
        nearest = tree.query(vectors, distance_upper_bound=3 * self.pixel_km / EARTH_RADIUS_KM)[1]
        rows, columns = np.divmod(np.append(pixel_indices, np.nan)[nearest], self.shape[1])
        return rows, columns


def cache_per_grid[Result](max_size: int) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Memoise a function of a grid and further positional arguments. The results are freed with the grid."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        caches: WeakKeyDictionary[Grid, Callable[..., Result]] = WeakKeyDictionary()

        @wraps(function)
        def call_cached(grid: Grid, *arguments: Hashable) -> Result:
            if grid not in caches:
                reference = ref(grid)
                caches[grid] = lru_cache(max_size)(lambda *key: function(reference(), *key))
            return caches[grid](*arguments)

        return call_cached

    return decorate


def _extend_axis(coordinates: Array) -> tuple[Array, Array]:
    """Return indices and coordinates with a distant point added at both ends, so that `np.interp` extrapolates."""
    last = len(coordinates) - 1
    margin = _EXTRAPOLATION_PX * (coordinates[-1] - coordinates[0]) / last
    indices = np.concatenate([[-_EXTRAPOLATION_PX], np.arange(last + 1), [last + _EXTRAPOLATION_PX]])
    return indices, np.concatenate([[coordinates[0] - margin], coordinates, [coordinates[-1] + margin]])


def is_geostationary(crs: Any) -> bool:
    """Return whether a `pyproj.CRS` is the geostationary projection."""
    operation = (crs.source_crs if crs.is_bound else crs).coordinate_operation
    return operation is not None and "geostationary" in operation.method_name.casefold()


def wrap_longitude(longitude: Array) -> Array:
    """Return longitudes in [-180, 180] degrees."""
    return np.asarray(longitude - 360 * np.rint(longitude / 360))


def compute_unit_vectors(latitude: Array | float, longitude: Array | float) -> Array:
    """Return Earth-centred unit vectors (..., 3) for coordinates in degrees."""
    latitude_rad, longitude_rad = np.broadcast_arrays(np.radians(latitude), np.radians(longitude))
    cosine = np.cos(latitude_rad)
    return np.stack([cosine * np.cos(longitude_rad), cosine * np.sin(longitude_rad), np.sin(latitude_rad)], axis=-1)


def compute_distance_km(latitude: Array, longitude: Array, location: Location) -> Array:
    """Return the great-circle distances from `location`."""
    cosine = compute_unit_vectors(latitude, longitude) @ compute_unit_vectors(*location)
    return EARTH_RADIUS_KM * np.arccos(np.clip(cosine, -1, 1))


def compute_sun_vector(time: datetime) -> Array:
    """Return the Earth-centred unit vector toward the sun. Its product with a location's is cos(solar zenith)."""
    azimuth, elevation = np.radians(compute_sun_position(time, (0.0, 0.0)))
    # At latitude 0 and longitude 0, the Earth-centred axes point up, east and north.
    return np.array([np.sin(elevation), np.cos(elevation) * np.sin(azimuth), np.cos(elevation) * np.cos(azimuth)])


def is_night(latitude: Array, longitude: Array, time: datetime) -> Array:
    """Return where the sun is below the horizon."""
    return np.asarray(compute_unit_vectors(latitude, longitude) @ compute_sun_vector(time) < 0)


def merge_windows(*windows: Window) -> Window:
    """Return the smallest window that contains all of `windows`."""
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*windows, strict=True)
    )
    return rows, columns


def expand_window(window: Window, margin_px: int, shape: tuple[int, int], alignment_px: int = 1) -> Window:
    """Return `window` with a margin, widened to multiples of `alignment_px` and clipped to `shape`."""
    rows, columns = (
        slice(
            max(0, (span.start - margin_px) // alignment_px * alignment_px),
            min(length, -(-(span.stop + margin_px) // alignment_px) * alignment_px),
        )
        for span, length in zip(window, shape, strict=True)
    )
    return rows, columns


def offset_window(window: Window, origin: Window) -> Window:
    """Return `window` relative to the first pixel of `origin`."""
    rows, columns = (
        slice(span.start - first.start, span.stop - first.start) for span, first in zip(window, origin, strict=True)
    )
    return rows, columns


def get_window_shape(window: Window) -> tuple[int, int]:
    """Return a window's row count and column count."""
    return window[0].stop - window[0].start, window[1].stop - window[1].start
