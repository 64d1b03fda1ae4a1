"""Positive pairs for contrastive training: two views of one sky. Hue is not augmented, since it carries the class."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from skygauge.augmentation.ground_swap import is_valid_ground_source, swap_ground
from skygauge.augmentation.transforms import jitter_colors, sample_affine_transform, warp_image
from skygauge.camera.descriptor import build_descriptor_input
from skygauge.camera.segmentation import segment_images
from skygauge.camera.visibility import has_sky
from skygauge.core.arrays import RGB, Array, BoolMap, get_image_size
from skygauge.core.errors import InputError
from skygauge.core.parallel import map_in_threads
from skygauge.core.progress import track_progress
from skygauge.core.record import CONDITIONS
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import Example, get_known_condition, get_sky_mask, read_example
from skygauge.media.resize import resize_mask
from skygauge.models.loading import Model
from skygauge.training.recipes import Recipe

UNKNOWN_CLASS = -1
PUBLISHED_CROP_SIZE = 640, 360
POOLING_STRIDE = 4  # a third less time per frame than a stride of 2
MAX_GROUND_SOURCES = 300
GROUND_SWAPS_PER_IMAGE = 2
MAX_CACHED_CROPS = 4000
COLOR_JITTER_STRENGTH = 0.2
MAX_CROP_ZOOM, MAX_FRAME_ZOOM = 1.5, 1.15


@dataclass(frozen=True, kw_only=True)
class ViewDataset:
    """The descriptor network's inputs for the rows that show sky.

    Attributes
    ----------
    splits : ndarray of str, shape (n,)
    classes : ndarray of int, shape (n,)
        Indices into `CONDITIONS`, or `UNKNOWN_CLASS`.
    get_view : callable
        Returns the input of a row without augmentation, as in inference.
    sample_views : callable
        Returns two augmented inputs of a row, given a random generator.
    settings : dict
        The card's `settings["descriptor"]` that reproduce `get_view`.
    """

    splits: Array
    classes: Array
    get_view: Callable[[int], Array]
    sample_views: Callable[[int, Generator], tuple[Array, Array]]
    settings: dict[str, Any]

    def get_rows(self, split: str) -> list[int]:
        """Return the indices of the rows in `split`."""
        return [index for index, row_split in enumerate(self.splits) if row_split == split]

    def sample_pair(self, row: int, rng: Generator) -> tuple[Array, Array, int]:
        """Return two augmented inputs of `row`, and its class."""
        return *self.sample_views(row, rng), int(self.classes[row])


class _View(NamedTuple):
    network_input: Array
    sky: BoolMap


class _PooledRow(NamedTuple):
    split: str
    class_index: int
    views: Array  # (views, features); the first is not augmented


def get_class_index(example: Example) -> int:
    """Return the index into `CONDITIONS` of a row's known condition, or `UNKNOWN_CLASS`."""
    indices: dict[str, int] = {condition: index for index, condition in enumerate(CONDITIONS)}
    return indices.get(get_known_condition(example), UNKNOWN_CLASS)


def generate_ground_sources(samples: Sequence[Sample], pixels: int) -> Iterator[tuple[RGB, BoolMap]]:
    """Yield the image, at about `pixels`, and the sky mask of each labelled row that suits `swap_ground`."""
    for sample in (sample for sample in samples if sample.label):
        example = read_example(sample, pixels=pixels)
        if example.labels is not None and is_valid_ground_source(sky := get_sky_mask(example.labels)):
            yield example.frame.rgb, sky


def build_crop_views(model: Model, samples: Sequence[Sample], recipe: Recipe) -> ViewDataset:
    """Return inpainted sky crops of `recipe.pixels` pixels, as published. A row's own sky mask takes precedence."""
    scale = np.sqrt(recipe.pixels / np.prod(PUBLISHED_CROP_SIZE))
    settings = {"crop": [round(side * scale) for side in PUBLISHED_CROP_SIZE]}

    @lru_cache(maxsize=MAX_CACHED_CROPS)
    def read_crop(sample: Sample) -> tuple[Array, int] | None:
        example = read_example(sample, pixels=model.card.input["pixels"])
        view = _compute_example_view(model, settings, example)
        return None if view is None else (view.network_input, get_class_index(example))

    crops = track_progress(map_in_threads(read_crop, samples), "Cropping skies", len(samples))
    rows = [(sample, crop[1]) for sample, crop in zip(samples, crops, strict=True) if crop]

    def get_view(row: int) -> Array:
        crop = read_crop(rows[row][0])
        assert crop is not None
        return crop[0]

    return ViewDataset(
        splits=np.array([sample.split for sample, _ in rows]),
        classes=np.array([class_index for _, class_index in rows]),
        get_view=get_view,
        sample_views=lambda row, rng: _sample_crop_pair(get_view(row), rng),
        settings=settings,
    )


