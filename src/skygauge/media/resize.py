"""Anti-aliased resizing, so that an image gives the same result at any stored size."""

import math

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, Size, get_image_size

_MAX_BILINEAR_FACTOR = 1.5  # up to this reduction, bilinear sampling skips no pixel and is five times faster
_MIN_HALVING_PIXELS = 500_000


def resize_image(image: Array, size: Size) -> Array:
    """Return `image`, (rows, columns) or (rows, columns, channels), at `size`: area-averaged or interpolated."""
    if image.dtype == np.uint8 and image.shape[0] * image.shape[1] >= _MIN_HALVING_PIXELS:
        image = _halve_repeatedly(image, size)
    width, height = get_image_size(image)
    if (width, height) == size:
        return image
    needs_averaging = max(width / size[0], height / size[1]) > _MAX_BILINEAR_FACTOR
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if needs_averaging else cv2.INTER_LINEAR)


def resize_mask(mask: BoolMap, size: Size) -> BoolMap:
    """Return `mask` at `size`, true where most of the source area is true."""
    return resize_image(mask.astype(np.uint8) * np.uint8(255), size) > 127


def resize_labels(labels: Array, size: Size) -> Array:
    """Return a label map at `size`, by nearest-neighbour sampling."""
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def compute_reduced_size(size: Size, pixels: int | None) -> Size:
    """Return the size with the aspect ratio of `size` and at most about `pixels` pixels. None means no limit."""
    scale = 1.0 if pixels is None else min(1.0, math.sqrt(pixels / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _halve_repeatedly(image: Array, size: Size) -> Array:
    """Halve `image` while it stays at least `size`. OpenCV vectorises this case only, which is ten times faster."""
    while True:
        width, height = get_image_size(image)
        factor = min(width / size[0], height / size[1])
        # Dropping an odd last row or column moves the result by at most a quarter of a pixel.
        if factor < (4 if width % 2 or height % 2 else 2):
            return image
        even = image[: height // 2 * 2, : width // 2 * 2]
        image = cv2.resize(even, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
