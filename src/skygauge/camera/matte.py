"""The sky's alpha matte at the source resolution.

A small network sees the image at up to `MATTE_PIXELS`, together with the sky network's logits. For each cell of 2x2
pixels it predicts an affine map from colour to alpha, which is interpolated and applied to the source pixels, as in a
guided filter.
"""

from itertools import product

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array, FloatMap, Size, get_image_size
from skygauge.media.resize import compute_reduced_size, resize_image
from skygauge.models.loading import Model

MATTE_PIXELS = 1024 * 768
MATTE_STRIDE = 16
_TILE_PX = 256
_CONFIDENT_SKY = 160  # the packed value of the logit 2
_GROUND_MARGIN = 0.08  # of the height; rows further below the lowest sky are not refined


def build_matte_input(rgb: RGB, packed_sky_logits: Array, size: Size) -> Array:
    """Return the matte network's uint8 input (height, width, 7) at `size`: image, sky colour and sky logit."""
    image = resize_image(rgb, size)
    sky_color = _extrapolate_sky_color(image, packed_sky_logits)
    return cv2.merge([image, resize_image(sky_color, size), resize_image(packed_sky_logits, size)])


def compute_sky_alpha(model: Model, rgb: RGB, packed_sky_logits: Array) -> FloatMap:
    """Return the sky fraction of each pixel of `rgb`.

    Parameters
    ----------
    model : Model
        A model of the kind "matte".
    rgb : uint8 array (height, width, 3)
    packed_sky_logits : uint8 array
        The sky logits as `pack_logits` quantises them, on any grid that spans the image.

    Returns
    -------
    float32 array (height, width) in [0, 1]
    """
    width, height = get_image_size(rgb)
    alpha = np.zeros((height, width), np.float32)
    sky_rows = np.flatnonzero((packed_sky_logits > 127).any(axis=1))
    if not sky_rows.size:
        return alpha
    input_width, input_height = map(_round_up_to_stride, compute_reduced_size((width, height), MATTE_PIXELS))
    inputs = build_matte_input(rgb, packed_sky_logits, (input_width, input_height))
    inputs = inputs[
        : _round_up_to_stride(((sky_rows[-1] + 1) / len(packed_sky_logits) + _GROUND_MARGIN) * input_height)
    ]
    coefficients = cv2.merge(list(model.run("matte", inputs=inputs[None])["coefficients"][0]))
    coarse_alpha = _apply_coefficients(resize_image(coefficients, get_image_size(inputs)), inputs[..., :3])
    scale_x = input_width / width
    scale_y = input_height / height
    row_count = min(height, round(len(inputs) / scale_y))
    for top, left in product(range(0, row_count, _TILE_PX), range(0, width, _TILE_PX)):
        bottom = min(top + _TILE_PX, row_count)
        right = min(left + _TILE_PX, width)
        coarse_tile = coarse_alpha[
            int(top * scale_y) : int(bottom * scale_y) + 2, int(left * scale_x) : int(right * scale_x) + 2
        ]
        if coarse_tile.min() == 1:
            alpha[top:bottom, left:right] = 1
        elif coarse_tile.max() > 0:
            pixel_to_cell = np.array(
                [[scale_x / 2, 0, (left + 0.5) * scale_x / 2 - 0.5], [0, scale_y / 2, (top + 0.5) * scale_y / 2 - 0.5]]
            )
            tile_coefficients = cv2.warpAffine(
                coefficients,
                pixel_to_cell,
                (right - left, bottom - top),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            alpha[top:bottom, left:right] = _apply_coefficients(tile_coefficients, rgb[top:bottom, left:right])
    return alpha


def _round_up_to_stride(length: float) -> int:
    return int(np.ceil(length / MATTE_STRIDE)) * MATTE_STRIDE


def _apply_coefficients(coefficients: Array, rgb: RGB) -> FloatMap:
    """Return the clipped dot product of `coefficients` (rows, columns, 4) with (red, green, blue, 255) / 255."""
    products = cv2.multiply(coefficients, cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), dtype=cv2.CV_32F)
    return np.clip(cv2.transform(products, np.full((1, 4), 1 / 255)), 0, 1)


def _extrapolate_sky_color(rgb: RGB, packed_sky_logits: Array) -> RGB:
    """Return the colour of the confident sky, continued over the other pixels by a push-pull pyramid."""
    is_confident = (packed_sky_logits > _CONFIDENT_SKY).view(np.uint8)
    weight = cv2.erode(is_confident, np.ones((3, 3), np.uint8)) + np.float32(1e-3) * (packed_sky_logits > 127)
    colors = resize_image(rgb, get_image_size(weight)).astype(np.float32)
    levels = [cv2.pyrDown(np.dstack([colors * weight[..., None], weight]))]
    while max(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels.pop()
    for level in reversed(levels):
        total = level + np.float32(0.1) * resize_image(total, get_image_size(level))
    return cv2.convertScaleAbs(total[..., :3] / np.maximum(total[..., 3:], 1e-30))
