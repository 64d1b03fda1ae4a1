"""Scores of a descriptor: how well it separates conditions, and how little it depends on the ground."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from skygauge.augmentation.ground_swap import swap_ground
from skygauge.core.arrays import RGB, BoolMap
from skygauge.core.metrics import compute_classification_report, compute_confusion_matrix, compute_mean
from skygauge.core.record import CONDITIONS
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import get_sky_mask, read_example
from skygauge.descriptor.contrastive_views import generate_ground_sources
from skygauge.media.photos import convert_to_frame
from skygauge.pipeline.analyzer import Analyzer
from skygauge.segmentation.evaluation import SampleScore

MAX_GROUND_SOURCES = 40
RETRIEVAL_RANK = 3


def compute_descriptor_scores(rows: Sequence[SampleScore]) -> dict[str, Any]:
    """Return the head's classification report and `neighbor_agreement`, over rows with a condition and a descriptor.

    `neighbor_agreement` is the fraction of rows whose nearest neighbour from another day has the same condition.
    Rows without a time are compared across groups.
    """
    rows = [row for row in rows if row.condition and row.sky.descriptor]
    targets = np.array([CONDITIONS.index(row.condition) for row in rows], int)
    predicted = np.array([CONDITIONS.index(row.sky.descriptor_condition) for row in rows], int)
    descriptors = np.array([row.sky.descriptor for row in rows])
    days = np.array([row.sample.time[:10] or row.sample.group for row in rows])
    agreements = []
    for descriptor, day, target in zip(descriptors, days, targets, strict=True):
        if (candidates := np.flatnonzero(days != day)).size:
            nearest = candidates[np.argmax(descriptors[candidates] @ descriptor)]
            agreements.append(bool(targets[nearest] == target))
    report = compute_classification_report(compute_confusion_matrix(targets, predicted, len(CONDITIONS)), CONDITIONS)
    return report | {"neighbor_agreement": compute_mean(agreements)}


def compute_ground_invariance(
    analyzer: Analyzer, rows: Sequence[SampleScore], ground_sources: Sequence[tuple[RGB, BoolMap]]
) -> float | None:
    """Return the fraction of frames that are among the `RETRIEVAL_RANK` nearest to their copy with other ground.

    The result is None without `ground_sources`, or if no row has both a descriptor and a label file.
    """
    if not ground_sources:
        return None
    rows = [row for row in rows if row.sky.descriptor]
    descriptors = np.array([row.sky.descriptor for row in rows])
    hits = []
    for index, row in enumerate(rows):
        example = read_example(row.sample, pixels=analyzer.pixels)
        if example.labels is not None:
            ground_source = ground_sources[index % len(ground_sources)]
            swapped = swap_ground(example.frame.rgb, get_sky_mask(example.labels), *ground_source)
            query = analyzer.analyze_frames([convert_to_frame(swapped)])[0].descriptor
            hits.append(query is not None and index in np.argsort(-descriptors @ query)[:RETRIEVAL_RANK])
    return compute_mean(hits)


def build_descriptor_table(
    analyzer: Analyzer, rows: Sequence[SampleScore], ground_samples: Sequence[Sample]
) -> Iterator[dict[str, Any]]:
    """Yield the scores of each split of each data set, and of its splits "together" if it has several.

    `ground_samples` are the labelled photos that provide the ground for `compute_ground_invariance`.
    """
    ground_sources = list(islice(generate_ground_sources(ground_samples, analyzer.pixels), MAX_GROUND_SOURCES))
    for dataset in dict.fromkeys(row.sample.dataset for row in rows):
        dataset_rows = [row for row in rows if row.sample.dataset == dataset]
        rows_by_split: dict[str, list[SampleScore]] = {}
        for row in dataset_rows:
            rows_by_split.setdefault(row.sample.split, []).append(row)
        if len(rows_by_split) > 1:
            rows_by_split["together"] = dataset_rows
        for split, split_rows in rows_by_split.items():
            scores = {"dataset": dataset, "split": split} | compute_descriptor_scores(split_rows)
            yield scores | {"ground_invariance": compute_ground_invariance(analyzer, split_rows, ground_sources)}
