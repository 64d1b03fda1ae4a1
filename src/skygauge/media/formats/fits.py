"""FITS images (mono, RGB and Bayer; plain, tile-compressed, gzip or bzip2), through Astropy."""

import math
import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.media.bayer import BAYER_PATTERNS, compute_green_mismatch, demosaic, shift_pattern
from skygauge.media.color import replace_non_finite
from skygauge.media.formats.stored_image import Metadata, StoredImage, require_astro_extra
from skygauge.media.frame import check_image_size
from skygauge.media.timestamps import parse_timestamp

if TYPE_CHECKING:
    from astropy.io.fits import Header

_SITE_KEYWORDS = (
    ("SITELAT", "SITELONG"),
    ("OBSGEO-B", "OBSGEO-L"),
    ("LAT-OBS", "LONG-OBS"),
    ("LATITUDE", "LONGITUD"),
    ("OBSLAT", "OBSLONG"),
    ("OBS-LAT", "OBS-LONG"),
)


def open_fits(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of the first image in a FITS file, or raise `InputError`."""
    require_astro_extra("FITS")
    from astropy.io import fits

    hdus = fits.open(file, memmap=False)
    hdu = next((hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)), None)
    if hdu is None:
        raise InputError("The FITS file has no image, or is cut off.")
    shape = tuple(length for length in hdu.shape[:-2] if length > 1) + hdu.shape[-2:]
    is_planar = len(shape) == 3 and shape[0] == 3
    if len(shape) != 2 and not is_planar and shape[2:] != (3,):
        raise InputError(f"The FITS image has the shape {hdu.shape}, expected one plane or three (RGB).")
    height, width = shape[1:] if is_planar else shape[:2]
    check_image_size((width, height), max_pixels)
    header = hdus[0].header.copy()  # an extension inherits the primary header's time and site
    header.extend(hdu.header, update=True)
    # The FITS convention is bottom-up, but capture programs that omit ROWORDER write rows in the sensor's order.
    is_bottom_up = _get_text(header, "ROWORDER") == "BOTTOM-UP"

    def decode(_reduction: int) -> Array:
        pixels = hdu.data.reshape(shape)
        if is_planar:
            pixels = np.moveaxis(pixels, 0, -1)
        if is_bottom_up:
            pixels = pixels[::-1]
        if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
            pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
        else:
            pixels = replace_non_finite(pixels.astype(np.float32, order="C"))
        pattern = _read_bayer_pattern(header, pixels, is_bottom_up=is_bottom_up) if pixels.ndim == 2 else None
        return demosaic(pixels, pattern) if pattern else pixels

    metadata = Metadata(
        time=_read_time(header), location=_read_site(header), exposure_time_s=_read_exposure_time(header)
    )
    return StoredImage(size=(width, height), decode=decode, encoding="sensor", metadata=metadata)


def _get_text(header: Header, keyword: str) -> str:
    from astropy.io.fits import VerifyError

    try:
        value = header.get(keyword)
    except VerifyError:  # an unparsable card
        return ""
    return "" if value is None else str(value).strip().upper()


def _read_bayer_pattern(header: Header, mosaic: Array, *, is_bottom_up: bool) -> str | None:
    """Return the colours of the top left 2x2 pixels of the upright `mosaic`, or None for a mono image."""
    pattern = _get_text(header, "BAYERPAT")
    if pattern in ("", "NONE", "MONO"):
        return None
    if pattern not in BAYER_PATTERNS:
        raise InputError(f"The FITS header has BAYERPAT={pattern}, expected one of {', '.join(BAYER_PATTERNS)}.")
    column_offset, row_offset = (int(float(_get_text(header, key) or 0)) for key in ("XBAYROFF", "YBAYROFF"))
    pattern = shift_pattern(pattern, column_offset, row_offset)
    if not is_bottom_up:
        return pattern
    # Programs disagree on whether BAYERPAT starts at the top row or at the first stored row. The two readings put
    # green on different diagonals, so the pixels decide.
    candidates = (pattern, shift_pattern(pattern, 0, len(mosaic) - 1))
    return min(candidates, key=lambda candidate: compute_green_mismatch(mosaic, candidate))


def _read_time(header: Header) -> datetime | None:
    date = _get_text(header, "DATE-OBS")
    time_of_day = _get_text(header, "TIME-OBS") or _get_text(header, "UT")
    time = parse_timestamp(date) or parse_timestamp(f"{date}T{time_of_day}")
    return time and time.replace(tzinfo=time.tzinfo or UTC)


def _read_exposure_time(header: Header) -> float | None:
    try:
        return float(_get_text(header, "EXPTIME") or _get_text(header, "EXPOSURE"))
    except ValueError:
        return None


def _read_site(header: Header) -> tuple[float, float] | None:
    for keywords in _SITE_KEYWORDS:
        latitude, longitude = (_parse_angle(_get_text(header, keyword)) for keyword in keywords)
        if abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude, longitude) != (0, 0):  # zeros mean unset
            return latitude, math.remainder(longitude, 360)  # INDI counts longitude from 0 to 360
    return None


def _parse_angle(text: str) -> float:
    """Return degrees for text such as "-17.89", "-17 53 24" or "17:53:24 W", or NaN."""
    parts = re.findall(r"\d+(?:\.\d*)?(?:E[-+]\d+)?", text)
    if not 1 <= len(parts) <= 3:
        return math.nan
    degrees = sum(float(part) / 60**index for index, part in enumerate(parts))
    is_negative = re.search(r"^[-SW]|W$|^[^M]*S$|\sS$", text)  # the S of 17D53M24S is for seconds
    return -degrees if is_negative else degrees
