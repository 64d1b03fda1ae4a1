"""Demosaicing of Bayer sensor data. A pattern such as "RGGB" lists the top left 2x2 pixels in row-major order."""

import cv2
import numpy as np

from skygauge.core.arrays import Array

BAYER_PATTERNS = {
    "RGGB": cv2.COLOR_BayerRGGB2RGB,
    "BGGR": cv2.COLOR_BayerBGGR2RGB,
    "GRBG": cv2.COLOR_BayerGRBG2RGB,
    "GBRG": cv2.COLOR_BayerGBRG2RGB,
}
_NEIGHBORS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SAME_COLOR_NEIGHBORS = np.kron(_NEIGHBORS, np.array([[1, 0], [0, 0]], np.uint8))[:5, :5]


def shift_pattern(pattern: str, column_offset: int, row_offset: int) -> str:
    """Return the pattern of a mosaic that starts `column_offset` and `row_offset` pixels into `pattern`."""
    return "".join(np.roll(np.reshape(list(pattern), (2, 2)), (row_offset, column_offset), axis=(0, 1)).ravel())


def compute_green_mismatch(mosaic: Array, pattern: str) -> float:
    """Return the mean absolute difference between the two sites that `pattern` calls green, which is low if true."""
    rows, columns = (length // 2 * 2 for length in mosaic.shape)
    first, second = (
        mosaic[index // 2 : rows : 2, index % 2 : columns : 2] for index in range(4) if pattern[index] == "G"
    )
    # Averaging first removes the noise, which is greatest in the brightest colour.
    difference = cv2.resize(first.astype(np.float32) - second, (8, 8), interpolation=cv2.INTER_AREA)
    return float(np.abs(difference).mean())


def demosaic(mosaic: Array, pattern: str) -> Array:
    """Return RGB (rows, columns, 3) for a mosaic (rows, columns), by bilinear interpolation, without hot pixels.

    uint8 and uint16 keep their type. Floats are scaled to uint16.
    """
    if mosaic.dtype.kind == "f":
        low = min(0.0, float(mosaic.min()))
        scale = 65535 / ((float(mosaic.max()) - low) or 1)
        mosaic = ((mosaic - low) * scale + 0.5).astype(np.uint16)
    return cv2.cvtColor(remove_hot_pixels(mosaic), BAYER_PATTERNS[pattern])


def remove_hot_pixels(mosaic: Array) -> Array:
    """Return an integer mosaic without its single-pixel peaks, which would resemble stars after demosaicing."""
    background = cv2.dilate(mosaic, _SAME_COLOR_NEIGHBORS)
    excess = cv2.subtract(mosaic, background)
    # A star also lifts the adjacent pixels, which have other colours.
    lift = cv2.subtract(mosaic, cv2.filter2D(mosaic, -1, _SAME_COLOR_NEIGHBORS / 8))
    is_isolated = cv2.dilate(lift, _NEIGHBORS) < excess // 5
    return np.where(is_isolated, background, mosaic)
