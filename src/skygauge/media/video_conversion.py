"""Conversion of PyAV's decoded frames to upright sRGB frames."""

import struct
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from skygauge.core.arrays import RGB, Array
from skygauge.media.color_management import ColorSpace, convert_to_srgb
from skygauge.media.frame import Frame
from skygauge.media.orientation import apply_orientation, convert_display_matrix, get_upright_size
from skygauge.media.resize import compute_reduced_size

if TYPE_CHECKING:
    from av import VideoFrame


class FrameConverter:
    """Converts the frames of one video stream. An instance must not be shared between threads.

    Parameters
    ----------
    pixels : int or None
        The approximate pixel count of `Frame.rgb`. None keeps the source resolution.
    source : str
        The value of `Frame.source`.
    start_time : datetime, optional
        The capture time at offset 0.
    location : tuple of float, optional
        Latitude and longitude, in degrees.
    """

    def __init__(
        self,
        pixels: int | None,
        source: str,
        start_time: datetime | None = None,
        location: tuple[float, float] | None = None,
    ) -> None:
        from av.video.reformatter import VideoReformatter

        self._pixels = pixels
        self._source = source
        self._start_time = start_time
        self._location = location
        self._reformatter = VideoReformatter()
        self._orientation: int | None = None

    def to_rgb(self, frame: VideoFrame) -> RGB:
        """Return `frame` upright, in sRGB and reduced."""
        width, height = compute_reduced_size((frame.width, frame.height), self._pixels)
        reduced = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
        return _convert_to_upright_srgb(reduced.to_ndarray(), frame, self._get_orientation(frame))

    def to_frame(self, frame: VideoFrame, index: int, offset_s: float) -> Frame:
        """Return a `Frame` with the frame number `index`, `offset_s` seconds after the start."""
        orientation = self._get_orientation(frame)
        return Frame(
            rgb=self.to_rgb(frame),
            size=get_upright_size((frame.width, frame.height), orientation),
            full=partial(_convert_full_frame, frame, orientation),
            full_gray=partial(_convert_full_gray, frame, orientation),
            source=self._source,
            index=index,
            time=self._start_time and self._start_time + timedelta(seconds=round(offset_s, 3)),
            offset_s=offset_s,
            location=self._location,
        )

    def _get_orientation(self, frame: VideoFrame) -> int:
        if self._orientation is None:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            self._orientation = 1 if matrix is None else convert_display_matrix(struct.unpack("9i", bytes(matrix)))
        return self._orientation


def _convert_full_frame(frame: VideoFrame, orientation: int) -> RGB:
    return _convert_to_upright_srgb(frame.to_ndarray(format="rgb24"), frame, orientation)


def _convert_full_gray(frame: VideoFrame, orientation: int) -> Array:
    return apply_orientation(frame.to_ndarray(format="gray"), orientation)


def _convert_to_upright_srgb(rgb: RGB, frame: VideoFrame, orientation: int) -> RGB:
    color_space = ColorSpace(primaries=frame.color_primaries, transfer=frame.color_trc)
    return convert_to_srgb(np.ascontiguousarray(apply_orientation(rgb, orientation)), color_space)
