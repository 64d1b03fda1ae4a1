"""Completion of the labels of all-sky data sets, which leave the rim, the horizon and the sun unlabelled."""

import cv2
import numpy as np

from skygauge.augmentation.matting import inpaint_weighted
from skygauge.augmentation.targets import CLOUD_WEIGHT, CLOUDY, GROUND, SKY, SKY_WEIGHT
from skygauge.core.arrays import RGB, Array, FloatMap, get_image_size
from skygauge.media.resize import resize_image

INFERRED_WEIGHT = 90  # of 255


def has_unlabelled_rim(target: Array) -> bool:
    """Return whether `target` labels only sky, and none of its four corners."""
    sky, labelled = target[..., [SKY, SKY_WEIGHT]].mean(axis=(0, 1)) / 255
    return bool(
        labelled > 0 and labelled - sky < 0.002 and not target[[0, 0, -1, -1], [0, -1, 0, -1], SKY_WEIGHT].any()
    )


def complete_fisheye_target(rgb: RGB, target: Array, label_frequency: FloatMap) -> Array:
    """Return `target` with inferred labels in its unlabelled pixels.

    `label_frequency` is, for each pixel, the fraction of the data set's frames that label it. Pixels that no frame
    labels are the rim, and those that many frames label are sky.
    """
    cloudy_sum, labelled_sum = target[..., CLOUDY:].sum(axis=(0, 1))
    target = target.copy()
    frequency = resize_image(label_frequency, get_image_size(target))
    is_unlabelled = target[..., SKY_WEIGHT] < 128
    brightness = cv2.blur(rgb.max(axis=2), (5, 5)).astype(np.int16)
    is_dark = brightness <= np.median(brightness[:8]) + 8
    target[is_unlabelled & ((frequency < 0.002) | (is_dark & (frequency < 0.05)))] = GROUND
    target[is_unlabelled & (frequency > 0.25), :CLOUDY] = INFERRED_WEIGHT
    # Coarse polygons reach the horizon only as cloud, so a frame with one class extends that class to the horizon.
    if labelled_sum and cloudy_sum in (0, labelled_sum):
        is_sky = is_unlabelled & (frequency > 0.002) & (target[..., SKY_WEIGHT] < 255)
        target[is_sky, CLOUDY:] = INFERRED_WEIGHT if cloudy_sum else 0, INFERRED_WEIGHT
    # A small hole in a fully labelled frame is the sun, which takes the class of its surroundings.
    is_sun = is_unlabelled & (frequency > 0.8)
    if 0 < is_sun.mean() < 0.05:
        small = resize_image(target, (48, 48)).astype(np.float32)
        cloud = inpaint_weighted(small[..., CLOUDY].copy(), small[..., CLOUD_WEIGHT].copy())
        is_cloud = resize_image(cloud, get_image_size(target))[is_sun] > 0.7
        target[is_sun] = np.where(is_cloud[:, None], (255, 255, 128, 128), (255, 255, 0, 128))
    return target
