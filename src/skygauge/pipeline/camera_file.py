"""The description of a camera, from keywords, a mapping or a TOML file. docs/cameras.md lists the keys."""

import dataclasses
import difflib
import json
import math
import numbers
import os
import re
import tomllib
import zoneinfo
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Any

import numpy as np

from skygauge.camera.lens import LENSES, Lens, check_range
from skygauge.core.errors import SkygaugeError, UsageError
from skygauge.core.files import PathLike, read_text

MAX_CLOCK_OFFSET_S = 86_400
_CAMERA_KEYS = ("name", "lens", "latitude", "longitude", "timezone", "mask", "cloud_height", "clock_offset", "source")
_LENS_KEYS = {kind: [field.name for field in dataclasses.fields(lens)] for kind, lens in LENSES.items()}
_KNOWN_KEYS = (*_CAMERA_KEYS, *dict.fromkeys(key for keys in _LENS_KEYS.values() for key in keys))
_KEY_ALIASES = {
    "type": "lens",
    "lat": "latitude",
    "lon": "longitude",
    "time_zone": "timezone",
    "centre": "center",
    # The attribute names of `Camera`, which `dataclasses.replace` passes to the constructor.
    "zone": "timezone",
    "cloud_height_m": "cloud_height",
    "clock_offset_s": "clock_offset",
}
_TEXT_TYPES: dict[str, tuple[type, ...]] = {
    "name": (str,),
    "lens": (str, *LENSES.values()),
    "timezone": (str, tzinfo),
    "mask": (str, os.PathLike),
    "source": (str, os.PathLike),
    "projection": (str,),
}
_BACKSLASHED_PATH = re.compile(r"""(?im)^(\s*(?:mask|source)\s*=\s*)"([^"'\n]*\\[^"'\n]*)\"""")


@dataclass(frozen=True, init=False)
class Camera:
    """A camera's lens, location, clock and mask. The keywords are the keys of a camera file, and all are optional.

    Parameters
    ----------
    name : str
    lens : {"fisheye", "equirect", "pinhole"}, Fisheye, Equirectangular or Pinhole
    latitude, longitude : float
        Degrees north and east. Both or neither must be given.
    timezone : str or tzinfo
        Time zone of capture times that have none: an IANA name, or a UTC offset such as "+01:00".
    mask : str or path
        Image of the region of interest, in which white pixels count.
    cloud_height : float
        Cloud base height above the camera, in metres.
    clock_offset : float
        Seconds by which the camera's clock is ahead of the true time. It is subtracted from capture times.
    source : str or path
        The URL, file or directory from which `skygauge watch` takes this camera's frames.
    **keys
        Parameters of a lens that is given by name, such as `fov`, `center`, `radius`, `north`, `heading` and `tilt`.
        The attribute names below are accepted too.

    Attributes
    ----------
    name : str or None
    lens : Fisheye, Equirectangular, Pinhole or None
    location : (float, float) or None
        Latitude and longitude.
    zone : tzinfo or None
    mask : Path or None
    cloud_height_m : float or None
    clock_offset_s : float
    source : str or None

    Raises
    ------
    UsageError
        If a key is unknown, or a value has the wrong type or is out of range.

    Examples
    --------
    >>> Camera(latitude=46.52, longitude=6.57, timezone="Europe/Zurich", lens="fisheye", north=12).lens.north
    12
    """

    name: str | None
    lens: Lens | None
    location: tuple[float, float] | None
    zone: tzinfo | None
    mask: Path | None
    cloud_height_m: float | None
    clock_offset_s: float
    source: str | None = dataclasses.field(repr=False, compare=False)  # a URL may contain a password

    def __init__(
        self,
        *,
        name: str | None = None,
        lens: str | Lens | None = None,
        latitude: float | None = None,
        longitude: float | None = None,
        timezone: str | tzinfo | None = None,
        mask: PathLike | None = None,
        cloud_height: float | None = None,
        clock_offset: float | None = None,
        source: PathLike | None = None,
        **keys: Any,
    ) -> None:
        arguments = (name, lens, latitude, longitude, timezone, mask, cloud_height, clock_offset, source)
        values = _validate_keys(dict(zip(_CAMERA_KEYS, arguments, strict=True)) | keys)
        for attribute, value in _convert_to_attributes(values).items():
            object.__setattr__(self, attribute, value)

    def correct_time(self, time: datetime | None) -> datetime | None:
        """Return a capture time less the clock offset, in the camera's time zone if it has none of its own."""
        if time is None:
            return None
        time = time.replace(tzinfo=time.tzinfo or self.zone)
        offset = timedelta(seconds=self.clock_offset_s)
        if time.tzinfo is None or not offset:
            return (time - offset).replace(fold=time.fold)
        return (time.astimezone(UTC) - offset).astimezone(time.tzinfo)  # correct across a change of daylight saving


