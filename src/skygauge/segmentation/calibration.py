"""Calibration of the frame heads on `val` rows, whose cameras the network was not trained on.

On its training images the network errs far less than on other cameras, so the error head alone is overconfident.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.sensor_effects import apply_infrared_cast, convert_to_monochrome
from skygauge.augmentation.transforms import degrade_sample
from skygauge.camera.cover import compute_cloud_cover
from skygauge.camera.segmentation import apply_sigmoid
from skygauge.core.arrays import RGB, Array
from skygauge.core.progress import track_progress
from skygauge.datasets.index import GENERA, Sample
from skygauge.datasets.labels import compute_label_cover, get_oktas, read_example
from skygauge.models.preprocess import preprocess_image
from skygauge.segmentation.heads import HeadOutputs
from skygauge.segmentation.network import SkyNetwork

MIN_CALIBRATION_ROWS = 30
RIDGE_PENALTY = 2e-3  # on standardised inputs
AUGMENTED_WEIGHT = 0.25  # of a dark, monochrome or infrared copy, against the frame itself
MAX_REFUSAL_RATE = 0.003  # of the frames that have a known cover
MIN_GENUS_PRECISION = 0.75


def calibrate_heads(network: SkyNetwork, rows: Sequence[Sample], pixels: int) -> dict[str, Any]:
    """Set the calibration buffers of `network.heads` from `rows`, and return the resulting settings for the card.

    `pixels` is the input area. A head for which fewer than MIN_CALIBRATION_ROWS rows have labels is left as it is.
    """
    assert network.heads is not None
    network.eval()
    features, errors, weights, sources, unusable_logits, genus_logits, genera = [], [], [], [], [], [], []
    for index, row in enumerate(track_progress(rows, "Calibrating")):
        example = read_example(row, pixels=pixels)
        rgb = preprocess_image(example.frame.rgb, pixels)
        true_cover = None if example.labels is None else compute_label_cover(example.labels)
        if true_cover is None and (oktas := get_oktas(row)) is not None:
            true_cover = oktas / 8
        if row.genus:
            genus_logits.append((_predict_frame(network, rgb)[1].genus[0] * network.heads.genus_temperature).numpy())
            genera.append(GENERA.index(row.genus))
        if true_cover is None:
            continue
        rng = np.random.default_rng(index)
        # Few val rows are dark. Without a dark copy, the fit extrapolates to a low error at night.
        underexposed = (rgb * rng.uniform(0.15, 0.35)).astype(np.uint8)
        dark = degrade_sample(TrainingSample(underexposed, np.empty(0), "night"), rng).rgb
        for image in (rgb, dark, convert_to_monochrome(rgb, rng), apply_infrared_cast(rgb, rng)):
            cover, heads = _predict_frame(network, image)
            if image is rgb:
                unusable_logits.append(float(heads.unusable + network.heads.unusable_threshold))
            if cover is not None:
                features.append(np.append(heads.error_logit.numpy(), heads.statistics.numpy()))
                errors.append(abs(cover - true_cover))
                weights.append(1.0 if image is rgb else AUGMENTED_WEIGHT)
                sources.append(row.camera or row.dataset)

    if len(unusable_logits) >= MIN_CALIBRATION_ROWS and errors:
        source_sizes = Counter(sources)  # each camera counts alike
        sample_weights = np.divide(weights, [source_sizes[source] for source in sources])
        coefficients = fit_error_calibration(np.array(features), np.array(errors), sample_weights)
        network.heads.error_calibration.copy_(torch.from_numpy(coefficients))
        network.heads.unusable_threshold.fill_(max(0.0, float(np.quantile(unusable_logits, 1 - MAX_REFUSAL_RATE))))
    if len(genera) < MIN_CALIBRATION_ROWS:
        return {}
    temperature, min_probability = fit_genus_calibration(np.array(genus_logits), np.array(genera))
    network.heads.genus_temperature.fill_(temperature)
    return {"genus": {"classes": list(GENERA), "min_probability": min_probability}}


def _predict_frame(network: SkyNetwork, rgb: RGB) -> tuple[float | None, HeadOutputs]:
    with torch.no_grad():
        outputs = network(torch.from_numpy(rgb)[None])
    sky, cloud = outputs.logits[0].numpy() > 0
    return compute_cloud_cover(cloud, sky), outputs.heads


def fit_error_calibration(features: Array, errors: Array, weights: Array) -> Array:
    """Return the coefficients, with the intercept last, of a ridge logistic regression of `errors` on `features`.

    `features` is (rows, columns), and `errors` (rows,) in [0, 1]. The intercept has no penalty, so the weighted mean of
    the fitted values is that of `errors`.
    """
    weights = weights / weights.sum()
    mean = weights @ features
    deviation = np.sqrt(weights @ (features - mean) ** 2) + 1e-3
    design = np.column_stack([(features - mean) / deviation, np.ones(len(features))])
    penalty = np.diag([*[RIDGE_PENALTY] * features.shape[1], 1e-9])
    coefficients = np.zeros(design.shape[1])
    for _ in range(30):  # Newton's method
        predicted = apply_sigmoid(design @ coefficients)
        gradient = design.T @ (weights * (predicted - errors)) + penalty @ coefficients
        hessian = (design.T * (weights * predicted * (1 - predicted))) @ design + penalty
        coefficients -= np.linalg.solve(hessian, gradient)
    slopes = coefficients[:-1] / deviation
    return np.append(slopes, coefficients[-1] - slopes @ mean)


def fit_genus_calibration(logits: Array, genera: Array) -> tuple[float, float]:
    """Return the temperature with the greatest likelihood, and the lowest threshold with MIN_GENUS_PRECISION.

    `logits` is (rows, classes), and `genera` the true class indices. If no threshold reaches the precision, it is 1.
    """
    temperatures = np.geomspace(0.25, 4, 33)
    log_probabilities = torch.from_numpy(logits / temperatures[:, None, None]).log_softmax(dim=2).numpy()
    best = int(log_probabilities[:, np.arange(len(genera)), genera].sum(axis=1).argmax())
    confidences = np.exp(log_probabilities[best].max(axis=1))
    order = np.argsort(-confidences)
    precisions = np.cumsum(logits.argmax(axis=1)[order] == genera[order]) / np.arange(1, len(order) + 1)
    thresholds = confidences[order][precisions >= MIN_GENUS_PRECISION]
    return float(temperatures[best]), round(float(thresholds.min(initial=1)), 3)
