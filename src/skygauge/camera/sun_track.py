"""The fit of a fisheye lens and a clock offset to the sun's track.

With pixels as complex numbers, a fisheye that points at the zenith maps a direction to `center + scale * u`. The unit
image `u` depends only on the projection and the mirroring, and the complex `scale` holds the focal length and north. So
the fit is linear for each projection, mirroring and clock offset, and those three are searched.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from skygauge.camera.image_circle import Circle
from skygauge.camera.lens import RADIAL_MAPPINGS, Fisheye, Projection, direction
from skygauge.core.arrays import Array

SECONDS_PER_DAY = 86_400
# The priors. The zenith is near the circle's centre, as for a camera that is level within about 1.5 degrees, and the
# horizon is near its edge.
CENTER_SIGMA, HORIZON_SIGMA = 0.017, 0.08  # as fractions of the circle's radius
_NO_CIRCLE_FACTOR = 10  # widens both priors if no circle was found
_MAX_INDEPENDENT_COUNT = 30  # errors of neighbouring frames are correlated
_PROJECTION_PENALTIES: dict[Projection, float] = {
    "equidistant": 0,
    "equisolid": 2,
    "stereographic": 4,
    "orthographic": 6,
}


@dataclass(frozen=True)
class SunTrackFit:
    """A lens, a latitude, the seconds by which the clock is ahead, and twice the negative log posterior."""

    lens: Fisheye
    latitude_deg: float
    clock_offset_s: float
    cost: float


@dataclass(frozen=True, eq=False)
class SunTrack:
    """Observations of the sun, and what is known about the camera.

    Attributes
    ----------
    directions : ndarray, shape (count, 3)
        The sun's computed directions at the times that the camera's clock shows.
    pixels : ndarray, shape (count, 2)
        The observed x and y, in source pixels.
    latitude_deg : float
    circle : Circle
        The image circle, or the inscribed one if `has_circle` is false.
    has_circle : bool
    """

    directions: Array
    pixels: Array
    latitude_deg: float
    circle: Circle
    has_circle: bool

    def compute_directions(self, clock_offset_s: Array | float) -> Array:
        """Return the directions (..., count, 3) if the clock is ahead by `clock_offset_s` of shape (...).

        An earlier time is a rotation about the celestial pole (Rodrigues' formula).
        """
        pole = direction(0, self.latitude_deg)
        angle = 2 * np.pi * np.asarray(clock_offset_s)[..., None, None] / SECONDS_PER_DAY
        parallel = np.outer(self.directions @ pole, pole)
        return parallel + (self.directions - parallel) * np.cos(angle) + np.cross(pole, self.directions) * np.sin(angle)

    def select(self, indices: Array) -> SunTrack:
        """Return the track of the observations at `indices`, which may be a mask."""
        return replace(self, directions=self.directions[indices], pixels=self.pixels[indices])

    def move_to_latitude(self, latitude_deg: float) -> SunTrack:
        """Return the track with its directions computed for another latitude: a rotation about the east axis."""
        angle = np.radians(latitude_deg - self.latitude_deg)
        rotation = np.array([[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]])
        return replace(self, directions=self.directions @ rotation.T, latitude_deg=latitude_deg)

    def search_clock_offset(self, *, center_s: float = 0.0, fit_latitude: bool = False) -> SunTrackFit:
        """Return the best fit for a clock offset within 12 hours of `center_s`, and optionally for any latitude."""
        count = len(self.pixels)
        sparse = self.select(np.linspace(0, count - 1, min(count, _MAX_INDEPENDENT_COUNT)).round().astype(int))
        offsets_s = center_s + np.arange(-SECONDS_PER_DAY / 2, SECONDS_PER_DAY / 2, 900)
        latitudes_deg = np.arange(-85.0, 86.0, 5.0) if fit_latitude else [self.latitude_deg]
        fits = (
            sparse.move_to_latitude(float(latitude)).fit_lens(offsets_s, ["equidistant"]) for latitude in latitudes_deg
        )
        best = min(fits, key=lambda fit: fit.cost)
        for step_deg, step_s in ((1.0, 120), (0.2, 20)):
            offsets_s = best.clock_offset_s + step_s * np.arange(-8, 9)
            latitudes_deg = best.latitude_deg + step_deg * np.arange(-3, 4) if fit_latitude else [self.latitude_deg]
            fits = (self.move_to_latitude(float(latitude)).fit_lens(offsets_s) for latitude in latitudes_deg)
            best = min(fits, key=lambda fit: fit.cost)
        return best

    def fit_lens(
        self, clock_offsets_s: Iterable[float], projections: Iterable[Projection] = tuple(RADIAL_MAPPINGS)
    ) -> SunTrackFit:
        """Return the best fit over `projections`, both mirrorings and the candidate `clock_offsets_s`."""
        offsets_s = np.fromiter(clock_offsets_s, float)
        directions = self.compute_directions(offsets_s)
        fits = (
            self._fit_model(directions, offsets_s, projection, mirrored=mirrored)
            for projection, mirrored in product(projections, (False, True))
        )
        return min(fits, key=lambda fit: fit.cost)

    def _fit_model(self, directions: Array, offsets_s: Array, projection: Projection, *, mirrored: bool) -> SunTrackFit:
        """Fit centre and scale for each offset by iteratively reweighted least squares, and return the best."""
        to_radius, to_angle = RADIAL_MAPPINGS[projection]
        east, north, up = np.moveaxis(directions, -1, 0)
        relative_radius = to_radius(np.arccos(up.clip(-0.5, 1))) / to_radius(np.array(np.pi / 2))
        unit = -1j * relative_radius * np.exp(1j * np.arctan2(east if mirrored else -east, north))
        circle = self.circle
        observed = ((self.pixels - (circle.center_x, circle.center_y)) @ np.array([1, 1j])) / circle.radius
        prior_factor = 1 if self.has_circle else _NO_CIRCLE_FACTOR
        center_precision = (CENTER_SIGMA * prior_factor) ** -2
        independent_count = min(len(observed), _MAX_INDEPENDENT_COUNT)
        sample_weight = independent_count / len(observed)
        weights = np.full(unit.shape, sample_weight / 0.1**2)
        for _ in range(8):
            total = weights.sum(axis=1) + center_precision
            mean_unit, mean_observed = (weights * unit).sum(axis=1) / total, weights @ observed / total
            covariance = (weights * unit.conj()) @ observed - total * mean_unit.conj() * mean_observed
            variance = (weights * np.abs(unit) ** 2).sum(axis=1) - total * np.abs(mean_unit) ** 2
            scale = covariance / np.maximum(variance, 1e-9)
            center = mean_observed - scale * mean_unit
            residuals = np.abs(center[:, None] + scale[:, None] * unit - observed)
            sigma = np.maximum(np.median(residuals, axis=1, keepdims=True), 0.002)
            cauchy = 1 + (residuals / (2 * sigma)) ** 2
            weights = sample_weight / (sigma**2 * cauchy)
        costs = (
            4 * independent_count * (np.log(sigma[:, 0]) + np.log(cauchy).mean(axis=1))
            + center_precision * np.abs(center) ** 2
            + (np.log(np.abs(scale) + 1e-9) / (HORIZON_SIGMA * prior_factor)) ** 2
            + 10 * independent_count * (up < -0.03).mean(axis=1)  # the sun is not seen below the horizon
            + _PROJECTION_PENALTIES[projection]
        )
        best = int(costs.argmin())
        horizon_radius = max(float(np.abs(scale[best])) * circle.radius, 2.0)
        radius, fov = horizon_radius, 180.0
        if self.has_circle and circle.radius < horizon_radius:
            radius = circle.radius
            fov = max(1.0, 2 * float(np.degrees(to_angle(radius / horizon_radius * to_radius(np.array(np.pi / 2))))))
        lens = Fisheye(
            projection=projection,
            fov=round(fov, 1),
            center=(
                round(circle.center_x + circle.radius * float(center[best].real), 1),
                round(circle.center_y + circle.radius * float(center[best].imag), 1),
            ),
            radius=round(radius, 1),
            north=round(float(np.angle(scale[best], deg=True)), 1),
            mirrored=mirrored,
        )
        return SunTrackFit(lens, self.latitude_deg, float(offsets_s[best]), float(costs[best]))
