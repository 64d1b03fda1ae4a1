"""The training rows in memory, indexed by the purposes that each can serve."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation.fisheye_labels import complete_fisheye_target, has_unlabelled_rim
from skygauge.augmentation.matting import estimate_matte
from skygauge.augmentation.targets import SKY, SKY_WEIGHT
from skygauge.core.arrays import RGB, Array, FloatMap
from skygauge.core.progress import track_progress
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import Example, read_example
from skygauge.media.resize import compute_reduced_size, resize_image

MEMORY_BUDGET = 8 << 30  # bytes; further rows are decoded on each use
MIN_FISHEYE_ROWS = 20  # fewer frames do not determine a camera's image circle
MODEL_LABEL_WEIGHT = 0.7


@dataclass(frozen=True)
class TrainingSample:
    """An image with its target (see `augmentation.targets`) and its image-level labels."""

    rgb: RGB
    target: Array
    light: str = ""
    condition: str = ""
    # A crop invalidates these labels, so only `sampling.draw_sample` sets them, on its result.
    oktas: int | None = None
    genus: str = ""
    is_unusable: bool = False

    @cached_property
    def sky_row_count(self) -> int:
        """The number of rows at the top that contain only sky."""
        is_all_sky = self.target[..., SKY].mean(axis=1) > 250
        return len(is_all_sky) if is_all_sky.all() else int(np.argmin(is_all_sky))

    @cached_property
    def first_ground_row(self) -> int:
        """The first row from which on there is no sky."""
        mixed_rows = np.flatnonzero((self.target[..., SKY_WEIGHT] - self.target[..., SKY]).mean(axis=1) < 240)
        sky_rows = np.flatnonzero(self.target[..., SKY].max(axis=1) > 127)
        return int(max([-1, *sky_rows[-1:], *mixed_rows[:1]])) + 1

    @cached_property
    def matte(self) -> tuple[Array, RGB]:
        """The result of `estimate_matte`."""
        return estimate_matte(self.rgb, self.target[..., SKY])


class SamplePool:
    """Weighted random access to rows, by purpose.

    Parameters
    ----------
    rows : sequence of Sample
    pixels : int
        Larger images are reduced to this area.
    create_target : callable
        Returns the target of an `Example`.
    dataset_weights : mapping of str to float, optional
        Factors on the sampling probability, by data set name.
    """

    def __init__(
        self,
        rows: Sequence[Sample],
        pixels: int,
        create_target: Callable[[Example], Array],
        dataset_weights: Mapping[str, float] | None = None,
    ) -> None:
        self._rows = rows
        self._pixels = pixels
        self._create_target = create_target
        self._dataset_weights = dataset_weights or {}
        self._cache: dict[int, TrainingSample] = {}
        indices_by_purpose = defaultdict(list)
        fisheye_weights = defaultdict(list)
        byte_count = 0
        for index, row in enumerate(track_progress(rows, "Loading")):
            sample = self._read_sample(row)
            for purpose in _list_purposes(sample, row):
                indices_by_purpose[purpose].append(index)
            if has_unlabelled_rim(sample.target):
                fisheye_weights[row.dataset].append(resize_image(sample.target[..., SKY_WEIGHT], (128, 128)))
            byte_count += sample.rgb.nbytes + sample.target.nbytes
            if byte_count < MEMORY_BUDGET:
                self._cache[index] = sample
        self._label_frequencies: dict[str, FloatMap] = {
            dataset: np.asarray(np.mean(weights, axis=0, dtype=np.float32) / 255)
            for dataset, weights in fisheye_weights.items()
            if len(weights) >= MIN_FISHEYE_ROWS
        }
        self._cache = {index: self._complete_labels(sample, rows[index]) for index, sample in self._cache.items()}
        self._distributions = {
            purpose: (indices, np.cumsum(self._compute_weights(purpose, [rows[index] for index in indices])))
            for purpose, indices in indices_by_purpose.items()
        }

    def has(self, purpose: str) -> bool:
        """Return whether any row serves `purpose`."""
        return purpose in self._distributions

    def pick(self, purpose: str, rng: Generator) -> TrainingSample:
        """Return the sample of a random row that serves `purpose`."""
        return self.pick_with_row(purpose, rng)[0]

    def pick_with_row(self, purpose: str, rng: Generator) -> tuple[TrainingSample, Sample]:
        """Return the sample of a random row that serves `purpose`, and that row."""
        indices, cumulative_weights = self._distributions[purpose]
        index = indices[int(np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1]))]
        row = self._rows[index]
        return self._cache.get(index) or self._complete_labels(self._read_sample(row), row), row

    def _compute_weights(self, purpose: str, rows: Sequence[Sample]) -> list[float]:
        """Return sampling weights that grow less than in proportion to the size of a data set or a camera."""
        dataset_sizes = Counter(row.dataset for row in rows)
        camera_sizes = Counter(row.camera for row in rows)

        def compute_weight(row: Sample) -> float:
            camera_ratio = 20 / camera_sizes[row.camera] if row.camera else 1.0
            match purpose:
                case "genus":
                    return 1.0
                case "camera":  # real nights are rare
                    return float(camera_ratio**0.7) * (3 if row.light == "night" else 1)
                case "oktas":
                    return float(camera_ratio**0.6) * (2 if row.light == "night" else 1) if row.camera else 0.4
            weight = float((camera_ratio / dataset_sizes[row.dataset]) ** 0.4)
            weight *= self._dataset_weights.get(row.dataset, 1.0)
            return weight * MODEL_LABEL_WEIGHT if row.labelled_by == "model" else weight

        return [compute_weight(row) for row in rows]

    def _read_sample(self, row: Sample) -> TrainingSample:
        example = read_example(row, pixels=self._pixels)
        size = compute_reduced_size(example.frame.size, self._pixels)
        target = resize_image(self._create_target(example), size)
        return TrainingSample(resize_image(example.frame.rgb, size), target, row.light, row.condition)

    def _complete_labels(self, sample: TrainingSample, row: Sample) -> TrainingSample:
        if row.dataset not in self._label_frequencies or not has_unlabelled_rim(sample.target):
            return sample
        frequency = self._label_frequencies[row.dataset]
        return replace(sample, target=complete_fisheye_target(sample.rgb, sample.target, frequency))


def _list_purposes(sample: TrainingSample, row: Sample) -> list[str]:
    """Return the purposes that a row serves, from its labels."""
    sky, labelled, cloud, cloud_labelled = sample.target.mean(axis=(0, 1)) / 255
    if labelled == 0:
        return ["genus"] if row.genus else []
    if row.lens == "fisheye" or has_unlabelled_rim(sample.target):
        return ["all", "fisheye"]
    height = len(sample.target)
    has_cloud_labels = cloud_labelled > 0.9 * sky > 0
    is_clear = has_cloud_labels and cloud < 0.01 * cloud_labelled
    is_overcast = has_cloud_labels and cloud > 0.99 * cloud_labelled
    has_sky_band = has_cloud_labels and sample.sky_row_count > 0.35 * height
    has_low_clouds = has_sky_band and not is_clear and not is_overcast and sky < 0.98  # seen from the side
    may_be_fog = bool(row.camera) and row.oktas is None  # fog hides the skyline of a fixed camera's mask
    conditions = {
        "all": True,
        "patch": sky > 0.995,
        "indoors": sky < 0.001,
        "scene": 0.001 <= sky <= 0.995,
        "skyline": 0.1 < sky < 0.85 and labelled > 0.95 and sample.light != "night" and not may_be_fog,
        "walls": sky < 0.001 and height > 1 and _compute_textureless_fraction(sample.rgb[: height // 2]) > 0.18,
        "little sky": 0.005 < sky < 0.3 and labelled > 0.95,
        "ground": sample.first_ground_row < 0.65 * height,
        "clear frame": is_clear,
        "overcast frame": is_overcast,
        "sky": has_sky_band,
        "clear": has_sky_band and is_clear,
        "overcast": has_sky_band and is_overcast,
        "low dusk": has_low_clouds and sample.light == "twilight",
        "low sky": has_low_clouds and sample.light != "twilight",
        "camera": row.camera,
        "oktas": row.oktas is not None and sky > 0.02,
        "genus": row.genus,
    }
    return [purpose for purpose, holds in conditions.items() if holds]


def _compute_textureless_fraction(rgb: RGB) -> float:
    """Return the fraction of the pixels that are bright and have a low gradient."""
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    gradient = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return float(((gradient < 12) & (gray > 70)).mean())
