"""The training job of the sky network: its samples, batches and validation rows."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from skygauge.augmentation.compositing import blend_frames, sample_real_frame
from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.sampling import draw_sample
from skygauge.augmentation.targets import convert_example_to_target
from skygauge.core.arrays import Array, BoolMap, get_image_size
from skygauge.core.errors import InputError, UsageError
from skygauge.datasets.index import Sample, format_samples
from skygauge.datasets.labels import Example, get_oktas, read_example
from skygauge.media.resize import resize_image
from skygauge.models.preprocess import compute_input_size, preprocess_image
from skygauge.segmentation.fine_tuning import FineTuningTargets
from skygauge.segmentation.head_fitting import fit_frame_heads
from skygauge.segmentation.network import SkyNetwork
from skygauge.segmentation.objective import Batch, compute_sky_objective, convert_to_arrays
from skygauge.training.fit import TrainingJob, fit_model
from skygauge.training.recipes import Recipe, TrainerConfig

WINDOW_FRACTION = 2 / 3  # of the input area, before the calm epochs; it saves a third of the time
WINDOW_ASPECTS = (0.75, 1.33, 1.0, 1.78, 1.33, 1.78, 1.0, 1.33)
BLENDED_FRACTION = 0.35
MAX_HEAD_SAMPLES = 4000
MAX_VALIDATION_ROWS = 40  # per data set


def fit_sky(
    network: SkyNetwork,
    samples: Sequence[Sample],
    recipe: Recipe,
    trainer_config: TrainerConfig,
    output_directory: Path,
    region: BoolMap | None = None,
) -> Path:
    """Train `network` in place on the `train` rows, restore its best state on `val`, and return the run's directory.

    Pixels outside the mask `region` have no loss.

    Raises
    ------
    InputError
        If no `train` row has pixel labels.
    UsageError
        If the frame heads are trained with a batch size of 1.
    """
    if network.heads and recipe.batch_size < 2 and not recipe.frozen_norms:
        raise UsageError(f"batch_size must be at least 2 for the recipe {recipe.name}, got {recipe.batch_size}.")
    cv2.setNumThreads(0)  # OpenCV's threads do not survive the fork of a data loader
    train_rows = [sample for sample in samples if sample.split == "train"]
    tuning = None if recipe.encoder_rate else FineTuningTargets(network, train_rows, recipe, region)
    create_target = (
        tuning.create_target if tuning else partial(convert_example_to_target, soft=recipe.soft_labels, region=region)
    )
    stored_pixels = round(recipe.pixels * (1.45 if recipe.compose else 1.2))
    pool = SamplePool(train_rows, stored_pixels, create_target, dict(recipe.dataset_weights))
    if not pool.has("all"):
        raise InputError("No train row has a label or the condition clear or overcast, expected at least one.")
    if recipe.compose:
        draw = _create_composing_sampler(pool, recipe, len(train_rows), trainer_config.devices)
    else:
        has_masks = any(row.label or row.soft_label for row in train_rows)
        draw = _create_frame_sampler(pool, recipe, tuning, has_masks=has_masks)

    network.encoder.requires_grad_(bool(recipe.encoder_rate))
    if recipe.frozen_stem:
        network.freeze_stem()
    state_hash = hashlib.sha256(b"".join(value.numpy().tobytes() for value in network.state_dict().values()))
    state_hash.update(b"" if region is None else region.tobytes())

    def compute_objective(network: SkyNetwork, values: list[Tensor]) -> dict[str, Tensor]:
        batch = Batch(*values)
        return compute_sky_objective(recipe, network(batch.rgb), batch, is_training=network.training)

    validation_rows = _select_validation_rows(samples) or train_rows[:MAX_VALIDATION_ROWS]
    job = TrainingJob(
        task="sky",
        network=network,
        objective=compute_objective,
        draw=lambda index: convert_to_arrays(draw(index)),
        count=len(train_rows),
        validation=[_read_whole_frame(row, recipe.pixels, create_target) for row in validation_rows],
        validation_batch=1,
        data_identity=f"{format_samples(train_rows)}{state_hash.hexdigest()}",
    )
    run_directory = fit_model(job, recipe, trainer_config, output_directory)
    if network.heads and recipe.compose:
        sample_count = min(MAX_HEAD_SAMPLES, recipe.epochs * recipe.batch_size * recipe.count_batches(len(train_rows)))
        fit_frame_heads(network, pool, recipe.pixels, sample_count, recipe.seed)
    return run_directory


def _create_composing_sampler(
    pool: SamplePool, recipe: Recipe, row_count: int, device_count: int
) -> Callable[[int], TrainingSample]:
    first_calm_index = (recipe.epochs - recipe.calm_epochs) * recipe.batch_size * recipe.count_batches(row_count)

    def draw(index: int) -> TrainingSample:
        # A batch has one shape. With several devices its indices are not consecutive, so all batches share one.
        batch_index = index // recipe.batch_size if device_count == 1 else 1
        scale_index, aspect_index = divmod(batch_index, len(WINDOW_ASPECTS))
        pixels = recipe.pixels * (1 if index >= first_calm_index else WINDOW_FRACTION)
        if recipe.input_scales:
            pixels *= recipe.input_scales[scale_index % len(recipe.input_scales)]
        size = compute_input_size((round(1000 * WINDOW_ASPECTS[aspect_index]), 1000), round(pixels))
        return draw_sample(pool, size, np.random.default_rng([recipe.seed, index]))

    return draw


def _create_frame_sampler(
    pool: SamplePool, recipe: Recipe, tuning: FineTuningTargets | None, *, has_masks: bool
) -> Callable[[int], TrainingSample]:
    size = compute_input_size(get_image_size(pool.pick("all", np.random.default_rng(0)).rgb), recipe.pixels)
    can_blend = not has_masks and pool.has("clear frame") and pool.has("overcast frame")

    def draw(index: int) -> TrainingSample:
        rng = np.random.default_rng([recipe.seed, index])
        is_blended = can_blend and rng.random() < BLENDED_FRACTION
        sample = blend_frames(pool, size, rng) if is_blended else sample_real_frame(pool, size, rng)
        return tuning.apply_self_distillation(sample, is_real=not is_blended) if tuning else sample

    return draw


def _read_whole_frame(row: Sample, pixels: int, create_target: Callable[[Example], Array]) -> tuple[Any, ...]:
    example = read_example(row, pixels=pixels)
    rgb = preprocess_image(example.frame.rgb, pixels)
    target = resize_image(create_target(example), get_image_size(rgb))
    return convert_to_arrays(TrainingSample(rgb, target, row.light, row.condition))


def _select_validation_rows(samples: Sequence[Sample]) -> list[Sample]:
    """Return up to MAX_VALIDATION_ROWS evenly spaced, labelled `val` rows of each data set."""
    rows_by_dataset = defaultdict(list)
    for sample in samples:
        if sample.split == "val" and (sample.label or sample.soft_label or get_oktas(sample) in (0, 8)):
            rows_by_dataset[sample.dataset].append(sample)
    return [sample for rows in rows_by_dataset.values() for sample in rows[:: -(-len(rows) // MAX_VALIDATION_ROWS)]]
