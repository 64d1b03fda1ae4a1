"""Records as flat table rows, for CSV, Parquet and pandas."""

from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin, get_type_hints

from skygauge.core.record import FIELDS, Record
from skygauge.core.redaction import redact_secrets

_FORECAST_QUANTITIES: tuple[Literal["cloud_cover", "sun_occlusion"], ...] = ("cloud_cover", "sun_occlusion")
_NON_TEXT_TYPES = (bool, int, float, list)


def get_column_types(forecast_leads_min: Iterable[float]) -> dict[str, type]:
    """Return the table's columns in order, each with its type: bool, int, float, str or list (of float).

    The field `forecast` is replaced by two columns for each lead time, such as `cloud_cover_5min`, at the end.
    """
    hints = get_type_hints(Record)
    column_types = {name: _get_value_type(hints[name]) for name in FIELDS if name != "forecast"}
    for lead_min in sorted(set(forecast_leads_min)):
        column_types |= {_format_forecast_column(quantity, lead_min): float for quantity in _FORECAST_QUANTITIES}
    return column_types


def _get_value_type(hint: Any) -> type:
    types = [get_origin(option) or option for option in (hint, *get_args(hint))]
    return next((candidate for candidate in types if candidate in _NON_TEXT_TYPES), str)


def _format_forecast_column(quantity: str, lead_min: float) -> str:
    return f"{quantity}_{lead_min:g}min"


def flatten_record(record: Record) -> dict[str, Any]:
    """Return the values of `record` by column name. Forecast columns are present only for its own lead times."""
    row = record.to_dict()
    for name in ("source", "message"):
        row[name] = row[name] and redact_secrets(row[name])
    for forecast in row.pop("forecast") or ():
        for quantity in _FORECAST_QUANTITIES:
            row[_format_forecast_column(quantity, forecast["lead_min"])] = forecast[quantity]
    return row
