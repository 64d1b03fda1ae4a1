"""Streaming decoding and sampling of video files."""

import math
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING

from skygauge.core.arrays import RGB
from skygauge.core.cpu import get_cpu_count
from skygauge.core.errors import InputError, format_exception_message
from skygauge.core.files import PathLike
from skygauge.media.file_types import HEADER_BYTES, match_magic_bytes, read_header
from skygauge.media.frame import Frame, check_image_size
from skygauge.media.timestamps import parse_filename_time, parse_timestamp
from skygauge.media.video_conversion import FrameConverter

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

type Deadline = float | Callable[[], float]

# FFmpeg would follow a playlist to other files and hosts. These containers hold their own frames.
_WHITELISTS = {"format_whitelist": "mov,matroska,avi,gif,mpegts", "protocol_whitelist": "file"}
MAX_VIDEO_PIXELS = 8192 * 8192
_TIMESTAMP_TOLERANCE_S = 1e-3  # containers round their timestamps
_MIN_GAP_S = 10.0
_MIN_GAP_FRAMES = 20


@dataclass(frozen=True)
class SampledFrame:
    """A frame of a sequence, with frames from just before it that were not sampled."""

    frame: Frame
    earlier: tuple[tuple[float, RGB], ...] = ()  # offset in seconds and image, oldest first
    after_gap: bool = False
    clock_s: float = 0.0  # playback time since the first frame


def read_video(
    path: PathLike,
    *,
    every: float,
    interval: float | None,
    pixels: int | None,
    max_pixels: int,
    name: str | None = None,
    deadline: Deadline = math.inf,
) -> Iterator[SampledFrame]:
    """Yield the sampled frames of an MP4, MOV, MKV, WebM, AVI, MPEG-TS or GIF file, upright and in sRGB.

    Parameters
    ----------
    path : path-like
        The file.
    every : float
        Seconds of playback time between samples. 0 samples every frame.
    interval : float or None
        Real seconds between the frames of a time-lapse. It replaces playback time in `Frame.offset_s`.
    pixels : int or None
        The approximate pixel count of `Frame.rgb`. None keeps the source resolution.
    max_pixels : int
        A video with larger frames is refused.
    name : str, optional
        Replaces `path` as `Frame.source`, and as the name that may contain the capture time.
    deadline : float or callable, default inf
        The value of `time.monotonic()` at which decoding is abandoned, or a function that returns it, which is
        called for each packet so that another thread can cancel.

    Raises
    ------
    InputError
        After the last good frame, if the file is unreadable or damaged, or `deadline` has passed.
    """
    import av

    if match_magic_bytes(read_header(path, HEADER_BYTES)) != "video":
        raise InputError("The file is not a readable video: it is not MP4, MOV, MKV, WebM, AVI, MPEG-TS or GIF.")
    source = os.fspath(path) if name is None else name
    try:
        with av.open(f"file:{os.path.abspath(path)}", container_options=_WHITELISTS) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise InputError("The file has no video stream that can be decoded.")
            start_time = _read_start_time(container.metadata, source)
            converter = FrameConverter(pixels, source, start_time, _read_location(container.metadata))
            frames = _decode_frames(container, min(max_pixels, MAX_VIDEO_PIXELS), deadline)
            yield from _sample_frames(frames, every, interval, converter)
            if container.format.name == "gif" and not _has_gif_trailer(path):
                raise InputError("The video is cut short: the GIF has no trailer.")
    except av.FFmpegError as error:
        raise InputError(f"The video is cut short or damaged: {format_exception_message(error)}.") from error


def _read_start_time(metadata: Mapping[str, str], source: str) -> datetime | None:
    capture_time = parse_timestamp(metadata.get("com.apple.quicktime.creationdate", ""))
    creation_time = parse_timestamp(metadata.get("creation_time", ""))
    if creation_time and creation_time.year <= 1980:  # a container's epoch, which means unset
        creation_time = None
    # creation_time is often the time of encoding, so a time in the name has priority.
    return capture_time or parse_filename_time(source) or creation_time


def _read_location(metadata: Mapping[str, str]) -> tuple[float, float] | None:
    iso_6709 = metadata.get("location") or metadata.get("com.apple.quicktime.location.ISO6709", "")
    match = re.match(r"([-+]\d\d\.\d+)([-+]\d{3}\.\d+)", iso_6709)
    return (float(match[1]), float(match[2])) if match else None


