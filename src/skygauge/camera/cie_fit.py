"""Least-squares selection of the CIE standard sky type, and of the sun's position, by Tregenza's method."""

from dataclasses import dataclass

import numpy as np

from skygauge.camera.cie import SUN_INDEPENDENT_TYPES, TYPES, Group, compute_distributions, get_sky_group
from skygauge.camera.lens import RayGrid, compute_bearing, direction
from skygauge.camera.tregenza import PatchAverager, get_patch_indices
from skygauge.core.arrays import Array, BoolMap, FloatMap

SUN_EXCLUSION_DEG = 10.0  # the approximate radius of the aureole and of lens flare
MIN_PATCH_COUNT = 4
# A type is plausible if its residual is at most hypot(TIE_RATIO * least residual, TIE_RESIDUAL).
TIE_RATIO = 1.1
TIE_RESIDUAL = 0.02
MAX_RELATIVE_ERROR = 0.28  # between smooth skies (up to 0.22) and broken cloud (from 0.29): benchmarks/cie_threshold.py

# The sun's position adds two free parameters, so it must lower the residual by this factor to count as determined.
MAX_SUN_RESIDUAL_RATIO = 0.7
_COARSE_STEP_DEG = 12.0
_REFINEMENT_STEPS_DEG = (4.0, 1.3, 0.4)


@dataclass(frozen=True, eq=False)
class CieFit:
    """The comparison of a measured sky with the CIE standard types.

    Attributes
    ----------
    residuals : dict of int to float
        The RMS difference between `measured` and each type, in ascending order.
    dome_seen : float
        The fraction of the hemisphere's solid angle that was compared.
    measured, fitted : ndarray, shape (145,)
        The luminance of each Tregenza patch and that of the best type, each divided by its illuminance-weighted mean.
        Excluded patches are NaN.
    zenith_luminance : float
        The zenith luminance of the best type when it is scaled to the measurement, in the unit of the measurement.
    """

    residuals: dict[int, float]
    dome_seen: float
    measured: Array
    fitted: Array
    zenith_luminance: float

    @property
    def sky_type(self) -> int:
        """The type with the least residual, whether or not the fit `is_acceptable`."""
        return next(iter(self.residuals))

    @property
    def residual(self) -> float:
        """The least residual."""
        return self.residuals[self.sky_type]

    @property
    def group(self) -> Group:
        """The group of `sky_type`."""
        return get_sky_group(self.sky_type)

    @property
    def runner_up(self) -> int:
        """The type with the second least residual."""
        return list(self.residuals)[1]

    @property
    def plausible(self) -> list[int]:
        """The types whose residual is not distinguishable from the least, best first."""
        limit = np.hypot(TIE_RATIO * self.residual, TIE_RESIDUAL)
        return [sky_type for sky_type, residual in self.residuals.items() if residual <= limit]

    @property
    def relative_error(self) -> float:
        """The RMS of ln(measured / fitted). Unlike the residual, it does not grow with the sky's contrast."""
        return float(np.sqrt(np.nanmean(np.log(np.maximum(self.measured, 1e-3) / self.fitted) ** 2)))

    @property
    def is_acceptable(self) -> bool:
        """Whether `relative_error` is at most `MAX_RELATIVE_ERROR`."""
        return self.relative_error <= MAX_RELATIVE_ERROR


def fit_cie_sky(luminance: FloatMap, mask: BoolMap, rays: RayGrid, sun: Array | None) -> CieFit | None:
    """Compare a luminance map with the CIE standard types.

    Parameters
    ----------
    luminance : ndarray, shape (rows, columns)
        Luminance in any unit.
    mask : bool array (rows, columns)
        The pixels that are sky and not clipped.
    rays : RayGrid
        The rays of the same grid.
    sun : ndarray, shape (3,), or None
        The unit vector toward the sun. With None, only `SUN_INDEPENDENT_TYPES` are compared.

    Returns
    -------
    CieFit, or None if fewer than `MIN_PATCH_COUNT` patches are covered or all are black.
    """
    if sun is None:
        sky_types: tuple[int, ...] = SUN_INDEPENDENT_TYPES
        sun = direction(0, 90)
        averager = PatchAverager(rays, mask)
    else:
        sky_types = TYPES
        averager = PatchAverager(rays, mask & (rays.directions @ sun < np.cos(np.radians(SUN_EXCLUSION_DEG))))
        averager.is_covered[get_patch_indices(sun)] = False
    measured = averager.compute_means(luminance[averager.mask])
    if not _has_enough_patches(measured):
        return None
    # Each type is averaged over the measurement's pixels, so partly hidden patches remain comparable.
    distributions = compute_distributions(averager.directions, sun, sky_types)
    models = np.stack([averager.compute_means(distribution) for distribution in distributions])
    weights = _compute_illuminance_weights(averager)
    measured_mean = np.nansum(measured * weights)
    model_means = np.nansum(models * weights, axis=1)
    measured /= measured_mean
    models /= model_means[:, None]
    residuals = np.sqrt(np.nanmean((models - measured) ** 2, axis=1))
    ranking = np.argsort(residuals, kind="stable")
    best = ranking[0]
    zenith_value = compute_distributions(direction(0, 90), sun, [sky_types[best]])[0]
    return CieFit(
        residuals={sky_types[index]: float(residuals[index]) for index in ranking},
        dome_seen=min(1.0, float(averager.solid_angle[averager.is_covered].sum() / (2 * np.pi))),
        measured=measured,
        fitted=models[best],
        zenith_luminance=float(zenith_value * measured_mean / model_means[best]),
    )


