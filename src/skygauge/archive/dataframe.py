"""Results and stores as pandas DataFrames."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from skygauge.archive.columns import flatten_record, get_column_types
from skygauge.archive.store import STORE_FILE, open_store
from skygauge.core.errors import UsageError, require_extras
from skygauge.core.files import PathLike
from skygauge.core.record import Record

if TYPE_CHECKING:
    import pandas

_PANDAS_DTYPES = {bool: "boolean", int: "Int64", float: "float64", str: "string", list: "object"}


def read_results(directory: PathLike) -> Iterator[Record]:
    """Yield the records of a results directory, in order of path and frame.

    Parameters
    ----------
    directory : path-like
        The `--out` directory of `analyze` or `watch`, or the results.sqlite in it. It may be in use.

    Yields
    ------
    Record

    Raises
    ------
    UsageError
        If `directory` has no results store.
    """
    path = Path(directory)
    with open_store(path.parent if path.name == STORE_FILE else path, create=False) as store:
        yield from store.iter_records()


def to_dataframe(
    results: Record | Iterable[Record] | PathLike, *, timezone: str | tzinfo | None = None
) -> pandas.DataFrame:
    """Return results as a pandas DataFrame with a time index. Needs the `pandas` extra.

    Parameters
    ----------
    results : Record, iterable of Record, or path-like
        The results of `analyze`, `analyze_many` or `analyze_sequence`, whose order is kept, or a results directory,
        whose records are sorted by time.
    timezone : str or tzinfo, optional
        The time zone of the index, such as "Europe/Berlin". Times without a UTC offset are taken to be in it.

    Returns
    -------
    pandas.DataFrame
        One row for each record and one column for each field, with forecasts in columns such as `cloud_cover_5min`.
        The index is a DatetimeIndex named "time", with NaT for a record without a time. Without `timezone` it has
        the records' common UTC offset, is in UTC if their offsets differ, and holds naive local times if any record
        has no offset. If no record has a time, as in an undated video, it is a TimedeltaIndex named "offset".

    Raises
    ------
    UsageError
        If pandas is missing, `timezone` is unknown, or the directory has no results store.
    """
    require_extras("pandas")
    import pandas

    zone = _parse_timezone(timezone) if isinstance(timezone, str) else timezone
    if isinstance(results, str | os.PathLike):
        return to_dataframe(read_results(results), timezone=zone).sort_index(kind="stable")
    rows = []
    leads_min: set[float] = set()
    for record in [results] if isinstance(results, Record) else results:
        if not isinstance(record, Record):
            raise UsageError(f"results must contain records, got {type(record).__name__}.")
        rows.append(flatten_record(record))
        leads_min.update(forecast["lead_min"] for forecast in record.forecast or ())
    dtypes = {name: _PANDAS_DTYPES[value_type] for name, value_type in get_column_types(leads_min).items()}
    del dtypes["time"]
    table = pandas.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
    times = [row["time"] and datetime.fromisoformat(row["time"]) for row in rows]
    if not any(times) and table["offset_s"].notna().any():
        return table.set_axis(pandas.TimedeltaIndex(pandas.to_timedelta(table["offset_s"], unit="s"), name="offset"))
    return table.set_axis(pandas.DatetimeIndex(_convert_to_common_zone(times, zone), name="time"))


def _parse_timezone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise UsageError(f"timezone must be an IANA name such as 'Europe/Berlin', got {name!r}.") from None


def _convert_to_common_zone(times: Sequence[datetime | None], zone: tzinfo | None) -> list[datetime | None]:
    if zone is None:
        zones = {time.tzinfo for time in times if time}
        if None in zones:
            return [time and time.replace(tzinfo=None) for time in times]
        zone = zones.pop() if len(zones) == 1 else UTC
    return [time and (time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)) for time in times]
