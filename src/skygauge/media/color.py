"""Conversion between linear light and the 8-bit sRGB that the network reads."""

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array, FloatMap

LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], np.float32)  # ITU-R BT.709
_LEVELS = np.arange(256) / 255
SRGB_TO_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4).astype(np.float32)
_SHOULDER_START = 0.6  # linear light above this level is compressed, not clipped


def decode_srgb(rgb: RGB) -> Array:
    """Return float32 linear light in [0, 1]. Cameras add their own tone curves, so it is approximate."""
    return cv2.LUT(rgb, SRGB_TO_LINEAR)


def encode_srgb(linear: Array) -> RGB:
    """Return uint8 sRGB for linear light of any shape, clipped to [0, 1]."""
    clipped = np.clip(linear, 0, 1)
    encoded = np.where(clipped <= 0.0031308, 12.92 * clipped, 1.055 * clipped ** (1 / 2.4) - 0.055)
    return np.asarray(encoded * 255 + 0.5, np.uint8)


def compute_luminance(linear: Array) -> FloatMap:
    """Return the luminance of linear RGB of shape (rows, columns, 3), in the same unit."""
    return linear @ LUMINANCE_WEIGHTS


def compute_exposure(linear: Array) -> float:
    """Return the gain that exposes linear RGB (rows, columns, 3), in any unit, as a camera exposes for the sky."""
    stride = max(1, max(linear.shape[:2]) // 512)
    brightest = linear[::stride, ::stride].max(axis=2)
    positive = brightest[brightest > 0]
    # The sky is the bright part of a scene; the top decile is left to the sun and its glare.
    return 0.7 / float(np.percentile(positive, 90)) if positive.size else 1.0


def apply_tone_mapping(linear: Array, exposure: float) -> RGB:
    """Return uint8 sRGB for linear light times the gain `exposure`, with a soft shoulder instead of clipping."""
    exposed = linear * np.float32(exposure)
    headroom = 1 - _SHOULDER_START
    shoulder = _SHOULDER_START + headroom * np.tanh((exposed - _SHOULDER_START) / headroom)
    return encode_srgb(np.where(exposed < _SHOULDER_START, exposed, shoulder))


def replace_non_finite(values: Array) -> Array:
    """Replace NaN and -inf with 0, and +inf (a half float's overflow at the sun) with the maximum, in place."""
    maximum = float(values.max(where=np.isfinite(values), initial=0))
    return np.nan_to_num(values, copy=False, posinf=maximum, neginf=0)