def create_camera(mapping: Mapping[str, Any], *, directory: Path | None = None) -> Camera:
    """Create a camera from the keys of a camera file.

    Parameters
    ----------
    mapping : mapping
        Keys in any letter case. Nested mappings are flattened, and None values are ignored.
    directory : Path, optional
        Base of relative `mask` and `source` paths. The default is the working directory.

    Raises
    ------
    UsageError
        If a key is unknown or repeated, or a value has the wrong type or is out of range.
    """
    camera = Camera(**_validate_keys(mapping))
    if directory is not None and camera.mask is not None:
        camera = dataclasses.replace(camera, mask=_resolve_path(camera.mask, directory))
    if directory is not None and camera.source is not None and "://" not in camera.source:
        camera = dataclasses.replace(camera, source=os.fspath(_resolve_path(camera.source, directory)))
    return camera


def _resolve_path(path: PathLike, directory: Path) -> Path:
    return directory / Path(re.sub(r"\\+", "/", os.fspath(path))).expanduser()


def read_camera_file(path: PathLike) -> Camera:
    """Read a camera from a TOML file.

    Raises
    ------
    UsageError
        If the file is unreadable, empty or invalid. The message names the file and the cause.
    """
    path = Path(path)
    try:
        text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
        # In double quotes, TOML would read the backslashes of a Windows path as escapes.
        table = tomllib.loads(_BACKSLASHED_PATH.sub(r"\1'\2'", text))
        if not table:
            raise UsageError("It is empty.")
        return create_camera(table, directory=path.parent)
    except tomllib.TOMLDecodeError as error:
        hint = 'Write text in straight quotes and numbers with a decimal point, as in: lens = "fisheye"'
        raise UsageError(f"The camera file {path} is not valid TOML: {error}. {hint}") from error
    except SkygaugeError as error:
        raise UsageError(f"The camera file {path} cannot be used. {error}") from error


def format_camera_file(camera: Camera) -> str:
    """Return the TOML text of `camera`, without its `mask` and `source`, whose paths depend on the file's directory."""
    values: dict[str, Any] = {"name": camera.name}
    if camera.location is not None:
        values["latitude"], values["longitude"] = camera.location
    if isinstance(camera.zone, zoneinfo.ZoneInfo):
        values["timezone"] = camera.zone.key
    elif camera.zone is not None:
        values["timezone"] = f"{datetime.now(camera.zone):%:z}"
    values |= {"clock_offset": camera.clock_offset_s or None, "cloud_height": camera.cloud_height_m}
    if camera.lens is not None:
        values["lens"] = next(kind for kind, lens_type in LENSES.items() if isinstance(camera.lens, lens_type))
        values |= dataclasses.asdict(camera.lens)
    # These JSON values are valid TOML.
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items() if value is not None
    )


