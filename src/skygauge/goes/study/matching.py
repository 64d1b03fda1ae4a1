"""The quality check of a pair, and the lightning and the storms within it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self, TypedDict

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.goes.grid import Grid
from skygauge.goes.scenes import INVALID, Scene, read_cloud_mask, read_temperature
from skygauge.goes.study.catalog import CatalogEntry, Pair
from skygauge.goes.study.glm import FLASH_WINDOW_S, read_flashes
from skygauge.goes.study.ibtracs import Track

MIN_VALID_FRACTION = 0.5  # a complete full disk has 0.78
PLAUSIBLE_RANGE_K = (160.0, 345.0)
_GLM_FILE_DURATION_S = 20
_ATTRIBUTE_BY_KEY = {  # the keys of matches.jsonl and the columns of matches.csv
    "scene": "scene_id",
    "time": "time",
    "imagery": "imagery_path",
    "mask": "mask_path",
    "stamp": "fingerprint",
    "valid_share": "valid_fraction",
    "cloud_fraction": "cloud_fraction",
    "flashes": "flash_count",
    "lightning_files": "lightning_paths",
    "storms": "storms",
}


class StormPosition(TypedDict):
    """A storm within a scene, as it is stored."""

    id: str
    name: str
    latitude: float
    longitude: float


@dataclass(frozen=True, kw_only=True)
class Match:
    """A pair that passed the check, or whose files were only listed by name."""

    scene_id: str
    time: str
    imagery_path: str
    mask_path: str
    fingerprint: str = ""  # changes with any of its inputs
    valid_fraction: float | None = None
    cloud_fraction: float | None = None
    flash_count: int | None = None  # None if no GLM file covers the time
    lightning_paths: list[str] = field(default_factory=list)
    storms: list[StormPosition] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their stored keys."""
        return {key: getattr(self, attribute) for key, attribute in _ATTRIBUTE_BY_KEY.items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        return cls(**{attribute: stored[key] for key, attribute in _ATTRIBUTE_BY_KEY.items()})


def read_pair(imagery_path: str, mask_path: str) -> tuple[Scene, Scene]:
    """Return a pair's temperature and mask, or raise an `InputError` if their grids differ."""
    temperature = read_temperature(imagery_path)
    target = read_cloud_mask(mask_path)
    if difference := temperature.grid.describe_difference(target.grid):
        raise InputError(difference)
    return temperature, target


def select_lightning_files(time: datetime, entries: Sequence[CatalogEntry]) -> list[CatalogEntry]:
    """Return the readable GLM files that overlap `FLASH_WINDOW_S` before and after `time`."""
    return [
        entry
        for entry in entries
        if entry.metadata and entry.metadata.product == "GLM" and entry.stamp and not entry.error
        if -FLASH_WINDOW_S - _GLM_FILE_DURATION_S < (entry.metadata.start - time).total_seconds() < FLASH_WINDOW_S
    ]


def find_flash_pixels(paths: Sequence[str], grid: Grid, time: datetime) -> Array:
    """Return the row and column (flashes, 2) of each flash in `grid` within `FLASH_WINDOW_S` of `time`."""
    parts = [np.zeros((0, 2))]
    for flashes in map(read_flashes, paths):
        is_near = np.abs(flashes.time_s - time.timestamp()) <= FLASH_WINDOW_S
        parts.append(np.column_stack(grid.find_pixels(flashes.latitude[is_near], flashes.longitude[is_near])))
    pixels = np.concatenate(parts)
    return pixels[np.isfinite(pixels[:, 0])].round().astype(int)


def check_pair(pair: Pair, lightning_paths: Sequence[str], tracks: Sequence[Track], fingerprint: str) -> Match:
    """Return the match, or raise an `InputError` that names the failed check."""
    time = pair.metadata.start
    match = Match(
        scene_id=pair.metadata.scene_id, time=time.isoformat(), imagery_path=pair.imagery.path, mask_path=pair.mask.path
    )
    if not pair.imagery.stamp:
        return match
    temperature, target = read_pair(pair.imagery.path, pair.mask.path)
    is_valid = np.isfinite(temperature.values) & (target.values != INVALID)
    if is_valid.mean() < MIN_VALID_FRACTION:
        raise InputError(
            f"Only {is_valid.mean():.0%} of its pixels are valid, expected at least {MIN_VALID_FRACTION:.0%}."
        )
    kelvin = temperature.values[is_valid]
    low_k, high_k = PLAUSIBLE_RANGE_K
    if ((kelvin < low_k) | (kelvin > high_k)).mean() > 0.01 or kelvin.min() == kelvin.max():
        raise InputError(
            f"Its temperatures are {kelvin.min():.0f} to {kelvin.max():.0f} K, "
            f"expected varying values within {low_k:g} to {high_k:g} K."
        )
    storms = [
        StormPosition(
            id=track.storm_id, name=track.name, latitude=round(position[0], 2), longitude=round(position[1], 2)
        )
        for track in tracks
        if (position := track.interpolate_position(time))
        if np.isfinite(temperature.grid.find_pixels(*np.array(position))[0])
    ]
    return replace(
        match,
        fingerprint=fingerprint,
        valid_fraction=round(float(is_valid.mean()), 4),
        cloud_fraction=round(float(target.values[is_valid].mean()), 4),
        flash_count=len(find_flash_pixels(lightning_paths, temperature.grid, time)) if lightning_paths else None,
        lightning_paths=list(lightning_paths),
        storms=storms,
    )