def build_pooled_views(model: Model, samples: Sequence[Sample], recipe: Recipe) -> ViewDataset:
    """Return the pooled features of each row: unchanged, augmented, and with its ground replaced by other rows'."""
    settings = {"stride": POOLING_STRIDE}
    pixels = model.card.input["pixels"]
    order = np.random.default_rng(recipe.seed).permutation(len(samples))
    train_samples = [samples[index] for index in order if samples[index].split == "train"]
    ground_sources = list(islice(generate_ground_sources(train_samples, pixels), MAX_GROUND_SOURCES))

    def pool_row(index: int) -> _PooledRow | None:
        example = read_example(samples[index], pixels=pixels)
        if (original := _compute_view(model, settings, example.frame.rgb)) is None:
            return None
        views = [original]
        if example.sample.split != "test":
            rng = np.random.default_rng([recipe.seed, index])
            images = _augment_frame(example.frame.rgb, original.sky, ground_sources, rng)
            views += filter(None, (_compute_view(model, settings, image) for image in images))
        inputs = np.stack([view.network_input for view in views])
        return _PooledRow(example.sample.split, get_class_index(example), inputs)

    results = track_progress(map_in_threads(pool_row, range(len(samples))), "Pooling features", len(samples))
    rows = [row for row in results if row]

    def sample_views(row: int, rng: Generator) -> tuple[Array, Array]:
        order = rng.permutation(len(rows[row].views))
        return rows[row].views[order[0]], rows[row].views[order[-1]]

    return ViewDataset(
        splits=np.array([row.split for row in rows]),
        classes=np.array([row.class_index for row in rows]),
        get_view=lambda row: rows[row].views[0],
        sample_views=sample_views,
        settings=settings,
    )


def generate_example_pairs(
    model: Model, samples: Sequence[Sample], *, count: int = 4, seed: int = 0
) -> list[dict[str, RGB]]:
    """Return the stages of the published pair generation for random rows, as in Figure 1 of the daylit-sky study.

    Parameters
    ----------
    model : Model
        The sky model that segments rows without a label file.
    samples : sequence of Sample
    count : int, default 4
        The maximum number of rows. Rows without sky are skipped.
    seed : int, default 0

    Returns
    -------
    list of dict of str to ndarray
        For each row: the original, the inpainted crop and the two augmented views, by title.

    Raises
    ------
    InputError
        If a row is unreadable, or no row shows sky.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for index in rng.permutation(len(samples)):
        example = read_example(samples[index], pixels=model.card.input["pixels"])
        if view := _compute_example_view(model, {"crop": PUBLISHED_CROP_SIZE}, example):
            crop = view.network_input
            first, second = _sample_crop_pair(crop, rng)
            rows.append({"Original": example.frame.rgb, "Cropped, inpainted": crop, "View 1": first, "View 2": second})
        if len(rows) == count:
            break
    if not rows:
        raise InputError(f"None of the {len(samples)} rows shows sky.")
    return rows


def _compute_view(model: Model, settings: Mapping[str, Any], rgb: RGB, sky: BoolMap | None = None) -> _View | None:
    """Return the descriptor's input and the sky mask, which is predicted unless given; None if there is no sky."""
    [maps] = segment_images(model, [rgb])
    if sky is None and not has_sky(maps.sky):
        return None
    sky = maps.sky > 0 if sky is None else resize_mask(sky, get_image_size(maps.sky))
    return _View(build_descriptor_input(settings, rgb, maps, sky), sky) if sky.any() else None


def _compute_example_view(model: Model, settings: Mapping[str, Any], example: Example) -> _View | None:
    sky = None if example.labels is None else get_sky_mask(example.labels)
    return _compute_view(model, settings, example.frame.rgb, sky)


def _augment_image(rgb: RGB, rng: Generator, max_zoom: float) -> RGB:
    size = get_image_size(rgb)
    transform = sample_affine_transform(size, size, rng, zoom=rng.uniform(1, max_zoom))
    return jitter_colors(warp_image(rgb, transform, size), rng, COLOR_JITTER_STRENGTH)


def _sample_crop_pair(crop: RGB, rng: Generator) -> tuple[RGB, RGB]:
    return _augment_image(crop, rng, MAX_CROP_ZOOM), _augment_image(crop, rng, MAX_CROP_ZOOM)


def _augment_frame(rgb: RGB, sky: BoolMap, ground_sources: Sequence[tuple[RGB, BoolMap]], rng: Generator) -> list[RGB]:
    """Return an augmented copy of a frame, and copies with other ground."""
    images = [_augment_image(rgb, rng, MAX_FRAME_ZOOM)]
    if ground_sources and sky[0].mean() > 0.3:  # excludes fisheye frames, whose top row is not sky
        has_ground = sky.mean() < 0.95
        swap_count = GROUND_SWAPS_PER_IMAGE if has_ground else int(rng.random() < 0.3)
        for index in rng.integers(len(ground_sources), size=swap_count):
            images.append(swap_ground(rgb, sky, *ground_sources[index]))
    return images
