"""Append-only storage of a live camera's frames."""

from collections import deque
from dataclasses import replace
from datetime import UTC, datetime

from skygauge.archive.file_state import FileState, StoredFile, get_path_key, read_file_signature
from skygauge.archive.relocation import add_digest, find_moved_files
from skygauge.archive.resume import format_setup, save_descriptor_space
from skygauge.archive.store import Store
from skygauge.core.fingerprints import compute_fingerprint
from skygauge.core.record import Record
from skygauge.pipeline.analyzer import Analyzer


class FrameLog:
    """Stores each frame of a live camera as a new version of its source, so that no measurement is ever replaced.

    Parameters
    ----------
    store : Store
    analyzer : Analyzer
        The analyzer that produces the records.
    camera_name : str, optional
        The report separates cameras by this name. By default it is the name in the camera file.
    """

    def __init__(self, store: Store, analyzer: Analyzer, camera_name: str | None = None) -> None:
        self._store = store
        self._analyzer = analyzer
        self._setup = format_setup(analyzer)
        self._camera_name = camera_name or analyzer.settings.camera.name

    def has_file(self, path: str, size: int, mtime_ns: int) -> bool:
        """Return whether this version of the file has a measurement, with any model and settings. Writes nothing.

        The file is also recognised after it has been moved.
        """
        state = FileState(get_path_key(path, size), size=size, mtime_ns=mtime_ns)
        if any(file.has_measurements for file in self._find_version(state)):
            return True
        return any(file.has_measurements for file in find_moved_files(self._store, add_digest(state), path))

    def _find_version(self, state: FileState) -> list[StoredFile]:
        # The unary plus makes SQLite use the index on mtime_ns, since one path can have millions of versions.
        condition = "+path = ? AND size = ? AND mtime_ns = ?"
        return self._store.find_files(condition, state.path, state.size, state.mtime_ns)

    def append(self, source: str, record: Record, *, size: int | None = None, mtime_ns: int | None = None) -> None:
        """Stage `record` for the next `Store.commit`. Appending the same frame again adds no second record.

        Parameters
        ----------
        source : str
            The file's path, or the camera's URL, which is redacted.
        record : Record
            For a URL, its values identify the frame.
        size, mtime_ns : int, optional
            The file's size and modification time when it was read. None for a URL.
        """
        save_descriptor_space(self._store, self._analyzer)
        state = FileState(
            get_path_key(source, size), size=size, mtime_ns=mtime_ns, setup=self._setup, camera=self._camera_name
        )
        if size is None or mtime_ns is None:
            time = datetime.fromisoformat(record.time) if record.time else datetime.now(UTC)
            # Frames can share a time, and cameras a redacted URL.
            content_hash = compute_fingerprint(ascii((self._camera_name, record.to_dict())).encode())
            state = replace(state, version=f"{_format_time(time)} {content_hash}")
        else:
            stored = self._find_version(state)
            if any(file.has_measurements for file in stored):
                return
            version = f"{_format_time(datetime.fromtimestamp(mtime_ns / 1e9, UTC))} {mtime_ns} {size}"
            state = replace(state, version=stored[0].state.version if stored else version)
            digested_state = add_digest(state)
            if read_file_signature(source) == (size, mtime_ns):  # the camera has not overwritten it meanwhile
                state = digested_state
        deque(self._store.stage_records(state, [record]), maxlen=0)


def _format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="microseconds")
