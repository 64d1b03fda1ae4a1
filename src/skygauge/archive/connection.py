"""SQLite connections whose lock waits can be interrupted."""

import logging
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Self

_BUSY_TIMEOUT_S = 0.25  # SQLite defers Python's signal handlers while it waits, so longer waits are retries
_LOCK_WARNING_S = 5.0

log = logging.getLogger(__name__)


class Connection(sqlite3.Connection):
    """An autocommit connection to `path` that waits up to `lock_timeout_s` for other processes' locks."""

    def __init__(self, path: Path | None, lock_timeout_s: float) -> None:
        """Open `path`, or a private temporary database if it is None."""
        super().__init__(os.path.abspath(path) if path else "", timeout=_BUSY_TIMEOUT_S, isolation_level=None)
        self._path = path
        self._lock_timeout_s = lock_timeout_s

    def execute_when_unlocked(self, statement: str) -> None:
        """Execute `statement`, retrying while the database is locked.

        Raises
        ------
        sqlite3.OperationalError
            If the lock outlasts `lock_timeout_s`.
        """
        started = time.monotonic()
        has_warned = False
        while True:
            try:
                self.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                waited_s = time.monotonic() - started
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or waited_s >= self._lock_timeout_s:
                    raise
            if waited_s > _LOCK_WARNING_S and not has_warned:
                log.warning("%s is locked by another program. Waiting for it.", self._path)
                has_warned = True
            time.sleep(0.01)  # some lock conflicts return at once, without the busy timeout

    def begin_transaction(self, *, write: bool = True) -> Self:
        """Take the write lock or, if `write` is False, a snapshot. Use the result in `with` to commit or roll back."""
        self.execute_when_unlocked("BEGIN IMMEDIATE" if write else "BEGIN")
        return self


def copy_to_temporary_database(path: Path, lock_timeout_s: float) -> Connection:
    """Return a writable temporary copy of the database at `path`, which may be on read-only media."""
    # Without a write-ahead log to read, `immutable` stops SQLite from trying to create one.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    copy = Connection(None, lock_timeout_s)
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as original:
        original.backup(copy)
    return copy
