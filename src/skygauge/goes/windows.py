"""Sliding square windows over a scene, and the study's eight statistics of each."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skygauge.core.arrays import Array, BoolMap, FloatMap
from skygauge.core.parallel import map_in_threads

STATISTICS = ("mean", "std", "min", "max", "p25", "median", "p75", "valid_fraction")
MEAN_K, STANDARD_DEVIATION_K = 278.512, 22.132  # of the study's training patches


def get_window_starts(length: int, size: int, stride: int) -> Array:
    """Return the first index of each complete window along one axis."""
    return np.arange(0, length - size + 1, stride)


def count_window_pixels(mask: BoolMap, size: int, stride: int) -> Array:
    """Return the number of true pixels in each window, as (rows, columns)."""
    tops, lefts = (get_window_starts(length, size, stride) for length in mask.shape)
    column_counts = np.zeros((len(tops), mask.shape[1] + 1), np.int32)
    for row, top in enumerate(tops):
        column_counts[row, 1:] = mask[top : top + size].view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(size))
    cumulative = column_counts.cumsum(axis=1)
    return np.asarray(cumulative[:, lefts + size] - cumulative[:, lefts])


def compute_window_statistics(kelvin: FloatMap, size: int, stride: int) -> Array:
    """Return `STATISTICS` of each window's valid pixels, as float32 (rows, columns, 8). An empty window has NaN."""
    tops, lefts = (get_window_starts(length, size, stride) for length in kelvin.shape)
    if not (len(tops) and len(lefts)):
        return np.zeros((len(tops), len(lefts), len(STATISTICS)), np.float32)

    def compute_row(top: int) -> Array:
        strip = sliding_window_view(kelvin[top : top + size], size, axis=1)[:, ::stride]
        return _compute_statistics(np.array(strip.transpose(1, 0, 2), np.float32, order="C").reshape(len(lefts), -1))

    return np.array(list(map_in_threads(compute_row, tops.tolist())), np.float32)


def _compute_statistics(values: Array) -> Array:
    """Return the eight statistics of each row. `values` is overwritten."""
    values.sort(axis=1)  # NaN sorts last. Sorting is ten times faster than np.percentile.
    has_gaps = np.isnan(values[:, -1])
    counts = np.full(len(values), values.shape[1])
    counts[has_gaps] -= np.isnan(values[has_gaps]).sum(axis=1)
    divisors = np.maximum(counts, 1)
    ranks = np.array([0, 1, 0.25, 0.5, 0.75]) * (divisors[:, None] - 1)
    below, above = (np.take_along_axis(values, rounded(ranks).astype(int), axis=1) for rounded in (np.floor, np.ceil))
    quantiles = below + (above - below) * (ranks % 1)
    median = below[:, 3]
    values -= median[:, None]  # so that the float32 sums keep their precision
    values[has_gaps] = np.nan_to_num(values[has_gaps])
    offset = np.einsum("wp->w", values) / divisors
    variance = np.maximum(np.vecdot(values, values) / divisors - offset**2, 0)
    deviation = np.where(counts > 0, np.sqrt(variance), np.nan)
    return np.column_stack([median + offset, deviation, quantiles, counts / values.shape[1]])


def normalize_temperatures(kelvin: FloatMap) -> FloatMap:
    """Return temperatures standardised for the networks, with 0 for invalid pixels."""
    values = (kelvin.astype(np.float32) - np.float32(MEAN_K)) / np.float32(STANDARD_DEVIATION_K)
    return np.asarray(cv2.patchNaNs(values.reshape(-1, values.shape[-1]), 0)).reshape(values.shape)
