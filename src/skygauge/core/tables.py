"""CSV reading that tolerates spreadsheet dialects, and CSV writing that escapes formulas."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skygauge.core.errors import InputError
from skygauge.core.files import atomic_write_path, read_text

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 50
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # what spreadsheets would evaluate


def read_table(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by lower-case column name.

    The header is the first line that has all `required` columns. Titles above it, empty rows, comment
    lines and repeats of the header are skipped.
    """
    lines = io.StringIO(read_text(path), newline=None)
    header_line, separator, names = _find_header(lines, required, path)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for raw_cells in reader:
            cells = [_unescape_formula(cell.strip()) for cell in raw_cells]
            line = header_line + reader.line_num
            if not any(cells) or cells[0].startswith("# ") or _normalize_column_name(cells[0]) == names[0] != "":
                continue
            if any(cells[len(names) :]):
                raise InputError(f"{path}, line {line}, has {len(cells)} cells for {len(names)} columns.")
            yield line, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
    except csv.Error as error:
        raise InputError(f"{path}, line {header_line + reader.line_num}, is not CSV: {error}.") from error


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_PREFIXES) else cell


def _find_header(lines: Iterable[str], required: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    for line_number, line in enumerate(itertools.islice(lines, MAX_HEADER_LINE), start=1):
        separator = max(SEPARATORS, key=line.count)
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
        names = [_normalize_column_name(cell) for cell in cells]
        if set(required) <= set(names):
            if duplicates := sorted({name for name in names if name and names.count(name) > 1}):
                raise InputError(f"{path}, line {line_number}, names the column '{duplicates[0]}' twice.")
            return line_number, separator, names
    raise InputError(f"{path} has no header line with the columns: {', '.join(required)}.")


def _normalize_column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().casefold())


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write rows as UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with (
        atomic_write_path(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_format_cell(row.get(column)) for column in columns] for row in rows)


def _format_cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(FORMULA_PREFIXES):
        return "'" + value
    return list(value) if isinstance(value, tuple) else value
