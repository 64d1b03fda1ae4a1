"""Targets for fine-tuning a trained model on a few labelled frames of one camera."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.targets import CLOUD_WEIGHT, CLOUDY, GROUND, convert_example_to_target, restrict_to_region
from skygauge.camera.segmentation import apply_sigmoid
from skygauge.core.arrays import RGB, Array, BoolMap, FloatMap
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import Example, get_oktas, read_example
from skygauge.media.resize import resize_image
from skygauge.models.preprocess import preprocess_image
from skygauge.segmentation.network import SkyNetwork
from skygauge.training.recipes import Recipe

# Label noise alone leaves a cover error of up to this / sqrt(n) after training on the cloud labels of n frames.
LABEL_NOISE_COEFFICIENT = 0.3
MAX_SELF_DISTILLED_ERROR = 0.25
MAX_CHECKED_ROWS = 200
_SKY, _CLOUD = 0, 1  # indices of the network's logits


class FineTuningTargets:
    """Fine-tuning targets.

    If the base model's mean cover error on n frames is at most 0.3 / sqrt(n), its probabilities replace the cloud
    labels, except in frames with an error above 0.25.
    """

    def __init__(self, base: SkyNetwork, train_rows: Sequence[Sample], recipe: Recipe, region: BoolMap | None) -> None:
        self._base = deepcopy(base).eval()
        self._recipe = recipe
        self._region = region
        step = len(train_rows) // MAX_CHECKED_ROWS + 1
        errors = []
        for row in train_rows[::step]:
            example = read_example(row, pixels=recipe.pixels)
            error = _compute_cover_error(self.create_target(example), self._predict_source_logit(example, _CLOUD))
            if error is not None:
                errors.append(error)
        self.uses_cloud_labels = bool(
            errors and np.mean(errors) > LABEL_NOISE_COEFFICIENT / np.sqrt(step * len(errors))
        )

    def create_target(self, example: Example) -> Array:
        """Return a row's target. A clear or overcast frame without masks gets the base model's sky."""
        target = convert_example_to_target(example, soft=self._recipe.soft_labels)
        oktas = get_oktas(example.sample)
        if example.labels is None and example.opacity is None and oktas in (0, 8):
            sky_logit = self._predict_source_logit(example, _SKY)
            target[sky_logit > 1] = 255, 255, 255 if oktas else 0, 255
            target[sky_logit < -1] = GROUND
        return restrict_to_region(target, self._region)

    def apply_self_distillation(self, sample: TrainingSample, *, is_real: bool) -> TrainingSample:
        """Return `sample` with the cloud target to train on. The error of a synthetic frame is not checked."""
        if self.uses_cloud_labels:
            return sample
        cloud_logit = self._predict_logits(sample.rgb)[_CLOUD]
        if is_real and (_compute_cover_error(sample.target, cloud_logit) or 0) > MAX_SELF_DISTILLED_ERROR:
            return sample
        target = sample.target.copy()
        target[..., CLOUDY] = np.round(apply_sigmoid(cloud_logit) * target[..., CLOUD_WEIGHT])
        return replace(sample, target=target)

    def _predict_logits(self, rgb: RGB) -> Array:
        with torch.inference_mode():
            return np.asarray(self._base(torch.from_numpy(rgb)[None]).logits[0].numpy())

    def _predict_source_logit(self, example: Example, index: int) -> FloatMap:
        logits = self._predict_logits(preprocess_image(example.frame.rgb, self._recipe.pixels))
        return resize_image(logits[index], example.frame.size)


def _compute_cover_error(target: Array, cloud_logit: FloatMap) -> float | None:
    weights = target[..., CLOUD_WEIGHT].astype(float)
    if not weights.any():
        return None
    return float(abs(weights[cloud_logit > 0].sum() - target[..., CLOUDY].sum()) / weights.sum())
