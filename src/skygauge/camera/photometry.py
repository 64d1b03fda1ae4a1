"""Integrals over the upper hemisphere, and the sun's disc in a high-dynamic-range luminance map."""

from functools import lru_cache

import cv2
import numpy as np

from skygauge.camera.lens import RayGrid
from skygauge.core.arrays import Array, BoolMap, FloatMap

# Of the hemisphere's cosine-weighted area. A 160 degree fisheye has 0.97.
MIN_HEMISPHERE_COVERAGE = 0.95
SUN_DISC_RADIUS_DEG = 4.0  # includes the blur of the lens and of a grid with cells of 2 degrees
SUN_SURROUND_RADIUS_DEG = 7.0
MIN_SUN_CONTRAST = 4.0  # peak over surround; the aureole of type 15, the steepest, has 1.3
MIN_SURROUND_SKY_FRACTION = 0.2  # a reflection in a facade has no sky around it
SRGB_CLIPPING_LEVEL = 254


@lru_cache(maxsize=8)
def compute_cosine_weights(rays: RayGrid) -> FloatMap | None:
    """Return each cell's fraction of the horizontal illuminance of a uniform sky.

    The weights sum to 1. The result is None if `rays` cover less than `MIN_HEMISPHERE_COVERAGE` of the hemisphere.
    """
    weights = np.where(rays.above_horizon, rays.solid_angle * rays.directions[..., 2], 0)
    total = float(weights.sum())
    return weights / total if total >= MIN_HEMISPHERE_COVERAGE * np.pi else None


def compute_sky_view_factor(sky_mask: BoolMap, rays: RayGrid) -> float | None:
    """Return the cosine-weighted fraction of the upper hemisphere that is sky, in [0, 1].

    `sky_mask` has the shape of `rays`. The result is None if `rays` do not cover the hemisphere.
    """
    weights = compute_cosine_weights(rays)
    return None if weights is None else min(1.0, float(weights.sum(where=sky_mask, dtype=np.float64)))


def compute_horizontal_illuminance(luminance: FloatMap, rays: RayGrid) -> float | None:
    """Return the illuminance of a horizontal plane, in lux if `luminance` is in cd/m2.

    `luminance` has the shape of `rays`. The result is None if `rays` do not cover the hemisphere.
    """
    weights = compute_cosine_weights(rays)
    return None if weights is None else np.pi * float((weights * luminance).sum(dtype=np.float64))


def compute_unclipped_mask(image: Array) -> BoolMap:
    """Return where an RGB `image` is not saturated: below white if uint8, or below the maximum's plateau if float."""
    channel_maximum = np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    if image.dtype == np.uint8:
        clipped = channel_maximum >= SRGB_CLIPPING_LEVEL
    else:
        clipped = channel_maximum >= 0.999 * channel_maximum.max()
        if clipped.sum() > 0.9 * np.count_nonzero(channel_maximum):  # a uniform sky, type 5, is one plateau
            clipped[:] = False
    return cv2.dilate(clipped.view(np.uint8), np.ones((3, 3), np.uint8)) == 0


def find_sun_disc(luminance: FloatMap, sky_mask: BoolMap, rays: RayGrid) -> Array | None:
    """Find the sun's disc as the brightest cell above the horizon, if it is much brighter than the sky around it.

    Parameters
    ----------
    luminance : ndarray, shape (rows, columns)
        Linear luminance in any unit.
    sky_mask : bool array (rows, columns)
    rays : RayGrid
        The rays of the same grid.

    Returns
    -------
    ndarray, shape (3,), or None
        The unit vector toward the disc's centroid.
    """
    visible = np.where(rays.above_horizon, luminance, 0)
    peak = float(visible.max())
    disc, surround = _compute_disc_masks(rays, rays.directions.reshape(-1, 3)[visible.argmax()])
    if not surround.any() or sky_mask[surround].mean() < MIN_SURROUND_SKY_FRACTION:
        return None
    if peak <= MIN_SUN_CONTRAST * float(np.median(luminance[surround & sky_mask])):
        return None
    weights = np.maximum(luminance[disc] - peak / MIN_SUN_CONTRAST, 0) * rays.solid_angle[disc]
    centroid = weights.astype(np.float64) @ rays.directions[disc]
    return np.asarray(centroid / np.linalg.norm(centroid))


def remove_sun_disc(luminance: FloatMap, rays: RayGrid, sun: Array) -> FloatMap:
    """Return `luminance` with the disc around the unit vector `sun` limited to the luminance of its surround."""
    disc, surround = _compute_disc_masks(rays, sun)
    if not surround.any():
        return luminance
    return np.where(disc, np.minimum(luminance, np.percentile(luminance[surround], 75)), luminance)


def _compute_disc_masks(rays: RayGrid, center: Array) -> tuple[BoolMap, BoolMap]:
    """Return the cells within `SUN_DISC_RADIUS_DEG` of `center`, and those of the ring around them."""
    cosine = rays.directions @ center.astype(np.float32)
    disc = rays.in_view & (cosine >= np.cos(np.radians(SUN_DISC_RADIUS_DEG)))
    return disc, rays.above_horizon & ~disc & (cosine >= np.cos(np.radians(SUN_SURROUND_RADIUS_DEG)))
