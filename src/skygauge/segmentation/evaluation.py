"""A sky model's scores on labelled data, beside a red/blue threshold's. docs/models.md defines each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skygauge.camera.cover import compute_cloud_cover
from skygauge.camera.segmentation import apply_sigmoid, unpack_logits
from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, THIN_CLOUD, UNLABELLED, Array, LabelMap
from skygauge.core.errors import InputError
from skygauge.core.metrics import (
    compute_accuracy,
    compute_class_scores,
    compute_classification_report,
    compute_confusion_matrix,
    compute_mean,
    compute_ratio,
)
from skygauge.core.parallel import map_in_threads
from skygauge.core.progress import track_progress
from skygauge.core.record import LIGHTS
from skygauge.datasets.index import GENERA, Sample
from skygauge.datasets.labels import (
    Example,
    compute_label_cover,
    get_cloud_label_mask,
    get_cloud_mask,
    get_known_condition,
    get_sky_mask,
    read_example,
)
from skygauge.media.resize import compute_reduced_size, resize_image, resize_labels
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.result import LazyLabelMap, Sky

RED_BLUE_THRESHOLD = 0.75  # customary for sky imagers
MAX_SCORED_PIXELS = 2_500_000
GROSS_ERROR_OKTAS = 4
CONFIDENT_UNCERTAINTY = 0.15


@dataclass(frozen=True)
class SampleScore:
    """One row's record and its comparison with the labels."""

    sample: Sample
    sky: Sky  # without its maps
    condition: str = ""  # see get_known_condition
    matrices: dict[str, Array] = field(default_factory=dict)
    values: dict[str, float | None] = field(default_factory=dict)
    top_genus: str = ""  # the most probable genus, also if the record has none


def score_rows(analyzer: Analyzer, samples: Sequence[Sample]) -> list[SampleScore]:
    """Analyse and score each row. A row that cannot be read has a record with `status` error."""
    return list(
        track_progress(map_in_threads(lambda sample: _score_row(analyzer, sample), samples), "Scoring", len(samples))
    )


def _score_row(analyzer: Analyzer, sample: Sample) -> SampleScore:
    try:
        example = read_example(sample, pixels=analyzer.pixels)
    except InputError as error:
        return SampleScore(sample, analyzer.make_error_record(str(sample.image), error))
    sky = analyzer.analyze_frames([example.frame])[0]
    if sky.pixels is None:
        return SampleScore(sample, replace(sky, message=f"{sample.where}: {sky.message}"))
    matrices: dict[str, Array] = {}
    values = _compute_soft_scores(example, sky.pixels)
    if example.labels is not None:
        size = compute_reduced_size(example.frame.size, MAX_SCORED_PIXELS)
        matrices, pixel_scores = compare_label_maps(
            resize_labels(example.labels, size), sky.pixels.compute_labels(size), resize_image(example.frame.rgb, size)
        )
        values |= pixel_scores | {"pixel_error": sky.pixels.compute_expected_error()}
    genus_logits = analyzer.segment_frames([example.frame])[0].genus_logits if sample.genus else None
    top_genus = "" if genus_logits is None else GENERA[genus_logits.argmax()]
    return SampleScore(sample, replace(sky, pixels=None), get_known_condition(example), matrices, values, top_genus)


def compare_label_maps(
    target: LabelMap, predicted: LabelMap, rgb: Array
) -> tuple[dict[str, Array], dict[str, float | None]]:
    """Return confusion matrices and per-image values for one label map against a data set's."""
    labelled = target != UNLABELLED
    has_cloud_label = get_cloud_label_mask(target)
    cloud = get_cloud_mask(target)
    is_red = rgb[..., 0] > RED_BLUE_THRESHOLD * rgb[..., 2]
    matrices = {
        "sky": compute_confusion_matrix(get_sky_mask(target)[labelled], (predicted != NOT_SKY)[labelled], 2),
        # Three classes, so that sky which is predicted as ground counts as wrong.
        "cloud": compute_confusion_matrix(
            np.where(cloud, CLOUD, CLEAR)[has_cloud_label], predicted[has_cloud_label], 3
        ),
        "red_blue": compute_confusion_matrix(cloud[has_cloud_label], is_red[has_cloud_label], 2),
    }
    has_sky = bool(matrices["sky"][1].any())
    values = {"sky_iou": compute_class_scores(matrices["sky"], 1)["iou"] if has_sky else None}
    if (cover := compute_label_cover(target)) is not None:
        predicted_cover = compute_cloud_cover(predicted == CLOUD, labelled & (predicted != NOT_SKY))
        values["cover_error"] = max(cover, 1 - cover) if predicted_cover is None else abs(predicted_cover - cover)
        values["red_blue_cover_error"] = abs(float(is_red[has_cloud_label].mean()) - cover)
    return matrices, values


