"""Text decoding and atomic file writes."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skygauge.core.errors import InputError, SkygaugeError, format_exception_message

type PathLike = str | os.PathLike[str]


def read_text(path: Path) -> str:
    """Return a file's text, decoded from UTF-8, UTF-16 or Windows-1252. Raises `InputError` for other content."""
    from charset_normalizer import from_path

    try:
        matches = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {format_exception_message(error)}.") from error
    # UTF-8 takes precedence, because short CJK text is often valid Windows-1252 too.
    text = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
    if text is None:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return str(text)


@contextmanager
def atomic_write_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which atomically replaces it if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_replaceable(path: Path, is_own_output: Callable[[Path], object], error: type[SkygaugeError]) -> None:
    """Raise `error` if `path` exists, is not empty and is not an earlier output."""
    if path.exists() and path.stat().st_size and not is_own_output(path):
        raise error(f"{path} exists and is not an earlier output, so it is not overwritten. Choose another name.")


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write_path(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n")


def remove_partial_files(directory: Path, suffixes: tuple[str, ...]) -> None:
    """Delete what `replacing` left in a directory when its process was killed. Nobody may be writing there."""
    for suffix in suffixes:
        for path in directory.glob(f".{'[0-9a-f]' * 12}.partial{suffix}"):
            path.unlink(missing_ok=True)
