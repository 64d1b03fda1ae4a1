"""From data sets to a sky model's directory: validate, train, calibrate, export and score."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skygauge.core.arrays import BoolMap
from skygauge.core.errors import UsageError, format_exception_message
from skygauge.datasets.credits import list_training_data
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import check_samples
from skygauge.models.card import Card, write_card
from skygauge.models.directory import check_model_directory
from skygauge.models.loading import Model, load_model
from skygauge.models.preprocess import STRIDE
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import Settings
from skygauge.segmentation.calibration import MIN_CALIBRATION_ROWS, calibrate_heads
from skygauge.segmentation.evaluation import SampleScore, build_score_table, score_rows
from skygauge.segmentation.network import ExportedSkyNetwork, SkyNetwork, VitSkyNetwork, create_network
from skygauge.segmentation.training import fit_sky
from skygauge.training.export import copy_model_files, export_onnx, load_weights, round_large_matrices, save_weights
from skygauge.training.fit import seed_everything
from skygauge.training.layers import IMAGENET_DEVIATION, IMAGENET_MEAN
from skygauge.training.recipes import Recipe, TrainerConfig

NETWORK = "sky.onnx"
WEIGHTS = "sky.safetensors"
DEFAULT_UNCERTAINTY_LINE = [0.03, 0.6]  # intercept and slope, if there are too few rows to fit them
_CARD_SCORES = (
    *("images", "sky_iou", "cloud_accuracy", "cover_error", "condition_accuracy", "light_accuracy"),
    *("okta_error", "gross_error_rate"),
)


def train_sky(
    samples: Sequence[Sample],
    recipe: Recipe,
    trainer_config: TrainerConfig,
    output_directory: Path,
    *,
    start: Path | None = None,
    credits: dict[str, dict[str, str]] | None = None,
    region: BoolMap | None = None,
) -> Card:
    """Train a sky model, write its directory, and return its card.

    Parameters
    ----------
    samples : sequence of Sample
        `train` rows are trained on; `val` rows select the checkpoint, calibrate and score; `test` rows are ignored.
    recipe : Recipe
    trainer_config : TrainerConfig
    output_directory : Path
    start : Path, optional
        The base model, as a directory or a shipped model's name. A recipe that continues takes `fast` by default.
    credits : dict, optional
        From `read_credits`, for the card.
    region : ndarray of bool, optional
        A mask of any size. Pixels outside it have no loss.

    Raises
    ------
    InputError
        If a row is invalid, or none has labels.
    UsageError
        If the base model or the pretrained encoder cannot be loaded, or `output_directory` has foreign files.
    """
    samples = [sample for sample in samples if sample.split != "test"]
    check_model_directory(output_directory, "sky", [NETWORK, WEIGHTS])
    check_samples(samples)
    base_model = load_model(start, "sky") if start is not None or recipe.continues else None
    seed_everything(recipe.seed)
    if base_model:
        recipe = inherit_architecture(recipe, base_model)
        network = create_network(recipe)
        load_weights(network, base_model, WEIGHTS)
    else:
        try:
            network = create_network(recipe, pretrained=recipe.pretrained)
        except OSError as error:
            raise UsageError(
                f"Cannot load {recipe.encoder}: {format_exception_message(error)} Or use --no-pretrained."
            ) from error
    fit_sky(network, samples, recipe, trainer_config, output_directory, region)
    return write_sky_model(network, samples, recipe, output_directory, base_model, credits or {})


def inherit_architecture(recipe: Recipe, model: Model) -> Recipe:
    """Return `recipe` with the architecture of a trained model."""
    trained = model.card.recipe
    return replace(
        recipe,
        encoder=trained["encoder"],
        decoder=trained["decoder"],
        decoder_widths=tuple(trained["decoder_widths"]),
        frame_heads=trained.get("frame_heads", False),
        layer_decay=trained.get("layer_decay") if recipe.encoder_rate else None,
        pixels=recipe.pixels or trained["pixels"],
    )


def export_sky_network(network: SkyNetwork, output_directory: Path) -> None:
    """Write NETWORK and WEIGHTS. A transformer's large matrices are stored once, as int8 in NETWORK."""
    quantized = round_large_matrices(network.encoder, "encoder") if isinstance(network, VitSkyNetwork) else {}
    exported = ExportedSkyNetwork(network)
    shape = 2, 2 * STRIDE, 3 * STRIDE, 3
    example = torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    export_onnx(
        exported,
        example,
        output_directory / NETWORK,
        inputs="rgb",
        outputs=exported.output_names,
        free_axes=(0, 1, 2),
        quantized=quantized,
    )
    save_weights(network, output_directory / WEIGHTS, omit=quantized)


