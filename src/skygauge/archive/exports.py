"""A store's records as results.csv and results.parquet."""

from contextlib import closing
from itertools import batched
from pathlib import Path

from skygauge.archive.columns import flatten_record, get_column_types
from skygauge.archive.connection import Connection
from skygauge.archive.schema import FORMAT_1_FIELDS
from skygauge.archive.store import LOCK_TIMEOUT_S, Store
from skygauge.core.errors import UsageError, require_extras
from skygauge.core.files import atomic_write_path, remove_partial_files
from skygauge.core.tables import write_table

CSV_FILE = "results.csv"
PARQUET_FILE = "results.parquet"
_LOCK_FILE = ".export.lock"
_PARQUET_BATCH_ROWS = 5_000


def check_exports_replaceable(store: Store, *, parquet: bool = False) -> None:
    """Claim results.csv, and results.parquet if `parquet`, for `store`.

    Raises
    ------
    UsageError
        If such a file exists and skygauge did not write it.
    """
    for name in (CSV_FILE, PARQUET_FILE) if parquet else (CSV_FILE,):
        path = store.directory / name
        if path.exists() and not store.get_metadata(f"owns {name}") and not _is_exported_csv(path):
            raise UsageError(f"{path} exists and was not written by skygauge. Choose another output directory.")
        store.set_metadata(f"owns {name}", "yes")


def _is_exported_csv(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(4096).startswith(",".join(FORMAT_1_FIELDS).encode())


def export_results(store: Store, *, parquet: bool = False) -> None:
    """Commit `store`, and rewrite those of its exports that are outdated. Writers of the store are not blocked.

    Parameters
    ----------
    store : Store
    parquet : bool, default False
        Write results.parquet as well as results.csv. Once written, it is kept up to date in any case.
    """
    store.commit()
    has_parquet = (store.directory / PARQUET_FILE).exists() and store.get_metadata(f"owns {PARQUET_FILE}")
    writers = {CSV_FILE: _write_csv, PARQUET_FILE: _write_parquet} if parquet or has_parquet else {CSV_FILE: _write_csv}
    # An empty database is a portable lock. Under it, an older snapshot cannot replace a newer one's export.
    with closing(Connection(store.directory / _LOCK_FILE, LOCK_TIMEOUT_S)) as lock, lock.begin_transaction():
        remove_partial_files(store.directory, (".csv", ".parquet"))
        for name, write in writers.items():
            path = store.directory / name
            with store.open_snapshot():
                revision = store.get_revision()
                if path.exists() and store.get_metadata(f"exported {name}") == revision:
                    continue
                write(path, store)
            store.set_metadata(f"exported {name}", revision)


def _write_csv(path: Path, store: Store) -> None:
    write_table(path, list(get_column_types(store.get_forecast_leads())), map(flatten_record, store.iter_records()))


def _write_parquet(path: Path, store: Store) -> None:
    require_extras("parquet")
    import pyarrow
    import pyarrow.parquet

    arrow_types = {
        bool: pyarrow.bool_(),
        int: pyarrow.int64(),
        float: pyarrow.float64(),
        str: pyarrow.string(),
        list: pyarrow.list_(pyarrow.float64()),
    }
    column_types = get_column_types(store.get_forecast_leads())
    schema = pyarrow.schema((name, arrow_types[value_type]) for name, value_type in column_types.items())
    with atomic_write_path(path) as partial_path, pyarrow.parquet.ParquetWriter(partial_path, schema) as writer:
        for rows in batched(map(flatten_record, store.iter_records()), _PARQUET_BATCH_ROWS):
            writer.write_table(pyarrow.Table.from_pylist(rows, schema))
