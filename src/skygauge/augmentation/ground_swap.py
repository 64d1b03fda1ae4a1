"""Replacement of the ground under a sky, for training and evaluating the descriptor."""

import numpy as np

from skygauge.core.arrays import RGB, BoolMap, get_image_size
from skygauge.media.resize import resize_image, resize_mask


def is_valid_ground_source(sky: BoolMap) -> bool:
    """Return whether the mask `sky` has sky at its top, and only ground in its lowest 30%."""
    return bool(0.1 < sky.mean() < 0.6 and not sky[int(0.7 * len(sky)) :].any() and sky[0].mean() > 0.7)


def swap_ground(rgb: RGB, sky: BoolMap, donor: RGB, donor_sky: BoolMap) -> RGB:
    """Return `rgb` with its ground replaced by that of `donor`, shifted so that the two sky fractions are similar."""
    size, height = get_image_size(rgb), len(rgb)
    sky, donor, donor_sky = resize_mask(sky, size), resize_image(donor, size), resize_mask(donor_sky, size)
    shift = round((min(float(sky.mean()), 0.85) - float(donor_sky.mean())) * height)
    rows = np.arange(height) - shift
    rows = np.where(rows < height, rows.clip(0), np.maximum(2 * height - 1 - rows, int(0.7 * height)))
    donor_ground = ~donor_sky[rows] & (np.arange(height) >= shift)[:, None]
    fill = resize_image(donor[int(0.7 * height) :], size)  # where only the image's own ground was
    return np.where(donor_ground[..., None], donor[rows], np.where(sky[..., None], rgb, fill))
