"""Records in SQLite. A file's records and its state are written in one transaction."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skygauge.archive import schema
from skygauge.archive.connection import Connection, copy_to_temporary_database
from skygauge.archive.file_state import FileState, StoredFile
from skygauge.core.errors import SkygaugeError, UsageError, format_exception_message
from skygauge.core.record import FIELDS, Record
from skygauge.core.redaction import redact_secrets

STORE_FILE = "results.sqlite"
COMMIT_INTERVAL_S = 1.0
LOCK_TIMEOUT_S = 3600.0  # another process may be migrating or exporting millions of rows

_RECORD_COLUMNS = ", ".join(schema.RECORD_COLUMNS)
# In the order of `FileState`'s fields.
_STATE_COLUMNS = "path, version, size, mtime_ns, digest, setup, series_offset_s, outputs, former_path_hashes, camera"
_SELECTABLE_COLUMNS = {*schema.RECORD_COLUMNS, "records.rowid", "path", "version", "size", "camera"}
_STAGED_RANGE = "FROM staged WHERE position BETWEEN :first AND :last"


@dataclass(frozen=True, slots=True)
class _StagedFile:
    state: FileState
    has_errors: bool
    first_position: int  # in the table `staged`
    last_position: int


@dataclass(frozen=True, slots=True)
class _StagedUpdate:
    file_id: int
    state: FileState
    source: str | None


class Store:
    """The results in a directory. Several processes may use one store; a `Store` object belongs to one thread.

    Changes are staged, and written by `commit`. Use `open_store` to get one.
    """

    def __init__(self, directory: Path, connection: Connection) -> None:
        self.directory = directory
        self._connection = connection
        self._pending: list[_StagedFile | _StagedUpdate] = []
        self._staged_count = 0
        self._committed_at = time.monotonic()
        # A temporary table spills to disk, so a long video neither fills memory nor holds the write lock.
        connection.execute(f"CREATE TEMP TABLE staged (position INTEGER PRIMARY KEY, {_RECORD_COLUMNS})")

    def find_files(self, condition: str, *parameters: object) -> list[StoredFile]:
        """Return the files that meet the SQL `condition` on the table `files`, latest version first."""
        rows = self._connection.execute(
            f"SELECT id, {_STATE_COLUMNS}, (SELECT source FROM records WHERE file = id), failed,"
            " EXISTS (SELECT 1 FROM records WHERE file = id AND status != 'error')"
            f" FROM files WHERE {condition} ORDER BY version DESC",
            parameters,
        )
        return [
            StoredFile(file_id, FileState(*state), source, bool(failed), bool(has_measurements))
            for file_id, *state, source, failed, has_measurements in rows
        ]

    def stage_records(self, state: FileState, records: Iterable[Record]) -> Iterator[Record]:
        """Yield `records`. Once they are exhausted, stage them to replace the records of that path and version.

        They are discarded on commit if one of their errors would take the place of a stored measurement.
        """
        first_position = self._staged_count
        has_errors = False
        for record in records:
            self._connection.execute(
                f"INSERT INTO staged VALUES (?{', ?' * len(schema.RECORD_COLUMNS)})",
                (self._staged_count, *_serialize_record(record)),
            )
            self._staged_count += 1
            has_errors |= record.status == "error"
            yield record
        self._stage(_StagedFile(state, has_errors, first_position, self._staged_count - 1))

    def stage_update(self, file_id: int, state: FileState, source: str | None = None) -> None:
        """Stage a new state for a stored file, and optionally a new `source` for its records, which are kept."""
        self._stage(_StagedUpdate(file_id, state, source))

    def _stage(self, change: _StagedFile | _StagedUpdate) -> None:
        self._pending.append(change)
        if time.monotonic() - self._committed_at > COMMIT_INTERVAL_S:
            self.commit()

    def commit(self) -> None:
        """Write the staged changes in one transaction."""
        if not self._pending:
            return
        # An interrupt between any two of these steps makes the next commit repeat them. That is harmless, because each
        # change is idempotent and its staged rows are deleted only after it has left `_pending`.
        with self._connection.begin_transaction():
            changed = [
                self._write_records(change) if isinstance(change, _StagedFile) else self._write_update(change)
                for change in self._pending
            ]
            if any(changed):
                self._increment_revision()
            self._remember_directory()
        last_positions = [change.last_position for change in self._pending if isinstance(change, _StagedFile)]
        self._pending = []
        self._connection.execute("DELETE FROM staged WHERE position <= ?", (max(last_positions, default=-1),))
        self._committed_at = time.monotonic()

    def _write_records(self, change: _StagedFile) -> bool:
        """Replace a file's records, and return whether they changed."""
        execute = self._connection.execute
        state = change.state
        stored = next(iter(self.find_files("path = ? AND version = ?", state.path, state.version)), None)
        parameters = {"file": stored and stored.id, "first": change.first_position, "last": change.last_position}
        if stored and change.has_errors and self._would_lose_measurements(parameters):
            return False
        if stored and (stored.state.size, stored.state.digest or state.digest) == (state.size, state.digest):
            # A live camera's arrival time cannot be read from the file again.
            execute(
                "UPDATE staged SET time = (SELECT time FROM records WHERE file = :file)"
                " WHERE position = :first AND :first = :last AND time IS NULL",
                parameters,
            )
        values = _serialize_state(state)
        [(parameters["file"],)] = execute(
            f"INSERT OR REPLACE INTO files (id, failed, name, {_STATE_COLUMNS})"
            f" VALUES (?, ?{', ?' * len(values)}) RETURNING id",
            (parameters["file"], change.has_errors, *values),
        )
        new_rows = f"SELECT {_RECORD_COLUMNS} {_STAGED_RANGE}"
        old_rows = f"SELECT {_RECORD_COLUMNS} FROM records WHERE file = :file"
        differences = f"SELECT EXISTS ({new_rows} EXCEPT {old_rows}) OR EXISTS ({old_rows} EXCEPT {new_rows})"
        if change.has_errors and execute(differences, parameters).fetchall() == [(0,)]:
            return False  # the same failure as before, so the exports are still current
        execute("DELETE FROM records WHERE file = :file", parameters)
        execute(
            f"INSERT INTO records (file, {_RECORD_COLUMNS}) SELECT :file, {_RECORD_COLUMNS} {_STAGED_RANGE}"
            " ORDER BY position",
            parameters,
        )
        return True

    def _would_lose_measurements(self, parameters: dict[str, Any]) -> bool:
        """Return whether a staged error is at a measured frame, or ends a video before one."""
        staged_errors = f"SELECT frame {_STAGED_RANGE} AND status = 'error'"
        query = (
            "SELECT 1 FROM records WHERE file = :file AND status != 'error'"
            f" AND (frame IN ({staged_errors}) OR frame > ({staged_errors} AND position = :last)) LIMIT 1"
        )
        return bool(self._connection.execute(query, parameters).fetchall())

    def _write_update(self, change: _StagedUpdate) -> bool:
        """Update a file's state and source, and return whether its records changed."""
        state = change.state
        for other in self.find_files("path = ? AND version = ? AND id != ?", state.path, state.version, change.file_id):
            if other.has_measurements:  # another process has stored the file meanwhile
                return False
            self._delete_file(other.id)
        values = _serialize_state(state)
        self._connection.execute(
            f"UPDATE files SET (name, {_STATE_COLUMNS}) = ({', '.join('?' * len(values))}) WHERE id = ?",
            (*values, change.file_id),
        )
        if change.source is not None:
            source = _serialize_text(change.source)
            self._connection.execute("UPDATE records SET source = ? WHERE file = ?", (source, change.file_id))
        return change.source is not None

    def delete_errors(self, files: Iterable[StoredFile]) -> None:
        """Delete those of `files` that have only error records."""
        for file in files:
            if not file.has_measurements:
                with self._connection.begin_transaction():
                    self._delete_file(file.id)
                    self._increment_revision()

    def _delete_file(self, file_id: int) -> None:
        self._connection.execute("DELETE FROM records WHERE file = ?", (file_id,))
        self._connection.execute("DELETE FROM files WHERE id = ?", (file_id,))

    def get_revision(self) -> str:
        """Return a value that changes whenever the records change."""
        return self.get_metadata("revision") or "0"

    def _increment_revision(self) -> None:
        self.set_metadata("revision", str(int(self.get_revision()) + 1))

    def get_former_directories(self) -> list[str]:
        """Return the other absolute paths that the store's directory has had."""
        current = os.path.abspath(self.directory)
        return [path for path in json.loads(self.get_metadata("directories") or "[]") if path != current]

    def _remember_directory(self) -> None:
        directories = [*self.get_former_directories(), os.path.abspath(self.directory)]
        self.set_metadata("directories", json.dumps(directories))

    def get_metadata(self, name: str) -> str | None:
        """Return the value stored under `name`, or None."""
        rows = self._connection.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchall()
        return rows[0][0] if rows else None

    def set_metadata(self, name: str, value: str) -> None:
        """Store `value` under `name` at once."""
        if self.get_metadata(name) == value:
            return
        if self._connection.in_transaction:
            self._connection.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))
            return
        with self._connection.begin_transaction():
            self.set_metadata(name, value)

    def open_snapshot(self) -> AbstractContextManager[object]:
        """Return a context in which all reads see one state of the store. It does not block writers."""
        return self._connection.begin_transaction(write=False)

    def select(self, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """Yield `columns` of all records as they are stored, in order of path, version and frame.

        The columns are record fields, "keogram_column", "records.rowid", and "path", "version", "size" and "camera".
        """
        return self._select(columns, "FROM files CROSS JOIN records ON file = id ORDER BY path, version, records.rowid")

    def select_recent(self, columns: Sequence[str], limit: int) -> list[tuple[Any, ...]]:
        """Return `columns`, as for `select`, of the last `limit` records that were written, newest first."""
        clauses = "FROM records CROSS JOIN files ON file = id ORDER BY records.rowid DESC LIMIT ?"
        return self._select(columns, clauses, limit).fetchall()

    def select_record(self, columns: Sequence[str], record_id: int) -> tuple[Any, ...]:
        """Return `columns`, as for `select`, of the record whose "records.rowid" is `record_id` in this snapshot."""
        [row] = self._select(columns, "FROM records CROSS JOIN files ON file = id WHERE records.rowid = ?", record_id)
        return tuple(row)

    def _select(self, columns: Sequence[str], clauses: str, *parameters: object) -> sqlite3.Cursor:
        if unknown := set(columns) - _SELECTABLE_COLUMNS:
            raise UsageError(f"columns must be among {sorted(_SELECTABLE_COLUMNS)}, got {sorted(unknown)}.")
        return self._connection.execute(f"SELECT {', '.join(columns)} {clauses}", parameters)

    def get_forecast_leads(self) -> list[float]:
        """Return the lead times, in minutes and ascending, of all stored forecasts."""
        query = "SELECT DISTINCT json_extract(value, '$.lead_min') FROM records, json_each(forecast) ORDER BY 1"
        return [lead_min for (lead_min,) in self._connection.execute(query)]

    def iter_records(self) -> Iterator[Record]:
        """Yield all records, in order of path, version and frame."""
        for row in self.select(FIELDS):
            values = dict(zip(FIELDS, row, strict=True))
            for name in schema.JSON_FIELDS:
                values[name] = values[name] and json.loads(values[name])
            values["cie_approximate"] = None if values["cie_approximate"] is None else bool(values["cie_approximate"])
            yield Record(**values)


def _serialize_state(state: FileState) -> tuple[Any, ...]:
    """Return the column `name`, followed by `_STATE_COLUMNS`."""
    return (os.path.basename(state.path), *(getattr(state, name) for name in FileState.__match_args__))


def _serialize_record(record: Record) -> list[Any]:
    values = record.to_dict()
    for name in schema.JSON_FIELDS:
        values[name] = None if values[name] is None else json.dumps(values[name])
    for name in ("source", "message"):
        values[name] = values[name] and _serialize_text(values[name])
    return [*values.values(), getattr(record, "keogram_column", None)]


def _serialize_text(text: str) -> str:
    return redact_secrets(text).encode(errors="backslashreplace").decode()  # a file name need not be valid UTF-8


@contextmanager
def open_store(directory: Path, *, create: bool = True, lock_timeout_s: float = LOCK_TIMEOUT_S) -> Iterator[Store]:
    """Open the store in `directory`, and migrate it if it has an earlier format.

    Staged changes are committed when the block ends, even by an exception or an interrupt.

    Parameters
    ----------
    directory : Path
    create : bool, default True
        Create the directory and the store if they do not exist. If False, the store may be on read-only media.
    lock_timeout_s : float, default 3600
        How long a write waits for another writer. Readers block no writer.

    Yields
    ------
    Store

    Raises
    ------
    UsageError
        If the store is missing and `create` is False, or is damaged, or has a later format.
    SkygaugeError
        If it cannot be written, as on a full disk or after the lock timeout.
    """
    path = directory / STORE_FILE
    if not create and not path.is_file():
        raise UsageError(f"{directory} has no {STORE_FILE}. Create it with: skygauge analyze PATH --out {directory}")
    directory.mkdir(parents=True, exist_ok=True)
    is_read_only = not create and not (os.access(directory, os.W_OK) and os.access(path, os.W_OK))
    try:
        with closing((copy_to_temporary_database if is_read_only else Connection)(path, lock_timeout_s)) as connection:
            had_secrets = _prepare_database(connection, path)
            store = Store(directory, connection)
            if had_secrets and not is_read_only:
                _purge_deleted_secrets(store, connection)
            try:
                yield store
            finally:
                connection.rollback()  # an interrupt can arrive between BEGIN and its `with` block
                store.commit()
    except sqlite3.OperationalError as error:
        raise SkygaugeError(
            f"{path} cannot be used: {format_exception_message(error)}. No stored record is lost; run again to resume."
        ) from error
    except sqlite3.DatabaseError as error:
        raise UsageError(f"{path} is damaged or is not a results store: {format_exception_message(error)}.") from error


def _prepare_database(connection: Connection, path: Path) -> bool:
    """Bring the database to the current format, and return whether that removed credentials."""
    connection.execute_when_unlocked("SELECT count(*) FROM sqlite_master")
    version = schema.read_format_version(connection, path)
    connection.execute_when_unlocked("PRAGMA journal_mode = WAL")  # so that readers do not block writers
    if version == schema.FORMAT_VERSION:
        return False
    with connection.begin_transaction():
        return schema.upgrade_schema(connection, path)


def _purge_deleted_secrets(store: Store, connection: Connection) -> None:
    """Remove redacted credentials from the database's free pages, its log and the exports."""
    from skygauge.archive.exports import export_results  # which imports this module

    connection.execute_when_unlocked("VACUUM")
    connection.execute_when_unlocked("PRAGMA wal_checkpoint(TRUNCATE)")
    export_results(store)
