"""Labels as training targets that can be warped and blended like images.

A target is uint8 (rows, columns, 4): P(sky) times its weight, that weight, P(cloud | sky) times its weight, and that
weight. A weight of 0 marks an unlabelled pixel. Premultiplication makes interpolation correct at such borders.
"""

import numpy as np

from skygauge.core.arrays import (
    CLEAR,
    CLOUD,
    NOT_SKY,
    THIN_CLOUD,
    UNLABELLED,
    UNSPECIFIED_SKY,
    Array,
    BoolMap,
    FloatMap,
    LabelMap,
    get_image_size,
)
from skygauge.datasets.labels import Example, get_oktas
from skygauge.media.resize import resize_mask

SKY, SKY_WEIGHT, CLOUDY, CLOUD_WEIGHT = range(4)
GROUND = np.array([0, 255, 0, 0], np.uint8)


def convert_labels_to_target(labels: LabelMap, *, thin_cloud: int = 255) -> Array:
    """Return the target of a label map. `thin_cloud` is the cloud value of thin cloud, 0 to 255."""
    table = np.zeros((256, 4), np.uint8)
    table[NOT_SKY] = GROUND
    table[CLEAR] = 255, 255, 0, 255
    table[CLOUD] = 255, 255, 255, 255
    table[THIN_CLOUD] = 255, 255, thin_cloud, 255
    table[UNSPECIFIED_SKY] = 255, 255, 0, 0
    return table[labels]


def create_sky_target(cloud: FloatMap, weight: float = 1.0) -> Array:
    """Return the target of an image that is all sky, from P(cloud) and the weight of that label, 0 to 1."""
    target = np.full((*cloud.shape, 4), 255, np.uint8)
    target[..., CLOUDY], target[..., CLOUD_WEIGHT] = cloud * (255 * weight), 255 * weight
    return target


def convert_example_to_target(example: Example, *, soft: bool = False, region: BoolMap | None = None) -> Array:
    """Return the target of a row at its source size, with no labels outside `region`.

    The conditions clear and overcast, and 0 and 8 oktas, label the sky pixels that have no cloud label. If `soft`,
    thin cloud is 0.5, and a soft label takes precedence over the label map.
    """
    width, height = example.frame.size
    labels = np.full((height, width), UNLABELLED, np.uint8) if example.labels is None else example.labels
    if (oktas := get_oktas(example.sample)) in (0, 8):
        condition_label = np.uint8(CLOUD if oktas else CLEAR)
        labels = np.where(labels == UNSPECIFIED_SKY, condition_label, labels)
    target = convert_labels_to_target(labels, thin_cloud=128 if soft else 255)
    # A model's soft label is its P(cloud), which is a better target than its thresholded labels in any recipe.
    if example.opacity is not None and (soft or example.labels is None or example.sample.labelled_by == "model"):
        has_cloud_label = target[..., CLOUD_WEIGHT] > 0 if example.sample.labelled_by == "model" else labels != NOT_SKY
        target[..., CLOUDY], target[..., CLOUD_WEIGHT] = (
            example.opacity * has_cloud_label,
            has_cloud_label * np.uint8(255),
        )
    return restrict_to_region(target, region)


def restrict_to_region(target: Array, region: BoolMap | None) -> Array:
    """Return `target` with zero weights outside `region`, a mask of any size."""
    return target if region is None else target * resize_mask(region, get_image_size(target))[..., None]
