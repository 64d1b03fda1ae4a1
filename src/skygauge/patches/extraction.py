"""Extraction of single-class patches from labelled data sets and from APEX's masked photos."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from skygauge.core.arrays import CLEAR, NOT_SKY, RGB, Array, BoolMap
from skygauge.core.errors import InputError
from skygauge.core.files import atomic_write_path, check_replaceable
from skygauge.core.progress import track_progress
from skygauge.core.splits import SPLITS
from skygauge.datasets.index import INDEX_FILE, Sample, assign_splits, read_dataset
from skygauge.datasets.labels import get_cloud_mask, read_example
from skygauge.drawing.mask_files import build_png_signature
from skygauge.media.discovery import find_media
from skygauge.media.photos import open_image
from skygauge.media.resize import resize_labels
from skygauge.patches.dataset import Patches
from skygauge.patches.grid import (
    CONTEXT_GROUPS,
    ELEMENTS,
    PATCH_LIGHTS,
    PatchGrid,
    PatchSettings,
    extract_patch_grid,
    get_class_indices,
    prepare_image,
)

MIN_PURITY = 0.95  # the fraction of a patch that must have one label
_MAX_LISTED_ERRORS = 10
_MASKED_PHOTO_NAME = re.compile(
    r"(?P<light>day|night|dimness|twilight)[-_ ](?P<element>sky|cloud|other)(?![a-z])[-_ ]*(?P<photo>[^-]*)",
    re.IGNORECASE,
)
# Not the output signature, which would exclude the images from directory listings and so from use as masked photos.
_PATCH_IMAGE_SIGNATURE = "skygauge patch"


@dataclass(frozen=True)
class _LabelledPhoto:
    sample: Sample
    element: str | None = None  # of all unmasked pixels; None if `sample` has a label file


def extract_patches(
    sources: Sequence[Path],
    settings: PatchSettings,
    *,
    max_per_photo: int | None = None,
    default_light: str = "",
    image_directory: Path | None = None,
) -> tuple[Patches, list[str]]:
    """Extract the patches of which at least `MIN_PURITY` has one class.

    Parameters
    ----------
    sources : sequence of Path
        Data sets, or directories of masked photos named like day-cloud-1.jpg. With any of the latter, the context
        feature groups are dropped from `settings`.
    settings : PatchSettings
    max_per_photo : int, optional
        The maximum number of patches of each class from a `train` photo.
    default_light : str, default ""
        The light of rows that state none.
    image_directory : Path, optional
        If given, each patch is also saved there as `<split>/<name>.png`.

    Returns
    -------
    patches : Patches
    error_messages : list of str
        One message per file that could not be used.

    Raises
    ------
    InputError
        If a source does not exist, or no patch is found.
    """
    datasets = [source for source in sources if source.is_file() or (source / INDEX_FILE).exists()]
    photos = [_LabelledPhoto(sample) for dataset in datasets for sample in read_dataset(dataset) if sample.label]
    error_messages: list[str] = []
    for directory in (source for source in sources if source not in datasets):
        photos += _list_masked_photos(directory, error_messages)
        settings = replace(settings, features=tuple(name for name in settings.features if name not in CONTEXT_GROUPS))
    group_indices: dict[tuple[str, Path | str], int] = {}
    features, classes, groups, samples = [], [], [], []
    for photo in track_progress(photos, "Extracting patches"):
        sample = replace(photo.sample, light=photo.sample.light or default_light)
        try:
            if not sample.light:
                raise InputError(f"{sample.where}: light is empty. Fill it in, or give --light.")
            max_count = max_per_photo if sample.split == "train" else None
            extracted = _extract_photo_patches(replace(photo, sample=sample), settings, max_count, image_directory)
        except InputError as error:
            error_messages.append(str(error) if str(error).startswith(sample.where) else f"{sample.image}: {error}")
            continue
        features.append(extracted[0])
        classes.append(extracted[1])
        group = sample.dataset, sample.group if photo.element else sample.image
        groups.append(group_indices.setdefault(group, len(group_indices)))
        samples.append(sample)
    counts = [len(photo_classes) for photo_classes in classes]
    if not any(counts):
        raise InputError("\n".join([*error_messages[:_MAX_LISTED_ERRORS], "No single-class patch was found."]))
    patches = Patches(
        features=np.concatenate(features),
        classes=np.concatenate(classes),
        groups=np.repeat(groups, counts),
        splits=np.repeat([sample.split for sample in samples], counts),
        datasets=np.repeat([sample.dataset for sample in samples], counts),
        settings=settings,
    )
    return patches, error_messages


def _list_masked_photos(directory: Path, error_messages: list[str]) -> list[_LabelledPhoto]:
    """Return the photos named like day-cloud-1.jpg. Those under train/, val/ or test/ keep that split."""
    if not directory.is_dir():
        raise InputError(f"{directory} does not exist.")
    photos = []
    for media in (media for media in find_media([directory]) if not media.is_video):
        path = Path(media.path)
        if (name := _MASKED_PHOTO_NAME.match(path.stem)) is None:
            error_messages.append(
                f"{path} has no class in its name. Expected a name like day-cloud-1: "
                "day, night or dimness, then sky, cloud or other."
            )
            continue
        light = name["light"].casefold().replace("dimness", "twilight")
        split = next((part for part in Path(media.name.casefold()).parts[:-1] if part in SPLITS), "")
        group = f"{split}/{light}-{name['photo']}"  # day-sky-1 and day-cloud-1 may be two masks of one photo
        sample = Sample(image=path, light=light, group=group, split=split, dataset=directory.name, where=str(directory))
        photos.append(_LabelledPhoto(sample, name["element"].casefold()))
    samples_by_image: dict[Path, Sample] = {}
    for light in PATCH_LIGHTS:
        samples = [photo.sample for photo in photos if photo.sample.light == light]
        samples_by_image |= {sample.image: sample for sample in assign_splits(samples, {"train": 0.8, "test": 0.2})}
    return [replace(photo, sample=samples_by_image[photo.sample.image]) for photo in photos]


def detect_masked_pixels(rgb: RGB) -> BoolMap:
    """Return the masked area of a photo: pure black regions of at least 9x9 pixels, and their JPEG ringing.

    A night sky has black pixels too, but its noise leaves no block that is entirely black.
    """
    black = cv2.inRange(rgb, (0, 0, 0), (0, 0, 0))  # type: ignore[call-overload]
    return cv2.dilate(cv2.erode(black, np.ones((9, 9), np.uint8)), np.ones((17, 17), np.uint8)) > 0


def find_pure_patches(labels: Array, grid: PatchGrid) -> list[BoolMap]:
    """Return, for each of `ELEMENTS`, the patches of which it covers at least `MIN_PURITY` in a data set's `labels`."""
    labels = resize_labels(labels, grid.size)
    masks = labels == CLEAR, get_cloud_mask(labels), labels == NOT_SKY
    return [grid.compute_coverage(mask) >= MIN_PURITY for mask in masks]


