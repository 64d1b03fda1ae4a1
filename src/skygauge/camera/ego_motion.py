"""The camera's own motion, measured on the ground with pyramidal Lucas-Kanade tracking."""

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, get_image_size

IDENTITY = np.eye(2, 3)
MIN_GROUND_FRACTION = 0.03  # less than this may be mislabelled cloud
MIN_INLIER_COUNT, MIN_INLIER_FRACTION = 5, 0.6
MIN_DISPLACEMENT_PX = 0.15  # noise, compression and moving shadows give less than this
_MAX_CORNER_COUNT = 40
_WINDOW_PX = 11
_MIN_EIGENVALUE = 2e-4  # in OpenCV's units: rejects windows that are as smooth as cloud


def find_ground_corners(gray: Array, ground: BoolMap) -> Array:
    """Return float32 points (count, 2) on the `ground` of a uint8 image that can be tracked. There may be none."""
    inner = cv2.erode(ground.view(np.uint8), np.ones((_WINDOW_PX, _WINDOW_PX), np.uint8), borderValue=(0,))
    if cv2.countNonZero(inner) >= MIN_GROUND_FRACTION * inner.size:
        left, top, width, height = cv2.boundingRect(inner)
        box = slice(top, top + height), slice(left, left + width)
        corners = cv2.goodFeaturesToTrack(gray[box], _MAX_CORNER_COUNT, 0.0005, max(gray.shape) / 30, mask=inner[box])
        if corners is not None:
            return corners.reshape(-1, 2) + np.array([left, top], np.float32)
    return np.empty((0, 2), np.float32)


def estimate_camera_motion(earlier: Array, later: Array, corners: Array) -> Array | None:
    """Estimate how the camera's motion moved the image between two frames.

    Parameters
    ----------
    earlier, later : ndarray of uint8, shape (rows, columns)
        Grey frames.
    corners : ndarray of float32, shape (count, 2)
        Points on the ground in `later`, from `find_ground_corners`.

    Returns
    -------
    ndarray of shape (2, 3), or None
        The similarity transform from `earlier` to `later`. It is the object `IDENTITY` if the ground is stationary,
        and None if the ground cannot be tracked.
    """
    if len(corners) < MIN_INLIER_COUNT:
        return None
    # One step at full resolution is enough to recognise a fixed camera, and needs no pyramid.
    origins, tracked = _track_corners(later, earlier, corners, pyramid_levels=0)
    if np.count_nonzero(tracked & (np.hypot(*(origins - corners).T) < MIN_DISPLACEMENT_PX)) > len(corners) / 2:
        return IDENTITY
    origins, tracked = _track_corners(later, earlier, corners, pyramid_levels=4)
    if np.count_nonzero(tracked) < MIN_INLIER_COUNT:
        return None
    origins, targets = origins[tracked], corners[tracked]
    # Perspective makes a large pan deviate from a similarity transform, in proportion to its size.
    threshold_px = 0.5 + 0.1 * float(np.median(np.hypot(*(origins - targets).T)))
    transform, is_inlier = cv2.estimateAffinePartial2D(origins, targets, ransacReprojThreshold=threshold_px)
    if transform is None or is_inlier.sum() < max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(origins)):
        return None
    displacements = (targets - origins)[is_inlier.ravel() > 0]
    translation = np.median(displacements, axis=0)
    distance_px = float(np.median(np.hypot(*displacements.T)))
    if distance_px < MIN_DISPLACEMENT_PX:
        return IDENTITY
    # A rotation or scale that is only noise would be amplified by extrapolation from the ground to the sky.
    if np.median(np.hypot(*(displacements - translation).T)) < 0.15 + 0.1 * distance_px:
        return np.column_stack([np.eye(2), translation])
    return transform


def _track_corners(source: Array, target: Array, corners: Array, *, pyramid_levels: int) -> tuple[Array, BoolMap]:
    left, top, width, height = cv2.boundingRect(corners)
    margin = _WINDOW_PX << pyramid_levels
    rows = slice(max(0, top - margin), top + height + margin)
    columns = slice(max(0, left - margin), left + width + margin)
    offset = np.array([columns.start, rows.start], np.float32)
    source, target = source[rows, columns], target[rows, columns]
    gain = cv2.mean(source)[0] / max(cv2.mean(target)[0], 1.0)  # Lucas-Kanade assumes a constant exposure
    points, status, _ = cv2.calcOpticalFlowPyrLK(  # type: ignore[call-overload]
        source,
        cv2.convertScaleAbs(target, alpha=gain),
        corners - offset,
        None,
        winSize=(_WINDOW_PX, _WINDOW_PX),
        maxLevel=pyramid_levels,
        minEigThreshold=_MIN_EIGENVALUE,
    )
    return points.reshape(-1, 2) + offset, status.ravel() > 0


def compute_center_displacement(transform: Array, gray: Array) -> Array:
    """Return how far `transform` moves the centre of the image `gray`, as (x, y) in pixels."""
    center = np.divide(get_image_size(gray), 2)
    return np.asarray(transform @ np.append(center, 1) - center)
