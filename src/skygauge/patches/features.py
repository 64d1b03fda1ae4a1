"""APEX's 16 colour and texture features, computed for all patches of an image in one pass.

The texture features are the rotation-invariant uniform local binary patterns (LBP) of scikit-image.
"""

from collections.abc import Sequence
from itertools import batched, chain, pairwise

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array
from skygauge.core.errors import InputError, UsageError
from skygauge.core.parallel import map_in_threads

FEATURE_COUNT = 16
LBP_BIN_COUNT = 10
MIN_RESULTANT_LENGTH = 1e-6
_STRIP_PIXELS = 1 << 18  # a strip's intermediate arrays fit in one core's cache
_MAX_STRIP_ROWS = 128  # a column's sum of squared uint8 values stays exact in float32
_MIN_THREADED_PIXELS = 2 * _STRIP_PIXELS
_BANDS_PER_TASK = 4
_HUE_RAD = np.radians(2.0 * np.arange(256))  # OpenCV's 8-bit hue is in steps of 2 degrees
_HUE_COSINE, _HUE_SINE = np.cos(_HUE_RAD).astype(np.float32), np.sin(_HUE_RAD).astype(np.float32)
_NEIGHBOR_OFFSETS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))  # row, column
# A uniform code, with at most two circular bit transitions, is binned by its bit count; any other is in the last bin.
_BIN_OF_CODE = np.array(
    [code.bit_count() if (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2 else 9 for code in range(256)],
    np.uint8,
)
_CODES_BY_BIN = np.argsort(_BIN_OF_CODE, kind="stable")
_BIN_STARTS = np.searchsorted(_BIN_OF_CODE[_CODES_BY_BIN], np.arange(LBP_BIN_COUNT))


class ImageTooSmallError(InputError, ValueError):
    """An image is smaller than one patch."""


def patch_features(rgb: RGB, patch_size: int = 64, stride: int | None = None) -> Array:
    """Return APEX's 16 features for each complete patch of an image.

    Parameters
    ----------
    rgb : ndarray of uint8, shape (height, width, 3)
    patch_size : int, default 64
        The side of a patch in pixels.
    stride : int, optional
        The distance between patches in pixels; by default `patch_size`.

    Returns
    -------
    ndarray of float32, shape (patch rows, patch columns, 16)
        From OpenCV's 8-bit HSV and grey images, by index:

        - 0: circular mean of hue, weighted by saturation, in degrees in [0, 360); 0 without saturation.
        - 1, 2: mean saturation and value, in [0, 1].
        - 3: circular standard deviation of hue, in degrees.
        - 4, 5: standard deviation of saturation and of value, in [0, 1].
        - 6 to 15: histogram of uniform LBP codes (8 points, radius 1), which sums to 1. The codes at a patch's
          border use the adjacent pixels of the image.

    Raises
    ------
    UsageError
        If `rgb` is not such an array, or `patch_size` or `stride` is less than 1.
    InputError
        If the image is smaller than one patch. The error is also a `ValueError`.
    """
    if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)):
        found = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise UsageError(f"rgb must be a uint8 array of shape (height, width, 3), got {found}.")
    tops, lefts = compute_patch_origins(rgb.shape, patch_size, patch_size if stride is None else stride)
    return compute_features_at(rgb, tops, lefts, patch_size)[..., :FEATURE_COUNT].copy()


def compute_patch_origins(
    shape: Sequence[int], patch_size: int, stride: int, *, cover_edges: bool = False
) -> tuple[Array, Array]:
    """Return the top rows and the left columns of the patches of an image of `shape`.

    With `cover_edges`, a last row and column of patches are aligned with the image's bottom and right edges.
    """
    for name, value in (("patch_size", patch_size), ("stride", stride)):
        if value < 1:
            raise UsageError(f"{name} must be at least 1, got {value}.")
    height, width = shape[:2]
    if min(height, width) < patch_size:
        raise ImageTooSmallError(f"The image is {width}x{height}, smaller than one patch of {patch_size}x{patch_size}.")

    def compute_starts(length: int) -> Array:
        starts = np.arange(0, length - patch_size + 1, stride)
        return np.union1d(starts, [length - patch_size]) if cover_edges else starts

    return compute_starts(height), compute_starts(width)


