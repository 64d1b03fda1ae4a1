"""Training of the sky image descriptor and of its class head, from data sets to a model directory.

The contrastive loss is NT-Xent: T. Chen, S. Kornblith, M. Norouzi and G. Hinton, ICML 2020.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from skygauge.camera.descriptor import DESCRIPTOR_LENGTH
from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import atomic_write_path
from skygauge.core.fingerprints import compute_fingerprint
from skygauge.core.parallel import map_in_threads
from skygauge.core.progress import track_progress
from skygauge.core.record import CONDITIONS
from skygauge.datasets.credits import Credits, list_training_data
from skygauge.datasets.index import Sample, format_samples
from skygauge.datasets.labels import check_samples, read_example
from skygauge.descriptor.contrastive_views import (
    UNKNOWN_CLASS,
    ViewDataset,
    build_crop_views,
    build_pooled_views,
    get_class_index,
)
from skygauge.descriptor.head import LabelledDescriptors, fit_head, replace_head_weights
from skygauge.descriptor.network import NETWORK_FILE, DescriptorNetwork, create_class_head
from skygauge.models.card import Card, write_card
from skygauge.models.directory import check_model_directory
from skygauge.models.loading import Model, load_model
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import Settings
from skygauge.training.export import copy_model_files, export_onnx
from skygauge.training.fit import TrainingJob, fit_model, seed_everything
from skygauge.training.losses import compute_class_loss, compute_hard_negative_loss, compute_nt_xent_loss
from skygauge.training.recipes import Recipe, TrainerConfig, format_recipe

MAX_VALIDATION_PAIRS = 256
PROBE_LOGIT_SCALE = 8  # a linear layer on unit vectors gives logits too small for a confident softmax
_INFERENCE_BATCH_SIZE = 16


def train_descriptor(
    samples: Sequence[Sample],
    recipe: Recipe,
    head_recipe: Recipe,
    trainer_config: TrainerConfig,
    output_directory: Path,
    *,
    start: Path | None = None,
    credits: Credits | None = None,
) -> Card:
    """Train a descriptor and then its class head, and write a copy of a sky model that uses them.

    Parameters
    ----------
    samples : sequence of Sample
    recipe, head_recipe : Recipe
        The recipes of the "descriptor" and "head" tasks.
    trainer_config : TrainerConfig
    output_directory : Path
        An interrupted training resumes from the checkpoints there.
    start : Path, optional
        The sky model; by default the shipped one.
    credits : mapping, optional
        Authors and licence by data set, for the card.

    Returns
    -------
    Card
        `scores["descriptor"]` has the head's classification report for each split.

    Raises
    ------
    InputError
        If a row is invalid, or no `train` row has sky and a known condition.
    UsageError
        If `output_directory` holds files of the same names that are not a sky model's.
    """
    model = load_model(start, "sky")
    check_model_directory(output_directory, "sky", [*model.card.checksums, NETWORK_FILE])
    check_samples(samples)
    views = (build_crop_views if recipe.encoder else build_pooled_views)(model, samples, recipe)
    if not (train_rows := views.get_rows("train")):
        raise InputError("The descriptor needs `train` rows that show sky, and got none.")
    seed_everything(recipe.seed)
    train_inputs = np.stack([views.get_view(row) for row in (train_rows[:2] if recipe.encoder else train_rows)])
    network = DescriptorNetwork(recipe, train_inputs, head_recipe.head_dropout)
    data_identity = format_data_identity(model.card.checksums["sky.onnx"], samples, views.settings)
    fit_model(_create_contrastive_job(network, views, recipe, data_identity), recipe, trainer_config, output_directory)
    head_identity = f"{data_identity}{format_recipe(recipe)}"
    labelled = _describe_views(network, views)
    scores = fit_head(network.head, labelled, head_recipe, trainer_config, output_directory, head_identity)
    path = output_directory / NETWORK_FILE
    export_onnx(network, torch.from_numpy(train_inputs[:2]), path, inputs="view", outputs=("descriptor", "condition"))
    settings = views.settings | {"space": compute_fingerprint(path.read_bytes())}
    recipes = {"descriptor": recipe, "head": head_recipe}
    return _write_model(model, output_directory, settings, recipes, list_training_data(samples, credits or {}), scores)


def train_head(
    samples: Sequence[Sample],
    recipe: Recipe,
    trainer_config: TrainerConfig,
    output_directory: Path,
    *,
    start: Path | None = None,
    credits: Credits | None = None,
) -> Card:
    """Train a new class head on a model's frozen descriptor, and write a copy of the model that uses it.

    The descriptors and their space are unchanged; only `descriptor_condition` changes. `recipe` is that of the "head"
    task. The other parameters, the result and the exceptions are those of `train_descriptor`, and `UsageError` is also
    raised if `start` has no descriptor network.
    """
    analyzer = Analyzer(Settings(model=start))
    model = analyzer.model
    if not model.has_network("descriptor"):
        raise UsageError(f"{model.directory} has no {NETWORK_FILE}. Train one with --task descriptor.")
    check_model_directory(output_directory, "sky", model.card.checksums)
    check_samples(samples)
    labelled = _describe_samples(analyzer, samples)
    seed_everything(recipe.seed)
    head = create_class_head(recipe.head_dropout)
    scores = fit_head(
        head, labelled, recipe, trainer_config, output_directory, format_data_identity(model.identity, samples, {})
    )
    with atomic_write_path(output_directory / NETWORK_FILE) as temporary_path:
        temporary_path.write_bytes(replace_head_weights(model.read(NETWORK_FILE), head))
    settings = model.card.settings["descriptor"]
    training_data = list_training_data(samples, credits or {})
    return _write_model(model, output_directory, settings, {"head": recipe}, training_data, scores)


def format_data_identity(checksum: str, samples: Sequence[Sample], settings: Mapping[str, Any]) -> str:
    """Return the text that names a run's directory together with its recipe. Changing it prevents resumption."""
    stride = f"stride={settings['stride']}" if "stride" in settings else ""  # the recipe determines a crop's size
    return f"{checksum}{format_samples(samples)}{stride}"


