"""The options of a watch."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skygauge.core.errors import UsageError
from skygauge.core.files import PathLike
from skygauge.core.redaction import redact_secrets
from skygauge.live.alerts import AlertPolicy


@dataclass(frozen=True, kw_only=True)
class WatchConfig:
    """The options of `Watch` that do not affect a record. They correspond to those of ``skygauge watch``.

    Attributes
    ----------
    output_directory : path, default "skygauge-results"
        The directory of the store and the exports.
    masks, overlays : Path, optional
        Directories for label maps and overlays. With several cameras, each has a subdirectory.
    interval_s : float, default 60
        Seconds between analysed frames of a URL.
    settle_s : float, default 1
        Seconds for which a file must be unchanged before it is read.
    poll : bool, default False
        Poll a directory instead of using change notifications.
    exclude : sequence of str, default ()
        Glob patterns of files and directories to ignore.
    camera_password : str, optional
        The password for URLs that have a user name only.
    certificate : Path, optional
        A PEM file with the certificates of HTTPS cameras.
    policy : AlertPolicy
    command : str, optional
        The command line to run when the state changes.
    mqtt_url, mqtt_password : str, optional
        The broker, as ``mqtt://user@host:port`` or ``mqtts://...``, and its password.
    name : str, optional
        The name of a single camera. The default is that in its camera file, or "sky".

    Raises
    ------
    UsageError
        If `interval_s` or `settle_s` is out of range.
    """

    output_directory: PathLike = "skygauge-results"
    masks: Path | None = None
    overlays: Path | None = None
    interval_s: float = 60.0
    settle_s: float = 1.0
    poll: bool = False
    exclude: Sequence[str] = ()
    camera_password: str | None = field(default=None, repr=False)
    certificate: Path | None = None
    policy: AlertPolicy = field(default_factory=AlertPolicy)
    command: str | None = field(default=None, repr=False)
    mqtt_url: str | None = field(default=None, repr=False)
    mqtt_password: str | None = field(default=None, repr=False)
    name: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.interval_s < math.inf:
            raise UsageError(f"every must be a positive, finite number of seconds, got {self.interval_s}.")
        if not 0 <= self.settle_s < math.inf:
            raise UsageError(f"settle must be a finite number of seconds from 0, got {self.settle_s}.")


def check_source_path(source: str) -> Path:
    """Return `source` as a path, if it exists or is a file that a camera can still create.

    Raises
    ------
    UsageError
        Otherwise. `source` may be a URL without its scheme, so the message quotes no credentials or query.
    """
    path = Path(source)
    if os.path.exists(path):
        return path
    if "?" in source or "@" in source or redact_secrets(source) != source:
        raise UsageError("The source does not exist. If it is a URL, start it with http://, https:// or rtsp://.")
    if not (path.suffix and path.parent.is_dir()):
        raise UsageError(f"The source {path} does not exist. A URL must start with http://, https:// or rtsp://.")
    return path