def _extract_photo_patches(
    photo: _LabelledPhoto, settings: PatchSettings, max_count: int | None, image_directory: Path | None
) -> tuple[Array, Array]:
    """Return the features and classes of a random subset of a photo's pure patches, up to `max_count` per class."""
    sample = photo.sample
    example = read_example(sample, pixels=settings.decode_pixels)
    rgb = prepare_image(example.frame.rgb, example.frame.size, settings)
    grid, features = extract_patch_grid(rgb, settings, example.frame.opaque)
    if example.labels is None:
        is_unmasked = grid.compute_coverage(detect_masked_pixels(example.frame.rgb)) == 0
        pure_by_element = [is_unmasked & (photo.element == element) for element in ELEMENTS]
    else:
        pure_by_element = find_pure_patches(example.labels, grid)
    rng = np.random.default_rng(int(features[..., 1].sum() * 1000))  # independent of the order of the photos
    indices_by_element = [rng.permutation(np.flatnonzero(is_pure))[:max_count] for is_pure in pure_by_element]
    if image_directory:
        for element, indices in zip(ELEMENTS, indices_by_element, strict=True):
            stem = sample.image.stem
            if not photo.element:
                stem = f"{sample.light}-{element}-{sample.dataset}_{stem.replace('-', '_')}"
            for index in indices:
                _write_patch_image(image_directory / sample.split / f"{stem}-{index}.png", rgb, grid, index)
    classes = np.repeat(get_class_indices(sample.light), [len(indices) for indices in indices_by_element])
    return features.reshape(-1, features.shape[2])[np.concatenate(indices_by_element)], classes


def _write_patch_image(path: Path, rgb: RGB, grid: PatchGrid, index: int) -> None:
    def is_patch_image(existing_path: Path) -> bool:
        with open_image(existing_path) as image:  # releases up to 0.4.0 wrote no signature
            return image.info.get("Software") == _PATCH_IMAGE_SIGNATURE or np.array_equal(np.asarray(image), patch)

    row, column = divmod(index, len(grid.lefts))
    top, left = grid.tops[row], grid.lefts[column]
    patch = rgb[top : top + grid.patch_size, left : left + grid.patch_size]
    check_replaceable(path, is_patch_image, InputError)
    with atomic_write_path(path) as temporary_path:
        Image.fromarray(patch).save(temporary_path, pnginfo=build_png_signature(_PATCH_IMAGE_SIGNATURE))
