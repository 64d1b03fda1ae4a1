"""The interface between a source and the code that analyses its images."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from skygauge.media.discovery import MediaFile

MAX_IMAGE_BYTES = 200 << 20


class FileSignature(NamedTuple):
    """The attributes that change when a file is written."""

    size: int
    mtime_ns: int


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """An encoded image, as it was at one instant.

    Attributes
    ----------
    media : MediaFile
        Its `path` is the record's source, and its `name` that of the outputs.
    content : bytes
    modified_at : float
        Unix time at which the source wrote the image: a file's mtime, or the time of a request or stream frame.
    arrived_at : float or None
        Unix time at which the image was seen to arrive, or None if a directory scan found it.
    signature : FileSignature or None
        None unless the source is a file.
    is_latest : bool
        False if a newer image is already queued.
    is_final_attempt : bool
        True if a decoding error is to be stored, because the file has stayed unchanged for long enough.
    skip_if_repeated : bool
        True for a file or URL that is read repeatedly, whose unchanged content is no new frame.
    """

    media: MediaFile
    content: bytes = field(repr=False)
    modified_at: float
    arrived_at: float | None
    signature: FileSignature | None = None
    is_latest: bool = True
    is_final_attempt: bool = False
    skip_if_repeated: bool = False

    def compute_digest(self) -> str:
        """Return a checksum of `content`."""
        return hashlib.sha256(self.content).hexdigest()[:16]


# Processes a snapshot, and returns the error message if it cannot be decoded, otherwise None.
type Receiver = Callable[[Snapshot], str | None]


class Source(Protocol):
    """A producer of snapshots.

    Attributes
    ----------
    label : str
        The path or URL, without secrets.
    """

    label: str

    def deliver_snapshots(self, receive: Receiver, stop: threading.Event) -> None:
        """Pass snapshots to `receive` until `stop` is set. Outages are logged and waited out."""