def _compute_soft_scores(example: Example, pixels: LazyLabelMap) -> dict[str, float | None]:
    """Return the daylit-sky study's continuous IoU, Dice and coverage error, over the sky's pixels only."""
    sky_logit, cloud_logit = unpack_logits(pixels.packed)
    grid = sky_logit.shape[::-1] if sky_logit.size > 4 else (64, 64)
    labels = None if example.labels is None else resize_labels(example.labels, grid)
    if example.opacity is not None:
        target = resize_image(example.opacity, grid) / 255
        mask = resize_image(sky_logit, grid) > 0 if labels is None else get_sky_mask(labels)
    elif labels is not None:
        target = (labels == CLOUD) + 0.5 * (labels == THIN_CLOUD)
        mask = get_cloud_label_mask(labels)
    else:
        return {}
    if not mask.any():
        return {}
    target, probability = target[mask], apply_sigmoid(resize_image(cloud_logit, grid))[mask]
    intersection = float((target * probability).sum())
    total = float((target + probability).sum())
    return {
        "soft_iou": compute_ratio(intersection, total - intersection),
        "soft_dice": compute_ratio(2 * intersection, total),
        "coverage_error": abs(target.mean() - probability.mean()),
    }


def summarize_scores(rows: Sequence[SampleScore]) -> dict[str, Any]:
    """Return the pooled scores of `rows`. A score for which there are no labels is None."""

    def sum_matrices(name: str, class_count: int) -> Array:
        zeros = np.zeros((class_count, class_count), int)
        return sum((row.matrices[name] for row in rows if name in row.matrices), zeros)

    def average_values(name: str) -> float | None:
        return compute_mean(row.values.get(name) for row in rows)

    cloud_scores = compute_class_scores(sum_matrices("cloud", 3), CLOUD)
    labelled_rows = [row for row in rows if "sky" in row.matrices and row.matrices["sky"].any()]
    with_sky = [row for row in labelled_rows if row.matrices["sky"][1].any()]
    without_sky = [row for row in labelled_rows if not row.matrices["sky"][1].any()]
    with_error = [row for row in rows if "cover_error" in row.values and row.sky.uncertainty is not None]
    return {
        "images": len(rows),
        "sky_iou": compute_class_scores(sum_matrices("sky", 2), 1)["iou"] if with_sky else None,
        "sky_iou_per_image": average_values("sky_iou"),
        "cloud_accuracy": compute_accuracy(sum_matrices("cloud", 3)),
        "cloud_iou": cloud_scores["iou"],
        "cloud_f1": cloud_scores["f1"],
        "cover_error": average_values("cover_error"),
        "uncertainty": compute_mean(row.sky.uncertainty for row in with_error),
        "uncertainty_correlation": _compute_uncertainty_correlation(with_error),
        "condition_accuracy": compute_mean(
            row.sky.condition == row.sample.condition for row in rows if row.sample.condition
        ),
        "light_accuracy": compute_mean(row.sky.light == row.sample.light for row in rows if row.sample.light),
        "day_night_accuracy": compute_mean(
            row.sky.light == row.sample.light for row in rows if row.sample.light in ("day", "night")
        ),
        "no_sky_images": len(without_sky),
        "no_sky_found": compute_mean(row.sky.status == "no_sky" for row in without_sky),
        "sky_missed": compute_mean(row.sky.status != "ok" for row in with_sky),
        "red_blue_accuracy": compute_accuracy(sum_matrices("red_blue", 2)),
        "red_blue_cover_error": average_values("red_blue_cover_error"),
        "soft_iou": average_values("soft_iou"),
        "soft_dice": average_values("soft_dice"),
        "coverage_error": average_values("coverage_error"),
        "class_error": compute_mean(row.sky.condition != row.condition for row in rows if row.condition),
        **summarize_okta_errors(rows),
        **summarize_genera(rows),
    }


