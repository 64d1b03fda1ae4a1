"""Recognition of stored files after they have been moved, renamed or copied."""

import os
from dataclasses import replace

from skygauge.archive.file_state import FileState, StoredFile, compute_file_digest, read_file_signature
from skygauge.archive.store import Store

# Two different files of these formats almost never share both name and size. Uncompressed frames always do.
_COMPRESSED_SUFFIXES = (b".jpg", b".jpeg", b".png", b".webp", b".heic", b".avif", b".mp4", b".mov", b".mkv", b".webm")
_MAX_SAME_NAME = 4000  # one name a day for ten years; bounds the work for each file
_NS_PER_S = 10**9


def has_same_content(stored: FileState, current: FileState) -> bool:
    """Return whether two states of one file name have the same content. `current` must have its digest."""
    if stored.size is None or stored.size != current.size:
        return False
    if stored.digest is not None:
        return stored.digest == current.digest
    assert stored.mtime_ns is not None
    whole_seconds_ns = stored.mtime_ns // _NS_PER_S * _NS_PER_S  # all that tar and many file systems keep
    return current.mtime_ns in (stored.mtime_ns, whole_seconds_ns) or stored.path.lower().endswith(_COMPRESSED_SUFFIXES)


def add_digest(state: FileState) -> FileState:
    """Return `state` with the digest of the file as it is now."""
    return replace(state, digest=compute_file_digest(state.path, state.size))


def find_moved_files(store: Store, current: FileState, source: str) -> list[StoredFile]:
    """Return the rows under other paths that describe the file `current`.

    A row matches if it has the same content and either the same name or the same modification time, and if the file
    is no longer at the row's path. If the whole archive was copied, so that the file is at both paths, the row must
    also have the same `source` or the same path relative to the store.

    Parameters
    ----------
    store : Store
    current : FileState
        The file's state, with its digest.
    source : str
        The file's path as the user gave it.
    """
    if current.digest is None:
        return []
    name = os.path.basename(current.path)

    def find_candidates(condition: str, limit: int, *parameters: object) -> list[StoredFile]:
        return store.find_files(f"id IN (SELECT id FROM files WHERE {condition} LIMIT {limit})", *parameters)

    candidates = [
        *find_candidates("name = ? AND size = ? AND digest = ?", _MAX_SAME_NAME, name, current.size, current.digest),
        *find_candidates("name = ? AND size = ? AND digest IS NULL", _MAX_SAME_NAME, name, current.size),
    ]
    # Of several identical files, such as hard links, there is no telling which one was renamed.
    if len(renamed := find_candidates("mtime_ns = ? AND digest = ?", 2, current.mtime_ns, current.digest)) == 1:
        candidates += renamed
    return [
        file
        for file in candidates
        if file.state.path != current.path
        and has_same_content(file.state, current)
        and (
            read_file_signature(file.state.path)[0] != file.state.size
            or file.source == source
            or os.fsdecode(current.path) in _translate_path(store, os.fsdecode(file.state.path))
        )
    ]


def locate_file(store: Store, path: bytes, source: str | None) -> str | None:
    """Return the current location of a stored file, which may have moved together with the store, or None.

    Parameters
    ----------
    store : Store
    path : bytes
        The stored absolute path.
    source : str or None
        The records' `source`. If relative, it is tried in the store's parent directory.
    """
    stored_path = os.fsdecode(path)
    candidates = [stored_path, *_translate_path(store, stored_path)]
    if source:
        candidates.append(os.path.join(os.path.dirname(os.path.abspath(store.directory)), source))
    return next(filter(os.path.isfile, candidates), None)


def _translate_path(store: Store, path: str) -> list[str]:
    """Return where `path` would be if it had moved with the store from each of the store's former directories."""
    return [
        os.path.abspath(os.path.join(store.directory, os.path.relpath(path, directory)))
        for directory in store.get_former_directories()
        if os.path.isabs(path) and os.path.splitdrive(path)[0] == os.path.splitdrive(directory)[0]
    ]
