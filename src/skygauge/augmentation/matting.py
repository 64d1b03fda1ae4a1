"""An approximate sky matte from a coarse mask, for compositing."""

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array, FloatMap, get_image_size
from skygauge.media.resize import resize_image


def estimate_matte(rgb: RGB, sky: Array) -> tuple[Array, RGB]:
    """Return the sky's alpha (uint8), and its colour extrapolated behind the ground, at 1/8 scale.

    `sky` is a uint8 mask. Near its edge, alpha follows the colour difference, so that a new sky leaves no halo.
    """
    interior = cv2.erode(sky, np.ones((5, 5), np.uint8)) > 200
    size = get_image_size(sky)
    small_size = max(1, size[0] // 8), max(1, size[1] // 8)
    weight = resize_image(interior.astype(np.float32), small_size)
    weighted = resize_image(rgb * interior[..., None].astype(np.float32), small_size)
    background = inpaint_weighted(weighted, weight).astype(np.uint8)
    difference = cv2.absdiff(rgb, resize_image(background, size)).max(axis=2)
    similarity = np.clip(1.25 - difference / np.float32(70), 0, 1)
    proximity = cv2.blur(cv2.dilate(sky, np.ones((7, 7), np.uint8)), (5, 5))
    alpha = np.maximum(cv2.blur(interior.astype(np.uint8) * 255, (3, 3)), (similarity * proximity).astype(np.uint8))
    return alpha, background


def inpaint_weighted(weighted: Array, weight: FloatMap) -> Array:
    """Return values everywhere from values premultiplied by `weight`, by normalised convolution at four scales."""
    weight = weight.reshape(*weight.shape, *[1] * (weighted.ndim - 2))
    total = np.zeros_like(weighted)
    total_weight = np.full_like(weight, 1e-20)
    for level, sigma in enumerate((0.7, 2, 6, 18)):
        total += 0.02**level * cv2.GaussianBlur(weighted, (0, 0), sigma)
        total_weight += 0.02**level * cv2.GaussianBlur(weight, (0, 0), sigma).reshape(weight.shape)
    return total / total_weight
