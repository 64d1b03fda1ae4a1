"""The coordinates in which clouds move by translation.

With a lens these are east and north on a horizontal plane at unit height, so that lengths are in cloud heights. Without
one they are the image's own pixels. Points are arrays of shape (..., 2), in the pixels of a grid that spans the frame.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from skygauge.camera.lens import Lens
from skygauge.core.arrays import Array, BoolMap, FloatMap, Size

MIN_ELEVATION_DEG = 5.0  # below it, the Earth's curvature and the clouds' sides invalidate the flat layer
_MIN_HEIGHT = float(np.sin(np.radians(MIN_ELEVATION_DEG)))
_WARP_STEP_PX = 4  # the warp is smooth, so it is evaluated at this spacing and interpolated
# The plan view reaches down to this fraction of the highest elevation in view, and at least to this elevation.
_PLAN_ELEVATION_FRACTION, _PLAN_ELEVATION_DEG = 0.3, 17.0
_PLAN_CELL_COUNT = 160 * 160


def create_cell_centers(cell_counts: Size, size: Size) -> Array:
    """Return the centres (rows, columns, 2) of `cell_counts` (columns, rows) cells that span `size`, in its pixels."""
    axes = (
        (np.arange(count, dtype=np.float32) + 0.5) * (side / count)
        for count, side in zip(cell_counts, size, strict=True)
    )
    return np.dstack(np.meshgrid(*axes))


def sample_image(image: Array, points: Array) -> Array:
    """Interpolate `image` at `points` (rows, columns, 2). Points outside it give 0."""
    return cv2.remap(image, (points - 0.5).astype(np.float32, copy=False), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class PlanView:
    """A regular grid on the layer. On the cloud plane, columns increase eastward and rows northward."""

    points: Array  # (rows, columns, 2): the image point of each cell, or a point outside the image
    origin: Array  # the layer coordinates of the first cell's corner
    cell_size: float  # in layer coordinates


@dataclass(frozen=True)
class ImageLayer:
    """The layer of a camera whose lens is unknown: the image itself."""

    grid: Size

    def convert_to_layer(self, points: Array) -> tuple[Array, Array]:
        """Return the layer coordinates of `points`, and the weight of each in a mean, which is 0 off the layer."""
        return points, np.ones(points.shape[:-1], np.float32)

    def convert_to_pixels(self, coordinates: Array) -> tuple[Array, BoolMap]:
        """Return the points for layer `coordinates`, and a mask of those in view."""
        return coordinates, ((coordinates >= 0) & (coordinates <= self.grid)).all(axis=-1)

    def compute_jacobians(self, points: Array) -> Array:
        """Return the matrices (..., 2, 2) that convert pixel displacements at `points` to layer displacements."""
        return np.broadcast_to(np.eye(2), (*points.shape, 2))

    def translate_image(self, gray: Array, mask: Array, shift: Array) -> tuple[Array, Array, Array]:
        """Move the layer in a uint8 image and its uint8 mask by about `shift`. Return both, and the exact shift."""
        shift = shift.round()  # whole pixels need no interpolation
        matrix = np.column_stack([np.eye(2), shift])
        gray, mask = (cv2.warpAffine(image, matrix, self.grid, flags=cv2.INTER_NEAREST) for image in (gray, mask))
        return gray, mask, shift

    @cached_property
    def plan_view(self) -> PlanView:
        """A grid of square cells over the image."""
        cell_size = float(np.sqrt(self.grid[0] * self.grid[1] / _PLAN_CELL_COUNT))
        counts = max(1, int(self.grid[0] / cell_size)), max(1, int(self.grid[1] / cell_size))
        return PlanView(cell_size * create_cell_centers(counts, counts), np.zeros(2), cell_size)


@dataclass(frozen=True)
class CloudPlane:
    """The horizontal plane at unit height, as `lens` sees it. The methods are those of `ImageLayer`."""

    grid: Size
    lens: Lens
    source_size: Size

    @cached_property
    def _scale(self) -> Array:
        return np.divide(self.source_size, self.grid)

    def convert_to_layer(self, points: Array) -> tuple[Array, Array]:
        """Return the plane coordinates of `points`, and their weights, which are 0 below `MIN_ELEVATION_DEG`."""
        source_points = points * self._scale
        directions, in_view = self.lens.unproject_pixels(source_points[..., 0], source_points[..., 1], self.source_size)
        height = directions[..., 2]
        # Toward the horizon a pixel spans ever more of the plane, and so does its error.
        weights = np.where(in_view & (height > _MIN_HEIGHT), height**2, 0)
        return directions[..., :2] / np.maximum(height, _MIN_HEIGHT / 2)[..., None], weights

    def convert_to_pixels(self, coordinates: Array) -> tuple[Array, BoolMap]:
        """Return the points for plane `coordinates`, and a mask of those in view."""
        height = 1 / np.sqrt(coordinates[..., 0] ** 2 + coordinates[..., 1] ** 2 + 1)
        directions = np.stack([coordinates[..., 0] * height, coordinates[..., 1] * height, height], axis=-1)
        x, y, in_view = self.lens.project_directions(directions, self.source_size)
        return np.stack([x / self._scale[0], y / self._scale[1]], axis=-1), in_view

    def compute_jacobians(self, points: Array) -> Array:
        """Return the matrices (..., 2, 2) that convert pixel displacements at `points` to plane displacements."""
        columns = [
            self.convert_to_layer(points + step)[0] - self.convert_to_layer(points - step)[0] for step in np.eye(2) / 2
        ]
        return np.stack(columns, axis=-1)

    @cached_property
    def _warp_nodes(self) -> tuple[Array, Array, Array]:
        counts = max(1, self.grid[0] // _WARP_STEP_PX), max(1, self.grid[1] // _WARP_STEP_PX)
        points = create_cell_centers(counts, self.grid)
        coordinates, weights = self.convert_to_layer(points)
        return points, coordinates.astype(np.float32), weights > 0

    @cached_property
    def _pixel_centers(self) -> FloatMap:
        return create_cell_centers(self.grid, self.grid)

    def translate_image(self, gray: Array, mask: Array, shift: Array) -> tuple[Array, Array, Array]:
        """Move the plane in a uint8 image and its uint8 mask by `shift`. Return both, and `shift`."""
        points, coordinates, on_plane = self._warp_nodes
        origins, in_view = self.convert_to_pixels(coordinates - shift.astype(np.float32))
        displacements = np.where((on_plane & in_view)[..., None], origins - points, 1e6).astype(np.float32)
        warp = cv2.resize(displacements, self.grid) + self._pixel_centers
        return sample_image(gray, warp), sample_image(mask, warp), shift

    @cached_property
    def plan_view(self) -> PlanView | None:
        """The grid over the well-resolved part of the plane, or None if the lens sees too little of the plane."""
        _, coordinates, on_plane = self._warp_nodes
        if np.count_nonzero(on_plane) < 16:
            return None
        distances = np.hypot(*coordinates[on_plane].T)
        max_elevation = np.arctan2(1, distances.min())
        max_distance = 1 / np.tan(min(np.radians(_PLAN_ELEVATION_DEG), _PLAN_ELEVATION_FRACTION * max_elevation))
        visible = coordinates[on_plane][distances <= max_distance]
        origin, extent = visible.min(axis=0), np.ptp(visible, axis=0)
        if extent.min() <= extent.max() / 50:
            return None
        cell_size = float(np.sqrt(extent.prod() / _PLAN_CELL_COUNT))
        columns, rows = np.ceil(extent / cell_size).astype(int).tolist()
        cells = origin + cell_size * create_cell_centers((columns, rows), (columns, rows))
        points, in_view = self.convert_to_pixels(cells)
        in_view &= np.hypot(cells[..., 0], cells[..., 1]) <= max_distance
        return PlanView(np.where(in_view[..., None], points, -10).astype(np.float32), origin, cell_size)


type CloudLayer = ImageLayer | CloudPlane


@lru_cache(maxsize=16)
def get_cloud_layer(lens: Lens | None, source_size: Size, grid: Size) -> CloudLayer:
    """Return the cached layer for a `grid` (columns, rows) that spans a frame of `source_size`."""
    return ImageLayer(grid) if lens is None else CloudPlane(grid, lens, source_size)


def compute_weighted_median(vectors: Array, weights: Array) -> Array:
    """Return the weighted median of each component of `vectors` (count, 2)."""
    order = np.argsort(vectors, axis=0)
    cumulative_weights = np.cumsum(weights[order], axis=0)
    middle = np.argmax(cumulative_weights >= cumulative_weights[-1] / 2, axis=0)
    return np.asarray(vectors[order[middle, [0, 1]], [0, 1]])
