"""The wind at cloud level, from motion in the image."""

import numpy as np

from skygauge.camera.cloud_layer import CloudPlane, compute_weighted_median
from skygauge.camera.lens import Lens, compute_angular_distance, compute_bearing
from skygauge.camera.motion import Motion
from skygauge.core.arrays import Size


def estimate_wind(motion: Motion, lens: Lens, size: Size) -> tuple[float, float] | None:
    """Estimate the wind as the weighted median of the motion vectors on the cloud plane.

    Parameters
    ----------
    motion : Motion
    lens : Fisheye, Equirectangular or Pinhole
    size : (int, int)
        Width and height of the source frame.

    Returns
    -------
    (float, float) or None
        The bearing that the clouds come from in degrees, and their speed in cloud heights per second. None if all
        vectors are too near the horizon.
    """
    plane = CloudPlane(size, lens, size)
    weights = plane.convert_to_layer(motion.positions)[1]
    if not weights.any():
        return None
    velocities = np.matvec(plane.compute_jacobians(motion.positions), motion.velocities)
    east, north = compute_weighted_median(velocities, weights)
    return float(compute_bearing(-east, -north)), float(np.hypot(east, north))


def compute_heading_drift(motion: Motion, lens: Lens, size: Size) -> float:
    """Return the angle in degrees by which a panning camera has turned since it was last fixed."""
    x = size[0] / 2 + np.array([0, motion.camera_drift_px])
    directions = lens.unproject_pixels(x, np.full(2, size[1] / 2), size)[0]
    return float(compute_angular_distance(directions[0], directions[1]))