def _create_contrastive_job(
    network: DescriptorNetwork, views: ViewDataset, recipe: Recipe, data_identity: str
) -> TrainingJob:
    train_rows = views.get_rows("train")

    def sample_training_pair(index: int) -> tuple[Array, Array, int]:
        rng = np.random.default_rng([recipe.seed, index])
        return views.sample_pair(train_rows[rng.integers(len(train_rows))], rng)

    validation_count = min(MAX_VALIDATION_PAIRS, 8 * recipe.batch_size)
    validation_rows = np.random.default_rng(0).permutation(views.get_rows("val") or train_rows)[:validation_count]
    return TrainingJob(
        task="descriptor",
        network=network,
        objective=partial(_compute_contrastive_loss, recipe),
        draw=sample_training_pair,
        count=len(train_rows),
        validation=[views.sample_pair(row, np.random.default_rng(row)) for row in validation_rows],
        data_identity=data_identity,
    )


def _compute_contrastive_loss(recipe: Recipe, network: DescriptorNetwork, batch: list[Tensor]) -> dict[str, Tensor]:
    """Return NT-Xent within groups of `recipe.contrast_pairs` pairs, plus the weighted supervised terms."""
    first_views, second_views, classes = batch
    descriptors = network.project(torch.cat([first_views, second_views]))
    if recipe.normalize:
        descriptors = functional.normalize(descriptors, dim=1)
    group_size = recipe.contrast_pairs or len(classes)
    groups = zip(*(half.split(group_size) for half in descriptors.chunk(2)), strict=True)
    group_losses = [compute_nt_xent_loss(first, second, recipe.temperature) for first, second in groups]
    contrastive_loss = torch.stack(group_losses).mean()
    classes = classes.repeat(2)
    class_loss = compute_class_loss(PROBE_LOGIT_SCALE * network.probe(descriptors), classes)
    hard_negative_loss = compute_hard_negative_loss(
        descriptors, classes == CONDITIONS.index("clear"), classes == CONDITIONS.index("overcast")
    )
    return {"loss": contrastive_loss + recipe.label_weight * (class_loss + hard_negative_loss)}


def _describe_views(network: DescriptorNetwork, views: ViewDataset) -> LabelledDescriptors:
    rows = np.flatnonzero(views.classes != UNKNOWN_CLASS)
    descriptors = np.zeros((len(views.classes), DESCRIPTOR_LENGTH), np.float32)
    with torch.inference_mode():
        for batch in batched(rows.tolist(), _INFERENCE_BATCH_SIZE):
            inputs = torch.from_numpy(np.stack([views.get_view(row) for row in batch]))
            descriptors[list(batch)] = network(inputs)[0].numpy()
    return LabelledDescriptors(descriptors[rows], views.classes[rows], views.splits[rows])


def _describe_samples(analyzer: Analyzer, samples: Sequence[Sample]) -> LabelledDescriptors:
    def describe_sample(sample: Sample) -> tuple[list[float], int, str] | None:
        example = read_example(sample, pixels=analyzer.pixels)
        if (class_index := get_class_index(example)) == UNKNOWN_CLASS:
            return None
        descriptor = analyzer.analyze_frames([example.frame])[0].descriptor
        return None if descriptor is None else (descriptor, class_index, sample.split)

    results = track_progress(map_in_threads(describe_sample, samples), "Computing descriptors", len(samples))
    rows = [row for row in results if row]
    return LabelledDescriptors(
        descriptors=np.array([descriptor for descriptor, _, _ in rows], np.float32),
        classes=np.array([class_index for _, class_index, _ in rows]),
        splits=np.array([split for _, _, split in rows], str),
    )


def _write_model(
    model: Model,
    output_directory: Path,
    settings: Mapping[str, Any],
    recipes: Mapping[str, Recipe],
    training_data: Sequence[dict[str, Any]],
    scores: dict[str, Any],
) -> Card:
    """Copy the other files of `model` next to the new descriptor network, and write the card."""
    card = model.card
    listed_datasets = {entry["name"] for entry in card.training_data}
    card = replace(
        card,
        name=Path(os.path.abspath(output_directory)).name,
        checksums={},
        settings=card.settings | {"descriptor": dict(settings)},
        recipe=card.recipe | {task: asdict(recipe) for task, recipe in recipes.items()},
        training_data=card.training_data + [entry for entry in training_data if entry["name"] not in listed_datasets],
        scores=card.scores | {"descriptor": scores},
    )
    file_names = copy_model_files(
        model, [name for name in model.card.checksums if name != NETWORK_FILE], output_directory
    )
    return write_card(output_directory, card, [*file_names, NETWORK_FILE])
