"""Inference of the study's trained models on whole scenes."""

import itertools

import cv2
import numpy as np

from skygauge.camera.segmentation import apply_sigmoid
from skygauge.core.arrays import Array, FloatMap
from skygauge.core.parallel import map_in_threads
from skygauge.goes.windows import compute_window_statistics, get_window_starts, normalize_temperatures
from skygauge.models.loading import Model

UNET_TILE_PX = 512
UNET_HALO_PX = 32
CNN_TILE_PX = 832  # tiles overlap by a third of a patch, so larger ones repeat less work


def apply_softmax(logits: Array) -> Array:
    """Return probabilities along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def predict_patch_probabilities(model: Model, kelvin: FloatMap) -> Array:
    """Return the class probabilities (rows, columns, classes) of the complete patches of a scene."""
    size, stride = model.card.input["size"], model.card.input["stride"]
    if model.card.settings["method"] == "logistic":
        return predict_logistic_probabilities(model, compute_window_statistics(kelvin, size, stride))
    # The CNN has no padding, so one pass over a tile equals separate passes over its overlapping patches.
    tops, lefts = (get_window_starts(length, size, stride) for length in kelvin.shape)
    patches_per_side = max(1, CNN_TILE_PX // stride)
    logits = np.zeros((len(tops), len(lefts), len(model.card.classes)), np.float32)

    def predict_tile(corner: tuple[int, ...]) -> None:
        rows, columns = (slice(start, start + patches_per_side) for start in corner)
        tile = kelvin[tops[rows][0] : tops[rows][-1] + size, lefts[columns][0] : lefts[columns][-1] + size]
        logits[rows, columns] = np.moveaxis(
            model.run("goes", scene=normalize_temperatures(tile)[None, None])["logits"][0], 0, 2
        )

    corners = itertools.product(*(range(0, count, patches_per_side) for count in logits.shape[:2]))
    list(map_in_threads(predict_tile, corners))
    return apply_softmax(logits)


def predict_logistic_probabilities(model: Model, statistics: Array) -> Array:
    """Return the class probabilities (..., classes) for patch statistics (..., 8)."""
    weights = np.array(model.card.settings["weights"])
    return apply_softmax(np.nan_to_num(statistics) @ weights.T + model.card.settings["biases"])


def predict_pixel_probabilities(model: Model, kelvin: FloatMap) -> list[FloatMap]:
    """Return a probability map for each class except clear. A patch model's are interpolated between patch centres."""
    if model.card.settings["method"] == "unet":
        return [_predict_unet_probability(model, kelvin)]
    height, width = kelvin.shape
    size, stride = model.card.input["size"], model.card.input["stride"]
    leading_px = max(0, size - stride) // 2  # so that the patch centres are the centres of stride-sized cells
    rows, columns = -(-height // stride), -(-width // stride)
    bottom_px = max(0, (rows - 1) * stride + size - height - leading_px)
    right_px = max(0, (columns - 1) * stride + size - width - leading_px)
    padded = cv2.copyMakeBorder(kelvin, leading_px, bottom_px, leading_px, right_px, cv2.BORDER_REFLECT)
    planes = np.moveaxis(predict_patch_probabilities(model, padded)[:rows, :columns, 1:].astype(np.float32), 2, 0)
    return [
        cv2.resize(np.ascontiguousarray(plane), (columns * stride, rows * stride))[:height, :width] for plane in planes
    ]


def _predict_unet_probability(model: Model, kelvin: FloatMap) -> FloatMap:
    height, width = kelvin.shape
    halo = UNET_HALO_PX
    probability = np.zeros(kelvin.shape, np.float32)
    padded = cv2.copyMakeBorder(kelvin, halo, halo + -height % 8, halo, halo + -width % 8, cv2.BORDER_REFLECT)

    def predict_tile(corner: tuple[int, ...]) -> None:
        top, left = corner
        tile = padded[top : top + UNET_TILE_PX + 2 * halo, left : left + UNET_TILE_PX + 2 * halo]
        logits = model.run("goes", scene=normalize_temperatures(tile)[None, None])["logits"][0, 0, halo:, halo:]
        target = probability[top : top + UNET_TILE_PX, left : left + UNET_TILE_PX]
        target[:] = apply_sigmoid(logits[: len(target), : target.shape[1]])

    list(map_in_threads(predict_tile, itertools.product(*(range(0, length, UNET_TILE_PX) for length in kelvin.shape))))
    return probability
