"""Scores of a patch model and of the sky network on the same single-class patches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import UsageError
from skygauge.core.metrics import compute_accuracy, compute_classification_report, compute_confusion_matrix
from skygauge.core.progress import track_progress
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import read_example
from skygauge.patches.classifier import PatchClassifier
from skygauge.patches.extraction import find_pure_patches
from skygauge.patches.grid import CLASSES, ELEMENT_LABELS, get_class_indices
from skygauge.patches.result import PatchLabelMap
from skygauge.pipeline.analyzer import Analyzer


def compute_patch_report(matrix: Array) -> dict[str, Any]:
    """Return the scores of a 9x9 confusion matrix, with the accuracy of sky, cloud and other regardless of light."""
    element_matrix = matrix.reshape(3, 3, 3, 3).sum(axis=(0, 2))
    return compute_classification_report(matrix, CLASSES) | {"three_class_accuracy": compute_accuracy(element_matrix)}


def compare_on_patches(
    classifier: PatchClassifier, analyzer: Analyzer, samples: Sequence[Sample], *, default_light: str = ""
) -> Iterator[dict[str, Any]]:
    """Yield a `compute_patch_report` for each data set and method, and then for all data sets together.

    The network's class for a patch combines the frame's light with the most frequent label in the patch.

    Parameters
    ----------
    classifier : PatchClassifier
    analyzer : Analyzer
    samples : sequence of Sample
        Rows without a label file are skipped.
    default_light : str, default ""
        The light of rows that state none.

    Raises
    ------
    UsageError
        If a labelled row has no light, and `default_light` is empty.
    """
    labelled = [sample for sample in samples if sample.label]
    for sample in labelled:
        if not (sample.light or default_light):
            raise UsageError(f"{sample.where}: light is empty. Fill it in, or give --light.")
    matrices: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros((len(CLASSES),) * 2, int))
    for sample in track_progress(labelled, "Scoring"):
        example = read_example(sample)
        patch_result = classifier.classify_frame(example.frame)
        [network_result] = analyzer.analyze_frames([example.frame])
        assert isinstance(patch_result.pixels, PatchLabelMap)
        assert example.labels is not None
        assert network_result.pixels
        assert network_result.light
        grid = patch_result.pixels.grid
        pure_by_element = np.stack(find_pure_patches(example.labels, grid))
        is_pure = pure_by_element.any(axis=0)
        targets = get_class_indices(sample.light or default_light)[pure_by_element.argmax(axis=0)]
        network_labels = network_result.pixels.compute_labels(grid.size)
        network_elements = np.argmax([grid.compute_coverage(network_labels == label) for label in ELEMENT_LABELS], 0)
        predictions = {
            "patches": np.asarray(patch_result.classes),
            "network": get_class_indices(network_result.light)[network_elements],
        }
        for method, predicted in predictions.items():
            matrix = compute_confusion_matrix(targets[is_pure], predicted[is_pure], len(CLASSES))
            matrices[sample.dataset, method] += matrix
            matrices["all", method] += matrix
    for (dataset, method), matrix in sorted(matrices.items(), key=lambda item: item[0][0] == "all"):
        yield {"dataset": dataset, "method": method} | compute_patch_report(matrix)
