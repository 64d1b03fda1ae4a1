"""Model-labelled masks for `train` rows: a teacher's predictions, constrained by the labels that the rows have."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skygauge.camera.segmentation import apply_sigmoid, segment_images
from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, UNLABELLED, UNSPECIFIED_SKY, Array, FloatMap, Size
from skygauge.core.progress import track_progress
from skygauge.datasets.index import Sample, write_dataset
from skygauge.datasets.labels import Example, check_samples, get_cloud_label_mask, get_oktas, read_example
from skygauge.drawing.mask_files import write_gray_image, write_labels
from skygauge.media.resize import resize_image
from skygauge.models.loading import Model
from skygauge.segmentation.decoders import SKY_MARGIN
from skygauge.segmentation.weak_labels import ImageLevelLabel, constrain_cover, get_cover_range, get_image_label

MIN_SKYLINE_FRAMES = 3
MAX_SKYLINE_FRAMES = 10
MAX_SKYLINE_DEVIATION = 0.02  # the median frame's mean |P(sky) - median|; a camera that pans exceeds it
SKYLINE_WEIGHT = 0.7  # against a frame's own prediction, which shows the season's foliage; 1 at night
MIN_SKY_CONFIDENCE = 0.1  # |P(sky) - 0.5|; less confident pixels stay unlabelled


def label_with_teacher(
    samples: Sequence[Sample],
    image_labels: dict[str, ImageLevelLabel],
    output_directory: Path,
    teacher: Model,
    *,
    sky_only: Sequence[str] = (),
) -> None:
    """Write a copy of each data set's index under `output_directory`, with model-labelled masks on its `train` rows.

    Parameters
    ----------
    samples : sequence of Sample
        Rows that have cloud masks, and rows of other splits, are copied unchanged.
    image_labels : dict
        From `read_image_labels`. They complete the rows' `oktas` and `light`, and drop unusable rows.
    output_directory : Path
    teacher : Model
        A sky model. It fills in only the pixels that a row leaves unlabelled.
    sky_only : sequence of str, optional
        The data sets whose images show no ground.
    """
    check_samples(samples)
    rows_by_dataset = defaultdict(list)
    for sample in samples:
        label = get_image_label(sample, image_labels)
        if sample.split != "train":
            rows_by_dataset[sample.dataset].append(sample)
        elif label.usable:
            oktas = sample.oktas if label.oktas is None else label.oktas
            rows_by_dataset[sample.dataset].append(replace(sample, oktas=oktas, light=sample.light or label.light))
    for dataset, rows in rows_by_dataset.items():
        skylines = estimate_skylines(teacher, [row for row in rows if row.split == "train"])
        for index, row in enumerate(track_progress(rows, f"Labelling {dataset}")):
            if row.split == "train":
                label = ImageLevelLabel(sky_to=100) if dataset in sky_only else get_image_label(row, image_labels)
                stem = output_directory / dataset / "labels" / f"{index:06}"
                rows[index] = _label_row(teacher, read_example(row), label, skylines, stem)
        write_dataset(output_directory / dataset, rows)


def _predict_maps(teacher: Model, example: Example) -> tuple[FloatMap, FloatMap]:
    """Return P(sky) and the cloud logit at the source size, averaged over the frame and its mirror image."""
    maps, mirrored = segment_images(teacher, [example.frame.rgb, np.ascontiguousarray(example.frame.rgb[:, ::-1])])
    sky_logit = resize_image((maps.sky + mirrored.sky[:, ::-1]) / 2, example.frame.size)
    cloud_logit = resize_image((maps.cloud + mirrored.cloud[:, ::-1]) / 2, example.frame.size)
    return apply_sigmoid(sky_logit + SKY_MARGIN), cloud_logit


def estimate_skylines(teacher: Model, rows: Sequence[Sample]) -> dict[tuple[str, Size], FloatMap]:
    """Return the median P(sky) of each fixed camera's clearest days, by camera name and frame size."""
    maps: dict[tuple[str, Size], list[Array]] = defaultdict(list)
    day_rows = [row for row in rows if row.camera and row.light == "day" and row.oktas is not None]
    for row in sorted(day_rows, key=lambda row: row.oktas or 0):
        example = read_example(row)
        if len(camera_maps := maps[row.camera, example.frame.size]) < MAX_SKYLINE_FRAMES:
            camera_maps.append(_predict_maps(teacher, example)[0])
    skylines = {}
    for key, camera_maps in maps.items():
        skyline = np.median(camera_maps, axis=0)
        deviation = np.median([np.abs(sky - skyline).mean() for sky in camera_maps])
        if len(camera_maps) >= MIN_SKYLINE_FRAMES and deviation < MAX_SKYLINE_DEVIATION:
            skylines[key] = skyline
    return skylines


def _label_row(
    teacher: Model,
    example: Example,
    image_label: ImageLevelLabel,
    skylines: Mapping[tuple[str, Size], FloatMap],
    stem: Path,
) -> Sample:
    row = example.sample
    if example.labels is not None and get_cloud_label_mask(example.labels).any():
        return row
    sky, cloud_logit = _predict_maps(teacher, example)
    if (skyline := skylines.get((row.camera, example.frame.size))) is not None:
        sky = skyline if row.light == "night" else SKYLINE_WEIGHT * skyline + (1 - SKYLINE_WEIGHT) * sky
    sky_rows, ground_rows = image_label.get_labelled_rows(len(sky))
    sky = sky.copy()
    sky[sky_rows] = 1
    sky[ground_rows] = 0
    labels = np.where(sky > 0.5, UNSPECIFIED_SKY, NOT_SKY).astype(np.uint8)
    labels[np.abs(sky - 0.5) < MIN_SKY_CONFIDENCE] = UNLABELLED
    if example.labels is not None:
        labels = np.where(example.labels == UNLABELLED, labels, example.labels)

    is_sky = labels == UNSPECIFIED_SKY
    oktas = get_oktas(row)
    cloud = (
        apply_sigmoid(cloud_logit) if oktas is None else constrain_cover(cloud_logit, is_sky, get_cover_range(oktas))
    )
    soft_label_path = None
    if cloud is not None:
        labels[is_sky] = np.where(cloud[is_sky] > 0.5, CLOUD, CLEAR)
        soft_label_path = Path(f"{stem}-soft.png")
        write_gray_image(soft_label_path, (255 * cloud).round().astype(np.uint8))
    write_labels(Path(f"{stem}.png"), labels)
    return replace(row, label=Path(f"{stem}.png"), soft_label=soft_label_path, labelled_by="model")
