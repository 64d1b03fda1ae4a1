"""Labelled data sets: a directory with an index.csv. docs/training.md describes the layout."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skygauge.core.errors import InputError, UsageError
from skygauge.core.fingerprints import format_fields
from skygauge.core.record import CONDITIONS, LIGHTS
from skygauge.core.splits import DEFAULT_FRACTIONS, SPLITS, split_groups
from skygauge.core.tables import read_table, write_table
from skygauge.media.discovery import find_media
from skygauge.media.photos import read_capture_time

INDEX_FILE = "index.csv"
COLUMNS = ("image", "label", "soft_label", "group", "light", "condition", "time", "split", "labelled_by")
EXTRA_COLUMNS = ("oktas", "camera", "lens", "genus")  # written only if a row has a value
# The WMO's ten genera, and Ct for a contrail. The order is that of the network's genus logits.
GENERA = ("Ac", "As", "Cb", "Cc", "Ci", "Cs", "Ct", "Cu", "Ns", "Sc", "St")

# For each column with fixed values: the value of each accepted spelling, in lower case.
_VALUES: dict[str, dict[str, str]] = {
    "light": {light: light for light in LIGHTS},
    "condition": {condition: condition for condition in CONDITIONS},
    "split": {split: split for split in SPLITS}
    | {"training": "train", "validation": "val", "valid": "val", "testing": "test"},
    # pandas writes an integer column with empty cells as floats.
    "oktas": {f"{oktas}{suffix}": str(oktas) for oktas in range(9) for suffix in ("", ".0", ",0", "/8")},
    "genus": {genus.casefold(): genus for genus in GENERA},
}
_MISSING_VALUES = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}  # as R, pandas and spreadsheets write them


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One row of an index. A text column that was not given is empty."""

    image: Path
    label: Path | None = None
    soft_label: Path | None = None
    group: str = ""
    light: str = ""
    condition: str = ""
    time: str = ""
    split: str = ""
    labelled_by: str = ""  # "model" if the masks are model-labelled
    oktas: int | None = None  # an image-level label, 0 to 8
    camera: str = ""  # the name of a fixed camera, whose frames share one skyline
    lens: str = ""  # "fisheye" for an all-sky frame
    genus: str = ""  # one of GENERA
    dataset: str = ""
    where: str = ""  # the file and line, for error messages
    split_given: bool = False


def read_dataset(location: Path) -> list[Sample]:
    """Return the rows of a data set, each with a group and a split.

    Parameters
    ----------
    location : Path
        An index file, a directory with an index.csv, or a directory with subdirectories named after conditions.

    Raises
    ------
    InputError
        If `location` is none of these, the index has no rows, or a cell has an invalid value.
    """
    index_path = location / INDEX_FILE if location.is_dir() else location
    if not index_path.is_file():
        if location.is_dir() and (samples := _read_condition_directories(location)):
            return samples
        raise InputError(
            f"{location} is not a data set: it has no {INDEX_FILE}, and no photos in clear/ or overcast/. "
            "For images with masks, use: skygauge data folders"
        )
    name = Path(os.path.abspath(index_path)).parent.name
    samples = [_parse_row(row, index_path, line, name) for line, row in read_table(index_path, ["image"])]
    if not samples:
        raise InputError(f"{index_path} has no rows.")
    return assign_splits(samples)


def read_datasets(locations: Iterable[Path]) -> list[Sample]:
    """Return the rows of several data sets. See `read_dataset`."""
    return [sample for location in locations for sample in read_dataset(location)]


def select_evaluation_rows(samples: Sequence[Sample], splits: Sequence[str] = ()) -> list[Sample]:
    """Return the rows of `splits`. If it is empty: each data set's explicit `test` rows, or else all its rows."""
    if unknown := set(splits) - {*SPLITS, "all"}:
        raise UsageError(f"split must be one of {', '.join(SPLITS)}, all, got '{min(unknown)}'.")
    if splits:
        return [sample for sample in samples if sample.split in splits or "all" in splits]
    datasets_with_test = {sample.dataset for sample in samples if sample.split_given and sample.split == "test"}
    return [sample for sample in samples if sample.split == "test" or sample.dataset not in datasets_with_test]