def _has_gif_trailer(path: PathLike) -> bool:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - 64))
        return file.read().rstrip(b"\0\r\n").endswith(b"\0;")


def _decode_frames(
    container: InputContainer, max_pixels: int, deadline: Deadline
) -> Iterator[tuple[float, VideoFrame]]:
    """Yield each frame with its playback time since the first, in seconds."""
    import av

    stream = container.streams.video[0]
    decoder = stream.codec_context
    check_image_size((decoder.width or 1, decoder.height or 1), max_pixels)
    decoder.options = {"max_pixels": str(max_pixels)}  # a later frame may be larger than the header states
    decoder.thread_type = "AUTO"
    decoder.thread_count = min(get_cpu_count() + 1, 6)
    time_base_s = float(stream.time_base or 0)
    step_s = 1 / float(stream.average_rate or stream.guessed_rate or 25)
    is_transport_stream = container.format.name == "mpegts"
    origin_s: float | None = None
    clock_s = -step_s
    duration_s = step_s
    decode_error = None
    packet_times_s: deque[float] = deque()
    for packet in container.demux(stream):
        if monotonic() > (deadline() if callable(deadline) else deadline):
            raise InputError(f"The time limit was reached at {max(clock_s, 0):.1f} s of the video.")
        if container.format.name == "avi" and packet.dts is not None:
            packet_times_s.append(float(packet.dts * stream.time_base))
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:  # decoding recovers at the next key frame
            if origin_s is not None or not is_transport_stream:  # a recording may start between key frames
                decode_error = error
            continue
        for frame in frames:
            # AVI has no presentation times, so its frames take the packets' times in order.
            time_s = packet_times_s.popleft() if packet_times_s else frame.time
            if time_s is None:
                time_s = (origin_s or 0) + clock_s + step_s
            # Timestamps restart in concatenated transport streams.
            if origin_s is None or (is_transport_stream and time_s - origin_s < clock_s):
                origin_s = time_s - (clock_s + step_s)
            clock_s = time_s - origin_s
            duration_s = frame.duration * time_base_s or step_s
            yield clock_s, frame
    if origin_s is None:
        raise InputError("The video has no frame that can be decoded.")
    stated_duration_s = 0.0 if is_transport_stream else _read_stated_duration(container, origin_s)
    if stated_duration_s > clock_s + duration_s + max(0.25, 3 * step_s):
        raise InputError(
            f"The video is cut short: it ends at {clock_s + duration_s:.1f} s of {stated_duration_s:.1f} s."
        )
    if decode_error:
        raise decode_error


def _read_stated_duration(container: InputContainer, origin_s: float) -> float:
    """Return the seconds from the first frame to the end according to the header, or 0 if it does not say."""
    stream = container.streams.video[0]
    time_base_s = float(stream.time_base or 0)
    if container.format.name == "avi" and stream.frames:  # FFmpeg shortens a truncated AVI's duration to match
        return stream.frames * time_base_s - origin_s
    if stream.duration:
        return stream.duration * time_base_s
    if tag := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) - origin_s
    return (container.duration or 0) / 1e6 - origin_s if len(container.streams) == 1 else 0.0


def _sample_frames(
    frames: Iterator[tuple[float, VideoFrame]], every: float, interval: float | None, converter: FrameConverter
) -> Iterator[SampledFrame]:
    next_sample_s = 0.0
    previous_s = 0.0
    after_gap = False
    skipped: list[tuple[float, VideoFrame]] = []  # the frame an eighth of a step before the next sample, and the latest
    for index, (clock_s, frame) in enumerate(frames):
        offset_s = clock_s if interval is None else index * interval
        mean_step_s = previous_s / (index - 1) if index > 1 else math.inf
        if interval is None and clock_s - previous_s > max(_MIN_GAP_S, _MIN_GAP_FRAMES * mean_step_s):
            after_gap = True
            skipped = []
        previous_s = clock_s
        if clock_s < next_sample_s - _TIMESTAMP_TOLERANCE_S:
            retained = skipped[:1] if clock_s > next_sample_s - every / 8 else []
            skipped = [*retained, (offset_s, frame)]
            continue
        earlier = tuple((earlier_s, converter.to_rgb(earlier_frame)) for earlier_s, earlier_frame in skipped)
        yield SampledFrame(converter.to_frame(frame, index, offset_s), earlier, after_gap, clock_s)
        next_sample_s = (math.floor((clock_s + _TIMESTAMP_TOLERANCE_S) / every) + 1) * every if every else 0.0
        after_gap = False
        skipped = []
