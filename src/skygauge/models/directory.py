"""Protection of existing files in the directory to which a model is written."""

from collections.abc import Iterable
from pathlib import Path

from skygauge.core.errors import UsageError
from skygauge.core.files import check_replaceable
from skygauge.models.card import CARD_FILE, read_card


def check_model_directory(directory: Path, kind: str, file_names: Iterable[str]) -> None:
    """Raise `UsageError` if writing a model of `kind` would replace a file that is not part of such a model.

    `file_names` are the files to be written besides the card. Those next to a `runs` directory and no card are from
    an interrupted training, and may be replaced.
    """
    if (directory / CARD_FILE).exists():
        if (existing_kind := read_card(directory).kind) != kind:
            raise UsageError(f"{directory} contains a {existing_kind} model, which a {kind} model must not replace.")
    elif not (directory / "runs").is_dir():
        for name in file_names:
            check_replaceable(directory / name, lambda _: False, UsageError)
