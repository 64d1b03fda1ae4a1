"""Training of the patch classifier: histogram gradient-boosted trees with APEX's hyperparameters, without PyTorch."""

import os
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import ParameterSampler, StratifiedGroupKFold

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import atomic_write_path
from skygauge.core.metrics import compute_confusion_matrix, compute_mean
from skygauge.core.progress import track_progress
from skygauge.datasets.credits import NO_CREDIT, Credits
from skygauge.models.card import Card, write_card
from skygauge.models.directory import check_model_directory
from skygauge.models.loading import load_model
from skygauge.patches.classifier import NETWORK_NAME, predict_class_probabilities
from skygauge.patches.dataset import Patches
from skygauge.patches.evaluation import compute_patch_report
from skygauge.patches.grid import CLASSES

NETWORK_FILE = f"{NETWORK_NAME}.onnx"
PUBLISHED_HYPERPARAMETERS = {
    "max_iter": 300,
    "min_samples_leaf": 30,
    "max_depth": 16,
    "learning_rate": 0.06,
    "l2_regularization": 1.0,
}
EARLY_STOPPING_SETTINGS = {"validation_fraction": 0.1, "n_iter_no_change": 20}
SEARCH_SPACE = {
    "min_samples_leaf": [10, 30, 80],
    "max_depth": [6, 10, 16],
    "learning_rate": [0.03, 0.06, 0.12],
    "l2_regularization": [0.1, 1.0, 10.0],
}
MIN_PATCHES_PER_CLASS = 2
MIN_PATCHES_FOR_EARLY_STOPPING = 10 * len(CLASSES)


def train_patches(
    patches: Patches,
    output_directory: Path,
    *,
    feature_groups: tuple[str, ...] | None = None,
    fold_count: int = 5,
    search_count: int = 0,
    max_iter: int | None = None,
    credits: Credits | None = None,
) -> Card:
    """Fit trees to the `train` patches, score them on `val` and `test`, and write a model directory.

    Parameters
    ----------
    patches : Patches
    output_directory : Path
    feature_groups : tuple of str, optional
        By default, all that `patches` has.
    fold_count : int, default 5
        The number of cross-validation folds; 0 skips cross-validation.
    search_count : int, default 0
        The number of random hyperparameter sets to try besides APEX's. The best mean macro F1 over the folds wins.
    max_iter : int, optional
        The maximum number of boosting rounds; by default APEX's 300.
    credits : mapping, optional
        Authors and licence by data set, for the card.

    Returns
    -------
    Card
        The model's card. Its notes name each class that had too few patches.

    Raises
    ------
    UsageError
        If a feature group is missing, `search_count` is given without folds, or `output_directory` holds other files
        of the same names.
    InputError
        If fewer than two classes have patches.
    """
    if search_count and fold_count < 2:
        raise UsageError(f"--search selects by cross-validation, so --folds must be at least 2, got {fold_count}.")
    check_model_directory(output_directory, "patches", [NETWORK_FILE])
    patches = _select_feature_groups(patches, feature_groups or patches.settings.features)
    is_train = patches.splits == "train"
    class_counts = np.bincount(patches.classes[is_train], minlength=len(CLASSES))
    notes = [
        f"The class {name} has {'too few' if count else 'no'} training samples, so the model never predicts it."
        for name, count in zip(CLASSES, class_counts, strict=True)
        if count < MIN_PATCHES_PER_CLASS
    ]
    if (class_count := len(CLASSES) - len(notes)) < 2:
        raise InputError("\n".join([*notes, f"Training needs patches of at least 2 classes, got {class_count}."]))
    train = patches.select_rows(is_train & (class_counts >= MIN_PATCHES_PER_CLASS)[patches.classes])
    candidates = [PUBLISHED_HYPERPARAMETERS | ({"max_iter": max_iter} if max_iter else {})]
    if search_count:
        candidates += [candidates[0] | draw for draw in ParameterSampler(SEARCH_SPACE, search_count, random_state=0)]
    trials = [(candidate, _cross_validate(train, candidate, fold_count)) for candidate in candidates]
    hyperparameters, fold_scores = max(trials, key=lambda trial: compute_mean(trial[1]) or 0)
    trees = _fit_trees(train, hyperparameters)
    _export_trees(trees, output_directory / NETWORK_FILE)
    card = Card(
        name=Path(os.path.abspath(output_directory)).name,
        kind="patches",
        input=patches.settings.to_json(),
        classes=[CLASSES[index] for index in trees.classes_],
        recipe=hyperparameters
        | EARLY_STOPPING_SETTINGS
        | {"class_weight": "balanced", "iterations": int(trees.n_iter_)},
        training_data=[
            {"name": name, "patches": count} | (credits or {}).get(name, NO_CREDIT)
            for name, count in Counter(train.datasets.tolist()).items()
        ],
        notes=notes,
    )
    card = write_card(output_directory, card, [NETWORK_FILE])
    return write_card(output_directory, replace(card, scores=_score_model(output_directory, patches, fold_scores)))