def summarize_okta_errors(rows: Sequence[SampleScore]) -> dict[str, float | None]:
    """Return the scores of the rows that have an `oktas` label. The errors are over the frames that get a cover."""
    labelled = [(row.sample.oktas, row.sky) for row in rows if row.sample.oktas is not None]
    measured = [
        (abs(sky.oktas - oktas), abs(sky.cloud_cover - oktas / 8), sky.uncertainty)
        for oktas, sky in labelled
        if sky.oktas is not None and sky.cloud_cover is not None and sky.uncertainty is not None
    ]
    okta_errors, cover_errors, uncertainties = np.array(measured).reshape(-1, 3).T
    is_gross = okta_errors >= GROSS_ERROR_OKTAS
    return {
        "okta_images": len(labelled),
        "no_cover_rate": compute_ratio(len(labelled) - len(measured), len(labelled)),
        "okta_error": compute_mean(okta_errors),
        "gross_error_rate": compute_mean(is_gross),
        "confident_gross_error_rate": compute_mean(is_gross & (uncertainties < CONFIDENT_UNCERTAINTY)),
        "uncertainty_ratio": compute_ratio(uncertainties.sum(), cover_errors.sum()),
    }


def summarize_genera(rows: Sequence[SampleScore]) -> dict[str, Any]:
    """Return the scores of the rows that have a `genus` label. They are None for a model without a genus head."""
    rows = [row for row in rows if row.top_genus]
    answered = [row for row in rows if row.sky.cloud_genus]
    report = None
    if rows:
        indices = np.array([(GENERA.index(row.sample.genus), GENERA.index(row.top_genus)) for row in rows])
        report = compute_classification_report(
            compute_confusion_matrix(indices[:, 0], indices[:, 1], len(GENERA)), GENERA
        )
    return {
        "genus_answer_rate": compute_ratio(len(answered), len(rows)),
        "genus_answer_accuracy": compute_mean(row.sky.cloud_genus == row.sample.genus for row in answered),
        "genus_report": report,
    }


def _compute_uncertainty_correlation(rows: Sequence[SampleScore]) -> float | None:
    pairs = np.array([(row.sky.uncertainty, row.values["cover_error"]) for row in rows], float).reshape(-1, 2)
    return round(float(np.corrcoef(pairs.T)[0, 1]), 4) if len(pairs) > 2 and np.ptp(pairs, axis=0).all() else None


def build_score_table(rows: Sequence[SampleScore]) -> Iterator[dict[str, Any]]:
    """Yield the scores of each data set, of each light and each camera in it, and of all data sets together.

    Each line has the keys of `summarize_scores`, and "dataset", "light", "camera" (None unless the line is one
    camera's) and "with_model_labels". Rows with model-labelled masks count only in lines where that is true.
    """
    readable = [row for row in rows if row.sky.status != "error"]
    names = list(dict.fromkeys(row.sample.dataset for row in readable))
    for name in names:
        yield from _summarize_subsets(name, [row for row in readable if row.sample.dataset == name], by_camera=True)
    if len(names) > 1:
        yield from _summarize_subsets("all", readable, by_camera=False)


def _summarize_subsets(name: str, rows: Sequence[SampleScore], *, by_camera: bool) -> Iterator[dict[str, Any]]:
    line = {"dataset": name, "light": "all", "camera": None, "with_model_labels": False}
    trusted = [row for row in rows if row.sample.labelled_by != "model"]
    if trusted:
        yield line | summarize_scores(trusted)
    for light in LIGHTS:
        if 0 < len(subset := [row for row in trusted if row.sample.light == light]) < len(trusted):
            yield line | {"light": light} | summarize_scores(subset)
    if len(trusted) < len(rows):
        yield line | {"with_model_labels": True} | summarize_scores(rows)
    if by_camera:
        for camera in dict.fromkeys(row.sample.camera for row in trusted if row.sample.camera):
            yield line | {"camera": camera} | summarize_scores([row for row in trusted if row.sample.camera == camera])
