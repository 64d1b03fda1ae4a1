"""A table of labelled patches, and its file format."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError, UsageError, check_format_version, format_exception_message
from skygauge.core.files import atomic_write_path, check_replaceable
from skygauge.patches.grid import PatchSettings

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Patches:
    """Labelled patches, one per row of each array.

    Attributes
    ----------
    features : ndarray of float32, shape (n, features)
    classes : ndarray of int, shape (n,)
        Indices into `CLASSES`.
    groups : ndarray of int, shape (n,)
        The source photo's index. Cross-validation keeps each group in one fold.
    splits, datasets : ndarray of str, shape (n,)
    settings : PatchSettings
    """

    features: Array
    classes: Array
    groups: Array
    splits: Array
    datasets: Array
    settings: PatchSettings

    def select_rows(self, rows: Array) -> Patches:
        """Return the patches at `rows`, which is a boolean mask or an index array."""
        return Patches(
            features=self.features[rows],
            classes=self.classes[rows],
            groups=self.groups[rows],
            splits=self.splits[rows],
            datasets=self.datasets[rows],
            settings=self.settings,
        )

    def save(self, path: Path) -> None:
        """Write a NumPy archive without pickles. Raises `UsageError` as `check_patches_path` does."""
        check_patches_path(path)
        with atomic_write_path(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(  # the keywords are part of the file format
                file,
                header=json.dumps({"format_version": FORMAT_VERSION, "settings": self.settings.to_json()}),
                features=self.features,
                classes=self.classes,
                photos=self.groups,
                splits=self.splits,
                datasets=self.datasets,
            )


def load_patches(path: Path) -> Patches:
    """Read a file that `Patches.save` wrote. Raises `InputError` for any other file, or a later format version."""
    try:
        with np.load(path) as arrays:
            header = json.loads(str(arrays["header"]))
            check_format_version(path, header["format_version"], FORMAT_VERSION, InputError)
            return Patches(
                features=arrays["features"],
                classes=arrays["classes"],
                groups=arrays["photos"],
                splits=arrays["splits"],
                datasets=arrays["datasets"],
                settings=PatchSettings.from_json(header["settings"]),
            )
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a file from `skygauge patches cut`: {format_exception_message(error)}"
        ) from error


def check_patches_path(path: Path) -> None:
    """Raise `UsageError` unless `path` ends in .npz and is either absent, empty or a file of patches."""
    if path.suffix.casefold() != ".npz":
        raise UsageError(f"The patch file must end in .npz, got {path}.")
    check_replaceable(path, _is_patches_file, UsageError)


def _is_patches_file(path: Path) -> bool:
    try:
        load_patches(path)
    except InputError:
        return False
    return True
