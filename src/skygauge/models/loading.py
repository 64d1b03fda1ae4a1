"""Loading and running a model directory."""

import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from skygauge.core.arrays import Array
from skygauge.core.errors import UsageError
from skygauge.core.files import PathLike
from skygauge.models.card import CARD_FILE, compute_checksum, read_card
from skygauge.models.runtime import PROVIDERS, create_session

MAX_NETWORK_THREADS = 4  # inference on one small frame does not scale further
WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
SHIPPED_SKY_MODELS = {"fast": WEIGHTS_DIRECTORY / "sky"}


class Model:
    """A model directory with lazily created sessions. It is thread-safe."""

    def __init__(self, directory: Path, *, threads: int = 1, device: str = "cpu") -> None:
        self.directory = directory
        self.card = read_card(directory)
        self.identity = self.card.identity
        self.device = device
        self._threads = threads
        self._sessions: dict[str, Any] = {}
        self._lock = threading.Lock()

    def has_network(self, network: str) -> bool:
        """Return whether the directory contains `<network>.onnx`."""
        return f"{network}.onnx" in self.card.checksums

    @property
    def descriptor_space(self) -> str | None:
        """A checksum that is equal for models with comparable descriptors, or None if the model has no descriptor."""
        return self.card.settings["descriptor"]["space"] if self.has_network("descriptor") else None

    def check_identity(self, expected: str) -> None:
        """Raise `UsageError` unless this model is the one that a cluster's client uses."""
        if self.identity != expected:
            raise UsageError(
                f"A worker has the model {self.identity}, expected {expected}. Install one version everywhere."
            )

    def read(self, name: str) -> bytes:
        """Return the content of the file `name`, after verifying the card's checksum."""
        path = self.directory / name
        if name not in self.card.checksums or not path.is_file():
            raise UsageError(f"The model in {self.directory} has no {name}.")
        content = path.read_bytes()
        if compute_checksum(content) != self.card.checksums[name]:
            raise UsageError(f"{path} does not match the checksum in {CARD_FILE}: it is damaged or was modified.")
        return content

    def run(self, network: str, **inputs: Array) -> dict[str, Array]:
        """Run `<network>.onnx` on a batch, and return its outputs by name."""
        session = self.get_session(network)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))

    def get_session(self, network: str) -> Any:
        """Return the ONNX Runtime session of `<network>.onnx`, creating it on first use."""
        with self._lock:
            if network not in self._sessions:
                content = self.read(f"{network}.onnx")
                self._sessions[network] = create_session(content, threads=self._threads, device=self.device)
            return self._sessions[network]


def is_shipped_model_name(model: PathLike) -> bool:
    """Return whether `model` names a shipped sky model. A model directory of the same name takes precedence."""
    return os.fspath(model).casefold() in SHIPPED_SKY_MODELS and not Path(model, CARD_FILE).is_file()


def load_model(model: PathLike | None, kind: str, *, threads: int = 1, device: str = "cpu") -> Model:
    """Return a model, which stays cached for later calls.

    Parameters
    ----------
    model : path, "fast" or None
        A model directory, a shipped sky model, or None for the default shipped model of `kind`.
    kind : {"sky", "matte", "patches", "goes"}
        The kind that the card must declare.
    threads : int, default 1
        The number of threads of each network.
    device : {"cpu", "cuda"}, default "cpu"

    Raises
    ------
    UsageError
        If `device` is unknown, or `model` is not a model of `kind`.
    """
    if device not in PROVIDERS:
        raise UsageError(f"device must be one of {', '.join(PROVIDERS)}, got '{device}'.")
    if model is None:
        directory = WEIGHTS_DIRECTORY / kind
    elif is_shipped_model_name(model):
        directory = SHIPPED_SKY_MODELS[os.fspath(model).casefold()]
    else:
        directory = Path(os.path.abspath(model))
    if not directory.is_dir():
        expected = f"{', '.join(SHIPPED_SKY_MODELS)} or a model directory" if kind == "sky" else "a model directory"
        raise UsageError(f"model must be {expected}, got '{model}'.")
    card_path = directory / CARD_FILE
    loaded = _load_cached_model(directory, card_path.stat().st_mtime_ns if card_path.is_file() else 0, threads, device)
    if loaded.card.kind != kind:
        raise UsageError(f"{directory} contains a {loaded.card.kind} model, expected a {kind} model.")
    return loaded


@lru_cache(maxsize=8)
def _load_cached_model(directory: Path, _card_mtime_ns: int, threads: int, device: str) -> Model:
    return Model(directory, threads=threads, device=device)
