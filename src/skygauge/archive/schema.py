"""The layout of results.sqlite, and the migration from format 1. docs/archives.md describes the tables."""

import ast
import json
import os
import re
import sqlite3
from pathlib import Path

from skygauge.core.errors import UsageError, check_format_version
from skygauge.core.record import FIELDS
from skygauge.core.redaction import redact_secrets

FORMAT_VERSION = 2
APPLICATION_ID = 0x536B7947  # "SkyG"

JSON_FIELDS = ("descriptor", "forecast")
RECORD_COLUMNS = (*FIELDS, "keogram_column")
FORMAT_1_FIELDS = FIELDS[: FIELDS.index("model") + 1]

_FORMAT_2_FILE_COLUMNS = (
    "name BLOB",
    "size INTEGER",
    "mtime_ns INTEGER",
    "digest TEXT",
    "setup TEXT NOT NULL DEFAULT ''",
    "series_offset_s REAL",
    "former_path_hashes TEXT NOT NULL DEFAULT ''",
    "camera TEXT",
)
_FORMAT_2_INDEXES = (
    "CREATE INDEX files_by_name ON files (name, size, digest)",
    "CREATE INDEX files_by_mtime ON files (mtime_ns, digest)",
    "CREATE INDEX failed_files ON files (id) WHERE failed",
)
_TABLES = (
    "CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB NOT NULL, version TEXT NOT NULL, outputs TEXT NOT NULL,"
    f" failed INTEGER NOT NULL, {', '.join(_FORMAT_2_FILE_COLUMNS)}, UNIQUE (path, version))",
    f"CREATE TABLE records (file INTEGER NOT NULL REFERENCES files, {', '.join(RECORD_COLUMNS)})",
    "CREATE INDEX records_of_file ON records (file)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
)
_FORMAT_1_STAMP = re.compile(
    r"(?:(?P<size>\d+) (?P<mtime_ns>-?\d+) |missing )?(?P<setup>.*?)(?:(?<= series) (?P<offset_s>None|[\d.e+-]+))?",
    re.DOTALL,
)


def read_format_version(connection: sqlite3.Connection, path: Path) -> int:
    """Return the format of the database at `path`, or 0 if it is empty.

    Raises
    ------
    UsageError
        If the database belongs to another program or has a later format.
    """
    [(object_count, application_id, version)] = connection.execute(
        "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
    )
    if not object_count:
        return 0
    if application_id != APPLICATION_ID:
        raise UsageError(f"{path} is another program's database, so it is left unchanged.")
    check_format_version(path, version, FORMAT_VERSION)
    return int(version)


def upgrade_schema(connection: sqlite3.Connection, path: Path) -> bool:
    """Create or migrate the tables, inside the caller's transaction. Return whether credentials were removed."""
    version = read_format_version(connection, path)
    if version == FORMAT_VERSION:  # another process held the lock first
        return False
    had_secrets = False
    if version == 0:
        for statement in _TABLES:
            connection.execute(statement)
    else:
        _add_format_2_columns(connection)
        had_secrets = _redact_stored_secrets(connection)
    for statement in _FORMAT_2_INDEXES:
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    return had_secrets


def _add_format_2_columns(connection: sqlite3.Connection) -> None:
    for column in RECORD_COLUMNS[len(FORMAT_1_FIELDS) :]:
        connection.execute(f"ALTER TABLE records ADD COLUMN {column}")
    for column in _FORMAT_2_FILE_COLUMNS:
        connection.execute(f"ALTER TABLE files ADD COLUMN {column}")
    connection.executemany(
        "UPDATE files SET name = ?, size = ?, mtime_ns = ?, setup = ?, series_offset_s = ?, outputs = ? WHERE id = ?",
        (
            (os.path.basename(path), *_parse_format_1_stamp(stamp), _convert_format_1_outputs(outputs), file_id)
            for file_id, path, stamp, outputs in connection.execute("SELECT id, path, stamp, outputs FROM files")
        ),
    )
    connection.execute("ALTER TABLE files DROP COLUMN stamp")


def _parse_format_1_stamp(stamp: str) -> tuple[int | None, int | None, str, float | None]:
    match = _FORMAT_1_STAMP.fullmatch(stamp)
    assert match is not None  # every part of the pattern is optional
    size, mtime_ns = (int(match["size"]), int(match["mtime_ns"])) if match["size"] else (None, None)
    return size, mtime_ns, match["setup"], None if match["offset_s"] in (None, "None") else float(match["offset_s"])


def _convert_format_1_outputs(outputs: str) -> str:
    """Convert the repr of a tuple of two optional `pathlib` paths."""
    if not outputs:
        return ""
    mask, overlay = ast.literal_eval(re.sub(r"(?:Posix|Windows)Path\(", "(", outputs))
    return json.dumps([mask and str(Path(mask)), overlay and str(Path(overlay)), "labels"])


def _redact_stored_secrets(connection: sqlite3.Connection) -> bool:
    connection.create_function("redact", 1, lambda text: text and redact_secrets(text), deterministic=True)
    changes_before = connection.total_changes
    # Format 1 made URLs absolute as if they were paths, so the key is rebuilt from the source.
    url_rows = connection.execute(
        "SELECT DISTINCT id, redact(source) FROM files JOIN records ON file = id"
        " WHERE size IS NULL AND source != redact(source)"
    ).fetchall()
    for file_id, url in url_rows:
        key = os.fsencode(url)
        connection.execute(
            "UPDATE OR REPLACE files SET path = ?, name = ? WHERE id = ?", (key, os.path.basename(key), file_id)
        )
    if url_rows:  # errors of URLs that differed only in their passwords
        connection.execute("DELETE FROM records WHERE file NOT IN (SELECT id FROM files)")
    connection.execute(
        "UPDATE records SET source = redact(source), message = redact(message)"
        " WHERE source != redact(source) OR message != redact(message)"
    )
    connection.execute("UPDATE OR REPLACE notes SET name = redact(name) WHERE name != redact(name)")
    return connection.total_changes > changes_before
