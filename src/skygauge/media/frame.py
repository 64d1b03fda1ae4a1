"""One decoded image with the metadata of its file."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from skygauge.core.arrays import RGB, Array, BoolMap, Size
from skygauge.core.errors import InputError, TooLargeError

MAX_PIXELS = 250_000_000
# Written into every overlay and mask file, so that a later run neither analyses them nor overwrites a user's photo.
OUTPUT_SIGNATURE = "skygauge output"


@dataclass(frozen=True, kw_only=True)
class Frame:
    """An upright sRGB image, possibly reduced, with functions that return it at source resolution."""

    rgb: RGB
    size: Size  # of the upright source; `rgb` may be smaller
    full: Callable[[], RGB]  # returns the image at `size`
    full_gray: Callable[[], Array] | None = None  # returns uint8 luma at `size`, where that is faster than `full`
    source: str | None = None
    index: int = 0
    time: datetime | None = None  # naive if the file states no zone
    offset_s: float | None = None
    location: tuple[float, float] | None = None  # latitude and longitude, in degrees
    linear: Array | None = None  # float RGB at the size of `rgb`, in any unit, from an HDR file
    opaque: BoolMap | None = None  # at the size of `rgb`; False where the file is transparent
    view: str | None = None  # the options of a Radiance header's VIEW lines, such as "-vta -vh 180 -vv 180"
    exposure: float | None = None  # a Radiance header's EXPOSURE, by which `linear` has been divided; else None
    exposure_time_s: float | None = None  # from a FITS header


def check_image_size(size: Size, max_pixels: int) -> None:
    """Raise `TooLargeError` if `size` (width, height) exceeds `max_pixels`, and `InputError` if it is empty."""
    width, height = size
    if width * height > max_pixels:
        raise TooLargeError(
            f"The image is too large: {width}x{height} is {width * height / 1e6:.0f} megapixels, "
            f"and the limit is {max_pixels / 1e6:g}."
        )
    if min(size) <= 0:
        raise InputError(f"The image has no pixels: its size is {width}x{height}.")
