"""Conversion of descriptors from earlier releases' models into the shipped model's descriptor space.

The images behind stored records may no longer exist, so the conversion is a quadratic regression, which
recipes/fit_migration.py fits.
"""

import json
from dataclasses import replace
from functools import cache

import numpy as np

from skygauge.camera.descriptor import DESCRIPTOR_LENGTH
from skygauge.core.arrays import Array
from skygauge.core.record import Record
from skygauge.models.loading import WEIGHTS_DIRECTORY

MIGRATIONS_PATH = WEIGHTS_DIRECTORY / "migrations.json"
_PAIR_INDICES = np.triu_indices(DESCRIPTOR_LENGTH)


@cache
def _load_migrations() -> dict[str, tuple[Array, str]]:
    """Return the regression weights and the target space, by source space."""
    document = json.loads(MIGRATIONS_PATH.read_bytes())
    return {space: (np.array(entry["weights"]), entry["to"]) for space, entry in document.items()}


def expand_quadratic_features(descriptors: Array) -> Array:
    """Return `descriptors` (n, 16) followed by their 136 pairwise products, as an array (n, 152)."""
    first, second = _PAIR_INDICES
    return np.hstack([descriptors, descriptors[:, first] * descriptors[:, second]])


def migrate_descriptors(descriptors: Array, space: str) -> tuple[Array, str]:
    """Convert descriptors to the shipped model's space, if `space` is that of an earlier release.

    Parameters
    ----------
    descriptors : ndarray, shape (n, 16)
        Unit vectors.
    space : str
        Their descriptor space.

    Returns
    -------
    descriptors : ndarray, shape (n, 16)
        Unit vectors; the input itself if `space` has no migration.
    space : str
        The space of the returned descriptors.
    """
    if space not in _load_migrations():
        return descriptors, space
    weights, target_space = _load_migrations()[space]
    migrated = expand_quadratic_features(descriptors) @ weights
    return migrated / np.linalg.norm(migrated, axis=1, keepdims=True), target_space


def migrate_record(record: Record, space: str | None) -> tuple[Record, str]:
    """Apply `migrate_descriptors` to a record that has a descriptor, and return the record and its space."""
    [descriptor], target_space = migrate_descriptors(np.array([record.descriptor]), str(space))
    if target_space == space:
        return record, target_space
    return replace(record, descriptor=descriptor.tolist()), target_space
