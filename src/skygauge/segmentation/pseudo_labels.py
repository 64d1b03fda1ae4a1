"""The daylit-sky study's second stage: pseudo-labels by Monte Carlo dropout, filtered by entropy."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from skygauge.camera.cover import classify_condition, compute_cloud_cover
from skygauge.camera.segmentation import apply_sigmoid, pack_logits, unpack_labels, unpack_logits
from skygauge.core.arrays import RGB, Array
from skygauge.core.errors import InputError
from skygauge.core.progress import track_progress
from skygauge.core.tables import write_table
from skygauge.datasets.index import Sample, write_dataset
from skygauge.datasets.labels import check_samples, read_example
from skygauge.drawing.mask_files import write_gray_image, write_labels
from skygauge.media.resize import resize_image
from skygauge.models.loading import load_model
from skygauge.models.preprocess import preprocess_image
from skygauge.segmentation.network import SkyNetwork, create_network
from skygauge.segmentation.packaging import WEIGHTS, inherit_architecture
from skygauge.training.export import load_weights
from skygauge.training.fit import seed_everything
from skygauge.training.recipes import get_recipe

PASSES = 20  # as published
MIN_DROPOUT = 0.1  # for a model that was trained without any


@dataclass(frozen=True)
class PseudoLabel:
    """A model's labels for a frame."""

    sample: Sample
    packed: bytes  # as PNG, so that tens of thousands fit in memory
    entropy: float  # bits per sky pixel
    condition: str


def generate_pseudo_labels(
    samples: Sequence[Sample],
    model_directory: Path | None,
    output_directory: Path,
    *,
    keep: float = 0.3,
    hardest: int = 20,
    passes: int = PASSES,
) -> list[Sample]:
    """Write a data set of the lowest-entropy frames to `output_directory`, and return its rows.

    The fraction `keep` is taken from each condition and split, since uniform skies would otherwise dominate. The
    `hardest` frames with the highest entropy are copied to to-label/, with initial masks. `passes` is the number of
    dropout passes.
    """
    check_samples(samples)
    model = load_model(model_directory, "sky")
    dropout = {name: max(model.card.recipe[name], MIN_DROPOUT) for name in ("bottleneck_dropout", "decoder_dropout")}
    recipe = inherit_architecture(get_recipe("sky", "tune", **dropout), model)
    seed_everything(recipe.seed)
    load_weights(network := create_network(recipe).eval(), model, WEIGHTS)
    for module in network.modules():
        if isinstance(module, nn.Dropout2d):
            module.train()
    images = (
        (sample, preprocess_image(read_example(sample, pixels=recipe.pixels).frame.rgb, recipe.pixels))
        for sample in samples
    )
    predictions = (
        _predict_label(network, sample, rgb, passes)
        for sample, rgb in track_progress(images, "Labelling", len(samples))
    )
    labels = sorted(filter(None, predictions), key=lambda label: label.entropy)
    if not labels:
        raise InputError(f"The model finds sky in none of the {len(samples)} frames.")
    labels_by_stratum = defaultdict(list)
    for label in labels:
        if label.sample.condition in ("", label.condition):
            labels_by_stratum[label.sample.split, label.condition].append(label)
    kept = [label for members in labels_by_stratum.values() for label in members[: round(keep * len(members))]]
    rows = [_write_label(label, output_directory / "labels" / f"{index:06}") for index, label in enumerate(kept)]
    write_dataset(output_directory, rows)
    _export_hardest(labels[::-1][:hardest], output_directory / "to-label")
    return rows


def _predict_label(network: SkyNetwork, sample: Sample, rgb: RGB, passes: int) -> PseudoLabel | None:
    with torch.inference_mode():
        probabilities = network.average_dropout_passes(torch.from_numpy(rgb)[None], passes)[0].clamp(1e-4, 1 - 1e-4)
    sky, cloud = probabilities.numpy()
    if (cover := compute_cloud_cover(cloud > 0.5, sky > 0.5)) is None:
        return None
    entropy = (_compute_binary_entropy(sky) + sky * _compute_binary_entropy(cloud)).sum() / sky.sum()
    packed = cv2.imencode(".png", np.hstack(cv2.split(pack_logits(*probabilities.logit().numpy()))))[1].tobytes()
    return PseudoLabel(sample, packed, float(entropy), classify_condition(cover))


def _compute_binary_entropy(probability: Array) -> Array:
    return -(probability * np.log2(probability) + (1 - probability) * np.log2(1 - probability))


def _write_label(label: PseudoLabel, stem: Path, *, soft: bool = True) -> Sample:
    planes = np.asarray(cv2.imdecode(np.frombuffer(label.packed, np.uint8), cv2.IMREAD_UNCHANGED))
    packed = np.dstack(np.hsplit(planes, 2))
    sample = label.sample
    size = read_example(sample, pixels=1).frame.size
    label_path = Path(f"{stem}.png")
    soft_label_path = Path(f"{stem}-soft.png") if soft else None
    write_labels(label_path, unpack_labels(packed, size))
    if soft_label_path:
        probability = apply_sigmoid(resize_image(unpack_logits(packed)[1], size))
        write_gray_image(soft_label_path, (255 * probability).round().astype(np.uint8))
    group = f"{sample.dataset}/{sample.group}"
    return replace(sample, label=label_path, soft_label=soft_label_path, labelled_by="model", group=group)


def _export_hardest(labels: Sequence[PseudoLabel], directory: Path) -> None:
    (directory / "images").mkdir(parents=True, exist_ok=True)
    for label in labels:
        name = f"{label.sample.dataset}-{label.sample.image.stem}"
        shutil.copyfile(label.sample.image, directory / "images" / f"{name}{label.sample.image.suffix}")
        if not (directory / "masks" / f"{name}.png").exists():  # it may have been corrected since
            _write_label(label, directory / "masks" / name, soft=False)
    write_table(
        directory / "entropy.csv",
        ("image", "entropy"),
        ({"image": str(label.sample.image), "entropy": round(label.entropy, 4)} for label in labels),
    )
