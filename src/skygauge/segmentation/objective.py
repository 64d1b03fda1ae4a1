"""The loss and the validation metrics of the sky network."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.core.arrays import Array
from skygauge.core.record import CONDITIONS, LIGHTS
from skygauge.datasets.index import GENERA
from skygauge.segmentation.decoders import SKY_MARGIN
from skygauge.segmentation.network import SkyOutputs
from skygauge.segmentation.weak_labels import get_cover_range
from skygauge.training.losses import (
    compute_class_loss,
    compute_dice_loss,
    compute_focal_loss,
    compute_soft_iou_loss,
    compute_tempered_cross_entropy,
    compute_weighted_cross_entropy,
    compute_weighted_mean,
)
from skygauge.training.recipes import Recipe

MIN_LABELLED_FRACTION = 0.01  # of an image, for its cover to count
CLOUD_LOSS_SCALE = 0.8  # see compute_tempered_cross_entropy


class Batch(NamedTuple):
    """Training samples as tensors. -1 marks a missing image-level label."""

    rgb: Tensor  # uint8 (batch, rows, columns, 3)
    target: Tensor  # uint8 (batch, rows, columns, 4), see augmentation.targets
    light: Tensor  # an index of LIGHTS
    condition: Tensor  # 0 clear, 0.5 partial, 1 overcast
    cover_range: Tensor  # (batch, 2)
    genus: Tensor  # an index of GENERA
    unusable: Tensor  # 0 or 1


def convert_to_arrays(sample: TrainingSample) -> tuple[Array | np.generic, ...]:
    """Return the values of one sample in the order of `Batch`."""
    return (
        sample.rgb,
        sample.target,
        np.int64(LIGHTS.index(sample.light) if sample.light else -1),
        np.float32(CONDITIONS.index(sample.condition) / 2 if sample.condition else -1),
        np.array((-1, -1) if sample.oktas is None else get_cover_range(sample.oktas), np.float32),
        np.int64(GENERA.index(sample.genus) if sample.genus else -1),
        np.float32(sample.is_unusable),
    )


def _average_pixels(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(dim=(1, 2)) / weights.sum(dim=(1, 2)).clamp(min=1)


def compute_sky_objective(recipe: Recipe, outputs: SkyOutputs, batch: Batch, *, is_training: bool) -> dict[str, Tensor]:
    """Return "loss" and, unless `is_training`, the validation metrics with their sum "error"."""
    sky, sky_weight, cloud, cloud_weight = batch.target.permute(3, 0, 1, 2).contiguous() / 255
    sky_logit, cloud_logit = outputs.logits.float().transpose(0, 1).contiguous()
    sky_terms = sky_logit, sky, sky_weight
    cloud_terms = cloud_logit, cloud, cloud_weight
    has_cover = (cloud_weight.mean(dim=(1, 2)) > MIN_LABELLED_FRACTION).float()
    true_cover = _average_pixels((cloud > 0.5 * cloud_weight).float(), cloud_weight)

    loss = 0.3 * compute_class_loss(outputs.light, batch.light)
    if recipe.loss == "focal-dice":
        has_condition = (batch.condition >= 0).float()
        loss = loss + 0.5 * compute_focal_loss(*cloud_terms) + 0.5 * compute_dice_loss(*cloud_terms)
        loss = loss + 0.1 * compute_weighted_cross_entropy(
            outputs.condition, batch.condition * has_condition, has_condition
        )
        loss = loss + compute_weighted_cross_entropy(*sky_terms)
    else:
        loss = loss + 2 * compute_tempered_cross_entropy(*sky_terms, 0.6) + 0.6 * compute_soft_iou_loss(*sky_terms)
        # With the square root, the cloud of a small sky counts nearly as much as that of a large one.
        loss = loss + 1.3 * compute_tempered_cross_entropy(*cloud_terms, CLOUD_LOSS_SCALE, area_exponent=0.5)
    if recipe.compose:
        sharpened = (2 * cloud_logit).sigmoid()  # a differentiable proxy for the thresholded mask
        cover_errors = (_average_pixels(sharpened, cloud_weight) - true_cover).abs()
        loss = loss + 0.4 * compute_weighted_mean(cover_errors, has_cover)
        loss = loss + 0.6 * compute_okta_loss(sharpened, sky, batch.cover_range)
    if recipe.compose and outputs.heads:
        cover = _average_pixels((cloud_logit > 0).float(), (sky_logit > SKY_MARGIN) * cloud_weight)
        error_losses = functional.binary_cross_entropy_with_logits(
            outputs.heads.error_logit, (cover - true_cover).abs(), reduction="none"
        )
        loss = loss + compute_weighted_mean(error_losses, has_cover)
        loss = loss + 0.5 * functional.binary_cross_entropy_with_logits(outputs.heads.unusable, batch.unusable)
        loss = loss + 0.1 * compute_class_loss(outputs.heads.genus, batch.genus, label_smoothing=0.1)
    if is_training:
        return {"loss": loss}

    cover = _average_pixels((cloud_logit > 0).float(), cloud_weight)
    metrics = {
        "loss": loss,
        "sky_wrong": _compute_error_rate(*sky_terms),
        "cloud_wrong": _compute_error_rate(*cloud_terms),
        "light_wrong": ((outputs.light.argmax(dim=1) != batch.light) & (batch.light >= 0)).float().mean(),
        "cover": compute_weighted_mean((cover - true_cover).abs(), has_cover),
    }
    return metrics | {"error": 2 * metrics["sky_wrong"] + metrics["cloud_wrong"] + metrics["cover"]}


def compute_okta_loss(cloud_probability: Tensor, sky: Tensor, cover_range: Tensor) -> Tensor:
    """Return the mean distance of each image's cover from its `cover_range`, over the images that have one."""
    cover = _average_pixels(cloud_probability, sky)
    low, high = cover_range.unbind(dim=1)
    has_range = (low >= 0) & (sky.mean(dim=(1, 2)) > MIN_LABELLED_FRACTION)
    return compute_weighted_mean((low - cover).relu() + (cover - high).relu(), has_range.float())


def _compute_error_rate(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return torch.where(logits > 0, weights - targets, targets).sum() / weights.sum().clamp(min=1)
