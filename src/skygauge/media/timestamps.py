"""Parsing of capture times from text and file names, and resolution of their UTC offsets."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import PurePath

# Year first, as in IMG_20240622_193000, 2024-06-22-19-30-00 and "2024-06-22 at 7.30.00 PM".
_TIMESTAMP = (
    r"(?i)(?<!\d)(?P<year>(?:19|20)\d\d)(?P<date_separator>[-_.:/]?)(?P<month>\d\d)(?P=date_separator)(?P<day>\d\d)"
    r"(?P<divider>[-_T ]{0,3}| at )(?P<hour>\d\d|(?<= )\d)(?P<time_separator>[-_.:h]?)(?P<minute>\d\d)"
    r"(?:[-_.:m]?(?P<second>\d\d)"
    # After a hyphen or an underscore, digits are a counter unless a zone follows.
    r"(?P<fraction>[.,]\d{1,9}|\d{3}(?:\d{3})?|[-_]\d{3}(?:\d{3})?(?=Z|\+\d|-\d\d[-_:]\d\d))?)?(?!\d)"
    r"(?:\s?(?P<meridiem>[AP]M)(?![A-Z]))?"
)
_ZONE = (
    r"(?i)(?P<utc>Z(?![A-Z])|[-_ ]?(?:UTC|GMT)(?![A-Z]|[-+]\d))"
    r"|(?P<prefix>[-_ ]?(?:UTC|GMT)| ?)(?P<sign>[-+])(?P<hours>\d\d?)(?:(?P<separator>[-_:]?)(?P<minutes>\d\d))?(?!\d)"
)
_UNIX_TIME = r"(?i)(?:[a-z]+[-_])?(1[2-9]\d{8})(\d{3})?"  # the years 2008 to 2033
# The UTC offsets in use that are not whole hours, in hours.
_FRACTIONAL_OFFSETS = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_CLOCK_TOLERANCE_S = 60
_MAX_WRITE_DELAY_S = 1200  # between an exposure and its file's modification time; under half a clock change


def parse_timestamp(text: str) -> datetime | None:
    """Return the first year-first date and time in `text`, or None. It is naive unless a UTC offset follows it."""
    for match in re.finditer(_TIMESTAMP, text):
        year, month, day, hour, minute = (int(match[name]) for name in ("year", "month", "day", "hour", "minute"))
        if match["meridiem"]:
            hour = hour % 12 + (12 if match["meridiem"].upper() == "PM" else 0)
        microsecond = int((match["fraction"] or "").lstrip("-_.,").ljust(6, "0")[:6])
        is_iso = match["divider"].upper() == "T" or match["time_separator"] == ":"
        try:
            zone = _parse_zone(text[match.end() :], is_iso=is_iso)
            return datetime(year, month, day, hour, minute, int(match["second"] or 0), microsecond, zone)
        except ValueError:
            continue
    return None


def parse_filename_time(source: str | None) -> datetime | None:
    """Return the capture time in the file name of `source`, as a date and time or as Unix time, or None."""
    stem = re.sub(r"(?i)\.f(its?|ts)$", "", PurePath(source or "").stem)  # the stem of name.fits.gz is name.fits
    if time := parse_timestamp(stem):
        is_pixel_phone = re.search(r"(?i)(?<![a-z])PXL_\d{8}_", stem)  # Google's camera names its files in UTC
        return time.replace(tzinfo=time.tzinfo or UTC) if is_pixel_phone else time
    if unix_time := re.fullmatch(_UNIX_TIME, stem):
        return datetime.fromtimestamp(int(unix_time[1]) + int(unix_time[2] or 0) / 1000, UTC)
    return None


def infer_zone(local_time: datetime, utc_time: datetime, longitude_deg: float | None = None) -> timezone | None:
    """Return the UTC offset between a naive `local_time` and `utc_time`, the same instant on a UTC clock.

    A stale GPS fix or a wrong clock gives None: the difference must be within a minute of an offset that is in
    use, and plausible at `longitude_deg` (degrees east) if that is given.
    """
    difference_s = (local_time - utc_time.replace(tzinfo=None)).total_seconds()
    offset_h = round(difference_s / 900) / 4
    if abs(difference_s - 3600 * offset_h) > _CLOCK_TOLERANCE_S or not _is_offset_in_use(offset_h):
        return None
    if longitude_deg is not None:
        # Civil time runs from 2 h behind mean solar time to 3.5 h ahead of it, in western China.
        ahead_of_sun_h = (offset_h - longitude_deg / 15 + 12) % 24 - 12
        if not -2 <= ahead_of_sun_h <= 3.5:
            return None
    return timezone(timedelta(hours=offset_h))


def localize_time(time: datetime, zone: tzinfo | None, written_s: float | None = None) -> datetime:
    """Return `time`, in `zone` if it is naive.

    In the hour that repeats when clocks go back, the second occurrence is chosen if it is within 20 minutes of
    `written_s`, the Unix time at which the file was written or received.
    """
    if time.tzinfo or zone is None:
        return time
    second_occurrence = time.replace(tzinfo=zone, fold=1)
    if written_s is not None and abs(second_occurrence.timestamp() - written_s) <= _MAX_WRITE_DELAY_S:
        return second_occurrence
    return time.replace(tzinfo=zone)


def _is_offset_in_use(offset_h: float) -> bool:
    return offset_h in _FRACTIONAL_OFFSETS or (offset_h.is_integer() and -12 <= offset_h <= 14)


def _parse_zone(suffix: str, *, is_iso: bool) -> timezone | None:
    """Return the UTC offset with which `suffix`, the text after a timestamp, starts."""
    match = re.match(_ZONE, suffix)
    if match is None:
        return None
    if match["utc"]:
        return UTC
    offset_h = int(match["hours"]) + int(match["minutes"] or 0) / 60
    if match["sign"] == "-":
        offset_h = -offset_h
    if match["separator"] == ":" or match["prefix"].strip():
        return timezone(timedelta(hours=offset_h))
    # In a file name, -0100 and -01 are more often a counter than an offset.
    if match["sign"] == "-":
        is_offset = is_iso and match["minutes"] is not None and offset_h != 0
    else:
        is_offset = is_iso or match["minutes"] is not None
    if is_offset and len(match["hours"]) == 2 and _is_offset_in_use(offset_h):
        return timezone(timedelta(hours=offset_h))
    return None
