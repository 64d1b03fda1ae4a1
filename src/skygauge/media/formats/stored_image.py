"""The interface between the format readers and `skygauge.media.photos`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import cv2
import numpy as np

from skygauge.core.arrays import Array, Size
from skygauge.core.errors import InputError, UsageError, require_extras
from skygauge.media.color_management import ColorSpace

# display: gamma-encoded integers. radiance: calibrated linear floats. sensor: linear counts with bias and noise.
type Encoding = Literal["display", "radiance", "sensor"]


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """The orientation, time and location that a file states."""

    orientation: int = 1  # as in EXIF
    time: datetime | None = None
    modification_time: datetime | None = None  # editors rewrite it, so it is used only if there is no other time
    location: tuple[float, float] | None = None  # latitude and longitude, in degrees
    view: str | None = None  # as in `Frame`
    exposure: float | None = None  # as in `Frame`
    exposure_time_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class StoredImage:
    """A parsed header. `decode` may be called once, while the file is open."""

    size: Size  # before `metadata.orientation` is applied
    # From the largest acceptable reduction factor, which it may ignore, to pixels of shape (rows, columns) or
    # (rows, columns, channels): grey, grey and alpha, RGB, or RGBA.
    decode: Callable[[int], Array]
    decode_gray: Callable[[], Array] | None = None  # luma at `size`; may be called after the file is closed
    encoding: Encoding = "display"
    color_space: ColorSpace = field(default_factory=ColorSpace)
    metadata: Metadata = field(default_factory=Metadata)


def decode_with_opencv(content: bytes) -> Array:
    """Return the pixels of an image file's `content` at their stored depth, in RGB order, or raise `InputError`."""
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError("The image is cut off or damaged.")
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, dst=pixels)


def require_astro_extra(format_name: str) -> None:
    """Raise an `InputError`, so that a batch records it and continues, unless the astro extra is installed."""
    try:
        require_extras("astro")
    except UsageError as error:
        raise InputError(f"The file is {format_name}. {error}") from error
