"""An HTTP camera: a snapshot URL or an MJPEG stream, told apart by the response."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from email.utils import parsedate_to_datetime
from itertools import chain
from pathlib import Path

import av
import httpx

from skygauge.core.errors import InputError, UsageError
from skygauge.live.outages import OutageLogger
from skygauge.live.sources.http_client import CameraClient, create_ssl_context, format_request_error
from skygauge.live.sources.snapshot import MAX_IMAGE_BYTES, Receiver, Snapshot
from skygauge.live.sources.streams import READ_TIMEOUT_S, RECONNECT_DELAY_S, StreamSampler
from skygauge.live.sources.urls import CameraUrl
from skygauge.media.discovery import MediaFile

DOWNLOAD_TIMEOUT_S = 2 * READ_TIMEOUT_S


class HttpSource:
    """A URL that is polled, or sampled if it is an MJPEG stream.

    Parameters
    ----------
    url : CameraUrl
    interval_s : float
        Seconds between analysed frames.
    certificate : Path, optional
        See `create_ssl_context`.

    Raises
    ------
    UsageError
        If the URL or the certificate file is invalid.
    """

    def __init__(self, url: CameraUrl, *, interval_s: float, certificate: Path | None = None) -> None:
        try:
            httpx.URL(url.address)
        except httpx.InvalidURL:
            raise UsageError(f"The camera URL {url.label!r} has an invalid host or character.") from None
        self.label = url.label
        self._url = url
        self._interval_s = interval_s
        self._ssl_context = create_ssl_context(certificate)
        self._previous_last_modified: str | None = None

    def deliver_snapshots(self, receive: Receiver, stop: threading.Event) -> None:
        """Pass an image to `receive` once per interval, until `stop` is set."""
        outages = OutageLogger(self.label)
        sampler = StreamSampler[bytes](self.label, self._interval_s, bytes, receive, outages)
        with CameraClient(self._url, self._ssl_context) as client:
            while not stop.is_set():
                started_s = time.monotonic()
                is_stream = False
                try:
                    with client.open_response() as response:
                        is_stream, chunks = _detect_multipart(response)
                        if is_stream:
                            with closing(_demux_mjpeg(chunks)) as images:
                                sampler.sample_stream(images, stop)
                            raise InputError("The stream ended.")
                        snapshot = self._download_snapshot(chunks, response.headers)
                    error_message = receive(snapshot)
                except InputError as error:
                    error_message = str(error)
                except httpx.HTTPError as error:
                    error_message = format_request_error(error)
                if error_message is None:
                    outages.report_success()
                elif not stop.is_set():
                    outages.report_failure(error_message)
                stop.wait(RECONNECT_DELAY_S if is_stream else self._interval_s - (time.monotonic() - started_s))

    def _download_snapshot(self, chunks: Iterator[bytes], headers: httpx.Headers) -> Snapshot:
        arrived_at = time.time()
        deadline_s = time.monotonic() + DOWNLOAD_TIMEOUT_S
        content = bytearray()
        for chunk in chunks:
            content += chunk
            if len(content) > MAX_IMAGE_BYTES or time.monotonic() > deadline_s:
                raise InputError(
                    f"The response exceeds {MAX_IMAGE_BYTES >> 20} MB or {DOWNLOAD_TIMEOUT_S:g} s. "
                    "Expected a snapshot or a multipart MJPEG stream."
                )
        # Some cameras send a constant Last-Modified with every new image. A repeated image is detected by content.
        last_modified = headers.get("last-modified")
        age_s = compute_response_age(headers) if last_modified != self._previous_last_modified else 0.0
        self._previous_last_modified = last_modified
        return Snapshot(
            media=MediaFile(self.label, "snapshot"),
            content=bytes(content),
            modified_at=arrived_at - age_s,
            arrived_at=arrived_at,
            skip_if_repeated=True,
        )


def compute_response_age(headers: httpx.Headers) -> float:
    """Return the seconds from Last-Modified to Date, which share the server's clock, or 0 if they are not valid."""
    try:
        modified_at = parsedate_to_datetime(headers["last-modified"]).timestamp()
        sent_at = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
    except KeyError, ValueError, OverflowError:
        return 0.0
    return max(0.0, sent_at - modified_at)


def _detect_multipart(response: httpx.Response) -> tuple[bool, Iterator[bytes]]:
    """Return whether the body is multipart, and its chunks. FFmpeg's server declares no such content type."""
    chunks = response.iter_bytes()
    first_chunk = next(chunks, b"")
    content_type = response.headers.get("content-type", "").casefold()
    return content_type.startswith("multipart/") or first_chunk.startswith(b"--"), chain([first_chunk], chunks)


class _ChunkReader:
    """A file-like view of an iterator of bytes. `read` returns what has arrived, without waiting for `size` bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = b""
        self.error: httpx.HTTPError | None = None

    def read(self, size: int) -> bytes:
        try:
            self._buffer = self._buffer or next(self._chunks, b"")
        except httpx.HTTPError as error:  # PyAV would print its traceback
            self.error = error
        data = self._buffer[:size]
        self._buffer = self._buffer[size:]
        return data


def _demux_mjpeg(chunks: Iterator[bytes]) -> Generator[bytes]:
    """Yield the JPEG images of a multipart response, without decoding them."""
    reader = _ChunkReader(chunks)
    # The minimal probe size returns the first image without waiting for more.
    options = {"probesize": "32", "analyzeduration": "0", "fpsprobesize": "0"}
    try:
        with av.open(reader, "r", format="mpjpeg", options=options) as container:
            yield from (bytes(packet) for packet in container.demux() if packet.size)
    except av.FFmpegError as error:
        if reader.error is None:
            raise InputError(f"The MJPEG stream cannot be parsed: {error.strerror}.") from None
    if reader.error is not None:
        raise reader.error