def _select_feature_groups(patches: Patches, groups: tuple[str, ...]) -> Patches:
    if missing := set(groups) - set(patches.settings.features):
        raise UsageError(
            f"features must be among the patches' groups, {', '.join(patches.settings.features)}, got '{min(missing)}'."
        )
    columns = patches.settings.get_feature_columns(groups)
    return replace(patches, features=patches.features[:, columns], settings=replace(patches.settings, features=groups))


def _fit_trees(patches: Patches, hyperparameters: dict[str, Any]) -> HistGradientBoostingClassifier:
    # The stratified validation split needs at least two patches of each class.
    smallest_class_size = min(Counter(patches.classes.tolist()).values())
    early_stopping = len(patches.classes) >= MIN_PATCHES_FOR_EARLY_STOPPING and smallest_class_size > 1
    trees = HistGradientBoostingClassifier(
        **hyperparameters,
        **EARLY_STOPPING_SETTINGS,
        early_stopping=early_stopping,
        class_weight="balanced",
        random_state=0,
    )
    return trees.fit(patches.features, patches.classes)


def _score_predictions(patches: Patches, predicted: Array) -> dict[str, Any]:
    return compute_patch_report(compute_confusion_matrix(patches.classes, predicted, len(CLASSES)))


def _score_model(directory: Path, patches: Patches, fold_scores: list[float]) -> dict[str, Any]:
    """Return the card's scores: those of the folds, and those of the exported model on `val` and `test`."""
    model = load_model(directory, "patches")
    scores: dict[str, Any] = {"folds_macro_f1": compute_mean(fold_scores), "folds": fold_scores}
    for split in ("val", "test"):
        held_out = patches.select_rows(patches.splits == split)
        if held_out.classes.size:
            predicted = predict_class_probabilities(model, held_out.features).argmax(axis=1)
            scores[split] = _score_predictions(held_out, predicted)
    if "test" in scores and fold_scores:
        scores["folds_minus_test"] = round(scores["folds_macro_f1"] - scores["test"]["macro_f1"], 4)
    return scores


def compute_fold_indices(patches: Patches, fold_count: int) -> list[tuple[Array, Array]]:
    """Return the training and validation indices of up to `fold_count` stratified folds, grouped by photo.

    There are fewer folds if there are few photos, and none if `fold_count` is less than 2.
    """
    largest_class_size = max(Counter(patches.classes.tolist()).values())
    fold_count = min(fold_count, len(np.unique(patches.groups)), largest_class_size)
    if fold_count < 2:
        return []
    splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return [
            (train_rows, validation_rows)
            for train_rows, validation_rows in splitter.split(patches.features, patches.classes, patches.groups)
            if validation_rows.size and len(np.unique(patches.classes[train_rows])) > 1
        ]


def _cross_validate(patches: Patches, hyperparameters: dict[str, Any], fold_count: int) -> list[float]:
    """Return the macro F1 of each fold."""
    scores = []
    for train_rows, validation_rows in track_progress(compute_fold_indices(patches, fold_count), "Folds"):
        trees = _fit_trees(patches.select_rows(train_rows), hyperparameters)
        validation = patches.select_rows(validation_rows)
        scores.append(_score_predictions(validation, trees.predict(validation.features))["macro_f1"])
    return scores


def _export_trees(trees: HistGradientBoostingClassifier, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn.experimental")  # skl2onnx enables a feature that is stable
        from skl2onnx import to_onnx
        from skl2onnx.common.data_types import FloatTensorType
    graph = to_onnx(
        trees,
        initial_types=[("features", FloatTensorType([None, trees.n_features_in_]))],
        options={"zipmap": False},
        target_opset={"": 17, "ai.onnx.ml": 3},
        name=NETWORK_NAME,
    )
    with atomic_write_path(path) as temporary_path:
        temporary_path.write_bytes(graph.SerializeToString())
