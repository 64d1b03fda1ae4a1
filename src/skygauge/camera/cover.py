"""Cloud cover and the quantities derived from it."""

from collections.abc import Sequence

import cv2
import numpy as np

from skygauge.core.arrays import RGB, BoolMap, FloatMap
from skygauge.core.errors import UsageError
from skygauge.core.record import Condition
from skygauge.media.color import LUMINANCE_WEIGHTS

Cuts = tuple[float, float]
# On frames with both a cloud mask and a class, these reproduce the class in 93% of frames; (0.3, 0.7) in 64%.
DEFAULT_CUTS: Cuts = (0.1, 0.9)
OKTA_TOLERANCE = 0.02  # a smaller fraction of cloud or of clear sky is within the segmentation noise


def compute_cloud_cover(cloud: BoolMap, sky: BoolMap, *, solid_angle: FloatMap | None = None) -> float | None:
    """Return the cloud fraction of the sky in [0, 1], or None if `sky` is empty.

    If `solid_angle` (steradians per pixel) is given, pixels are weighted by it.
    """
    if not sky.any():
        return None
    if solid_angle is None:
        return float(np.count_nonzero(cloud & sky) / np.count_nonzero(sky))
    return min(1.0, float(solid_angle[cloud & sky].sum() / solid_angle[sky].sum()))


def compute_oktas(cover: float) -> int:
    """Return `cover` in eighths by the WMO convention: 0 only without cloud, and 8 only without gaps."""
    if cover < OKTA_TOLERANCE:
        return 0
    if cover > 1 - OKTA_TOLERANCE:
        return 8
    return min(max(round(8 * cover), 1), 7)


def classify_condition(cover: float, cuts: Cuts = DEFAULT_CUTS) -> Condition:
    """Return "clear" up to `cuts[0]`, "overcast" from `cuts[1]`, and "partial" between them."""
    clear_max, overcast_min = cuts
    if cover <= clear_max:
        return "clear"
    return "overcast" if cover >= overcast_min else "partial"


def check_cuts(cuts: Sequence[float]) -> Cuts:
    """Return `cuts` as a tuple, or raise `UsageError` unless they are two increasing fractions."""
    if len(cuts) != 2 or not 0 <= cuts[0] < cuts[1] <= 1:
        raise UsageError(f"cuts must satisfy 0 <= clear_max < overcast_min <= 1, got {tuple(cuts)}.")
    return float(cuts[0]), float(cuts[1])


def compute_expected_error(cloud_probability: FloatMap, sky: BoolMap) -> float:
    """Return the mean of min(p, 1 - p) over `sky`: the expected fraction of misclassified pixels, in [0, 0.5]."""
    return float(np.minimum(cloud_probability, 1 - cloud_probability)[sky].mean()) if sky.any() else 0.5


def compute_mean_color(rgb: RGB, mask: BoolMap) -> tuple[float, ...] | None:
    """Return the mean red, green and blue in [0, 255] over `mask`, or None if it is empty."""
    return tuple(cv2.mean(rgb, mask.view(np.uint8))[:3]) if mask.any() else None


def compute_sky_color(rgb: RGB, clear: BoolMap) -> str | None:
    """Return the mean colour of the `clear` pixels as #rrggbb, or None if there are none."""
    color = compute_mean_color(rgb, clear)
    return "#" + "".join(f"{round(value):02x}" for value in color) if color else None


def compute_cloud_brightness(rgb: RGB, cloud: BoolMap) -> float | None:
    """Return the mean luma of the `cloud` pixels in [0, 1], or None if there are none."""
    color = compute_mean_color(rgb, cloud)
    return min(1.0, float(LUMINANCE_WEIGHTS @ color) / 255) if color else None
