"""The identity of an analysed file, and everything that its records depend on."""

import hashlib
import os
import stat
from dataclasses import dataclass

from skygauge.core.redaction import redact_secrets

_DIGEST_BLOCK_BYTES = 8192


@dataclass(frozen=True, slots=True)
class FileState:
    """One row of the table `files`.

    Attributes
    ----------
    path : bytes
        The absolute path, or a redacted URL.
    version : str
        Distinguishes the frames that a live camera writes to one path, and sorts in order of arrival.
    size, mtime_ns : int or None
        None if the source is not a readable file.
    digest : str or None
        See `compute_file_digest`. None for files stored in format 1.
    setup : str
        The model's identity and the settings' fingerprint.
    offset_s : float or None
        The photo's offset in its series.
    outputs : str
        The masks and overlays written from these records: a JSON list of mask path, overlay path and mask format.
    former_path_hashes : str
        The space-separated `hash_source_path` of the file's earlier paths, which its outputs may carry.
    camera : str or None
        The camera's name.
    """

    path: bytes
    version: str = ""
    size: int | None = None
    mtime_ns: int | None = None
    digest: str | None = None
    setup: str = ""
    offset_s: float | None = None
    outputs: str = ""
    former_path_hashes: str = ""
    camera: str | None = None


@dataclass(frozen=True, slots=True)
class StoredFile:
    """A `FileState` in a store, with the row's id and a summary of its records.

    Attributes
    ----------
    source : str or None
        The records' `source`. None if the row has no records.
    has_errors, has_measurements : bool
        Whether any record has status "error", and whether any has another status.
    """

    id: int
    state: FileState
    source: str | None
    has_errors: bool
    has_measurements: bool


def read_file_signature(path: str | bytes) -> tuple[int, int] | tuple[None, None]:
    """Return the size in bytes and the modification time in ns of a regular file, or (None, None)."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None, None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else (None, None)


def get_path_key(source: str, size: int | None) -> bytes:
    """Return the `FileState.path` of `source`. A source that is no file (`size` is None) is redacted."""
    if size is None and ((redacted := redact_secrets(source)) != source or "://" in source):
        return os.fsencode(redacted)
    return os.fsencode(os.path.abspath(source))


def compute_file_digest(path: str | bytes, size: int | None) -> str | None:
    """Return a hash of a file's first, middle and last 8 KiB, or None if it cannot be read.

    With the name and size, this recognises a file whose modification time was lost in a copy, at constant cost.
    """
    if size is None:
        return None
    digest = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            for position in (0, size // 2, max(0, size - _DIGEST_BLOCK_BYTES)):
                file.seek(position)
                digest.update(file.read(_DIGEST_BLOCK_BYTES))
    except OSError:
        return None
    return digest.hexdigest()[:16]
