"""Training of the GOES-19 study's models in a study's directory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.metrics import compute_classification_report, compute_confusion_matrix
from skygauge.goes.study.evaluation import predict_classes, predict_patches
from skygauge.goes.study.fingerprints import compute_training_fingerprint
from skygauge.goes.study.labels import CLASS_NAMES, compute_labels, is_clean, split_matches
from skygauge.goes.study.matching import Match
from skygauge.goes.study.patch_dataset import PatchConfig, PatchList
from skygauge.goes.study.variants import VARIANTS, ModelVariant, TrainingPlan
from skygauge.goes.study.workspace import Study
from skygauge.goes.windows import STATISTICS
from skygauge.models.card import CARD_FILE, Card, read_card, write_card
from skygauge.models.loading import Model
from skygauge.training.recipes import get_recipe

THRESHOLDS = (0.5, 0.45, 0.55, 0.4, 0.6)  # the study's candidates; a tie goes to the first
MAX_PATCH_COUNT = 500_000  # above this, each scene contributes a random sample, which bounds the memory


def train_models(study: Study, plan: TrainingPlan) -> tuple[dict[str, Path], dict[str, str]]:
    """Train the plan's models that are out of date. Return the directory by model, and the errors by scene."""
    directories = {}
    errors: dict[str, str] = {}
    for name in plan.models:
        variant = VARIANTS[name]
        config = PatchConfig(plan.patch_size or variant.patch_size, plan.stride, plan.min_valid)
        matches, patch_errors = study.update_patches(config)
        errors |= patch_errors
        output_directory = study.directory / "models" / (name if plan.classes == "cloud" else f"{name}-{plan.classes}")
        directories[name] = output_directory
        fingerprint = compute_training_fingerprint(variant, config, plan, matches)
        if (
            not (output_directory / CARD_FILE).exists()
            or read_card(output_directory).recipe.get("inputs") != fingerprint
        ):
            _train_model(study.directory, matches, variant, config, plan, output_directory, fingerprint)
    return directories, errors


