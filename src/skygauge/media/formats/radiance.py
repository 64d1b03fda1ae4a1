"""Radiance RGBE pictures: linear RGB and the `VIEW`, `EXPOSURE`, `CAPDATE` and `GMT` header variables."""

import math
import re
from datetime import UTC, datetime
from typing import BinaryIO

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.media.formats.stored_image import Metadata, StoredImage, decode_with_opencv
from skygauge.media.frame import check_image_size
from skygauge.media.timestamps import infer_zone, parse_timestamp

_MAX_HEADER_BYTES = 1 << 16


def open_radiance(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a Radiance picture, or raise `InputError`. The pixels are divided by its EXPOSURE."""
    match = re.match(rb"(.*?)\n\n-Y +(\d+) +\+X +(\d+)\n", file.read(_MAX_HEADER_BYTES), re.DOTALL)
    if match is None or b"FORMAT=32-bit_rle_xyze" in match[1]:
        raise InputError("The Radiance file is damaged, or is not RGBE in the standard -Y +X order.")
    width, height = int(match[3]), int(match[2])
    check_image_size((width, height), max_pixels)
    text = match[1].decode(errors="replace")
    exposure = _parse_exposure(text)

    def decode(_reduction: int) -> Array:
        # OpenCV rejects the long command lines that Radiance's tools write into the header.
        minimal_header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (height, width)
        file.seek(match.end())
        pixels = decode_with_opencv(minimal_header + file.read())
        pixels /= np.float32(exposure)
        return pixels

    view = " ".join(_find_values(text, "VIEW")) or None  # a later option overrides an earlier one
    metadata = Metadata(time=_parse_capture_time(text), view=view, exposure=exposure)
    return StoredImage(size=(width, height), decode=decode, encoding="radiance", metadata=metadata)


def _find_values(text: str, variable: str) -> list[str]:
    """Return a variable's values. Indented lines are the headers of input pictures, and do not apply."""
    return [value.strip() for value in re.findall(rf"^{variable}=(.*)", text, re.MULTILINE)]


def _parse_exposure(text: str) -> float:
    values = _find_values(text, "EXPOSURE")
    try:
        exposure = math.prod(map(float, values), start=1.0)
    except ValueError:
        exposure = math.nan
    if not 0 < exposure < math.inf:
        raise InputError(f"The Radiance header has EXPOSURE={', '.join(values)}, expected positive numbers.")
    return exposure


def _parse_capture_time(text: str) -> datetime | None:
    # Radiance's renderers write the time of the rendering, which says nothing about the sun in the scene.
    if re.search(r"^\s*(\S*[/\\])?(rpict|rtrace|rtpict|rcontrib|rpiece)(\.exe)? ", text, re.MULTILINE):
        return None
    local_time = parse_timestamp(" ".join(_find_values(text, "CAPDATE")))
    utc_time = parse_timestamp(" ".join(_find_values(text, "GMT")))
    if utc_time is None:
        return local_time
    zone = infer_zone(local_time.replace(tzinfo=None), utc_time) if local_time else None
    return utc_time.replace(tzinfo=UTC).astimezone(zone or UTC)
