"""A temporal filter for the sky mask of a fixed camera."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from skygauge.camera.segmentation import SkyMaps
from skygauge.core.arrays import Array, FloatMap, get_image_size

MEMORY_FRAMES = 24
HYSTERESIS = 0.7  # in logits: what a pixel must overcome to change class
MIN_SHIFT_PX, NEW_VIEW_PX = 0.8, 2.0  # on the half-size grid
MIN_CONTRAST = 1.5  # RMS grey levels of ground texture, below which a frame cannot show that the camera moved
_NO_SHIFT = (0.0, 0.0)
_LIGHT_WEIGHTS = {"day": 1.0, "twilight": 0.4, "night": 0.15}
_FULL_WEIGHT_LEVEL = 90  # the mean grey level from which a frame counts as well lit


@dataclass(frozen=True)
class _GroundTexture:
    """The high-passed ground on the half-size grid, and 0 in the sky."""

    values: FloatMap
    light: str
    norm: float
    contrast: float


def _extract_ground_texture(gray: Array, sky_logits: FloatMap, light: str) -> _GroundTexture:
    is_ground = cv2.erode((sky_logits[::2, ::2] < 0).view(np.uint8), np.ones((5, 5), np.uint8))
    level = gray.astype(np.float32)
    values = np.clip(level - cv2.blur(level, (5, 5)), -12, 12) * is_ground
    norm = cv2.norm(values)
    return _GroundTexture(values, light, norm, norm / math.sqrt(max(1, cv2.countNonZero(values))))


class TemporalSkyMaskFilter:
    """Averages the sky logits over the best-lit frames, and restarts when the view changes.

    Attributes
    ----------
    moved : bool
        Whether the camera moved between the last two frames.
    """

    def __init__(self) -> None:
        self.moved = False
        self._mean: FloatMap = np.zeros(0, np.float32)
        self._filtered = self._mean
        self._frame_count = 0
        self._best_weight = 0.0
        self._reference: _GroundTexture | None = None

    def update(self, maps: SkyMaps) -> FloatMap:
        """Add the next frame's maps, and return its filtered sky logits, with the shape of `maps.sky`."""
        width, height = get_image_size(maps.sky)
        gray = cv2.cvtColor(maps.rgb, cv2.COLOR_RGB2GRAY)
        gray = cv2.resize(gray, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        mean_level = cv2.mean(gray)[0]
        logits = np.clip(maps.sky, -6, 6)
        weight = _LIGHT_WEIGHTS[maps.light] * min(1.0, mean_level / _FULL_WEIGHT_LEVEL)
        shift = self._estimate_shift(gray, logits, maps.light, mean_level)
        self.moved = self._reference is not None and shift != _NO_SHIFT
        if shift is None:
            self._mean = self._filtered = logits
            self._frame_count = 1
            self._best_weight = weight
            self._reference = _extract_ground_texture(gray, logits, maps.light)
            return logits
        if self.moved:
            # A slow pan or a shaking mast moves the average, so that daylight frames are not discarded.
            matrix = np.column_stack([np.eye(2), np.multiply(shift, 2)])
            self._mean = cv2.warpAffine(self._mean, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
            self._filtered = self._mean
            self._frame_count = min(self._frame_count, MEMORY_FRAMES // 4)
        if weight >= 0.6 * self._best_weight:  # dusk and night frames do not override daylight ones
            if weight > 1.6 * self._best_weight:
                self._frame_count = min(self._frame_count, 2)
                self._best_weight = weight
            self._frame_count = min(self._frame_count + 1, MEMORY_FRAMES)
            self._mean = cv2.addWeighted(self._mean, 1 - 1 / self._frame_count, logits, 1 / self._frame_count, 0)
            self._filtered = self._mean + np.copysign(np.float32(HYSTERESIS), self._filtered)
        return self._filtered

    def _estimate_shift(self, gray: Array, logits: FloatMap, light: str, mean_level: float) -> tuple[float, ...] | None:
        """Return the ground's displacement on the half-size grid, or None if the view is a new one."""
        reference = self._reference
        if reference is None or self._filtered.shape != logits.shape:
            return None
        was_sky = self._filtered[::4, ::4] > 0
        changed_fraction = np.count_nonzero((logits[::4, ::4] > 0) != was_sky) / was_sky.size
        if np.count_nonzero(was_sky) > 0.98 * was_sky.size:
            # With no ground to track, only the appearance of ground shows that the camera has moved.
            return None if changed_fraction > 0.05 and light == reference.light else _NO_SHIFT
        ground = _extract_ground_texture(gray, self._filtered, light)
        if min(reference.contrast, ground.contrast) < MIN_CONTRAST:
            self._reference = ground
            is_well_lit = light == "day" and mean_level > _FULL_WEIGHT_LEVEL
            return None if changed_fraction > 0.1 and is_well_lit else _NO_SHIFT
        correlation = float(np.vdot(reference.values, ground.values)) / (reference.norm * ground.norm)
        if correlation > 0.75:
            return _NO_SHIFT
        self._reference = ground
        shift, response = cv2.phaseCorrelate(reference.values, ground.values)
        if response > 0.12:
            distance_px = math.hypot(*shift)
            if distance_px < MIN_SHIFT_PX:
                return _NO_SHIFT
            return tuple(shift) if distance_px < NEW_VIEW_PX else None
        # Nothing matches: either the view has changed, or lamps have replaced daylight.
        is_new_view = correlation < 0.2 and changed_fraction > 0.02 and light in ("day", reference.light)
        return None if is_new_view else _NO_SHIFT