def write_sky_model(
    network: SkyNetwork,
    samples: Sequence[Sample],
    recipe: Recipe,
    output_directory: Path,
    base_model: Model | None,
    credits: dict[str, dict[str, str]],
) -> Card:
    """Calibrate and export a trained network, score it on the `val` rows, and write and return its card."""
    validation_rows = [sample for sample in samples if sample.split == "val"]
    inherited = base_model.card.settings if base_model else {}
    settings: dict[str, Any] = {name: inherited[name] for name in ("uncertainty", "genus") if name in inherited}
    if network.heads is None:
        settings.setdefault("uncertainty", DEFAULT_UNCERTAINTY_LINE)
    elif recipe.compose:  # other recipes do not train the heads, and keep their calibration on many cameras
        settings |= calibrate_heads(network, validation_rows, recipe.pixels)
    export_sky_network(network, output_directory)
    files = [NETWORK, WEIGHTS]
    if base_model and base_model.has_network("descriptor") and not recipe.encoder_rate:  # same features
        files += copy_model_files(base_model, ["descriptor.onnx"], output_directory)
        settings["descriptor"] = inherited["descriptor"]
    training_data = [*(base_model.card.training_data if base_model else []), *list_training_data(samples, credits)]
    card = Card(
        name=Path(os.path.abspath(output_directory)).name,
        kind="sky",
        input={
            "pixels": recipe.pixels,
            "multiple_of": STRIDE,
            "type": "uint8 RGB, normalised inside the network",
            "mean": IMAGENET_MEAN,
            "deviation": IMAGENET_DEVIATION,
        },
        classes=["not sky", "clear sky", "cloud"],
        settings=settings,
        recipe=asdict(recipe) | ({"started_from": base_model.identity} if base_model else {}),
        training_data=list({entry["name"]: entry for entry in training_data}.values()),
    )
    card = write_card(output_directory, card, files)
    rows = score_rows(Analyzer(Settings(model=output_directory)), validation_rows)
    if network.heads is None and (line := _fit_uncertainty_line(rows)):
        card = replace(card, settings=settings | {"uncertainty": line})
    scores = {"val": select_card_scores(rows)}
    if base_model:
        base_rows = score_rows(Analyzer(Settings(model=base_model.directory)), validation_rows)
        scores["val_before"] = select_card_scores(base_rows)
    return write_card(output_directory, replace(card, scores=scores))


def select_card_scores(rows: Sequence[SampleScore]) -> dict[str, dict[str, float]]:
    """Return the main scores of each data set."""
    return {
        line["dataset"]: {name: line[name] for name in _CARD_SCORES if line[name] is not None}
        for line in build_score_table(rows)
        if line["light"] == "all" and line["camera"] is None and not line["with_model_labels"]
    }


def _fit_uncertainty_line(rows: Sequence[SampleScore]) -> list[float] | None:
    """Return the intercept and slope of the cover error on the mean min(p, 1 - p), for a model without frame heads."""
    rows = [
        row
        for row in rows
        if "cover_error" in row.values and row.sky.status == "ok" and row.sample.labelled_by != "model"
    ]
    if len(rows) < MIN_CALIBRATION_ROWS:
        return None
    dataset_sizes = Counter(row.sample.dataset for row in rows)
    weights = np.array([1 / dataset_sizes[row.sample.dataset] for row in rows])
    pairs = np.array([(row.values["pixel_error"], row.values["cover_error"]) for row in rows], float)
    mean_pixel_error, mean_cover_error = np.average(pairs, axis=0, weights=weights).tolist()
    covariance = np.cov(pairs.T, aweights=weights)
    max_slope = 0.9 * mean_cover_error / max(mean_pixel_error, 1e-6)  # keeps the intercept positive
    slope = float(np.clip(covariance[0, 1] / (covariance[0, 0] + 1e-9), 0, max_slope))
    return [round(mean_cover_error - slope * mean_pixel_error, 4), round(slope, 4)]
