"""Sites and bounding boxes, and the pixels that they select."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skygauge.core.arrays import BoolMap
from skygauge.core.errors import InputError, UsageError
from skygauge.core.tables import read_table
from skygauge.goes.grid import Grid, Window, cache_per_grid, compute_distance_km, expand_window

DEFAULT_RADIUS_KM = 25.0  # about as far as an observer sees mid-level cloud well
MAX_RADIUS_KM = 2000.0
_SEARCH_STRIDE_PX = 16
_COLUMN_NAMES = [("latitude", "longitude"), ("lat", "lon"), ("lat", "long"), ("lat", "lng")]


@dataclass(frozen=True)
class Site:
    """A location at which the cloud cover is measured.

    Parameters
    ----------
    latitude : float
        Degrees north, in [-90, 90].
    longitude : float
        Degrees east, in [-180, 360].
    name : str, optional
        Copied to the `site` field of the records.
    """

    latitude: float
    longitude: float
    name: str | None = None

    def __post_init__(self) -> None:
        if not (abs(self.latitude) <= 90 and -180 <= self.longitude <= 360):
            raise UsageError(
                "A site's latitude must be in [-90, 90] and its longitude in [-180, 360], "
                f"got {self.latitude:g}, {self.longitude:g}."
            )


@dataclass(frozen=True)
class BoundingBox:
    """A geographic rectangle in degrees. It crosses the antimeridian if `west` exceeds `east`."""

    west: float
    south: float
    east: float
    north: float

    def __post_init__(self) -> None:
        has_longitudes = -180 <= self.west <= 360 and -180 <= self.east <= 360 and self.west != self.east
        if not (has_longitudes and -90 <= self.south < self.north <= 90):
            raise UsageError(
                "bbox must be WEST,SOUTH,EAST,NORTH in degrees with SOUTH < NORTH, "
                f"got {self.west:g},{self.south:g},{self.east:g},{self.north:g}."
            )

    @property
    def width_deg(self) -> float:
        """The extent in longitude."""
        return (self.east - self.west) % 360 or 360


def read_sites(path: Path) -> list[Site]:
    """Read a CSV with the columns latitude and longitude (or lat and lon), and optionally name, site or station.

    Raises
    ------
    UsageError
        If the file is unreadable, has no site, or has a value that is not a coordinate in decimal degrees.
    """
    errors = []
    for columns in _COLUMN_NAMES:
        try:
            rows = list(read_table(path, columns))
        except InputError as error:
            errors.append(error)
            continue
        if not rows:
            raise UsageError(f"{path} has no site below its header.")
        return [_parse_site(row, columns, f"{path}, line {line}") for line, row in rows]
    raise UsageError(str(errors[0])) from errors[0]


def _parse_site(row: dict[str, str], columns: tuple[str, str], origin: str) -> Site:
    texts = [row[column] for column in columns]
    try:
        latitude, longitude = (parse_degrees(text) for text in texts)
        return Site(latitude, longitude, row.get("name") or row.get("site") or row.get("station") or None)
    except ValueError as error:
        raise UsageError(
            f"{origin}: {columns[0]} and {columns[1]} are '{texts[0]}' and '{texts[1]}', "
            "expected decimal degrees such as 36.85 and -80.57."
        ) from error


def parse_degrees(text: str) -> float:
    """Parse a table cell with a decimal point or comma. Raise a `ValueError` for anything else."""
    return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("°"))


@cache_per_grid(4096)
def find_site_pixels(grid: Grid, site: Site, radius_km: float) -> tuple[Window, BoolMap] | None:
    """Return a window around a site, and its pixels within `radius_km` or else the nearest; None if it is outside."""
    row, column = (float(index) for index in grid.find_pixels(np.array(site.latitude), np.array(site.longitude)))
    if np.isnan(row):
        return None
    center = (slice(round(row), round(row) + 1), slice(round(column), round(column) + 1))
    margin_px = int(radius_km / grid.pixel_km) + 2
    while True:  # the pixels here may be smaller than the nominal size
        window = expand_window(center, margin_px, grid.shape)
        latitude, longitude = grid.places(*np.ogrid[window])
        distances_km = np.nan_to_num(compute_distance_km(latitude, longitude, (site.latitude, site.longitude)), nan=1e9)
        is_near = distances_km <= max(radius_km, distances_km.min())
        offsets = np.argwhere(is_near) + np.array(
            [window[0].start - center[0].start, window[1].start - center[1].start]
        )
        if np.abs(offsets).max() < margin_px:
            return window, is_near
        margin_px *= 2


@cache_per_grid(1)
def find_box_window(grid: Grid, box: BoundingBox) -> Window:
    """Return the smallest window that has every pixel centre in `box`, or raise an `InputError` if there is none."""

    def test_pixels(window: Window, stride: int = 1) -> BoolMap:
        rows, columns = (np.arange(span.start, span.stop, stride) for span in window)
        latitude, longitude = grid.places(rows[:, None], columns)
        return (latitude >= box.south) & (latitude <= box.north) & ((longitude - box.west) % 360 <= box.width_deg)

    # A lattice of pixels finds a box that covers the scene, and a lattice over the box finds one between those pixels.
    latitude, longitude = np.meshgrid(
        np.linspace(box.south, box.north, 200), box.west + np.linspace(0, box.width_deg, 200)
    )
    candidates = np.vstack(
        [
            _SEARCH_STRIDE_PX * np.argwhere(test_pixels(grid.window, _SEARCH_STRIDE_PX)),
            np.column_stack([indices.ravel() for indices in grid.find_pixels(latitude, longitude)]),
        ]
    )
    candidates = candidates[np.isfinite(candidates[:, 0])].astype(int)
    if len(candidates):
        (top, left), (bottom, right) = candidates.min(axis=0).tolist(), (candidates.max(axis=0) + 1).tolist()
        rows, columns = expand_window((slice(top, bottom), slice(left, right)), 2 * _SEARCH_STRIDE_PX, grid.shape)
        row_range, column_range = range(rows.start, rows.stop), range(columns.start, columns.stop)
        first_and_last = [
            next((index for index in indices if test_pixels(select(index)).any()), None)
            for indices, select in (
                (row_range, lambda row: (slice(row, row + 1), columns)),
                (reversed(row_range), lambda row: (slice(row, row + 1), columns)),
                (column_range, lambda column: (rows, slice(column, column + 1))),
                (reversed(column_range), lambda column: (rows, slice(column, column + 1))),
            )
        ]
        if edges := [index for index in first_and_last if index is not None]:
            return slice(edges[0], edges[1] + 1), slice(edges[2], edges[3] + 1)
    raise InputError(f"bbox {box.west:g},{box.south:g},{box.east:g},{box.north:g} contains no pixel of the scene.")
