"""Tropical cyclone tracks from IBTrACS, as CSV or NetCDF."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.tables import read_table
from skygauge.goes.grid import Location
from skygauge.goes.netcdf import HDF5_LOCK, check_variables, open_netcdf, read_unpacked, translate_read_errors
from skygauge.goes.regions import parse_degrees
from skygauge.goes.time_axis import convert_to_utc
from skygauge.media.file_types import detect_file_type

NON_TROPICAL_NATURES = ("ET", "DS")  # extratropical, and disturbance
_YEAR_LAST_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{4}")
_TIME_ADVICE = "Save times as 2024-10-09 18:00:00."


class _TrackPoint(NamedTuple):
    storm_id: str
    name: str
    time: str
    nature: str
    latitude: float
    longitude: float


@dataclass(frozen=True, eq=False)
class Track:
    """One storm's positions, in order of time."""

    storm_id: str
    name: str
    time_s: Array
    latitude: Array
    longitude: Array  # unwrapped, so that it can be interpolated across the antimeridian
    is_tropical: Array

    def interpolate_position(self, time: datetime) -> Location | None:
        """Return the latitude and longitude at `time`, or None if the storm was not a tropical cyclone then."""
        time_s = time.timestamp()
        if (
            not self.time_s[0] <= time_s <= self.time_s[-1]
            or not self.is_tropical[np.abs(self.time_s - time_s).argmin()]
        ):
            return None
        latitude, longitude = (float(np.interp(time_s, self.time_s, axis)) for axis in (self.latitude, self.longitude))
        return latitude, (longitude + 180) % 360 - 180


def read_tracks(path: Path) -> list[Track]:
    """Return every storm's track. Raise an `InputError` for a malformed file or an ambiguous date."""
    points = list(_read_netcdf_points(path) if detect_file_type(path) == "netcdf" else _read_csv_points(path))
    if not points:
        raise InputError(f"{path} has no storm positions.")
    by_storm = defaultdict(list)
    for point, time_s in zip(points, _parse_times([point.time for point in points], path), strict=True):
        is_tropical = point.nature not in NON_TROPICAL_NATURES
        by_storm[point.storm_id].append((time_s, point.latitude, point.longitude, is_tropical, point.name))
    tracks = []
    for storm_id, rows in by_storm.items():
        times_s, latitude, longitude, tropical, names = map(np.array, zip(*sorted(rows), strict=True))
        tracks.append(Track(storm_id, str(names[-1]), times_s, latitude, np.unwrap(longitude, period=360), tropical))
    return tracks


def _read_csv_points(path: Path) -> Iterator[_TrackPoint]:
    for line, row in read_table(path, ["sid", "iso_time", "lat", "lon"]):
        if row["lat"].casefold() == "degrees_north" or not any(row[name] for name in ("iso_time", "lat", "lon")):
            continue  # the line of units, or a note
        try:
            latitude, longitude = parse_degrees(row["lat"]), parse_degrees(row["lon"])
        except ValueError:
            latitude = longitude = np.nan
        if not (row["sid"] and abs(latitude) <= 90 and abs(longitude) <= 360):
            raise InputError(
                f"{path}, line {line}: SID, LAT and LON are '{row['sid']}', '{row['lat']}' and '{row['lon']}', "
                "expected an identifier and degrees."
            )
        name, nature = (row.get(column, "").upper() for column in ("name", "nature"))
        yield _TrackPoint(row["sid"].upper(), name, row["iso_time"], nature, latitude, longitude)


def _read_netcdf_points(path: Path) -> Iterator[_TrackPoint]:
    import netCDF4

    text_names = ("sid", "name", "iso_time", "nature")
    with open_netcdf(path) as file, translate_read_errors(), HDF5_LOCK:
        check_variables(file, *text_names, "lat", "lon")
        file.set_auto_chartostring(False)
        ids, names, times, natures = (netCDF4.chartostring(file[name][...], encoding="bytes") for name in text_names)
        # Rounding to float32 keeps the positions that the stored fingerprints hash.
        latitude, longitude = (read_unpacked(file[name]).astype(np.float32) for name in ("lat", "lon"))
    for storm, step in np.argwhere(np.isfinite(latitude)):
        storm_id, name, time, nature = (
            text.decode().strip() for text in (ids[storm], names[storm], times[storm, step], natures[storm, step])
        )
        yield _TrackPoint(storm_id, name, time, nature, float(latitude[storm, step]), float(longitude[storm, step]))


def _parse_times(texts: Sequence[str], path: Path) -> list[float]:
    """Return Unix times. Spreadsheets put the day or the month first: a number over 12, or dots, tell which."""
    from dateutil import parser

    year_last = [match for text in texts if (match := _YEAR_LAST_DATE.match(text))]
    is_day_first = any(int(match[1]) > 12 or match[2] == "." for match in year_last)
    if year_last and is_day_first == any(int(match[3]) > 12 for match in year_last):
        raise InputError(
            f"{path}: in the ISO_TIME '{year_last[0].string}', the day and month are ambiguous. {_TIME_ADVICE}"
        )
    times_s = {}
    for text in set(texts):
        try:
            if not re.search(r"\d{4}", text):  # dateutil would supply the current year
                raise ValueError(text)
            time = parser.parse(text, dayfirst=is_day_first and bool(_YEAR_LAST_DATE.match(text)))
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}: the ISO_TIME '{text}' is not a date and time. {_TIME_ADVICE}") from error
        times_s[text] = convert_to_utc(time).timestamp()
    return [times_s[text] for text in texts]
