"""Tregenza's subdivision of the sky into 145 patches.

Patches are numbered from the horizon up, in rings 12 degrees high. Each ring starts with a patch centred on north and
runs clockwise, as in Radiance's `tregenza.cal`.
"""

import numpy as np

from skygauge.camera.lens import RayGrid, compute_bearing
from skygauge.core.arrays import Array, BoolMap

RING_PATCH_COUNTS = np.array([30, 30, 24, 24, 18, 12, 6, 1])
PATCH_COUNT = int(RING_PATCH_COUNTS.sum())
RING_HEIGHT_DEG = 12
MIN_PATCH_FRACTION = 0.3  # of a patch's solid angle; a smaller visible part is not representative

_RING_START_INDICES = np.concatenate([[0], np.cumsum(RING_PATCH_COUNTS)])
_RING_EDGE_SINES = np.sin(np.radians([*range(0, 90, RING_HEIGHT_DEG), 90]))

PATCH_SOLID_ANGLE = np.repeat(2 * np.pi * np.diff(_RING_EDGE_SINES) / RING_PATCH_COUNTS, RING_PATCH_COUNTS)
PATCH_ELEVATION_DEG = np.repeat(np.arange(RING_HEIGHT_DEG // 2, 91, RING_HEIGHT_DEG), RING_PATCH_COUNTS)
PATCH_AZIMUTH_DEG = np.concatenate([np.arange(0, 360, 360 // count) for count in RING_PATCH_COUNTS])


def get_patch_indices(directions: Array) -> Array:
    """Return the patch index, 0 to 144, of unit vectors (..., 3) above the horizon."""
    ring = np.searchsorted(_RING_EDGE_SINES, directions[..., 2], "right") - 1
    ring = np.clip(ring, 0, len(RING_PATCH_COUNTS) - 1)
    patch_count = RING_PATCH_COUNTS[ring]
    turns = compute_bearing(directions[..., 0], directions[..., 1]) / 360
    return _RING_START_INDICES[ring] + np.round(turns * patch_count).astype(int) % patch_count


class PatchAverager:
    """Averages pixel values into the 145 patches, weighted by solid angle.

    Parameters
    ----------
    rays : RayGrid
    mask : bool array (rows, columns)
        The pixels to average. Those below the horizon are ignored.

    Attributes
    ----------
    mask : bool array (rows, columns)
        The selected pixels.
    directions : ndarray, shape (pixel_count, 3)
        Their directions.
    solid_angle : ndarray, shape (145,)
        Their solid angle per patch, in steradians.
    is_covered : bool array (145,)
        Whether they cover at least `MIN_PATCH_FRACTION` of the patch.
    """

    def __init__(self, rays: RayGrid, mask: BoolMap) -> None:
        self.mask = mask & rays.above_horizon
        self.directions = rays.directions[self.mask]
        self._weights = rays.solid_angle[self.mask].astype(np.float64)
        self._patch_indices = get_patch_indices(self.directions)
        self.solid_angle = np.bincount(self._patch_indices, self._weights, PATCH_COUNT)
        self.is_covered = self.solid_angle >= MIN_PATCH_FRACTION * PATCH_SOLID_ANGLE

    def compute_means(self, values: Array) -> Array:
        """Return the mean per patch (145,) of `values` (pixel_count,), and NaN for patches that are not covered."""
        sums = np.bincount(self._patch_indices, self._weights * values, PATCH_COUNT)
        return np.divide(sums, self.solid_angle, out=np.full(PATCH_COUNT, np.nan), where=self.is_covered)
