"""Mapping of sensor counts and deep integer samples to 8 bits, without amplifying a dark frame's noise."""

from dataclasses import dataclass

import cv2
import numpy as np

from skygauge.core.arrays import Array, get_image_size
from skygauge.media.resize import compute_reduced_size, resize_image

_BINNED_PIXELS = 64 * 64
_BIT_DEPTHS = (8, 10, 12, 14, 16)
# A frame has a scene only if its binned levels span this many standard deviations of its pixel noise.
_MIN_CONTRAST_TO_NOISE = 2.0
_WELL_EXPOSED_LEVEL = 64  # of 255
_WHITE_PERCENTILE = 99
# On linearised training photos, this gamma and headroom gave the covers closest to those of the originals.
_GAMMA = 1.8
_HEADROOM = 1.2
_MIN_RANGE_TO_NOISE = 60  # limits the gain, so that a faint frame stays dark and its noise stays weak
_GAMMA_TABLE = (255 * np.linspace(0, 1, 65536, dtype=np.float32) ** (1 / _GAMMA) + 0.5).astype(np.uint8)


@dataclass(frozen=True, slots=True)
class Stretch:
    """The sensor levels that map to 0 and to 255."""

    black_level: float
    white_level: float  # infinite for a frame that has only noise
    green_gain: float = 1.0


def compute_stretch(pixels: Array) -> Stretch | None:
    """Return the stretch for linear sensor data of shape (rows, columns) or (rows, columns, 3), in any unit.

    The levels come from percentiles of the binned image, so hot pixels, stars and the moon do not affect them.
    Well-exposed 8-bit data gives None: it is usually gamma-encoded already, and is used like any 8-bit photo.
    """
    binned = _bin_pixels(pixels)
    noise = _estimate_noise(pixels)
    darkest = float(np.percentile(binned.min(axis=2), 1))
    if _is_noise_only(binned, noise):
        return Stretch(darkest, np.inf)
    low, high = np.percentile(binned.max(axis=2), (10, _WHITE_PERCENTILE))
    if pixels.dtype == np.uint8 and high >= _WELL_EXPOSED_LEVEL:
        return None
    # The darkest level is the sensor's bias only if a tenth of the frame is at it, as a fisheye's corners are.
    is_bias = low - darkest < 0.1 * (high - darkest)
    black_level = darkest if is_bias else min(darkest, 0.0)
    signal = np.maximum(binned - black_level, 0)
    green_gain = _compute_green_gain(signal) if signal.shape[2] == 3 else 1.0
    if green_gain < 1:
        signal[..., 1] *= green_gain
    signal_range = max(
        _HEADROOM * float(np.percentile(signal.max(axis=2), _WHITE_PERCENTILE)), _MIN_RANGE_TO_NOISE * noise
    )
    return Stretch(black_level, black_level + (signal_range or np.inf), green_gain)


def apply_stretch(pixels: Array, stretch: Stretch | None) -> Array:
    """Return gamma-encoded uint8 of the same shape as `pixels`."""
    if stretch is None:
        return pixels
    scale = 65535 / (stretch.white_level - stretch.black_level)
    gains = np.array([1, stretch.green_gain, 1]) if pixels.ndim == 3 else np.ones(1)
    matrix = scale * np.column_stack([np.diag(gains), -stretch.black_level * gains])
    if pixels.dtype == np.uint8:
        pixels = pixels.astype(np.uint16)
    levels = cv2.transform(pixels, matrix)
    if levels.dtype != np.uint16:
        levels = levels.clip(0, 65535, out=levels).astype(np.uint16)
    return cv2.LUT(levels, _GAMMA_TABLE)


def convert_to_8_bit(pixels: Array) -> Array:
    """Return uint8 for gamma-encoded integers, scaled by the smallest usual bit depth that holds their maximum.

    Industrial cameras write 10, 12 or 14 bits into 16-bit files. A frame that has only noise is taken as 16-bit.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype != np.uint16:
        excess_bits = max(0, int(pixels.max()).bit_length() - 16)
        pixels = (np.maximum(pixels, 0) >> excess_bits).astype(np.uint16)
    maximum = int(pixels.max())
    bit_depth = next(depth for depth in _BIT_DEPTHS if maximum < 1 << depth)
    if bit_depth < 16 and has_only_noise(pixels):
        bit_depth = 16
    return cv2.convertScaleAbs(pixels, alpha=255 / ((1 << bit_depth) - 1))


def has_only_noise(pixels: Array) -> bool:
    """Return whether a uint8, uint16 or float32 image has no structure beyond its pixel noise, like a dark frame."""
    return _is_noise_only(_bin_pixels(pixels), _estimate_noise(pixels))


def _bin_pixels(pixels: Array) -> Array:
    """Return float32 means over about 4096 cells, of shape (rows, columns, channels)."""
    stride = max(1, min(pixels.shape[:2]) // 512)
    sample = cv2.medianBlur(np.ascontiguousarray(pixels[::stride, ::stride]), 3).astype(np.float32)
    return np.atleast_3d(resize_image(sample, compute_reduced_size(get_image_size(sample), _BINNED_PIXELS)))


def _estimate_noise(pixels: Array) -> float:
    """Return the noise's standard deviation, from pixels two columns apart: demosaicing correlates adjacent ones."""
    rows = pixels[:: max(1, len(pixels) // 64)].astype(np.float32)
    differences = np.abs(rows[:, 2:] - rows[:, :-2])
    # The upper quartile is 1.627 deviations. The median would be 0 for noise that is clipped at the black level.
    return float(np.percentile(differences, 75)) / 1.627 if differences.size else 0.0


def _is_noise_only(binned: Array, noise: float) -> bool:
    low, high = np.percentile(binned.mean(axis=2), (5, 95))
    return bool(high - low < _MIN_CONTRAST_TO_NOISE * noise)


def _compute_green_gain(signal: Array) -> float:
    """Return the gain that removes the green cast of data without white balance.

    In blue, grey and orange skies, green is near the geometric mean of red and blue. Grey-world balancing would
    also remove the blue of a clear sky.
    """
    brightness = signal.sum(axis=2)
    red, green, blue = signal[brightness >= np.percentile(brightness, 75)].T
    gain = float(np.median(np.sqrt(red * blue) / np.maximum(green, np.finfo(np.float32).tiny)))
    return max(gain, 0.3) if gain < 0.9 else 1.0
