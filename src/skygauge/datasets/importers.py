"""Conversion of other layouts of images and masks into data sets. The images are not copied."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from skygauge.core.arrays import (
    CLEAR,
    CLOUD,
    NOT_SKY,
    THIN_CLOUD,
    UNSPECIFIED_SKY,
    BoolMap,
    LabelMap,
    Size,
    get_image_size,
)
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import check_replaceable
from skygauge.core.record import CONDITIONS
from skygauge.datasets.index import INDEX_FILE, Sample, assign_splits, create_photo_sample, write_dataset
from skygauge.datasets.labels import check_samples
from skygauge.drawing.mask_files import write_labels
from skygauge.media.discovery import read_output_signature
from skygauge.media.file_types import PHOTO_SUFFIXES
from skygauge.media.masks import check_mask_fits, read_mask
from skygauge.media.photos import read_photo
from skygauge.media.resize import resize_mask

type MaskKind = Literal["labels", "sky", "cloud"]

_MASK_SUFFIXES = ("_mask", "-mask", "_gt", "-gt", "_label", "-label")
_WHITE_AND_BLACK_LABELS = {"sky": (UNSPECIFIED_SKY, NOT_SKY), "cloud": (CLOUD, CLEAR)}
_OPACITY_THRESHOLDS = 64, 192  # the grey levels from which a soft label is thin cloud, and cloud
_WRITTEN_INDEX_HEADER = b"image,label,soft_label,group,light,condition,time,split,labelled_by"


def import_directories(
    image_directory: Path,
    mask_directory: Path,
    output_directory: Path,
    *,
    kind: MaskKind = "labels",
    sky_mask: Path | None = None,
) -> list[Sample]:
    """Write a data set for images whose masks have the same relative path, and return its rows.

    Parameters
    ----------
    image_directory, mask_directory : Path
        A mask's name may have another extension, and a suffix such as _mask, _gt or _label.
    output_directory : Path
    kind : {"labels", "sky", "cloud"}, default "labels"
        Whether the masks hold label values, or are white for sky, or white for cloud.
    sky_mask : Path, optional
        A fixed camera's sky, in white. It is applied to "sky" and "cloud" masks.

    Raises
    ------
    InputError
        If an image has no mask, a file is invalid, or there are no images.
    UsageError
        If an output would replace a file that skygauge did not write.
    """
    check_dataset_directory(output_directory)
    masks_by_key = {_get_matching_key(path, mask_directory): path for path in _list_images(mask_directory)}
    sky = read_mask(sky_mask) if sky_mask else None
    samples = []
    for image in _list_images(image_directory):
        if mask_directory != image_directory and image.is_relative_to(mask_directory):
            continue
        if (mask := masks_by_key.get(_get_matching_key(image, image_directory))) is None:
            raise InputError(f"{image} has no mask of the same name in {mask_directory}.")
        if mask == image:
            continue
        label_path = mask
        if kind != "labels":
            labels = np.where(read_mask(mask), *_WHITE_AND_BLACK_LABELS[kind]).astype(np.uint8)
            label_path = output_directory / "labels" / f"{image.relative_to(image_directory)}.png"
            write_label_file(label_path, _apply_sky_mask(labels, sky, mask))
        samples.append(replace(create_photo_sample(image, output_directory), label=label_path))
    return _check_and_write_index(output_directory, assign_splits(samples), image_directory)


def import_cover_layout(root: Path, output_directory: Path, *, sky_masks: Path | None = None) -> list[Sample]:
    """Write a data set for the daylit-sky study's cloud cover set, and return its rows.

    Parameters
    ----------
    root : Path
        It contains {train,val}/{images,ground_truths}/<condition>/<camera>/*.jpg.
    output_directory : Path
    sky_masks : Path, optional
        A directory with a <camera>.png per camera. The study's soft labels do not separate ground from clear sky, so
        the rows get label files only if this is given.

    Raises
    ------
    InputError, UsageError
        As `import_directories`.
    """
    check_dataset_directory(output_directory)
    samples = []
    for split in ("train", "val"):
        image_directory = root / split / "images"
        target_directory = root / split / "ground_truths"
        targets_by_key = {_get_matching_key(path, target_directory): path for path in _list_images(target_directory)}
        for image in _list_images(image_directory):
            name = image.relative_to(image_directory)
            if len(name.parts) != 3 or name.parts[0].casefold() not in CONDITIONS:
                raise InputError(f"{image} is not at images/<clear, partial or overcast>/<camera>/<file>.")
            if (target := targets_by_key.get(_get_matching_key(image, image_directory))) is None:
                raise InputError(f"{image} has no file of the same name in {target_directory}.")
            condition, camera, _ = name.parts
            label_path = None
            if sky_masks:
                opacity_classes = np.digitize(read_photo(target).rgb[..., 0], _OPACITY_THRESHOLDS)
                labels = np.array([CLEAR, THIN_CLOUD, CLOUD], np.uint8)[opacity_classes]
                label_path = output_directory / "labels" / split / f"{name}.png"
                write_label_file(label_path, _apply_sky_mask(labels, read_mask(sky_masks / f"{camera}.png"), target))
            sample = replace(
                create_photo_sample(image, output_directory),
                label=label_path,
                soft_label=target,
                group=f"{split}/{name.as_posix()}",  # the study splits by image
                condition=condition.casefold(),
                split=split,
            )
            samples.append(sample)
    return _check_and_write_index(output_directory, samples, root)


def check_dataset_directory(directory: Path) -> None:
    """Raise `UsageError` if `directory` has an index whose header is not the one that `write_dataset` writes."""
    check_replaceable(
        directory / INDEX_FILE, lambda path: path.read_bytes().startswith(_WRITTEN_INDEX_HEADER), UsageError
    )


def write_label_file(path: Path, labels: LabelMap) -> None:
    """Write a label map. Raises `UsageError` if `path` is an existing file that skygauge did not write."""
    check_replaceable(path, read_output_signature, UsageError)
    write_labels(path, labels)


def resize_sky_mask(sky: BoolMap, size: Size, path: Path) -> BoolMap:
    """Return a camera's sky mask at `size`. If the aspect ratios differ, the `InputError` names the frame's `path`."""
    try:
        check_mask_fits(sky, size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return resize_mask(sky, size)


def _apply_sky_mask(labels: LabelMap, sky: BoolMap | None, path: Path) -> LabelMap:
    if sky is None:
        return labels
    return np.where(resize_sky_mask(sky, get_image_size(labels), path), labels, np.uint8(NOT_SKY))


def _list_images(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("[!.]*") if path.suffix.casefold() in PHOTO_SUFFIXES)


def _get_matching_key(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, in lower case, without its extension and any mask suffix."""
    key = path.relative_to(directory).with_suffix("").as_posix().casefold()
    return next((key.removesuffix(suffix) for suffix in _MASK_SUFFIXES if key.endswith(suffix)), key)


def _check_and_write_index(output_directory: Path, samples: list[Sample], source: Path) -> list[Sample]:
    if not samples:
        raise InputError(f"No images with masks were found in {source}.")
    check_samples(samples)
    write_dataset(output_directory, samples)
    return samples