def _parse_row(row: dict[str, str], index_path: Path, line: int, dataset: str) -> Sample:
    where = f"{index_path}, line {line}"
    cells = {name: row.get(name, "") for name in COLUMNS + EXTRA_COLUMNS}
    cells = {name: "" if text.casefold() in _MISSING_VALUES else text for name, text in cells.items()}
    for name, values in _VALUES.items():
        if cells[name] and cells[name].casefold() not in values:
            expected = ", ".join(dict.fromkeys(values.values()))
            raise InputError(f"{where}: {name} must be empty or one of {expected}, got '{cells[name]}'.")
        cells[name] = values.get(cells[name].casefold(), "")
    if not cells["image"]:
        raise InputError(f"{where}: image is empty.")
    image, label, soft_label = (cells[name].replace("\\", "/") for name in ("image", "label", "soft_label"))
    return Sample(
        image=index_path.parent / image,
        label=index_path.parent / label if label else None,
        soft_label=index_path.parent / soft_label if soft_label else None,
        group=cells["group"] or image,
        light=cells["light"],
        condition=cells["condition"],
        time=cells["time"],
        split=cells["split"],
        labelled_by=cells["labelled_by"].casefold(),
        oktas=int(cells["oktas"]) if cells["oktas"] else None,
        camera=cells["camera"],
        lens=cells["lens"].casefold(),
        genus=cells["genus"],
        dataset=dataset,
        where=where,
        split_given=bool(cells["split"]),
    )


def _read_condition_directories(directory: Path) -> list[Sample]:
    """Return rows for the photos in subdirectories that are named after a condition."""
    samples = []
    for subdirectory in sorted(directory.iterdir()):
        if subdirectory.is_dir() and (condition := subdirectory.name.casefold()) in CONDITIONS:
            paths = [Path(media.path) for media in find_media([subdirectory]) if not media.is_video]
            rows = [create_photo_sample(path, directory) for path in paths]
            # Each condition is split separately, so that the train split has all of them.
            rows = [replace(row, condition=condition, group=f"{row.group} {condition}") for row in rows]
            samples += assign_splits(rows, {"train": 0.8, "val": 0.2})
    return samples


def create_photo_sample(image: Path, directory: Path) -> Sample:
    """Return a row for a photo under `directory` that no index lists. Photos of one day form a group."""
    time = read_capture_time(image)
    return Sample(
        image=image,
        group=time.date().isoformat() if time else image.as_posix(),
        time=time.isoformat() if time else "",
        dataset=Path(os.path.abspath(directory)).name,
        where=str(directory),
    )


def assign_splits(samples: Sequence[Sample], fractions: Mapping[str, float] = DEFAULT_FRACTIONS) -> list[Sample]:
    """Give each row without a split that of its group. Groups without one are split by `fractions`, seeded."""
    given = {sample.group: sample.split for sample in samples if sample.split}
    splits = split_groups((sample.group for sample in samples if sample.group not in given), fractions) | given
    return [replace(sample, split=sample.split or splits[sample.group]) for sample in samples]


def write_dataset(directory: Path, samples: Iterable[Sample]) -> None:
    """Write the index of `samples`. Paths inside `directory` are relative, so that it can be moved."""
    root = Path(os.path.abspath(directory))

    def format_cell(value: object) -> str | None:
        if isinstance(value, Path):
            path = Path(os.path.abspath(value))
            return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        return None if value in (None, "") else str(value)

    rows = [{name: format_cell(getattr(sample, name)) for name in COLUMNS + EXTRA_COLUMNS} for sample in samples]
    columns = COLUMNS + tuple(name for name in EXTRA_COLUMNS if any(row[name] for row in rows))
    write_table(directory / INDEX_FILE, columns, ({name: row[name] for name in columns} for row in rows))


def format_samples(samples: Iterable[Sample]) -> str:
    """Return the canonical text of `samples` for a run's stored hash. Line numbers do not affect it."""

    def format_sample(sample: Sample) -> str:
        fields = {name: getattr(sample, name) for name in COLUMNS}
        fields |= {"dataset": sample.dataset, "where": "", "split_given": sample.split_given}
        fields |= {name: value for name in EXTRA_COLUMNS if (value := getattr(sample, name)) not in (None, "")}
        return format_fields("Sample", fields)

    return f"[{', '.join(map(format_sample, samples))}]"
