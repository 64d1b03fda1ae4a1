"""Lens models: the mapping between pixel coordinates and directions.

Directions are unit vectors (east, north, up). Pixel coordinates start at the frame's top left corner, so the centre of
the first pixel is (0.5, 0.5).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from skygauge.core.arrays import Array, BoolMap, FloatMap, Size
from skygauge.core.errors import UsageError

type Projection = Literal["equidistant", "equisolid", "orthographic", "stereographic"]

# For each projection: the image radius at unit focal length as a function of the zenith angle in radians, and its
# inverse. An inverse saturates at radii that no direction maps to.
RADIAL_MAPPINGS: dict[Projection, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "equidistant": (lambda angle: angle, lambda radius: radius),
    "equisolid": (lambda angle: 2 * np.sin(angle / 2), lambda radius: 2 * np.arcsin(np.minimum(1, radius / 2))),
    "orthographic": (np.sin, lambda radius: np.arcsin(np.minimum(1, radius))),
    "stereographic": (lambda angle: 2 * np.tan(angle / 2), lambda radius: 2 * np.arctan(radius / 2)),
}


def direction(azimuth_deg: Array | float, elevation_deg: Array | float) -> Array:
    """Convert azimuths and elevations to unit vectors.

    Parameters
    ----------
    azimuth_deg : float or ndarray
        Degrees clockwise from north.
    elevation_deg : float or ndarray
        Degrees above the horizon. Broadcast against `azimuth_deg`.

    Returns
    -------
    ndarray, shape (..., 3)
        East, north and up components.
    """
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.sin(azimuth) * np.cos(elevation), np.cos(azimuth) * np.cos(elevation), np.sin(elevation)], -1)


def compute_bearing(east: Array | float, north: Array | float) -> Array:
    """Return the angle of the vector (`east`, `north`) in degrees clockwise from north, in [0, 360)."""
    return np.degrees(np.arctan2(east, north)) % 360


def compute_angular_distance(first: Array, second: Array) -> Array:
    """Return the angle in degrees between unit vectors of shape (..., 3)."""
    return np.degrees(np.arccos(np.clip(np.sum(first * second, axis=-1), -1, 1)))


def check_range(name: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise `UsageError` unless the parameter `name` is None or in [`minimum`, `maximum`]."""
    if value is not None and not minimum <= value <= maximum:
        raise UsageError(f"{name} must be from {minimum:g} to {maximum:g}, got {value:g}.")


def _is_inside_frame(x: Array, y: Array, size: Size) -> BoolMap:
    return (x >= 0) & (x <= size[0]) & (y >= 0) & (y <= size[1])