def _flatten_keys(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the canonical key and the value of each entry that is not None."""
    for key, value in table.items():
        name = re.sub(r"[\s-]+", "_", str(key).strip().casefold())
        if isinstance(value, Mapping):
            yield from _flatten_keys(value)
        elif name == "location" and _is_number_pair(value):
            yield from zip(("latitude", "longitude"), value, strict=True)
        elif value is not None:
            yield _KEY_ALIASES.get(name, name), value


def _validate_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in _flatten_keys(table):
        if key not in _KNOWN_KEYS:
            suggestions = difflib.get_close_matches(key, _KNOWN_KEYS, 1) or _KNOWN_KEYS
            raise UsageError(f"The camera key '{key}' is unknown. Did you mean: {', '.join(suggestions)}?")
        if key in values:
            raise UsageError(f"The camera key '{key}' is given twice.")
        values[key] = _validate_value(key, value)
    return values


def _validate_value(key: str, value: Any) -> Any:
    """Return `value` as a built-in type. Integers stay integers, because the settings fingerprint hashes the repr."""
    if key in _TEXT_TYPES:
        if isinstance(value, _TEXT_TYPES[key]):
            return value.strip() if isinstance(value, str) else value
        expected = "text in quotes"
    elif key == "mirrored":
        if isinstance(value, bool | np.bool_):
            return bool(value)
        expected = "true or false"
    elif key == "center":
        if _is_number_pair(value):
            return tuple(np.asarray(coordinate).item() for coordinate in value)
        expected = "[x, y] in pixels"
    else:
        if _is_finite_number(value):
            return np.asarray(value).item()
        expected = "a number, without quotes"
    found = f"a value of type {type(value).__name__}" if key == "source" else repr(value)
    raise UsageError(f"{key} must be {expected}, got {found}.")


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_number_pair(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and len(value) == 2 and all(map(_is_finite_number, value))


def _convert_to_attributes(values: Mapping[str, Any]) -> dict[str, Any]:
    lens = values.get("lens")
    lens_parameters = {key: value for key, value in values.items() if key not in _CAMERA_KEYS}
    if isinstance(lens, str):
        lens = make_lens(lens, lens_parameters)
    elif lens_parameters:
        raise UsageError(f"{next(iter(lens_parameters))} needs lens to be one of: {', '.join(LENSES)}.")
    location = None
    if "latitude" in values or "longitude" in values:
        location = check_location(values.get("latitude"), values.get("longitude"))
    cloud_height_m = values.get("cloud_height")
    if cloud_height_m is not None and not 0 < cloud_height_m <= 1e6:
        raise UsageError(f"cloud_height must be above 0 and at most 1e6 metres, got {cloud_height_m:g}.")
    check_range("clock_offset", values.get("clock_offset"), -MAX_CLOCK_OFFSET_S, MAX_CLOCK_OFFSET_S)
    zone = values.get("timezone") or None
    mask = values.get("mask")
    return {
        "name": values.get("name"),
        "lens": lens,
        "location": location,
        "zone": parse_timezone(zone) if isinstance(zone, str) else zone,
        "mask": Path(mask).expanduser() if mask else None,
        "cloud_height_m": cloud_height_m,
        "clock_offset_s": values.get("clock_offset", 0),
        "source": os.fspath(values.get("source", "")) or None,
    }


def check_location(latitude: float | None, longitude: float | None) -> tuple[float, float]:
    """Return (`latitude`, `longitude`) in degrees north and east, with the longitude in [-180, 180].

    Raises
    ------
    UsageError
        If either is None or out of range.
    """
    if latitude is None or longitude is None:
        raise UsageError(f"latitude and longitude must be given together, got {latitude} and {longitude}.")
    check_range("latitude", latitude, -90, 90)
    check_range("longitude", longitude, -180, 360)
    return latitude, longitude - 360 if longitude > 180 else longitude


def make_lens(kind: str, values: Mapping[str, Any]) -> Lens:
    """Create the lens named `kind`, in any letter case, with the parameters in `values`.

    Raises
    ------
    UsageError
        If `kind` is unknown, or a parameter is missing, out of range or belongs to another lens.
    """
    kind = kind.casefold().replace("equirectangular", "equirect")
    parameters = dict(values)
    if kind not in LENSES:
        raise UsageError(f"lens must be one of {', '.join(LENSES)}, got {kind!r}.")
    if unknown_keys := [key for key in parameters if key not in _LENS_KEYS[kind]]:
        raise UsageError(f"The {kind} lens has no '{unknown_keys[0]}'. It has: {', '.join(_LENS_KEYS[kind])}.")
    if kind == "pinhole" and "fov" not in parameters:
        raise UsageError("A pinhole lens needs fov: the horizontal field of view, in degrees.")
    if "projection" in parameters:
        parameters["projection"] = parameters["projection"].casefold()
    return LENSES[kind](**parameters)


def parse_timezone(name: str) -> tzinfo:
    """Return the time zone for an IANA name in any letter case, or for a UTC offset such as +02:00.

    Raises
    ------
    UsageError
        If `name` is neither.
    """
    if match := re.fullmatch(r"(?:UTC|GMT)?\s*([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", name, re.IGNORECASE):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    zone_keys = {key.casefold(): key for key in zoneinfo.available_timezones()}
    if (key := zone_keys.get(name.casefold().replace(" ", "_"))) is None:
        raise UsageError(
            f"The time zone '{name}' is unknown. Give a name such as Europe/Zurich, or an offset such as +01:00."
        )
    return zoneinfo.ZoneInfo(key)
