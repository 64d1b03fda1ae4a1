"""Orientation, capture time and location from EXIF."""

import struct
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from skygauge.media.formats.stored_image import Metadata
from skygauge.media.timestamps import infer_zone, parse_timestamp

if TYPE_CHECKING:
    from PIL.Image import Exif


def parse_exif(content: bytes | None) -> Metadata:
    """Return the metadata in an EXIF block. An absent or damaged block gives the defaults."""
    if not content:
        return Metadata()
    from PIL.Image import Exif

    exif = Exif()
    try:
        exif.load(content)
        return convert_exif(exif)
    except SyntaxError, ValueError, OSError, struct.error:
        return Metadata()


def convert_exif(exif: Exif) -> Metadata:
    """Return the metadata in Pillow's EXIF tags."""
    from PIL.ExifTags import IFD, Base

    details = exif.get_ifd(IFD.Exif)
    gps = exif.get_ifd(IFD.GPSInfo)
    location = _read_location(gps)
    original = details.get(Base.DateTimeOriginal) or exif.get(Base.DateTimeOriginal)  # TIFF/EP has it in IFD 0
    time = _parse_time(original, details.get(Base.OffsetTimeOriginal))
    if time and (fraction := str(details.get(Base.SubsecTimeOriginal, "")).strip("\0 ")).isdecimal():
        time = time.replace(microsecond=int(fraction.ljust(6, "0")[:6]))
    if time and not time.tzinfo and (gps_time := _read_gps_time(gps)):
        time = time.replace(tzinfo=infer_zone(time, gps_time, location[1] if location else None))
    orientation = exif.get(Base.Orientation, 1)
    return Metadata(
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        time=time,
        modification_time=_parse_time(exif.get(Base.DateTime), details.get(Base.OffsetTime)),
        location=location,
    )


def _parse_time(time: object, offset: object) -> datetime | None:
    return parse_timestamp(str(time).rstrip("\0 ") + str(offset or ""))


def _read_gps_time(gps: Mapping[int, Any]) -> datetime | None:
    from PIL.ExifTags import GPS

    try:
        date = datetime.strptime(gps[GPS.GPSDateStamp], "%Y:%m:%d")
        return date + timedelta(hours=_sum_sexagesimal(gps[GPS.GPSTimeStamp]))
    except KeyError, TypeError, ValueError, OverflowError:
        return None


def _read_location(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    from PIL.ExifTags import GPS

    try:
        latitude = _sum_sexagesimal(gps[GPS.GPSLatitude]) * {"N": 1, "S": -1}[gps[GPS.GPSLatitudeRef]]
        longitude = _sum_sexagesimal(gps[GPS.GPSLongitude]) * {"E": 1, "W": -1}[gps[GPS.GPSLongitudeRef]]
    except KeyError, TypeError, ValueError:
        return None
    has_fix = (latitude, longitude) != (0, 0)  # phones write zeros when they have no fix
    return (latitude, longitude) if has_fix and abs(latitude) <= 90 and abs(longitude) <= 180 else None


def _sum_sexagesimal(parts: Iterable[float]) -> float:
    whole, minutes, seconds = map(float, parts)
    return whole + minutes / 60 + seconds / 3600
