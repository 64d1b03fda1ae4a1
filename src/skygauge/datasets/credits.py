"""The authors and licences of a model's training data, for its card."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skygauge.core.tables import read_table
from skygauge.datasets.index import Sample

type Credits = dict[str, dict[str, str]]  # "authors" and "licence", by data set name

NO_CREDIT = {"authors": "not given", "licence": "not given"}


def read_credits(path: Path | None) -> Credits:
    """Read a CSV file with the columns dataset, authors and licence. None gives no credits."""
    rows = read_table(path, ["dataset", "authors", "licence"]) if path else []
    return {row["dataset"]: {"authors": row["authors"], "licence": row["licence"]} for _, row in rows}


def list_training_data(samples: Sequence[Sample], credits: Credits) -> list[dict[str, Any]]:
    """Return a card's `training_data`: each data set's number of `train` rows in `samples`, and its credits."""
    train_samples = [sample for sample in samples if sample.split == "train"]
    row_counts = Counter(sample.dataset for sample in train_samples)
    model_labelled_counts = Counter(sample.dataset for sample in train_samples if sample.labelled_by == "model")
    return [
        {"name": name, "rows": count, "model_labelled_rows": model_labelled_counts[name]} | credits.get(name, NO_CREDIT)
        for name, count in row_counts.items()
    ]