@dataclass(frozen=True, kw_only=True)
class Fisheye:
    """A fisheye lens that points at the zenith.

    Parameters
    ----------
    projection : {"equidistant", "equisolid", "orthographic", "stereographic"}, default "equidistant"
    fov : float, default 180
        Field of view across the image circle, in degrees: at most 270, or 180 if orthographic.
    center : (float, float), optional
        Centre (x, y) of the image circle, in source pixels. The default is the centre of the frame.
    radius : float, optional
        Radius of the image circle, in source pixels. The default is half the frame's shorter side.
    north : float, default 0
        Position of north in the image, in degrees clockwise from the top.
    mirrored : bool, default False
        True if east is clockwise from north, as on a map. A camera that looks up has it anticlockwise.

    Raises
    ------
    UsageError
        If a parameter is out of range.
    """

    projection: Projection = "equidistant"
    fov: float = 180.0
    center: tuple[float, float] | None = None
    radius: float | None = None
    north: float = 0.0
    mirrored: bool = False

    oriented = knows_horizon = True

    def __post_init__(self) -> None:
        if self.projection not in RADIAL_MAPPINGS:
            raise UsageError(f"projection must be one of {', '.join(RADIAL_MAPPINGS)}, got {self.projection!r}.")
        check_range("fov", self.fov, 1, 180 if self.projection == "orthographic" else 270)
        check_range("radius", self.radius, 2, 1e6)
        check_range("north", self.north, -360, 360)
        if self.center is not None:
            object.__setattr__(self, "center", tuple(self.center))  # a lens is a cache key, so it must be hashable

    def get_circle(self, size: Size) -> tuple[float, float, float]:
        """Return the image circle's centre x, centre y and radius, in the pixels of a frame of `size`."""
        center_x, center_y = self.center or (size[0] / 2, size[1] / 2)
        return center_x, center_y, self.radius or min(size) / 2

    def unproject_pixels(self, x: Array, y: Array, size: Size) -> tuple[Array, BoolMap]:
        """Return the directions (..., 3) of pixel coordinates, and a mask of those inside the image circle."""
        center_x, center_y, radius = self.get_circle(size)
        to_radius, to_angle = RADIAL_MAPPINGS[self.projection]
        relative_radius = np.hypot(x - center_x, y - center_y) / radius
        zenith_angle_deg = np.degrees(to_angle(relative_radius * to_radius(np.radians(self.fov / 2))))
        clockwise_deg = compute_bearing(x - center_x, center_y - y) - self.north
        azimuth_deg = clockwise_deg if self.mirrored else -clockwise_deg
        return direction(azimuth_deg, 90 - zenith_angle_deg), relative_radius <= 1

    def project_directions(self, directions: Array, size: Size) -> tuple[Array, Array, BoolMap]:
        """Return the pixel coordinates x and y of unit vectors (..., 3), and a mask of those in view."""
        center_x, center_y, radius = self.get_circle(size)
        to_radius, _ = RADIAL_MAPPINGS[self.projection]
        east, north, up = directions[..., 0], directions[..., 1], directions[..., 2]
        zenith_angle = np.arctan2(np.hypot(east, north), up)
        max_zenith_angle = np.radians(self.fov / 2)
        distance = radius * to_radius(zenith_angle) / to_radius(max_zenith_angle)
        clockwise = np.radians(self.north) + np.arctan2(east if self.mirrored else -east, north)
        x = center_x + distance * np.sin(clockwise)
        y = center_y - distance * np.cos(clockwise)
        return x, y, (zenith_angle <= max_zenith_angle) & _is_inside_frame(x, y, size)


@dataclass(frozen=True, kw_only=True)
class Equirectangular:
    """A panorama with the zenith in its top row. Pixels are square, so the aspect ratio gives the vertical extent.

    Parameters
    ----------
    fov : float, default 360
        Horizontal field of view, in degrees.
    heading : float, optional
        Azimuth of the middle column, in degrees. By default north is at the left edge.

    Raises
    ------
    UsageError
        If a parameter is out of range.
    """

    fov: float = 360.0
    heading: float | None = None

    oriented = knows_horizon = True

    def __post_init__(self) -> None:
        check_range("fov", self.fov, 1, 360)
        check_range("heading", self.heading, -360, 360)

    def _get_extent(self, size: Size) -> tuple[float, float]:
        """Return the azimuth of the left edge and the vertical field of view, in degrees."""
        left_deg = 0.0 if self.heading is None else self.heading - self.fov / 2
        return left_deg, min(180.0, self.fov * size[1] / size[0])

    def unproject_pixels(self, x: Array, y: Array, size: Size) -> tuple[Array, BoolMap]:
        """Return the directions (..., 3) of pixel coordinates, and an all-true mask."""
        left_deg, height_deg = self._get_extent(size)
        return direction(left_deg + x / size[0] * self.fov, 90 - y / size[1] * height_deg), np.ones(np.shape(x), bool)

    def project_directions(self, directions: Array, size: Size) -> tuple[Array, Array, BoolMap]:
        """Return the pixel coordinates x and y of unit vectors (..., 3), and a mask of those in view."""
        left_deg, height_deg = self._get_extent(size)
        east, north, up = directions[..., 0], directions[..., 1], directions[..., 2]
        x = (compute_bearing(east, north) - left_deg) % 360 / self.fov * size[0]
        y = np.degrees(np.arctan2(np.hypot(east, north), up)) / height_deg * size[1]
        return x, y, _is_inside_frame(x, y, size)


