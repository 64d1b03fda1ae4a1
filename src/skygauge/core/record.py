"""The result of one frame. docs/fields.md describes each field."""

from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict

Status = Literal["ok", "no_sky", "too_dark", "error"]
Condition = Literal["clear", "partial", "overcast"]
Light = Literal["day", "twilight", "night"]
MaskFormat = Literal["labels", "sky", "cloud", "alpha"]

CONDITIONS: tuple[Condition, ...] = ("clear", "partial", "overcast")
LIGHTS: tuple[Light, ...] = ("day", "twilight", "night")


class Forecast(TypedDict):
    """The predicted cloud cover and sun occlusion, each in [0, 1], `lead_min` minutes after the frame."""

    lead_min: float
    cloud_cover: float | None
    sun_occlusion: float | None


@dataclass(frozen=True, kw_only=True)
class Record:
    """The measurements of one frame. A field that cannot be measured is None, and `message` gives the reason."""

    source: str | None = None
    frame: int = 0
    time: str | None = None
    offset_s: float | None = None
    status: Status = "ok"
    message: str | None = None
    sky_fraction: float | None = None
    cloud_cover: float | None = None
    oktas: int | None = None
    condition: Condition | None = None
    light: Light | None = None
    uncertainty: float | None = None
    sky_color: str | None = None
    cloud_brightness: float | None = None
    descriptor: list[float] | None = None
    descriptor_condition: Condition | None = None
    motion_px_s: float | None = None
    motion_direction: float | None = None
    motion_confidence: float | None = None
    flow_px_per_step: float | None = None
    wind_from: float | None = None
    wind_speed_m_s: float | None = None
    sun_azimuth: float | None = None
    sun_elevation: float | None = None
    cie_type: int | None = None
    cie_approximate: bool | None = None
    model: str | None = None
    cloud_genus: str | None = None
    cloud_genus_probability: float | None = None
    star_count: int | None = None
    sun_x: float | None = None
    sun_y: float | None = None
    sun_occlusion: float | None = None
    forecast: list[Forecast] | None = None
    sky_view_factor: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-serialisable values, as JSON Lines and HTTP output them."""
        return {name: getattr(self, name) for name in FIELDS}


class RecordFields(TypedDict, total=False):
    """Any subset of the fields of `Record`, as a measurement step returns them."""

    source: str | None
    frame: int
    time: str | None
    offset_s: float | None
    status: Status
    message: str | None
    sky_fraction: float | None
    cloud_cover: float | None
    oktas: int | None
    condition: Condition | None
    light: Light | None
    uncertainty: float | None
    sky_color: str | None
    cloud_brightness: float | None
    descriptor: list[float] | None
    descriptor_condition: Condition | None
    motion_px_s: float | None
    motion_direction: float | None
    motion_confidence: float | None
    flow_px_per_step: float | None
    wind_from: float | None
    wind_speed_m_s: float | None
    sun_azimuth: float | None
    sun_elevation: float | None
    cie_type: int | None
    cie_approximate: bool | None
    model: str | None
    cloud_genus: str | None
    cloud_genus_probability: float | None
    star_count: int | None
    sun_x: float | None
    sun_y: float | None
    sun_occlusion: float | None
    forecast: list[Forecast] | None
    sky_view_factor: float | None


FIELDS = tuple(field.name for field in fields(Record))
