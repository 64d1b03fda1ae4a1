"""Deterministic pseudo-random assignment of whole groups to train, val and test."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping

SPLITS = ("train", "val", "test")
DEFAULT_FRACTIONS = {"train": 0.6, "val": 0.2, "test": 0.2}


def split_groups(
    groups: Iterable[str], fractions: Mapping[str, float] = DEFAULT_FRACTIONS, *, seed: int = 0
) -> dict[str, str]:
    """Return each group's split. `groups` has one entry per item; `fractions` are fractions of the groups.

    The result does not depend on the order of the items. Every split gets a group if there are enough,
    the earlier splits first.
    """
    order = sorted(set(groups), key=lambda group: hashlib.sha256(f"{seed}:{group}".encode()).digest())
    names = list(fractions)
    splits = names[: len(order)]
    counts = Counter(splits)
    for _ in order[len(splits) :]:
        split = max(names, key=lambda name: fractions[name] * len(order) - counts[name])
        counts[split] += 1
        splits.append(split)
    return dict(zip(order, splits, strict=True))
