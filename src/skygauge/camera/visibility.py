"""Tests of whether a frame contains a measurable sky, and of its light."""

import cv2
import numpy as np

from skygauge.core.arrays import RGB, BoolMap, FloatMap
from skygauge.core.record import Light

DARK_LEVEL = 10  # of 255; below it, JPEG has too few levels to separate cloud from clear sky
MIN_LIT_FRACTION = 0.04  # more than a caption or a few lamps cover
MIN_SKY_FRACTION = 0.01
MIN_CONFIDENT_FRACTION = 0.004
CONFIDENT_SKY_LOGIT = 2.0
NIGHT_ELEVATION_DEG = -10.0  # the boundary of twilight in the training labels


def is_too_dark(rgb: RGB, region: BoolMap | None = None) -> bool:
    """Return whether less than `MIN_LIT_FRACTION` of `region` (default: the image) exceeds `DARK_LEVEL`."""
    lit = cv2.inRange(cv2.blur(rgb, (3, 3)), (0,) * 3, (DARK_LEVEL,) * 3) == 0  # type: ignore[call-overload]
    if region is None:
        return bool(np.count_nonzero(lit) < MIN_LIT_FRACTION * lit.size)
    return bool(np.count_nonzero(lit & region) < MIN_LIT_FRACTION * np.count_nonzero(region))


def has_sky(sky_logits: FloatMap, region: BoolMap | None = None) -> bool:
    """Return whether enough of `region` is sky, some of it confidently. Lamps and pale walls get low logits."""
    area = max(1, sky_logits.size if region is None else int(np.count_nonzero(region)))
    sky_fraction = np.count_nonzero(sky_logits > 0) / area
    confident_fraction = np.count_nonzero(sky_logits > CONFIDENT_SKY_LOGIT) / area
    return bool(sky_fraction >= MIN_SKY_FRACTION and confident_fraction >= MIN_CONFIDENT_FRACTION)


def is_smooth_dome(luminance: FloatMap, dome: BoolMap) -> bool:
    """Return whether `luminance` has no edge inside `dome`, as in a rendered or scanned sky."""
    interior = cv2.erode(dome.view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    if not interior.any() or (median := float(np.median(luminance[interior]))) <= 0:
        return False
    log_luminance = np.log(cv2.blur(luminance, (3, 3)) + np.float32(0.02 * median))
    edges = np.abs(log_luminance - cv2.blur(log_luminance, (7, 7)))
    return float((edges[interior] > 0.07).mean()) < 0.003 and float(luminance[interior].min()) > 0


def classify_light(sun_elevation_deg: float) -> Light:
    """Return "day" with the sun above the horizon, "twilight" down to `NIGHT_ELEVATION_DEG`, and "night" below."""
    if sun_elevation_deg >= 0:
        return "day"
    return "twilight" if sun_elevation_deg >= NIGHT_ELEVATION_DEG else "night"
