"""The record fields `sun_x`, `sun_y` and `sun_occlusion`."""

import math

import numpy as np

from skygauge.camera.lens import Lens, compute_angular_distance, direction
from skygauge.camera.segmentation import SkyMaps
from skygauge.camera.sun_disc import MIN_ROUNDNESS, compute_sun_occlusion, find_sun_disc
from skygauge.core.arrays import BoolMap, Size, get_image_size
from skygauge.core.record import RecordFields
from skygauge.pipeline.result import round_value

NEIGHBOURHOOD_DEG = 3.0  # covers the error of a calibrated lens, and the saturated aureole
NEIGHBOURHOOD_FRACTION = 0.02  # of the shorter side, if the lens is unknown
MAX_DISAGREEMENT_DEG = 15.0  # between the computed sun and a clear disc


def compute_sun_fields(
    maps: SkyMaps, sky_mask: BoolMap, size: Size, lens: Lens | None, sun_deg: tuple[float, float] | None
) -> RecordFields:
    """Locate the sun in a frame, and estimate its occlusion.

    The position is computed if the lens is oriented and `sun_deg` is known. Otherwise it is that of the sun's disc.

    Parameters
    ----------
    maps : SkyMaps
    sky_mask : ndarray of bool, with the shape of `maps.sky`
    size : (int, int)
        Width and height of the source frame.
    lens : Fisheye, Equirectangular, Pinhole or None
    sun_deg : (float, float) or None
        The sun's azimuth and elevation.

    Returns
    -------
    RecordFields
        Empty if the sun is below the horizon, out of view or not found. It may contain a `message`.
    """
    if maps.light == "night" if sun_deg is None else sun_deg[1] < 0:
        return {}
    computed: RecordFields = {}
    sun = None
    if lens is not None and lens.oriented and sun_deg is not None:
        sun = direction(*sun_deg)
        x, y, in_view = lens.project_directions(sun, size)
        if in_view:
            computed = compute_fields_at_position(maps, sky_mask, size, lens, (float(x), float(y)))
    disc = find_sun_disc(maps.rgb, sky_mask)
    if disc is None or disc.roundness < MIN_ROUNDNESS:
        return computed
    position = disc.x * size[0] / maps.sky.shape[1], disc.y * size[1] / maps.sky.shape[0]
    if lens is None or sun is None:
        return compute_fields_at_position(maps, sky_mask, size, lens, position)
    disc_direction = lens.unproject_pixels(np.array(position[0]), np.array(position[1]), size)[0]
    error_deg = float(compute_angular_distance(disc_direction, sun))
    if error_deg <= MAX_DISAGREEMENT_DEG or disc.roundness < 0.7:
        return computed
    return compute_fields_at_position(maps, sky_mask, size, lens, position) | {
        "message": f"The sun's disc is {error_deg:.0f} degrees from its computed position. "
        "Check the lens's orientation and the camera's clock."
    }


def compute_fields_at_position(
    maps: SkyMaps, sky_mask: BoolMap, size: Size, lens: Lens | None, position: tuple[float, float]
) -> RecordFields:
    """Return the sun's fields for its `position` in source pixels. The rest is as for `compute_sun_fields`."""
    width, height = get_image_size(maps.sky)
    grid_position = min(position[0] / size[0] * width, width - 0.5), min(position[1] / size[1] * height, height - 0.5)
    radius = NEIGHBOURHOOD_FRACTION * min(width, height)
    if lens is not None:
        x = position[0] + np.array([0, size[0] / width, 0])
        y = position[1] + np.array([0, 0, size[1] / height])
        center, right, below = lens.unproject_pixels(x, y, size)[0]
        pixel_deg = math.degrees(max(math.dist(center, right), math.dist(center, below), 1e-6))
        radius = min(max(NEIGHBOURHOOD_DEG / pixel_deg, 1.0), 1.5 * radius)
    disc = find_sun_disc(maps.rgb, sky_mask, near=grid_position)
    occlusion = compute_sun_occlusion(maps.sky, maps.cloud, grid_position, radius, disc)
    return {
        "sun_x": round_value(position[0], 1),
        "sun_y": round_value(position[1], 1),
        "sun_occlusion": round_value(occlusion, 3),
    }