def fit_sun_position(luminance: FloatMap, mask: BoolMap, rays: RayGrid) -> tuple[float, float] | None:
    """Find the sun's position at which any CIE type has the least residual, by a coarse-to-fine grid search.

    The parameters are those of `fit_cie_sky`. The map must not contain the sun's disc.

    Returns
    -------
    (azimuth_deg, elevation_deg), or None if one of `SUN_INDEPENDENT_TYPES` fits about as well.
    """
    averager = PatchAverager(rays, mask)
    means = averager.compute_means(luminance[averager.mask])
    if not _has_enough_patches(means):
        return None
    weights = _compute_illuminance_weights(averager)
    centroids = _normalize_vectors(np.stack([averager.compute_means(axis) for axis in averager.directions.T], -1))

    def compute_residuals(suns: Array, is_included: BoolMap) -> Array:
        """Return the residual (type, sun), with each type evaluated at the centroids of the included patches."""
        models = compute_distributions(centroids[is_included], suns[:, None])
        measured = means[is_included]
        fractions = weights[is_included] / weights[is_included].sum()
        differences = models / (models @ fractions)[..., None] - measured / (measured @ fractions)
        return np.sqrt(np.mean(differences**2, axis=-1))

    suns = _sample_hemisphere(_COARSE_STEP_DEG)
    sun = suns[compute_residuals(suns, averager.is_covered).min(axis=0).argmin()]
    for step_deg in _REFINEMENT_STEPS_DEG:
        # The indicatrix has a cusp at the sun, where its value at a centroid is not the patch's mean.
        is_included = centroids @ sun < np.cos(np.radians(SUN_EXCLUSION_DEG))
        if not _has_enough_patches(means[is_included]):
            return None
        suns = _sample_neighborhood(sun, step_deg)
        residuals = compute_residuals(suns, is_included)
        sun = suns[residuals.min(axis=0).argmin()]
    sun_independent_residual = min(residuals[TYPES.index(sky_type), 0] for sky_type in SUN_INDEPENDENT_TYPES)
    if np.hypot(residuals.min(), TIE_RESIDUAL) > MAX_SUN_RESIDUAL_RATIO * sun_independent_residual:
        return None
    return convert_to_angles(sun)


def convert_to_angles(vector: Array) -> tuple[float, float]:
    """Return the azimuth and the elevation, in degrees, of a unit vector. Elevations below 0 are clipped."""
    east, north, up = vector
    return float(compute_bearing(east, north)), float(np.degrees(np.arcsin(np.clip(up, 0, 1))))


def _has_enough_patches(means: Array) -> bool:
    return bool(np.isfinite(means).sum() >= MIN_PATCH_COUNT and np.nansum(means) > 0)


def _compute_illuminance_weights(averager: PatchAverager) -> Array:
    """Return each patch's contribution to the horizontal illuminance of a uniform sky. The weights sum to 1."""
    weights = averager.solid_angle * averager.compute_means(averager.directions[:, 2])
    return np.asarray(weights / np.nansum(weights))


def _normalize_vectors(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _sample_hemisphere(step_deg: float) -> Array:
    """Return directions about `step_deg` apart, on a Fibonacci spiral."""
    count = round(2 * np.pi / np.radians(step_deg) ** 2)
    indices = np.arange(count)
    golden_angle_deg = 180 * (3 - np.sqrt(5))
    return direction(indices * golden_angle_deg, np.degrees(np.arcsin((indices + 0.5) / count)))


def _sample_neighborhood(center: Array, step_deg: float) -> Array:
    """Return a 7x7 grid of directions around `center`, clipped to the horizon."""
    tangent = direction(compute_bearing(center[0], center[1]) + 90, 0)
    offsets = np.radians(step_deg) * np.mgrid[-3:4, -3:4].reshape(2, -1).T
    directions = center + offsets @ np.stack([tangent, np.cross(center, tangent)])
    directions[:, 2] = np.maximum(directions[:, 2], 0)
    return _normalize_vectors(directions)
