"""Elevation and surface type under a scene, from the global 5-arcminute maps in `data/` (see its CREDITS.md)."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, FloatMap
from skygauge.goes.grid import Grid, Window, cache_per_grid, compute_unit_vectors, get_window_shape

DATA_DIRECTORY = Path(__file__).parent / "data"
WATER, DARK_LAND, BRIGHT_LAND = 0, 1, 2  # bright land is desert, steppe and ice
CELL_KM = 8.0  # about the resolution of the maps
BLOCK_KM = 32.0
_ELEVATION_STEP_KM = 0.028
_SEA_LEVEL = 16
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class CellLayout:
    """The division of a scene into cells of about `CELL_KM`, and of cells into blocks of about `BLOCK_KM`."""

    pixel_km: float

    @property
    def cell_px(self) -> int:
        """The side of a cell in pixels."""
        return max(1, round(CELL_KM / self.pixel_km))

    @property
    def block_cells(self) -> int:
        """The side of a block in cells."""
        return max(1, round(BLOCK_KM / (self.cell_px * self.pixel_km)))

    @property
    def block_px(self) -> int:
        """The side of a block in pixels."""
        return self.cell_px * self.block_cells

    def count_cells(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Return the rows and columns of cells in the whole blocks that cover `shape` pixels."""
        rows, columns = (-(-length // self.block_px) * self.block_cells for length in shape)
        return rows, columns

    def upsample(self, cells: Array, shape: tuple[int, ...]) -> FloatMap:
        """Interpolate a value per cell to float32 of `shape` pixels."""
        pixels = cv2.resize(cells.astype(np.float32, copy=False), None, fx=self.cell_px, fy=self.cell_px)
        return pixels[: shape[0], : shape[1]]


@dataclass(frozen=True, eq=False)
class Terrain:
    """Maps with one value per cell. A cell that is neither `is_land` nor `is_water` is near a shore."""

    layout: CellLayout
    latitude: FloatMap
    longitude: FloatMap
    elevation_km: FloatMap
    is_land: BoolMap
    is_water: BoolMap
    is_bright: BoolMap

    @cached_property
    def roughness_km(self) -> FloatMap:
        """The standard deviation of the elevation over 3x3 cells."""
        variance = cv2.sqrBoxFilter(self.elevation_km, -1, (3, 3)) - np.square(cv2.blur(self.elevation_km, (3, 3)))
        return np.asarray(np.sqrt(np.maximum(variance, 0)))

    @cached_property
    def normals(self) -> Array:
        """The Earth-centred unit vectors (rows, columns, 3) of the cells."""
        return compute_unit_vectors(self.latitude, self.longitude)


def create_flat_terrain(latitude_deg: Array | float, shape: tuple[int, ...], pixel_km: float) -> Terrain:
    """Return land at sea level. `latitude_deg` is a number, or a map of any size that spans `shape` pixels."""
    layout = CellLayout(pixel_km)
    rows, columns = layout.count_cells(shape)
    latitude = cv2.resize(np.atleast_2d(np.asarray(latitude_deg, np.float32)), (columns, rows))
    zeros = np.zeros((rows, columns), np.float32)
    return Terrain(layout, _extend_past_limb(latitude), zeros, zeros, zeros == 0, zeros != 0, zeros != 0)


@cache_per_grid(32)
def load_terrain(grid: Grid, window: Window) -> Terrain:
    """Return the terrain under a window of a grid."""
    layout = CellLayout(grid.pixel_km)
    rows, columns = (
        span.start + (np.arange(count) + 0.5) * layout.cell_px - 0.5
        for span, count in zip(window, layout.count_cells(get_window_shape(window)), strict=True)
    )
    latitude, longitude = (_extend_past_limb(part.astype(np.float32)) for part in grid.places(rows[:, None], columns))
    levels, types = _read_map("elevation.png"), _read_map("surface_types.png")
    map_x = (longitude + 180) * np.float32(levels.shape[1] / 360) - np.float32(0.5)
    map_y = np.clip((90 - latitude) * np.float32(len(levels) / 180) - np.float32(0.5), 0, len(levels) - 1)
    elevation = cv2.remap(levels, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP).astype(np.float32)
    surface_type = cv2.remap(types, map_x, map_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)
    highest_type = cv2.dilate(surface_type, _NEIGHBORHOOD)
    return Terrain(
        layout=layout,
        latitude=latitude,
        longitude=longitude,
        elevation_km=(elevation - _SEA_LEVEL) * np.float32(_ELEVATION_STEP_KM),
        is_land=cv2.erode(surface_type, _NEIGHBORHOOD) != WATER,
        is_water=highest_type == WATER,
        is_bright=highest_type == BRIGHT_LAND,
    )


@cache
def _read_map(name: str) -> Array:
    return np.asarray(cv2.imdecode(np.fromfile(DATA_DIRECTORY / name, np.uint8), cv2.IMREAD_GRAYSCALE))


def _extend_past_limb(coordinates: FloatMap) -> FloatMap:
    """Replace NaN by a nearby coordinate, since a block on the Earth's limb has cells in space, or else by 0."""
    in_space = np.isnan(coordinates)
    if not in_space.any():
        return coordinates
    nearby = cv2.dilate(np.nan_to_num(coordinates, nan=-999), np.ones((17, 17), np.uint8))
    return np.where(in_space, np.where(nearby > -999, nearby, 0), coordinates)
