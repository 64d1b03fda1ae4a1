"""Labelled GOES patches on disk. A scene's pixels are stored once, and each patch configuration adds a small table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import UsageError
from skygauge.core.files import atomic_write_path
from skygauge.core.tables import write_table
from skygauge.goes.grid import compute_distance_km, is_night
from skygauge.goes.scenes import INVALID
from skygauge.goes.study.defaults import DEFAULT_MIN_VALID, DEFAULT_PATCH_SIZE, DEFAULT_STRIDE
from skygauge.goes.study.labels import CLASS_NAMES, compute_labels, is_clean
from skygauge.goes.study.matching import Match, find_flash_pixels, read_pair
from skygauge.goes.windows import STATISTICS, compute_window_statistics, count_window_pixels

CYCLONE_RADIUS_KM = 300.0  # the cloud shield of a hurricane of ordinary size
TABLE_DTYPE = np.dtype(
    [
        ("row", "i4"),  # the row and the column count strides
        ("column", "i4"),
        ("statistics", "f4", len(STATISTICS)),
        ("cloud_fraction", "f4"),
        ("night", "?"),
        ("lightning", "?"),
        ("cyclone", "?"),
    ]
)
_STEPS_PER_K = 100


@dataclass(frozen=True)
class PatchConfig:
    """The patch size and stride in pixels, and the fraction of a patch that must be valid in imagery and mask."""

    size: int = DEFAULT_PATCH_SIZE
    stride: int = DEFAULT_STRIDE
    min_valid: float = DEFAULT_MIN_VALID

    def __post_init__(self) -> None:
        if self.size < 24:
            raise UsageError(f"size must be at least 24, got {self.size}.")
        if self.stride < 8 or self.stride % 8:
            raise UsageError(f"stride must be a positive multiple of 8, got {self.stride}.")
        if not 0 < self.min_valid <= 1:
            raise UsageError(f"min_valid must be in (0, 1], got {self.min_valid}.")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the keys of a model card's `input`."""
        return {"size": self.size, "stride": self.stride, "min_valid": self.min_valid}

    def get_table_path(self, directory: Path, match: Match) -> Path:
        """Return the file of a scene's patch table in a study's directory."""
        return directory / "patches" / f"{self.size}-{self.stride}-{self.min_valid:g}" / _get_file_name(match)

    def read_table(self, directory: Path, match: Match) -> Array:
        """Return a scene's patches as an array of `TABLE_DTYPE`."""
        return np.asarray(np.load(self.get_table_path(directory, match)))


@dataclass(frozen=True)
class PatchList:
    """Patches of several scenes. For each: its scene's index in `matches`, its table row and its class."""

    matches: Sequence[Match]
    scene_indices: Array
    table: Array
    labels: Array


def _get_file_name(match: Match) -> str:
    return f"{match.scene_id}-{match.fingerprint}.npy"


def _save_array(path: Path, values: Array) -> None:
    with atomic_write_path(path) as partial:
        np.save(partial, values)


def extract_patches(directory: Path, match: Match, config: PatchConfig) -> None:
    """Write a scene's pixels and its patch table."""
    scene, target = read_pair(match.imagery_path, match.mask_path)
    size, stride = config.size, config.stride
    time = datetime.fromisoformat(match.time)
    statistics = compute_window_statistics(scene.values, size, stride)
    labelled_counts = count_window_pixels(target.values != INVALID, size, stride)
    cloud_counts = count_window_pixels(target.values == 1, size, stride)
    rows, columns = np.nonzero(np.minimum(statistics[..., -1], labelled_counts / size**2) >= config.min_valid)
    has_flash = np.zeros(scene.grid.shape, bool)
    has_flash[tuple(find_flash_pixels(match.lightning_paths, scene.grid, time).T)] = True
    latitude, longitude = scene.grid.places(rows * stride + (size - 1) / 2, columns * stride + (size - 1) / 2)
    table = np.zeros(len(rows), TABLE_DTYPE)
    table["row"] = rows
    table["column"] = columns
    table["statistics"] = statistics[rows, columns]
    table["cloud_fraction"] = cloud_counts[rows, columns] / labelled_counts[rows, columns]
    table["night"] = is_night(latitude, longitude, time)
    table["lightning"] = count_window_pixels(has_flash, size, stride)[rows, columns] > 0
    for storm in match.storms:
        distances_km = compute_distance_km(latitude, longitude, (storm["latitude"], storm["longitude"]))
        table["cyclone"] |= distances_km <= CYCLONE_RADIUS_KM
    pixels_path = directory / "scenes" / _get_file_name(match)
    if not pixels_path.exists():
        steps = np.nan_to_num(scene.values * _STEPS_PER_K + 0.5).clip(0, 65535).astype(np.uint16)
        _save_array(pixels_path, np.stack([steps, target.values.astype(np.uint16)]))
    _save_array(config.get_table_path(directory, match), table)


def read_pixels(directory: Path, match: Match, window: tuple[slice, slice] = np.s_[:, :]) -> tuple[Array, Array]:
    """Return the temperature in kelvin and the mask of a window of a scene, reading only that window."""
    stored = np.load(directory / "scenes" / _get_file_name(match), mmap_mode="r")
    steps, mask = np.array(stored[:, *window])
    return np.where(steps > 0, steps / np.float32(_STEPS_PER_K), np.float32(np.nan)), mask.astype(np.uint8)


def count_patches(directory: Path, matches: Sequence[Match], config: PatchConfig, classes: str) -> list[dict[str, Any]]:
    """Return the patch count of each class, under the "half" and under the "clean" label rule."""
    names = CLASS_NAMES[classes]
    counts = {rule: np.zeros(len(names), int) for rule in ("half", "clean")}
    for match in matches:
        table = config.read_table(directory, match)
        labels = compute_labels(table, classes)
        counts["half"] += np.bincount(labels, minlength=len(names))
        counts["clean"] += np.bincount(labels[is_clean(table)], minlength=len(names))
    return [
        {
            "rule": rule,
            **dict(zip(names, row.tolist(), strict=True)),
            "ambiguous": int(counts["half"].sum() - row.sum()),
        }
        for rule, row in counts.items()
    ]


def write_patch_table(path: Path, directory: Path, matches: Sequence[Match], config: PatchConfig, classes: str) -> None:
    """Write one CSV row per patch. `clean_label` is empty where the clean rule drops the patch."""

    def generate_rows(match: Match) -> Iterator[dict[str, Any]]:
        table = config.read_table(directory, match)
        for patch, label, is_kept in zip(table, compute_labels(table, classes), is_clean(table), strict=True):
            yield {
                "scene": match.scene_id,
                "top": patch["row"] * config.stride,
                "left": patch["column"] * config.stride,
                **dict(zip(STATISTICS, patch["statistics"], strict=True)),
                "cloud_fraction": patch["cloud_fraction"],
                "night": patch["night"],
                "label": CLASS_NAMES[classes][label],
                "clean_label": CLASS_NAMES[classes][label] if is_kept else None,
            }

    columns = ("scene", "top", "left", *STATISTICS, "cloud_fraction", "night", "label", "clean_label")
    write_table(path, columns, (row for match in matches for row in generate_rows(match)))