@dataclass(frozen=True, kw_only=True)
class Pinhole:
    """A rectilinear lens with no roll.

    Parameters
    ----------
    fov : float
        Horizontal field of view, in degrees, from 0.1 to 170.
    heading : float, optional
        Azimuth of the optical axis, in degrees. Without it, azimuths are relative to the optical axis.
    tilt : float, default 0
        Elevation of the optical axis, in degrees.

    Raises
    ------
    UsageError
        If a parameter is out of range.
    """

    fov: float
    heading: float | None = None
    tilt: float = 0.0

    knows_horizon = False  # `tilt` is seldom accurate enough to mask the sky at the horizon

    def __post_init__(self) -> None:
        check_range("fov", self.fov, 0.1, 170)
        check_range("heading", self.heading, -360, 360)
        check_range("tilt", self.tilt, -90, 90)

    @property
    def oriented(self) -> bool:
        """Whether azimuths are relative to true north."""
        return self.heading is not None

    def _get_axes(self, size: Size) -> tuple[Array, Array, Array, float]:
        """Return the forward, right and up unit vectors, and the focal length in pixels."""
        heading = self.heading or 0.0
        focal_px = size[0] / 2 / np.tan(np.radians(self.fov / 2))
        return direction(heading, self.tilt), direction(heading + 90, 0), direction(heading, self.tilt + 90), focal_px

    def unproject_pixels(self, x: Array, y: Array, size: Size) -> tuple[Array, BoolMap]:
        """Return the directions (..., 3) of pixel coordinates, and an all-true mask."""
        forward, right, up, focal_px = self._get_axes(size)
        rays = focal_px * forward + np.multiply.outer(x - size[0] / 2, right) + np.multiply.outer(size[1] / 2 - y, up)
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True), np.ones(np.shape(x), bool)

    def project_directions(self, directions: Array, size: Size) -> tuple[Array, Array, BoolMap]:
        """Return the pixel coordinates x and y of unit vectors (..., 3), and a mask of those in view."""
        forward, right, up, focal_px = self._get_axes(size)
        depth = directions @ forward
        scale = focal_px / np.maximum(depth, 1e-6)
        x = size[0] / 2 + scale * (directions @ right)
        y = size[1] / 2 - scale * (directions @ up)
        return x, y, (depth > 0) & _is_inside_frame(x, y, size)


type Lens = Fisheye | Equirectangular | Pinhole
LENSES: dict[str, type[Lens]] = {"fisheye": Fisheye, "equirect": Equirectangular, "pinhole": Pinhole}


@dataclass(frozen=True, eq=False)
class RayGrid:
    """The viewing direction and solid angle of each cell of a grid that spans the frame."""

    directions: Array  # (rows, columns, 3)
    solid_angle: FloatMap  # steradians
    in_view: BoolMap  # inside the image circle
    above_horizon: BoolMap  # a subset of `in_view`


@lru_cache(maxsize=8)
def compute_ray_grid(lens: Lens, size: Size, grid: Size) -> RayGrid:
    """Compute the rays of a grid that spans a frame. Results are cached and must not be modified.

    Parameters
    ----------
    lens : Fisheye, Equirectangular or Pinhole
    size : (int, int)
        Width and height of the source frame, in pixels.
    grid : (int, int)
        Column and row count of the grid.
    """
    step_x, step_y = size[0] / grid[0], size[1] / grid[1]
    x, y = np.meshgrid((np.arange(grid[0]) + 0.5) * step_x, (np.arange(grid[1]) + 0.5) * step_y)
    directions, in_view = lens.unproject_pixels(x, y, size)
    across = lens.unproject_pixels(x + step_x / 2, y, size)[0] - lens.unproject_pixels(x - step_x / 2, y, size)[0]
    down = lens.unproject_pixels(x, y + step_y / 2, size)[0] - lens.unproject_pixels(x, y - step_y / 2, size)[0]
    solid_angle = np.linalg.norm(np.cross(across, down), axis=-1).astype(np.float32)
    return RayGrid(directions.astype(np.float32), solid_angle, in_view, in_view & (directions[..., 2] > 0))
