"""Reading and validation of the images and label maps of a data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skygauge.camera.cover import classify_condition, compute_cloud_cover
from skygauge.core.arrays import (
    CLEAR,
    CLOUD,
    NOT_SKY,
    THIN_CLOUD,
    UNLABELLED,
    UNSPECIFIED_SKY,
    Array,
    BoolMap,
    LabelMap,
    get_image_size,
)
from skygauge.core.errors import InputError
from skygauge.core.progress import track_progress
from skygauge.datasets.index import Sample
from skygauge.media.frame import Frame
from skygauge.media.photos import open_image, read_photo

LABEL_VALUES = (NOT_SKY, CLEAR, CLOUD, THIN_CLOUD, UNSPECIFIED_SKY, UNLABELLED)
MAX_ERROR_MESSAGES_SHOWN = 10
# 1 and 7 oktas span the default cuts of 0.1 and 0.9, so they imply no condition.
_CONDITION_BY_OKTAS: dict[int | None, str] = {0: "clear", 8: "overcast", **dict.fromkeys((2, 3, 4, 5, 6), "partial")}


@dataclass(frozen=True)
class Example:
    """A row with its files decoded. The maps have the frame's source size."""

    sample: Sample
    frame: Frame
    labels: LabelMap | None
    opacity: Array | None  # uint8, from the soft label: 255 is opaque cloud


def read_example(sample: Sample, *, pixels: int | None = None) -> Example:
    """Decode the files of a row.

    Parameters
    ----------
    sample : Sample
    pixels : int, optional
        The least pixel count to decode the image at. By default it is decoded at full size.

    Raises
    ------
    InputError
        If a file is unreadable, or a label map has the wrong size or an unknown value. The message names the row.
    """
    path = sample.image
    try:
        frame = read_photo(path, pixels=pixels)
        labels = opacity = None
        if sample.label:
            path = sample.label
            labels = _read_map(path, frame, is_label_map=True)
        if sample.soft_label:
            path = sample.soft_label
            opacity = _read_map(path, frame, is_label_map=False)
    except InputError as error:
        raise InputError(f"{sample.where}: {path}: {error}") from error
    return Example(sample, frame, labels, opacity)


def _read_map(path: Path, frame: Frame, *, is_label_map: bool) -> Array:
    with open_image(path) as image:
        values = np.asarray(image if is_label_map else image.convert("L"))
    if values.ndim == 3:  # a greyscale map that an editor saved as colour
        if values.shape[2] >= 3 and (values[..., :3] != values[..., :1]).any():
            raise InputError("It is a colour image, expected one label value per pixel.")
        values = values[..., 0]
    if get_image_size(values) != frame.size:
        raise InputError("Its size is {}x{}, and its image's is {}x{}.".format(*get_image_size(values), *frame.size))
    if is_label_map and not (is_known := np.isin(values, LABEL_VALUES)).all():
        expected = ", ".join(map(str, LABEL_VALUES))
        raise InputError(f"It has the unknown label value {values[~is_known].min()}, expected one of {expected}.")
    return values.astype(np.uint8)


def check_samples(samples: Sequence[Sample]) -> None:
    """Raise `InputError` if a row has a missing file, a wrong size or an unknown label, or a group is in two splits."""
    messages = []
    first_by_group: dict[tuple[str, str], Sample] = {}
    for sample in track_progress(samples, "Checking"):
        first = first_by_group.setdefault((sample.dataset, sample.group), sample)
        if first.split != sample.split:
            messages.append(f"{sample.where}: the group '{sample.group}' is in both {first.split} and {sample.split}.")
        try:
            read_example(sample, pixels=64 * 64)
        except InputError as error:
            messages.append(str(error))
    if (omitted_count := len(messages) - MAX_ERROR_MESSAGES_SHOWN) > 0:
        messages[MAX_ERROR_MESSAGES_SHOWN:] = [f"... and {omitted_count} more."]
    if messages:
        raise InputError("\n".join(messages))


def compute_label_cover(labels: LabelMap) -> float | None:
    """Return the cloud cover of `labels`, or None unless most of the sky is labelled clear or cloud."""
    has_cloud_label = get_cloud_label_mask(labels)
    if 2 * np.count_nonzero(has_cloud_label) <= np.count_nonzero(get_sky_mask(labels)):
        return None
    return compute_cloud_cover(get_cloud_mask(labels), has_cloud_label)


def get_known_condition(example: Example) -> str:
    """Return a row's condition from its `condition`, else its label map, else its `oktas`. It is empty if unknown."""
    if example.sample.condition:
        return example.sample.condition
    if example.labels is not None and (cover := compute_label_cover(example.labels)) is not None:
        return classify_condition(cover)
    return _CONDITION_BY_OKTAS.get(example.sample.oktas, "")


def get_oktas(sample: Sample) -> int | None:
    """Return a row's `oktas`, or else 0 or 8 for the conditions clear and overcast, or else None."""
    return {"clear": 0, "overcast": 8}.get(sample.condition) if sample.oktas is None else sample.oktas


def get_sky_mask(labels: LabelMap) -> BoolMap:
    """Return the pixels that are labelled as any kind of sky."""
    return (labels != NOT_SKY) & (labels != UNLABELLED)


def get_cloud_mask(labels: LabelMap) -> BoolMap:
    """Return the pixels that are labelled as cloud or thin cloud."""
    return (labels == CLOUD) | (labels == THIN_CLOUD)


def get_cloud_label_mask(labels: LabelMap) -> BoolMap:
    """Return the pixels that are labelled as either clear sky or cloud."""
    return (labels == CLEAR) | get_cloud_mask(labels)
