"""Write copies of data sets in which okta labels are expanded into model-labelled cloud masks.

The patch model needs cloud masks, and the descriptor needs conditions; most ordinary scenes have only an okta label.
At 0 and 8 oktas the whole sky is clear or cloud. Between them, a `train` row gets the sky model's mask with the logit
offset that fits its label. A row with its own sky mask keeps that skyline. The images are not copied.

Usage: python recipes/label_clouds.py SKY_MODEL OUTPUT_DIRECTORY DATASET...
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from skygauge.camera.segmentation import segment_images
from skygauge.camera.visibility import CONFIDENT_SKY_LOGIT
from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, UNLABELLED, UNSPECIFIED_SKY
from skygauge.core.parallel import map_in_threads
from skygauge.datasets.importers import check_dataset_directory, write_label_file
from skygauge.datasets.index import read_dataset, write_dataset
from skygauge.datasets.labels import compute_label_cover, get_oktas, get_sky_mask, read_example
from skygauge.media.resize import resize_image
from skygauge.models.loading import load_model
from skygauge.segmentation.weak_labels import constrain_cover, get_cover_range, get_image_label, read_image_labels

IMAGE_LABELS = read_image_labels(Path(__file__).with_name("model-labelled-verdicts.csv"))


def predict_sky_labels(sky_logits, image_label):
    """Return a label map that has only the confident sky and ground."""
    conditions = [sky_logits > CONFIDENT_SKY_LOGIT, sky_logits < -CONFIDENT_SKY_LOGIT]
    labels = np.select(conditions, [UNSPECIFIED_SKY, NOT_SKY], UNLABELLED).astype(np.uint8)
    sky_rows, ground_rows = image_label.get_labelled_rows(len(labels))
    labels[sky_rows] = UNSPECIFIED_SKY
    labels[ground_rows] = NOT_SKY
    return labels


def label_sample(model, directory, sample):
    """Return `sample`, with a new label file in `directory` if its oktas determine one."""
    image_label = get_image_label(sample, IMAGE_LABELS)
    oktas = get_oktas(sample) if image_label.oktas is None else image_label.oktas
    sample = replace(sample, oktas=oktas, light=sample.light or image_label.light)
    needs_network = not sample.label or oktas not in (0, 8)
    if oktas is None or (needs_network and sample.split != "train"):
        return sample
    example = read_example(sample, pixels=model.card.input["pixels"])
    labels = example.labels
    if labels is not None and compute_label_cover(labels) is not None:
        return sample
    is_cloud = oktas == 8
    if needs_network:
        [maps] = segment_images(model, [example.frame.rgb])
        if labels is None:
            labels = predict_sky_labels(resize_image(maps.sky, example.frame.size), image_label)
        cloud_logits = resize_image(maps.cloud, example.frame.size)
        probability = constrain_cover(cloud_logits, get_sky_mask(labels), get_cover_range(oktas))
        if probability is None:
            return sample
        is_cloud = probability > 0.5
    path = directory / "labels" / f"{sample.image.name}.png"
    write_label_file(path, np.where(get_sky_mask(labels), np.where(is_cloud, CLOUD, CLEAR), labels).astype(np.uint8))
    return replace(sample, label=path, labelled_by="model")


if __name__ == "__main__":
    model_directory, output_directory, *datasets = map(Path, sys.argv[1:])
    for dataset in datasets:
        samples = [sample for sample in read_dataset(dataset) if get_image_label(sample, IMAGE_LABELS).usable]
        directory = output_directory / dataset.name
        check_dataset_directory(directory)
        label = partial(label_sample, load_model(model_directory, "sky"), directory)
        write_dataset(directory, list(map_in_threads(label, samples)))
