"""Assignment of a store's records to cameras, from camera names or, failing that, from paths."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.redaction import redact_secrets
from skygauge.media.file_types import VIDEO_SUFFIXES

MIN_STREAM_RECORDS = 3  # fewer files with one name pattern are not evidence of a separate camera

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?(?![a-z])"
# A date in any field order, with the time fields after it, which may continue through subdirectories.
_DATE = re.compile(
    rf"(?<!\d)(?:(?:\d\d?[-_.]){{2}}|\d{{4}}(?=20\d\d(?!\d)))?(?:19|20)\d\d(?:\d\d\d*)?"
    rf"(?:[-_./\\T: ](?:\d+|{_MONTH}))*",
    re.IGNORECASE,
)
# Allsky and indi-allsky keep frames in directories such as 20260601/night/01_22.
_PERIOD_DIRECTORY = re.compile(rf"[*\W_]*|\d\d(?:[-_]\d\d){{0,2}}|\d{{6}}|day|night|{_MONTH}", re.IGNORECASE)
_NUMBER = re.compile(r"(?<!cam)(?<!camera)(?<!ch)(?<!\d)\d+(?:[-_.:]\d+)*", re.IGNORECASE)


class Stream(NamedTuple):
    """Records whose paths differ only in dates, times and counters.

    Attributes
    ----------
    camera_name : str or None
    directory : str
        The directory without its date components, or a URL, or the path of an undated video.
    name_pattern : str
        The file name with "*" for each date and number. Empty if `directory` identifies the source.
    """

    camera_name: str | None
    directory: str
    name_pattern: str = ""


def get_stream(path: bytes, camera_name: str | None, *, is_dated: bool, is_live: bool) -> Stream:
    """Return the stream of a stored file. `is_live` is True for a frame that `watch` stored."""
    text = os.fsdecode(path)
    if "://" in text:
        return Stream(camera_name, text)
    directory, name = os.path.split(text)
    stem, suffix = os.path.splitext(name)
    is_video = suffix.casefold() in VIDEO_SUFFIXES
    if is_video and not is_dated:  # each has a clock of its own
        return Stream(None, text)
    if date := _DATE.search(stem):
        pattern = f"{stem[: date.start()]}*{_NUMBER.sub('*', stem[date.end() :])}"
    else:
        pattern = stem if is_video or is_live else _NUMBER.sub("*", stem)
    return Stream(camera_name, _remove_date_directories(directory), pattern + suffix.casefold())


@lru_cache(maxsize=1024)
def _remove_date_directories(directory: str) -> str:
    parts = _DATE.sub("*", directory).split(os.sep)
    return os.sep.join(part for part in parts if not part or not _PERIOD_DIRECTORY.fullmatch(part))


def group_streams(instants_by_stream: Mapping[Stream, Array]) -> dict[str, list[Stream]]:
    """Group streams into cameras.

    Streams with one camera name are one camera, and streams without a name join the only named stream of their
    pattern. The other streams of one directory are one camera, unless their times overlap.

    Parameters
    ----------
    instants_by_stream : mapping of Stream to numpy.ndarray
        The time of each record in seconds, NaN if it has none.

    Returns
    -------
    dict of str to list of Stream
        The streams of each camera, by its label.
    """
    names_by_pattern = defaultdict(list)
    for stream in instants_by_stream:
        if stream.camera_name:
            names_by_pattern[stream[1:]].append(stream.camera_name)
    cameras: dict[str, list[Stream]] = defaultdict(list)
    streams_by_directory = defaultdict(list)
    for stream in instants_by_stream:
        names = [stream.camera_name] if stream.camera_name else names_by_pattern[stream[1:]]
        if len(names) == 1:
            cameras[names[0]].append(stream)
        else:
            streams_by_directory[stream.directory].append(stream)
    common_parent = ""
    with suppress(ValueError):  # there is no path, or the paths are on different drives
        common_parent = os.path.commonpath(os.path.dirname(path) for path in streams_by_directory if "://" not in path)
    for directory, streams in streams_by_directory.items():
        label = directory if "://" in directory else directory.removeprefix(common_parent).lstrip(os.sep)
        spans = {
            stream: (np.nanmin(instants), np.nanmax(instants))
            for stream in streams
            if np.isfinite(instants := instants_by_stream[stream]).sum() >= MIN_STREAM_RECORDS
        }
        overlaps = any(later[0] < earlier[1] for earlier, later in pairwise(sorted(spans.values())))
        for stream in streams:
            stream_label = os.path.join(label, stream.name_pattern) if overlaps and stream in spans else label
            cameras[redact_secrets(stream_label) or "Frames"].append(stream)
    return dict(cameras)
