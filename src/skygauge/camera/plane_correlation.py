"""The coarse displacement of the cloud layer, by cross-correlation of two plan views.

It finds displacements that are far too large for optical flow, and it has a significance test, which flow lacks.
"""

import cv2
import numpy as np

from skygauge.camera.cloud_layer import PlanView, sample_image
from skygauge.core.arrays import Array, BoolMap, FloatMap

# Height of the correlation peak, in standard deviations of the correlation surface.
MIN_SIGNIFICANCE = 6.0
MIN_OVERLAP_FRACTION = 0.15
_NOISE_LEVEL = 0.5  # grey levels: texture below it is not amplified
_STATIONARY_RADIUS = 2  # in cells


def _extract_normalized_texture(gray: Array, weight: FloatMap, plan_view: PlanView) -> FloatMap:
    """Return the band-passed plan view with unit local contrast, so that the sun's glare cannot dominate."""
    level = sample_image(cv2.GaussianBlur(gray, (3, 3), 0).astype(np.float32), plan_view.points)

    def compute_local_mean(values: FloatMap, side: int) -> FloatMap:
        return cv2.blur(values * weight, (side, side)) / (cv2.blur(weight, (side, side)) + np.float32(1e-4))

    texture = level - compute_local_mean(level, 7)
    contrast = np.sqrt(np.abs(compute_local_mean(texture**2, 11)) + np.float32(_NOISE_LEVEL**2))
    return weight * np.clip(texture / contrast, -2, 2)  # unclipped, a few small clouds would dominate


def _cross_correlate(earlier: FloatMap, later: FloatMap, shape: tuple[int, int]) -> FloatMap:
    """Return the cross-correlation, zero-padded to `shape`, with zero displacement at `shape` // 2."""
    spectra = [
        cv2.dft(
            cv2.copyMakeBorder(image, 0, shape[0] - image.shape[0], 0, shape[1] - image.shape[1], cv2.BORDER_CONSTANT)
        )
        for image in (later, earlier)
    ]
    product = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)
    return np.fft.fftshift(cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT))


def find_plane_shift(earlier: Array, later: Array, trackable: BoolMap, plan_view: PlanView) -> Array | None:
    """Find the translation of the cloud plane between two frames.

    Parameters
    ----------
    earlier, later : ndarray of uint8, shape (rows, columns)
        Grey frames.
    trackable : ndarray of bool, shape (rows, columns)
        The pixels to use.
    plan_view : PlanView

    Returns
    -------
    ndarray or None
        East and north displacement in cloud heights, or None if no correlation peak is significant.
    """
    weight = (sample_image(trackable.astype(np.float32), plan_view.points) > 0.99).astype(np.float32)
    if weight.sum() < 400:
        return None
    rows, columns = (cv2.getOptimalDFTSize(round(1.75 * side)) for side in weight.shape)
    textures = [_extract_normalized_texture(gray, weight, plan_view) for gray in (earlier, later)]
    correlation = _cross_correlate(textures[0], textures[1], (rows, columns))
    # Between unrelated skies, the variance of the correlation is proportional to the overlap of the textured areas.
    # It is smoothed, because it has a peak of its own at the true displacement.
    variance = cv2.blur(_cross_correlate(textures[0] ** 2, textures[1] ** 2, (rows, columns)), (9, 9))
    valid = variance > max(MIN_OVERLAP_FRACTION * float(variance.max()), 1e-3)
    if np.count_nonzero(valid) < 400:
        return None
    scores = np.where(valid, correlation / np.sqrt(np.maximum(variance, 1e-3)), np.float32(0))
    min_score = MIN_SIGNIFICANCE * 1.4826 * float(np.median(np.abs(scores[valid][::7])))
    is_peak = (scores >= cv2.dilate(scores, np.ones((5, 5), np.uint8))) & (scores > min_score)
    if not is_peak.any():
        return None
    shifts = np.argwhere(is_peak)[:, ::-1] - (columns // 2, rows // 2)
    peak_scores = scores[is_peak]
    # Dirt, glare and mislabelled ground give a peak at zero, so a displaced peak takes precedence unless it is weak.
    is_stationary = np.abs(shifts).max(axis=1) < _STATIONARY_RADIUS
    return np.asarray(shifts[np.argmax(np.where(is_stationary, peak_scores / 2, peak_scores))] * plan_view.cell_size)
