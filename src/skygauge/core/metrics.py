"""Confusion matrices and the classification metrics derived from them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skygauge.core.arrays import Array

DIGITS = 4


def compute_confusion_matrix(target: Array, predicted: Array, classes: int) -> Array:
    """Return counts with a row for each true class and a column for each predicted one."""
    pairs = np.asarray(target, np.intp).ravel() * classes + np.asarray(predicted, np.intp).ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def compute_ratio(numerator: float, denominator: float) -> float | None:
    """Return the rounded quotient, or None if `denominator` is 0."""
    return round(float(numerator / denominator), DIGITS) if denominator else None


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the rounded mean of the values that are known, or None."""
    known = [value for value in values if value is not None]
    return compute_ratio(sum(known), len(known))


def compute_accuracy(matrix: Array) -> float | None:
    """Return the fraction of samples on the diagonal of a confusion matrix."""
    return compute_ratio(np.trace(matrix), matrix.sum())


def compute_class_scores(matrix: Array, index: int) -> dict[str, Any]:
    """Return one class's precision, recall, F1, IoU and number of true samples."""
    true_positives = matrix[index, index]
    support = matrix[index].sum()
    predicted = matrix[:, index].sum()
    return {
        "precision": compute_ratio(true_positives, predicted),
        "recall": compute_ratio(true_positives, support),
        "f1": compute_ratio(2 * true_positives, support + predicted),
        "iou": compute_ratio(true_positives, support + predicted - true_positives),
        "samples": int(support),
    }


def compute_classification_report(matrix: Array, names: Sequence[str]) -> dict[str, Any]:
    """Return all scores of a confusion matrix. The means are over the classes that occur."""
    classes = {name: compute_class_scores(matrix, index) for index, name in enumerate(names)}
    return {
        "samples": int(matrix.sum()),
        "accuracy": compute_accuracy(matrix),
        "balanced_accuracy": compute_mean(scores["recall"] for scores in classes.values()),
        "macro_f1": compute_mean(scores["f1"] for scores in classes.values()),
        "classes": classes,
        "confusion": matrix.tolist(),
    }
