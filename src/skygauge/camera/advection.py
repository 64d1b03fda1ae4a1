"""Semi-Lagrangian advection of the cloud probability, with a spread that grows with the lead time."""

import math

import cv2
import numpy as np

from skygauge.camera.cloud_layer import (
    CloudLayer,
    ImageLayer,
    PlanView,
    compute_weighted_median,
    create_cell_centers,
    get_cloud_layer,
    sample_image,
)
from skygauge.camera.lens import Lens
from skygauge.camera.motion import Motion
from skygauge.core.arrays import Array, FloatMap, Size, get_image_size

# The spread is the standard deviation of the position error. It has a part that is a fraction of the distance, and a
# part for clouds that form and dissolve, in cells of the plan view after one minute, which grows as a random walk.
RELATIVE_SPREAD, DIFFUSION_CELLS = 0.15, 2.0
VELOCITY_TIME_CONSTANT_S = 180.0
MAX_VELOCITY_AGE_S = 900.0
_NODE_COUNTS = (12, 12)  # of the velocity field
_KERNEL_FRACTION = 0.12  # of the plan view's side: the range of one vector's influence
_MEDIAN_WEIGHT = 1.0  # the median vector counts at each node as much as this many vectors at that node
_PRIOR_WEIGHT = 0.05  # of the mean probability, which fills in what is out of view


class Advection:
    """A smoothed, dense velocity field on the cloud layer, and the transport of maps along it.

    Points are in the pixels of `grid`. Internally, lengths are in cells of the layer's plan view.

    Parameters
    ----------
    lens : Fisheye, Equirectangular, Pinhole or None
    source_size : (int, int)
        Width and height of the source frames.
    grid : (int, int)
        Width and height of the maps.
    """

    def __init__(self, lens: Lens | None, source_size: Size, grid: Size) -> None:
        layer = get_cloud_layer(lens, source_size, grid)
        self._layer: CloudLayer = ImageLayer(grid) if layer.plan_view is None else layer
        assert self._layer.plan_view is not None
        self._plan: PlanView = self._layer.plan_view
        self._plan_size = get_image_size(self._plan.points)
        self._to_grid = np.divide(grid, source_size)
        self._nodes = create_cell_centers(_NODE_COUNTS, self._plan_size)
        self._velocity = np.zeros_like(self._nodes)  # cells per second
        self._measured_s = -math.inf

    def update_velocity(self, offset_s: float, motion: Motion | None) -> None:
        """Blend a frame's `motion` into the field. Without one, the field is kept for `MAX_VELOCITY_AGE_S`."""
        age_s = offset_s - self._measured_s
        measured = self._interpolate_vectors(motion) if motion and not motion.includes_camera_motion else None
        if measured is not None:
            self._velocity += (measured - self._velocity) * np.float32(-math.expm1(-age_s / VELOCITY_TIME_CONSTANT_S))
            self._measured_s = offset_s
        elif age_s > MAX_VELOCITY_AGE_S:
            self._velocity[:] = 0

    def _interpolate_vectors(self, motion: Motion) -> Array | None:
        """Return the Gaussian-weighted mean of the vectors at each node, shrunk toward their median."""
        points = motion.positions * self._to_grid
        cells, weights = self.convert_to_cells(points)
        if not weights.any():
            return None
        vectors = np.matvec(self._layer.compute_jacobians(points), motion.velocities * self._to_grid)
        vectors /= self._plan.cell_size
        squared_distances = ((self._nodes[:, :, None] - cells) ** 2).sum(axis=-1)
        kernel = weights * np.exp(-squared_distances / (2 * (_KERNEL_FRACTION * max(self._plan_size)) ** 2))
        total = kernel @ vectors + _MEDIAN_WEIGHT * compute_weighted_median(vectors, weights)
        return np.asarray(total / (kernel.sum(axis=-1, keepdims=True) + _MEDIAN_WEIGHT), np.float32)

    def convert_to_cells(self, points: Array) -> tuple[Array, Array]:
        """Return the plan view coordinates of `points` (..., 2), and weights that are 0 outside the plan view."""
        coordinates, weights = self._layer.convert_to_layer(points)
        cells = ((coordinates - self._plan.origin) / self._plan.cell_size).astype(np.float32)
        return cells, np.where(((cells > -1) & (cells < np.add(self._plan_size, 1))).all(axis=-1), weights, 0)

    def convert_to_points(self, cells: Array) -> tuple[Array, Array]:
        """Return the image points of plan view coordinates (..., 2), and a mask of those in view."""
        return self._layer.convert_to_pixels(cells * self._plan.cell_size + self._plan.origin)

    def compute_inverse_jacobians(self, points: Array) -> Array:
        """Return the matrices (..., 2, 2) that convert cells to pixels at `points`. They are 0 off the plan view."""
        in_plan = self.convert_to_cells(points)[1] > 0
        inverses = np.zeros((*points.shape, 2), np.float32)
        inverses[in_plan] = np.linalg.inv(self._layer.compute_jacobians(points[in_plan])) * self._plan.cell_size
        return inverses

    def sample_velocity(self, cells: Array) -> Array:
        """Return the velocity at `cells` (rows, columns, 2), in cells per second."""
        nodes = cells * (np.divide(_NODE_COUNTS, self._plan_size)).astype(np.float32) - np.float32(0.5)
        return cv2.remap(self._velocity, nodes, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]

    def trace_back(self, cells: Array, lead_s: Array | float) -> Array:
        """Return where the clouds are now that reach `cells` (rows, columns, 2) in `lead_s`, by the midpoint method."""
        midpoints = cells - self.sample_velocity(cells) * np.float32(lead_s / 2)
        return cells - self.sample_velocity(midpoints) * np.float32(lead_s)

    def project_to_plan(self, probability: FloatMap, sky: FloatMap) -> Array:
        """Return the plan view (rows, columns, 2) of `probability` times `sky`, and of `sky`, both in [0, 1]."""
        return sample_image(cv2.merge([probability * sky, sky]), self._plan.points)

    def spread(self, plan: Array, lead_s: float) -> Array:
        """Blur a result of `project_to_plan` by the position error that is expected after `lead_s`."""
        distance = float(np.hypot(*self._velocity.mean(axis=(0, 1)))) * lead_s
        sigma = math.hypot(RELATIVE_SPREAD * distance, DIFFUSION_CELLS * math.sqrt(lead_s / 60))
        # Two box filters approximate a Gaussian, in a time that does not depend on `sigma`.
        side = min(2 * round((math.sqrt(6 * sigma**2 + 1) - 1) / 2) + 1, 2 * max(self._plan_size) + 1)
        for _ in range(2):
            plan = cv2.blur(plan, (side, side), borderType=cv2.BORDER_CONSTANT)
        return plan


def sample_probability(plan: Array, cells: Array, default: Array | float) -> FloatMap:
    """Return the probability of a plan view at `cells` (rows, columns, 2). It tends to `default` out of view."""
    weighted, weight = cv2.split(sample_image(plan, cells))
    prior_weight = np.float32(_PRIOR_WEIGHT) * (1 - weight)
    return np.asarray((weighted + prior_weight * default) / (weight + prior_weight), np.float32)
