"""An RTSP camera, read with PyAV over TCP."""

import math
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import av
import cv2

from skygauge.core.errors import InputError
from skygauge.live.outages import OutageLogger
from skygauge.live.sources.snapshot import Receiver
from skygauge.live.sources.streams import READ_TIMEOUT_S, RECONNECT_DELAY_S, StreamSampler
from skygauge.live.sources.urls import CameraUrl

KEYFRAMES_ONLY_INTERVAL_S = 10.0  # cameras send a keyframe every 1 to 4 s, and the other frames cost most of the CPU
MAX_LAG_S = 10.0
_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "protocol_whitelist": "rtsp,rtp,tcp"}


class RtspSource:
    """An RTSP stream that is sampled at a fixed interval, and reopened when it fails.

    Parameters
    ----------
    url : CameraUrl
    interval_s : float
        Seconds between analysed frames.
    """

    def __init__(self, url: CameraUrl, *, interval_s: float) -> None:
        self.label = url.label
        self._url = url
        self._interval_s = interval_s

    def deliver_snapshots(self, receive: Receiver, stop: threading.Event) -> None:
        """Pass the newest frame to `receive` once per interval, until `stop` is set."""
        outages = OutageLogger(self.label)
        sampler = StreamSampler(self.label, self._interval_s, _encode_bitmap, receive, outages)
        while not stop.is_set():
            try:
                with closing(self._decode_frames(stop)) as frames:
                    sampler.sample_stream(frames, stop)
                message = "The stream ended."
            except av.error.ExitError:
                message = f"The camera sent no data for {READ_TIMEOUT_S:g} s."
            except av.FFmpegError as error:  # str(error) quotes the URL with its password
                message = f"The stream failed: {error.strerror}."
            except InputError as error:
                message = str(error)
            if not stop.is_set():
                outages.report_failure(message)
                stop.wait(RECONNECT_DELAY_S)

    def _decode_frames(self, stop: threading.Event) -> Generator[av.VideoFrame]:
        address = self._url.format_with_credentials()
        with av.open(address, format="rtsp", options=_OPTIONS, timeout=READ_TIMEOUT_S) as container:
            if not container.streams.video:
                raise InputError("The stream has no video track.")
            stream = container.streams.video[0]
            if self._interval_s >= KEYFRAMES_ONLY_INTERVAL_S:
                stream.codec_context.skip_frame = "NONKEY"
            has_keyframe = False
            for packet in check_stream_lag(container.demux(stream)):
                if stop.is_set():
                    return
                for frame in packet.decode():
                    # Without an intact keyframe before it, a frame is grey or smeared.
                    has_keyframe = (has_keyframe or frame.key_frame) and not frame.is_corrupt
                    if has_keyframe:
                        yield frame


def check_stream_lag(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    """Yield `packets`, and raise `InputError` once they fall `MAX_LAG_S` behind real time.

    On a slow link or CPU, old frames accumulate in TCP buffers and would pass as fresh.
    """
    min_delay_s = math.inf
    for packet in packets:
        if packet.dts is not None and packet.time_base is not None:
            delay_s = time.monotonic() - float(packet.dts * packet.time_base)
            min_delay_s = min(min_delay_s, delay_s)
            if delay_s - min_delay_s > MAX_LAG_S:
                raise InputError(f"The stream is more than {MAX_LAG_S:g} s behind real time.")
        yield packet


def _encode_bitmap(frame: av.VideoFrame) -> bytes:
    return cv2.imencode(".bmp", frame.to_ndarray(format="bgr24"))[1].tobytes()
