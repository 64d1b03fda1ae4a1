"""Scores of GOES models on a study's patches: with and without the ambiguous ones, by day and by night."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.metrics import compute_accuracy, compute_classification_report, compute_confusion_matrix
from skygauge.core.progress import track_progress
from skygauge.goes.inference import (
    predict_logistic_probabilities,
    predict_patch_probabilities,
    predict_pixel_probabilities,
)
from skygauge.goes.masking import PHYSICAL_METHOD, mask_scene
from skygauge.goes.scenes import INVALID, read_temperature
from skygauge.goes.study.labels import CLASS_NAMES, compute_labels, is_clean
from skygauge.goes.study.matching import Match
from skygauge.goes.study.patch_dataset import PatchConfig, read_pixels
from skygauge.goes.study.reports import write_reports
from skygauge.goes.study.workspace import Study
from skygauge.goes.windows import count_window_pixels
from skygauge.models.card import CARD_FILE
from skygauge.models.loading import Model, load_model


def get_patch_config(model: Model | None) -> PatchConfig:
    """Return the patches that a model is scored on. The physical method, None, gets those of the CNN."""
    if model is None:
        return PatchConfig()
    return PatchConfig(model.card.input["size"], model.card.input["stride"], model.card.input["min_valid"])


def predict_patches(model: Model | None, directory: Path, match: Match, table: Array) -> tuple[Array, Array | None]:
    """Return the probabilities (patches, classes) and, for a per-pixel method, the confusion matrix of the pixels."""
    if model and model.card.settings["method"] == "logistic":
        return predict_logistic_probabilities(model, table["statistics"]), None
    kelvin, target = read_pixels(directory, match)
    patch_indices = (table["row"], table["column"])
    if model is None:
        is_cloud = mask_scene(read_temperature(match.imagery_path)).mask == 1
    elif model.card.settings["method"] == "cnn":
        return predict_patch_probabilities(model, kelvin)[patch_indices], None
    else:
        is_cloud = predict_pixel_probabilities(model, kelvin)[0] >= 0.5
    config = get_patch_config(model)
    is_valid = np.isfinite(kelvin) & (target != INVALID)
    cloud_counts = count_window_pixels(is_cloud & is_valid, config.size, config.stride)[patch_indices]
    fractions = cloud_counts / count_window_pixels(is_valid, config.size, config.stride)[patch_indices]
    return np.column_stack([1 - fractions, fractions]), compute_confusion_matrix(
        target[is_valid], is_cloud[is_valid], 2
    )


def predict_classes(probabilities: Array, threshold: float) -> Array:
    """Return 0 where the total probability of cloud is below `threshold`, and else the most probable cloud class."""
    return np.where(1 - probabilities[:, 0] >= threshold, 1 + probabilities[:, 1:].argmax(axis=1), 0)


def score_model(name: str, model: Model | None, directory: Path, matches: Sequence[Match]) -> list[dict[str, Any]]:
    """Return a row of scores for each subset of patches (clean, all) and of light (all, day, night)."""
    classes = model.card.settings["classes"] if model else "cloud"
    threshold = model.card.settings["threshold"] if model else 0.5
    class_names = CLASS_NAMES[classes]
    matrices: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros((len(class_names),) * 2, int))
    pixel_matrix = np.zeros((2, 2), int)
    for match in track_progress(matches, f"Scoring {name}"):
        table = get_patch_config(model).read_table(directory, match)
        probabilities, scene_matrix = predict_patches(model, directory, match, table)
        if scene_matrix is not None:
            pixel_matrix += scene_matrix
        target = compute_labels(table, classes)
        predicted = predict_classes(probabilities, threshold)
        all_patches = np.ones(len(table), bool)
        for patches, in_subset in (("clean", is_clean(table)), ("all", all_patches)):
            for light, has_light in (("all", all_patches), ("day", ~table["night"]), ("night", table["night"])):
                selected = in_subset & has_light
                matrices[patches, light] += compute_confusion_matrix(
                    target[selected], predicted[selected], len(class_names)
                )
    rows = []
    for (patches, light), matrix in matrices.items():
        report = compute_classification_report(matrix, class_names)
        cloud_scores = {key: report["classes"]["cloud"][key] for key in ("precision", "recall", "f1")}
        pixel_accuracy = compute_accuracy(pixel_matrix) if (patches, light) == ("all", "all") else None
        rows.append(
            {
                "model": name,
                "patches": patches,
                "light": light,
                **report,
                **cloud_scores,
                "pixel_accuracy": pixel_accuracy,
            }
        )
    return rows


def evaluate_models(study: Study, directories: Sequence[Path] = ()) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Score models, by default the study's own, and the physical method, and write the reports.

    All are scored on the scenes that none of them was trained or validated on. Return the rows of `score_model`,
    and by scene the errors of patch extraction.
    """
    paths = directories or sorted(card.parent for card in study.directory.glob(f"models/*/{CARD_FILE}"))
    models = {path.name: load_model(path, "goes") for path in paths}
    seen_scenes = {scene_id for model in models.values() for scene_id in model.card.recipe["seen_scenes"]}
    rows = []
    errors: dict[str, str] = {}
    for name, model in (*models.items(), (PHYSICAL_METHOD, None)):
        matches, patch_errors = study.update_patches(get_patch_config(model))
        errors |= patch_errors
        if not (unseen := [match for match in matches if match.scene_id not in seen_scenes]):
            raise InputError(
                f"{study.directory} has no scene that is new to all of these models. Select fewer with --model."
            )
        rows += score_model(name, model, study.directory, unseen)
    write_reports(study.directory / "reports", rows, models)
    return rows, errors
