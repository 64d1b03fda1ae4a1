"""Keograms: the central column of each frame, side by side in order of time."""

import cv2
import numpy as np

from skygauge.core.arrays import RGB

KEOGRAM_HEIGHT = 96  # part of the results format
_STRIP_FRACTION = 0.01  # of the frame's width, averaged to reduce sensor noise


def extract_keogram_column(rgb: RGB) -> bytes:
    """Return the central column of a frame.

    Parameters
    ----------
    rgb : numpy.ndarray
        The frame, uint8 of shape (height, width, 3).

    Returns
    -------
    bytes
        `KEOGRAM_HEIGHT` RGB triples, from top to bottom.
    """
    strip_width = max(1, round(rgb.shape[1] * _STRIP_FRACTION))
    left = (rgb.shape[1] - strip_width) // 2
    strip = np.ascontiguousarray(rgb[:, left : left + strip_width])
    return cv2.resize(strip, (1, KEOGRAM_HEIGHT), interpolation=cv2.INTER_AREA).tobytes()
