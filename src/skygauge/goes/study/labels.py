"""The class of a patch, and the split of a scene."""

from collections.abc import Sequence

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import UsageError
from skygauge.core.splits import split_groups
from skygauge.goes.study.matching import Match

CLASS_NAMES = {"cloud": ("clear", "cloud"), "storm": ("clear", "cloud", "thunderstorm", "tropical cyclone")}
CLEAR_MAX, CLOUD_MIN = 0.3, 0.7  # the clean rule drops the cloud fractions between these
SPLIT_FRACTIONS = {"train": 0.6, "val": 0.15, "test": 0.25}  # a quarter for test, then a fifth of the rest
# The part of a scene id, such as G19-C-20250601T180117, that never straddles two splits.
_GROUP_SLICES = {"scene": slice(None), "day": slice(-15, -7), "month": slice(-15, -9), "satellite": slice(3)}


def compute_labels(table: Array, classes: str = "cloud") -> Array:
    """Return each patch's index into `CLASS_NAMES[classes]`. A patch that is less than half cloud is clear."""
    cloud_class = np.select([table["cyclone"], table["lightning"]], [3, 2], 1) if classes == "storm" else 1
    return np.where(table["cloud_fraction"] >= 0.5, cloud_class, 0)


def is_clean(table: Array) -> Array:
    """Return which patches the clean rule keeps."""
    return (table["cloud_fraction"] <= np.float32(CLEAR_MAX)) | (table["cloud_fraction"] >= np.float32(CLOUD_MIN))


def split_matches(matches: Sequence[Match], split_by: str) -> dict[str, list[Match]]:
    """Return the matches of "train", "val" and "test", with no scene, day, month or satellite in two splits.

    With only two groups, one is the test split, and some scenes of the other are the validation split.
    """
    if split_by not in _GROUP_SLICES:
        raise UsageError(f"split_by must be one of {', '.join(_GROUP_SLICES)}, got {split_by!r}.")
    group_by_scene = {match.scene_id: match.scene_id[_GROUP_SLICES[split_by]] for match in matches}
    group_count = len(set(group_by_scene.values()))
    if group_count < 2 or len(matches) < 3:
        raise UsageError(
            f"Training needs at least 3 scenes of at least 2 {split_by}s, got {len(matches)} of {group_count}."
        )
    fractions = {"train": 0.75, "test": 0.25} if group_count == 2 else SPLIT_FRACTIONS
    split_by_group = split_groups(group_by_scene.values(), fractions)
    split_by_scene = {scene_id: split_by_group[group] for scene_id, group in group_by_scene.items()}
    if group_count == 2:
        training_scenes = [scene_id for scene_id, split in split_by_scene.items() if split == "train"]
        split_by_scene |= split_groups(training_scenes, {"train": 0.8, "val": 0.2})
    return {split: [match for match in matches if split_by_scene[match.scene_id] == split] for split in SPLIT_FRACTIONS}
