"""A model's card.json: its input, checksums, settings, training data and scores."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from skygauge.core.errors import UsageError, check_format_version, format_exception_message
from skygauge.core.files import write_json

FORMAT_VERSION = 1
CARD_FILE = "card.json"


@dataclass(frozen=True, kw_only=True)
class Card:
    """The description of a model directory. The field names are the keys of card.json."""

    format_version: int = FORMAT_VERSION
    name: str
    kind: str  # sky, matte, patches or goes
    input: dict[str, Any]  # size and normalisation
    classes: list[str]
    checksums: dict[str, str] = field(default_factory=dict)  # SHA-256, by file name
    settings: dict[str, Any] = field(default_factory=dict)  # inference settings
    recipe: dict[str, Any] = field(default_factory=dict)  # how it was trained
    training_data: list[dict[str, Any]] = field(default_factory=list)
    scores: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def identity(self) -> str:
        """The name, and a checksum of everything that affects the model's outputs."""
        content = json.dumps([self.checksums, self.input, self.classes, self.settings], sort_keys=True)
        return f"{self.name}@{hashlib.sha256(content.encode()).hexdigest()[:12]}"


def read_card(directory: Path) -> Card:
    """Return the card of a model directory, or raise a `UsageError` that says what is wrong with it."""
    path = directory / CARD_FILE
    try:
        values = json.loads(path.read_bytes())
        check_format_version(path, values["format_version"], FORMAT_VERSION)
        return Card(**values)
    except UsageError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{directory} is not a model directory: its {CARD_FILE} is unreadable ({format_exception_message(error)})."
        ) from error


def write_card(directory: Path, card: Card, files: list[str] | None = None) -> Card:
    """Write the card, with new checksums of `files` added to those that it has, and return it."""
    checksums = {name: compute_checksum((directory / name).read_bytes()) for name in files or []}
    card = replace(card, checksums=card.checksums | checksums)
    write_json(directory / CARD_FILE, asdict(card))
    return card


def compute_checksum(content: bytes) -> str:
    """Return the SHA-256 that a card holds for a file."""
    return hashlib.sha256(content).hexdigest()