def compute_features_at(rgb: RGB, tops: Array, lefts: Array, patch_size: int) -> Array:
    """Return (len(tops), len(lefts), 19): each patch's 16 features, then its mean red, green and blue in [0, 1].

    The patch edges divide the image into cells, and a row of cells is a band. Sums are computed per cell, so each
    pixel is visited once however much the patches overlap.
    """
    row_edges = np.union1d(tops, tops + patch_size)
    column_edges = np.union1d(lefts, lefts + patch_size)
    width = column_edges[-1]
    cell_count = len(column_edges) - 1
    strip_rows = int(np.clip(_STRIP_PIXELS // width, 8, _MAX_STRIP_ROWS))
    cell_of_column = np.repeat(np.arange(cell_count), np.diff(column_edges))
    cell_indices = np.tile(cell_of_column.astype(np.uint8 if cell_count < 256 else np.uint16), (strip_rows, 1))
    left_edges = np.searchsorted(column_edges, lefts)
    right_edges = np.searchsorted(column_edges, lefts + patch_size)

    def sum_band(top: int, bottom: int) -> Array:
        """Return the 19 sums over the rows `top` to `bottom` of each column of patches."""
        column_sums = np.zeros((9, width))
        code_counts = np.zeros((cell_count, 256))
        for start in range(top, bottom, strip_rows):
            _accumulate_strip(rgb, start, min(start + strip_rows, bottom), cell_indices, column_sums, code_counts)
        color_sums = np.add.reduceat(column_sums, column_edges[:-1], axis=1).T
        bin_counts = np.add.reduceat(code_counts[:, _CODES_BY_BIN], _BIN_STARTS, axis=1)
        cell_sums = np.hstack([color_sums[:, :6], bin_counts, color_sums[:, 6:]])
        cumulative = np.cumsum(np.vstack([np.zeros(cell_sums.shape[1]), cell_sums]), axis=0)
        return np.asarray(cumulative[right_edges] - cumulative[left_edges])

    def sum_bands(bands: Sequence[tuple[int, int]]) -> list[Array]:
        return [sum_band(top, bottom) for top, bottom in bands]

    tasks = batched(pairwise(row_edges.tolist()), _BANDS_PER_TASK)
    is_large = rgb.shape[0] * rgb.shape[1] > _MIN_THREADED_PIXELS
    band_sums = list(chain.from_iterable(map_in_threads(sum_bands, tasks) if is_large else map(sum_bands, tasks)))
    band_ranges = zip(np.searchsorted(row_edges, tops), np.searchsorted(row_edges, tops + patch_size), strict=True)
    return np.stack(
        [_convert_means_to_features(np.sum(band_sums[start:end], axis=0) / patch_size**2) for start, end in band_ranges]
    )


def _accumulate_strip(
    rgb: RGB, top: int, bottom: int, cell_indices: Array, column_sums: Array, code_counts: Array
) -> None:
    """Add the rows `top` to `bottom` to each cell's LBP `code_counts` and to the nine `column_sums`.

    The sums are those of S cos(H), S sin(H), S, V, S squared, V squared, R, G and B.
    """
    width = cell_indices.shape[1]
    strip = rgb[top:bottom, :width]
    hue, saturation, value = cv2.split(cv2.cvtColor(strip, cv2.COLOR_RGB2HSV))
    saturation = saturation.astype(np.float32)
    value = value.astype(np.float32)
    column_sums[0] += np.einsum("yx,yx->x", saturation, cv2.LUT(hue, _HUE_COSINE))
    column_sums[1] += np.einsum("yx,yx->x", saturation, cv2.LUT(hue, _HUE_SINE))
    column_sums[2] += saturation.sum(axis=0)
    column_sums[3] += value.sum(axis=0)
    column_sums[4] += np.einsum("yx,yx->x", saturation, saturation)
    column_sums[5] += np.einsum("yx,yx->x", value, value)
    column_sums[6:] += strip.sum(axis=0, dtype=np.uint16).T
    codes = _compute_lbp_codes(rgb, top, bottom)[:, :width].astype(cell_indices.dtype, copy=False)
    ranges = [0, len(code_counts), 0, 256]
    code_counts += cv2.calcHist([cell_indices[: bottom - top], codes], [0, 1], None, code_counts.shape, ranges)


def _compute_lbp_codes(rgb: RGB, top: int, bottom: int) -> Array:
    """Return the 8-bit LBP codes of the rows `top` to `bottom`. Pixels outside the image are 0, as in scikit-image."""
    rows_above = int(top > 0)
    rows_below = int(bottom < len(rgb))
    gray = cv2.cvtColor(rgb[top - rows_above : bottom + rows_below], cv2.COLOR_RGB2GRAY)
    gray = cv2.copyMakeBorder(gray, 1 - rows_above, 1 - rows_below, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
    height, width = bottom - top, rgb.shape[1]

    def get_shifted(plane: Array, down: int, right: int) -> Array:
        return plane[1 + down : 1 + down + height, 1 + right : 1 + right + width]

    # A diagonal sample is interpolated from the corner, the two sides and the centre. To five digits, it is at least
    # the centre if 70 corner + 29 (side + side) >= 128 centre, which fits in 16 bits.
    gray16 = gray.astype(np.uint16)
    corners = gray16 * np.uint16(70)
    sides = gray16 * np.uint16(29)
    centers = get_shifted(gray16, 0, 0) * np.uint16(128)
    codes = np.zeros((height, width), np.uint8)
    for down, right in _NEIGHBOR_OFFSETS:
        if down and right:
            samples = get_shifted(corners, down, right) + get_shifted(sides, down, 0)
            samples += get_shifted(sides, 0, right)
            bits = samples >= centers
        else:
            bits = get_shifted(gray, down, right) >= get_shifted(gray, 0, 0)
        codes += codes  # a left shift
        codes += bits.view(np.uint8)
    return codes


def _convert_means_to_features(means: Array) -> Array:
    """Return the features (n, 19) of patches with the per-pixel `means` (n, 19) of the accumulated quantities."""
    cosine, sine, saturation, value, squared_saturation, squared_value = means[:, :6].T
    resultant_length = np.clip(np.hypot(cosine, sine) / np.maximum(saturation, 1e-12), MIN_RESULTANT_LENGTH, 1)
    hue_deg = np.degrees(np.arctan2(sine, cosine)).astype(np.float32) % 360 % 360  # a tiny negative angle gives 360
    hue_deviation_deg = np.degrees(np.sqrt(-2 * np.log(resultant_length)))
    saturation_deviation = np.sqrt(np.maximum(squared_saturation - saturation**2, 0))
    value_deviation = np.sqrt(np.maximum(squared_value - value**2, 0))
    color = np.column_stack(
        [hue_deg, saturation / 255, value / 255, hue_deviation_deg, saturation_deviation / 255, value_deviation / 255]
    )
    return np.hstack([color, means[:, 6:16], means[:, 16:] / 255]).astype(np.float32)
