"""The sky image descriptor: a unit vector of 16 numbers that is similar for skies of similar appearance.

The method is that of Y. Cho and A. Poletto, "Daylit Sky Categorization Using Image Processing". A model card's
`settings["descriptor"]` selects the descriptor network's input: an inpainted crop if it has the key `crop`, and
otherwise features pooled over the sky, with colour statistics at 1 / `stride` of the network's resolution.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from skygauge.camera.segmentation import SkyMaps
from skygauge.core.arrays import RGB, Array, BoolMap, FloatMap, get_image_size
from skygauge.core.record import CONDITIONS, Condition
from skygauge.media.resize import compute_reduced_size, resize_image, resize_mask
from skygauge.models.loading import Model

DESCRIPTOR_LENGTH = 16
INPAINT_RADIUS_PX = 3  # as published
DEFAULT_POOLING_STRIDE = 2  # for cards without `stride`, as stored by releases up to 0.4.0
_COVER_LOGITS = (0.0, -np.log(4), np.log(4))  # cloud probabilities of 0.5, 0.2 and 0.8
_COVER_KNOTS = np.array([0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.98])
_EROSION_KERNEL = np.ones((3, 3), np.uint8)


def crop_sky(rgb: RGB, sky: BoolMap, size: tuple[int, int]) -> RGB:
    """Return the sky's bounding box, with the other pixels inpainted by the method of Telea (2004).

    Parameters
    ----------
    rgb : ndarray of uint8, shape (rows, columns, 3)
    sky : ndarray of bool
        The sky mask, at any resolution.
    size : tuple of int
        The result's width and height in pixels.
    """
    working_size = compute_reduced_size(get_image_size(rgb), 2 * size[0] * size[1])
    rgb = resize_image(rgb, working_size)
    sky = resize_mask(sky, working_size)
    left, top, width, height = cv2.boundingRect(sky.view(np.uint8)) if sky.any() else (0, 0, *working_size)
    box = slice(top, top + height), slice(left, left + width)
    inpainted = cv2.inpaint(rgb[box], (~sky[box]).view(np.uint8), INPAINT_RADIUS_PX, cv2.INPAINT_TELEA)
    return resize_image(inpainted, size)


def pool_sky_features(maps: SkyMaps, sky: BoolMap, stride: int = DEFAULT_POOLING_STRIDE) -> Array:
    """Return statistics of the encoder's features, the colours and the cloud cover over the sky, as a float32 vector.

    Parameters
    ----------
    maps : SkyMaps
    sky : ndarray of bool
        The sky mask, at any resolution.
    stride : int, default 2
        Colours and cover are measured on a grid that is this many times coarser than `maps.rgb`.
    """
    width, height = get_image_size(maps.rgb)
    size = width // stride, height // stride
    # At a stride of 2, bilinear sampling is the mean of each 2x2 block. At 4, it is that of the block's centre.
    sky_fraction = cv2.resize(sky.view(np.uint8) * np.uint8(255), size)
    rgb = cv2.resize(maps.rgb, size)
    cloud_logits = cv2.resize(maps.cloud, size, interpolation=cv2.INTER_NEAREST)
    statistics = [
        *(moment for features in maps.features for moment in _pool_feature_map(features, sky_fraction)),
        *_pool_colors(rgb, cloud_logits, sky_fraction),
        *_pool_cover(cloud_logits, sky_fraction),
    ]
    return np.concatenate(statistics, dtype=np.float32)


def _pool_feature_map(features: Array, sky_fraction: Array) -> tuple[Array, Array]:
    """Return the sky-weighted mean and standard deviation of each channel of `features` (channels, rows, columns)."""
    channel_count, rows, columns = features.shape
    cells = cv2.resize(sky_fraction, (columns, rows), interpolation=cv2.INTER_AREA) / np.float32(255)
    # The receptive field of a cell near the skyline includes ground, so such a cell gets a low weight.
    weights = (cells * np.square(np.square(cv2.blur(cells, (3, 3))))).ravel() + np.float32(1e-9)
    weights /= weights.sum()
    values = features.reshape(channel_count, -1)
    mean = np.vecdot(values, weights)  # unlike a matrix product, this starts no BLAS threads
    variance = np.vecdot(np.square(values), weights) - np.square(mean)
    return mean, np.sqrt(np.maximum(variance, 0))


def _pool_colors(rgb: RGB, cloud_logits: FloatMap, sky_fraction: Array) -> list[Array]:
    """Return the mean colours and log colour ratios of sky, cloud and clear sky, and two measures of contrast."""
    interior = cv2.erode(sky_fraction, _EROSION_KERNEL) > 250
    if not interior.any():
        interior = sky_fraction > 0
    mean, deviation = (values.ravel() for values in cv2.meanStdDev(rgb, mask=interior.view(np.uint8)))
    cloud = cloud_logits > 0
    class_means = [
        cv2.mean(rgb, mask.view(np.uint8))[:3] if mask.any() else mean for mask in (interior & cloud, interior & ~cloud)
    ]
    colors = np.array([mean, *class_means]) + 4  # the offset bounds the ratios in black frames
    texture = cv2.mean(cv2.absdiff(rgb, cv2.blur(rgb, (3, 3))), interior.view(np.uint8))[:3]
    return [colors.ravel() / 255, np.log(colors[:, :2] / colors[:, 2:]).ravel(), np.log1p(deviation), np.log1p(texture)]


def _pool_cover(cloud_logits: FloatMap, sky_fraction: Array) -> list[Array]:
    """Return the cloud cover at three probability thresholds, and a soft thermometer code of the first."""
    sky_logits = cloud_logits[sky_fraction > 127]
    cloud_counts = [np.count_nonzero(sky_logits > float(threshold)) for threshold in _COVER_LOGITS]
    covers = np.array(cloud_counts) / max(1, sky_logits.size)
    return [covers, np.tanh((covers[0] - _COVER_KNOTS) / 0.04)]


def build_descriptor_input(settings: Mapping[str, Any], rgb: RGB, maps: SkyMaps, sky: BoolMap) -> Array:
    """Return the input of a descriptor network whose card has these `settings["descriptor"]`."""
    if "crop" in settings:
        width, height = settings["crop"]
        return crop_sky(rgb, sky, (width, height))
    return pool_sky_features(maps, sky, settings.get("stride", DEFAULT_POOLING_STRIDE))


def compute_descriptor(model: Model, rgb: RGB, maps: SkyMaps, sky: BoolMap) -> tuple[list[float], Condition]:
    """Return a frame's descriptor, and the condition that the class head predicts from it.

    Parameters
    ----------
    model : Model
        A sky model that has a descriptor network.
    rgb : ndarray of uint8, shape (rows, columns, 3)
        The frame.
    maps : SkyMaps
        The output of `model` for the frame.
    sky : ndarray of bool
        The sky mask, at any resolution.
    """
    view = build_descriptor_input(model.card.settings["descriptor"], rgb, maps, sky)
    outputs = model.run("descriptor", view=view[None])
    descriptor = outputs["descriptor"][0].astype(float).round(6).tolist()
    return descriptor, CONDITIONS[outputs["condition"].argmax()]
