"""Results on stdout, as JSON Lines or as tables. Messages go to stderr."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import typer

from skygauge.core.record import Record
from skygauge.core.redaction import redact_secrets

_COLUMN_WIDTHS = {"cover": 10, "oktas": 5, "condition": 9, "light": 8, "sky": 4, "time": 8, "motion": 16}


def print_message(text: str) -> None:
    """Print `text` to stderr, without credentials or terminal control characters."""
    print("\n".join(map(escape_control_characters, redact_secrets(text).split("\n"))), file=sys.stderr, flush=True)


def escape_control_characters(text: str) -> str:
    """Return `text` with non-printable characters as backslash escapes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_json(values: Mapping[str, Any]) -> None:
    """Print one object on one line."""
    print(json.dumps(values, allow_nan=False), flush=True)


def print_rows(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str], as_json: bool) -> None:
    """Print whole rows as JSON, or a table of the `columns` that have values, under their headings."""
    if as_json:
        for row in rows:
            print_json(row)
        return
    rows = list(rows)
    used_columns = {
        name: heading for name, heading in columns.items() if any(row.get(name) is not None for row in rows)
    }
    print_table([list(used_columns.values()), *([row.get(name) for name in used_columns] for row in rows)])


def print_table(lines: Sequence[Sequence[Any]]) -> None:
    """Print lines of cells in columns. The first line holds the headings."""
    cells = [
        [
            "-"
            if value is None
            else f"{value:.3f}"
            if isinstance(value, float)
            else escape_control_characters(str(value))
            for value in line
        ]
        for line in lines
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_report(title: str, report: Mapping[str, Any]) -> None:
    """Print per-class scores beside the confusion matrix, whose rows are the true classes."""
    names = [
        name
        for name in ("accuracy", "three_class_accuracy", "balanced_accuracy", "macro_f1")
        if report.get(name) is not None
    ]
    print(f"\n{title}: " + ", ".join(f"{name.replace('_', ' ')} {report[name]:.3f}" for name in names))
    rows = zip(report["classes"].items(), report["confusion"], strict=True)
    headings = ["class", "precision", "recall", "F1", *(f"as {index}" for index in range(len(report["classes"])))]
    print_table(
        [
            headings,
            *(
                [f"{index} {name}", scores["precision"], scores["recall"], scores["f1"], *counts]
                for index, ((name, scores), counts) in enumerate(rows)
            ),
        ]
    )


def exit_on_errors(error_messages: Iterable[str]) -> None:
    """Print `error_messages`, and exit with status 1 if there are any."""
    error_messages = list(error_messages)
    for error_message in error_messages:
        print_message(error_message)
    if error_messages:
        raise typer.Exit(1)


class RecordPrinter:
    """Prints records as they arrive, and counts them and their errors."""

    def __init__(self, as_json: bool, *, motion: bool = False, quiet: bool = False) -> None:
        self._as_json = as_json
        self._shows_motion = motion
        self._is_quiet = quiet
        self._has_header = False
        self.count = 0
        self.failed = 0

    def __call__(self, record: Record, extra: Mapping[str, Any] | None = None) -> None:
        """Print `record`. JSON output also gets the `extra` fields."""
        self.count += 1
        if self._as_json:
            print_json(record.to_dict() | dict(extra or {}))
        elif not self._is_quiet:
            self._print_row(record)
        if record.status == "error":
            self.failed += 1
            if self._as_json or self._is_quiet:
                print_message(f"{record.source}: {record.message}")

    def finish(self) -> None:
        """Exit with status 1 if any record was an error."""
        if self.failed:
            raise typer.Exit(1)

    def _print_row(self, record: Record) -> None:
        uncertainty = "" if record.uncertainty is None else f" ±{max(record.uncertainty, 0.01):.0%}"
        cells = {
            "cover": record.status if record.cloud_cover is None else f"{record.cloud_cover:.0%}{uncertainty}",
            "oktas": _format_value("{}/8", record.oktas),
            "condition": record.condition,
            "light": record.light,
            "sky": _format_value("{:.0%}", record.sky_fraction),
        }
        notes = _list_notes(record)
        if self._shows_motion:
            direction = _format_value(" to {:.0f}°", record.motion_direction) or ""
            cells["time"] = _format_value("{:.1f} s", record.offset_s)
            cells["motion"] = _format_value("{:.3g} px/s" + direction, record.motion_px_s)
        elif record.offset_s is not None:
            notes.insert(0, f"at {record.offset_s:.1f} s")
        if not self._has_header:
            print(*(name.ljust(_COLUMN_WIDTHS[name]) for name in cells), "source", sep="  ")
            self._has_header = True
        source = f"{record.source}  ({', '.join(notes)})" if notes else str(record.source)
        padded_cells = ((text or "-").ljust(_COLUMN_WIDTHS[name]) for name, text in cells.items())
        print(*padded_cells, escape_control_characters(source), sep="  ", flush=True)


def _format_value(template: str, value: float | str | None) -> str | None:
    return None if value is None else template.format(value)


def _list_notes(record: Record) -> list[str]:
    """Return the texts of the fields that have no column."""
    notes = [
        record.cloud_genus,
        _format_value("{} stars", record.star_count),
        _format_value("wind from {:.0f}°", record.wind_from),
        _format_value("{:.1f} m/s", record.wind_speed_m_s),
        _format_value("CIE type {}", record.cie_type),
        *(
            _format_value(f"{{:.0%}} in {forecast['lead_min']:g} min", forecast["cloud_cover"])
            for forecast in record.forecast or ()
        ),
        record.message,
    ]
    return [note for note in notes if note]
