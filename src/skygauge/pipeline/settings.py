"""The keyword options of an analysis, and their validated form."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, TypedDict, Unpack

import numpy as np

from skygauge.camera.cover import DEFAULT_CUTS, Cuts, check_cuts
from skygauge.camera.lens import Lens
from skygauge.core.arrays import BoolMap
from skygauge.core.defaults import DEFAULT_SAMPLE_STEP_S
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import PathLike
from skygauge.media.frame import MAX_PIXELS
from skygauge.media.masks import read_mask
from skygauge.media.timestamps import parse_timestamp
from skygauge.models.loading import is_shipped_model_name
from skygauge.models.prompt import Prompt
from skygauge.pipeline.camera_file import Camera, create_camera, make_lens, read_camera_file
from skygauge.pipeline.fingerprint import compute_settings_fingerprint

MAX_FORECAST_LEAD_MIN = 60
MAX_FORECAST_LEAD_COUNT = 30

type TimeLike = datetime | str | np.datetime64


class Options(TypedDict, total=False):
    """The keyword options of `analyze`, `analyze_many` and `analyze_sequence`. `analyze` documents each."""

    model: PathLike | None
    mask: PathLike | BoolMap | None
    camera: PathLike | Camera | Mapping[str, object] | None
    lens: str | Lens | None
    sun: Sequence[float] | None
    cuts: Sequence[float] | None
    every: float
    interval: float | None
    start_time: TimeLike | None
    flow: Literal["dis", "farneback"]
    cloud_height: float | None
    forecast: Sequence[float] | float | None
    sky_from: Literal["network", "grounded-sam2"] | Prompt
    device: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """Validated options, with their files read."""

    model: Path | str | None = None  # an absolute directory, or the name of a shipped model
    mask: BoolMap | None = field(default=None, repr=False)
    camera: Camera = field(default_factory=Camera)
    sun: tuple[float, float] | None = None
    cuts: Cuts = DEFAULT_CUTS
    every: float = DEFAULT_SAMPLE_STEP_S
    interval: float | None = None
    start_time: datetime | None = None
    flow: str = "dis"
    prompt: Prompt | None = None
    device: str = "cpu"
    max_pixels: int = MAX_PIXELS
    forecast_leads_min: tuple[float, ...] = ()

    def compute_fingerprint(self) -> str:
        """Return the stored hash of the settings that affect a record, apart from the model."""
        return compute_settings_fingerprint(self)


def create_settings(**options: Unpack[Options]) -> Settings:
    """Validate `options` and read their files. Raises `UsageError`, which names the invalid option."""
    if unknown := set(options) - set(Options.__annotations__):
        raise UsageError(f"Unknown option '{min(unknown)}', expected one of: {', '.join(Options.__annotations__)}.")
    camera = _create_camera(options)
    every = options.get("every", DEFAULT_SAMPLE_STEP_S)
    if not (every == 0 or 1e-6 < every < math.inf):
        raise UsageError(f"every must be 0 or a positive number of seconds, got {every}.")
    interval = options.get("interval")
    for name, value in (("interval", interval), ("cloud_height", camera.cloud_height_m)):
        if value is not None and not 0 < value <= 1e6:
            raise UsageError(f"{name} must be in (0, 1e6], got {value}.")
    flow = options.get("flow", "dis")
    if flow not in ("dis", "farneback"):
        raise UsageError(f"flow must be dis or farneback, got '{flow}'.")
    mask = options.get("mask")
    cuts = options.get("cuts")
    return Settings(
        model=_resolve_model(options.get("model")),
        mask=_load_mask(mask if isinstance(mask, np.ndarray) else camera.mask),
        camera=camera,
        sun=_check_sun(options.get("sun")),
        cuts=DEFAULT_CUTS if cuts is None else check_cuts(cuts),
        every=float(every),
        interval=None if interval is None else float(interval),
        start_time=convert_time(options.get("start_time"), "start_time"),
        flow=flow,
        prompt=_get_prompt(options.get("sky_from", "network")),
        device=options.get("device", "cpu"),
        forecast_leads_min=_check_forecast(options.get("forecast")),
    )


def convert_time(value: TimeLike | None, name: str) -> datetime | None:
    """Return a datetime, a pandas or NumPy timestamp or year-first text as a datetime. `name` is the option's."""
    if value is None:
        return None
    time = parse_timestamp(value.isoformat() if isinstance(value, datetime) else str(value))
    if time is None:
        raise UsageError(f"{name} must be a datetime or an ISO 8601 date and time, got {value!r}.")
    if isinstance(value, datetime):  # keeps a named zone, which text reduces to an offset
        return datetime.combine(value.date(), value.timetz())
    return time


def _resolve_model(model: PathLike | None) -> Path | str | None:
    if model is None:
        return None
    return os.fspath(model) if is_shipped_model_name(model) else Path(os.path.abspath(model))


def _check_sun(sun: Sequence[float] | None) -> tuple[float, float] | None:
    if sun is None:
        return None
    if len(sun) != 2 or not (abs(sun[0]) <= 360 and abs(sun[1]) <= 90):
        raise UsageError(f"sun must be an azimuth in [-360, 360] and an elevation in [-90, 90], got {tuple(sun)}.")
    return float(sun[0]) % 360, float(sun[1])


def _check_forecast(forecast: Sequence[float] | float | None) -> tuple[float, ...]:
    if forecast is None:
        return ()
    leads = np.unique(forecast)
    is_valid = leads.dtype.kind in "iuf" and np.all((leads > 0) & (leads <= MAX_FORECAST_LEAD_MIN))
    if not is_valid or len(leads) > MAX_FORECAST_LEAD_COUNT:
        raise UsageError(
            f"forecast must be at most {MAX_FORECAST_LEAD_COUNT} lead times in (0, {MAX_FORECAST_LEAD_MIN}] minutes, "
            f"got {forecast!r}."
        )
    return tuple(map(float, leads))


def _get_prompt(sky_from: str | Prompt) -> Prompt | None:
    match sky_from:
        case Prompt():
            return sky_from
        case "grounded-sam2":
            return Prompt()
        case "network":
            return None
    raise UsageError(f"sky_from must be network or grounded-sam2, got '{sky_from}'.")


def _create_camera(options: Options) -> Camera:
    match options.get("camera"):
        case None:
            camera = Camera()
        case Camera() as given:
            camera = given
        case str() | os.PathLike() as path:
            camera = read_camera_file(Path(path))
        case Mapping() as keys:
            camera = create_camera(keys)
        case other:
            raise UsageError(f"camera must be a path, a dict or a Camera, got {type(other).__name__}.")
    if (lens := options.get("lens")) is not None:
        camera = replace(camera, lens=make_lens(lens, {}) if isinstance(lens, str) else lens)
    if (mask := options.get("mask")) is not None and not isinstance(mask, np.ndarray):
        camera = replace(camera, mask=Path(mask))
    if (height := options.get("cloud_height")) is not None:
        camera = replace(camera, cloud_height_m=height)
    return camera


def _load_mask(source: Path | BoolMap | None) -> BoolMap | None:
    if source is None:
        return None
    try:
        mask = read_mask(source) if isinstance(source, Path) else source > source.max() / 2
    except InputError as error:
        raise UsageError(str(error)) from error
    if mask.ndim != 2:
        raise UsageError(f"mask must have the shape (height, width), got {mask.shape}.")
    if not mask.any():
        raise UsageError("mask is all black, expected white pixels for the region of interest.")
    return mask