def _collect_patches(
    directory: Path, matches: Sequence[Match], config: PatchConfig, variant: ModelVariant, classes: str
) -> PatchList:
    rng = np.random.default_rng(0)
    tables = []
    for match in matches:
        table = config.read_table(directory, match)
        if variant.uses_clean_labels:
            table = table[is_clean(table)]
        if classes == "storm" and match.flash_count is None:  # without GLM, a thunderstorm would be labelled cloud
            table = table[compute_labels(table, classes) != 1]
        tables.append(rng.permutation(table)[: max(1, MAX_PATCH_COUNT // len(matches))])
    table = np.concatenate(tables)
    scene_indices = np.repeat(np.arange(len(matches)), [len(part) for part in tables])
    return PatchList(matches, scene_indices, table, compute_labels(table, classes))


def _check_classes(patches: PatchList, classes: str) -> list[str]:
    """Return a note for each class without training patches, or raise an `InputError` if too few have any."""
    names = CLASS_NAMES[classes]
    absent = [name for index, name in enumerate(names) if index not in patches.labels]
    if len(names) - len(absent) < 2 or "cloud" in absent:
        advice = (
            " Storm classes need GLM files (fetch --lightning) and tracks (match --storms)."
            if classes == "storm"
            else ""
        )
        raise InputError(f"The training scenes have no patch of the class {absent[0]}.{advice}")
    return [f"No training patch was of the class {name}." for name in absent]


def _train_model(
    directory: Path,
    matches: Sequence[Match],
    variant: ModelVariant,
    config: PatchConfig,
    plan: TrainingPlan,
    output_directory: Path,
    fingerprint: str,
) -> None:
    class_names = CLASS_NAMES[plan.classes]
    splits = split_matches(matches, plan.split_by)
    is_logistic = variant.method == "logistic"
    # The logistic models select nothing, so they are fitted to the validation scenes too, as in the study.
    fitted_matches = splits["train"] + splits["val"] if is_logistic else splits["train"]
    train = _collect_patches(directory, fitted_matches, config, variant, plan.classes)
    notes = _check_classes(train, plan.classes)
    settings: dict[str, Any] = {
        "method": variant.method,
        "classes": plan.classes,
        "threshold": variant.threshold or 0.5,
    }
    if is_logistic:
        settings |= _fit_logistic_regression(train, len(class_names), variant.is_balanced)
        notes.append(f"Logistic regression on: {', '.join(STATISTICS)}.")
    else:
        from skygauge.goes.study.networks import PatchDataset, fit_network

        validation = _collect_patches(directory, splits["val"] or splits["train"], config, variant, plan.classes)
        notes += fit_network(
            PatchDataset(directory, train, config),
            PatchDataset(directory, validation, config),
            len(class_names),
            get_recipe("goes", variant.method, **plan.recipe_overrides),
            plan.trainer_config,
            output_directory,
            fingerprint,
        )
    seen_scenes = [match.scene_id for match in splits["train"] + splits["val"]]
    training_data = {
        "name": "NOAA GOES-R ABI band 13 and clear sky mask",
        "licence": "public domain",
        "scenes": len(fitted_matches),
        "patches": len(train.labels),
    }
    card = Card(
        name=output_directory.name,
        kind="goes",
        input=config.to_dict(),
        classes=list(class_names),
        settings=settings,
        recipe=variant.to_dict() | {"split_by": plan.split_by, "seen_scenes": seen_scenes},
        training_data=[training_data],
        notes=notes,
    )
    card = write_card(output_directory, card, [] if is_logistic else ["goes.onnx"])
    if variant.threshold is None:
        model = Model(output_directory)
        probabilities = [
            predict_patches(model, directory, match, validation.table[validation.scene_indices == index])[0]
            for index, match in enumerate(validation.matches)
        ]
        threshold, scores = select_threshold(np.concatenate(probabilities), validation.labels, class_names)
        card = replace(card, settings=settings | {"threshold": threshold}, scores={"val_f1_by_threshold": scores})
    # The fingerprint is written last, so that an interrupted run is repeated.
    write_card(output_directory, replace(card, recipe=card.recipe | {"inputs": fingerprint}))


def _fit_logistic_regression(train: PatchList, class_count: int, is_balanced: bool) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression

    statistics = train.table["statistics"].astype(np.float64)
    mean = statistics.mean(axis=0)
    deviation = np.maximum(statistics.std(axis=0), 0.01)
    regression = LogisticRegression(class_weight="balanced" if is_balanced else None, max_iter=1000)
    regression.fit((statistics - mean) / deviation, train.labels)
    weights = np.zeros((class_count, len(STATISTICS)))
    biases = np.full(class_count, -1e6)  # an unseen class is never predicted
    biases[regression.classes_[0]] = 0
    fitted_classes = regression.classes_[-len(regression.coef_) :]
    weights[fitted_classes] = regression.coef_ / deviation
    biases[fitted_classes] = regression.intercept_ - regression.coef_ @ (mean / deviation)
    return {"weights": weights.tolist(), "biases": biases.tolist()}


def select_threshold(probabilities: Array, labels: Array, class_names: Sequence[str]) -> tuple[float, dict[str, float]]:
    """Return the one of `THRESHOLDS` with the best F1 of cloud, or macro F1 for storms, and the F1 of each."""
    scores = {}
    for threshold in THRESHOLDS:
        matrix = compute_confusion_matrix(labels, predict_classes(probabilities, threshold), len(class_names))
        report = compute_classification_report(matrix, class_names)
        scores[threshold] = (report["classes"]["cloud"]["f1"] if len(class_names) == 2 else report["macro_f1"]) or 0.0
    return max(THRESHOLDS, key=scores.__getitem__), {str(threshold): scores[threshold] for threshold in sorted(scores)}
