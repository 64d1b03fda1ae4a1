"""Sampling of a continuous stream, so that slow analysis never makes frames queue up."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from skygauge.live.outages import OutageLogger
from skygauge.live.sources.snapshot import Receiver, Snapshot
from skygauge.media.discovery import MediaFile

READ_TIMEOUT_S = 20.0
RECONNECT_DELAY_S = 2.0


class StreamSampler[Item]:
    """Delivers the newest frame of a stream, at most once per interval.

    Parameters
    ----------
    label : str
        The records' source.
    interval_s : float
        Minimum time between deliveries, in seconds. It also holds across reconnections.
    encode : callable
        Converts a frame to the bytes of an image file. It is called only for delivered frames.
    receive : Receiver
    outages : OutageLogger
    """

    def __init__(
        self, label: str, interval_s: float, encode: Callable[[Item], bytes], receive: Receiver, outages: OutageLogger
    ) -> None:
        self._media = MediaFile(label, "snapshot")
        self._interval_s = interval_s
        self._encode = encode
        self._receive = receive
        self._outages = outages
        self._condition = threading.Condition()
        self._newest: tuple[Item, float] | None = None
        self._has_ended = False
        self._due_s = 0.0

    def sample_stream(self, frames: Iterable[Item], stop: threading.Event) -> None:
        """Read `frames` in this thread and deliver from another, until they end or `stop` is set."""
        self._has_ended = False
        with ThreadPoolExecutor(1, "stream-sampler") as executor:
            delivery = executor.submit(self._deliver_frames, stop)
            try:
                for frame in frames:
                    if stop.is_set() or delivery.done():
                        break
                    with self._condition:
                        self._newest = (frame, time.time())
                        self._condition.notify()
            finally:
                with self._condition:
                    self._has_ended = True
                    self._condition.notify()
                delivery.result()

    def _deliver_frames(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with self._condition:
                if self._newest is None or time.monotonic() < self._due_s:
                    if self._has_ended:
                        self._newest = None
                        return
                    self._condition.wait(0.1)
                    continue
                frame, arrived_at = self._newest
                self._newest = None
            self._due_s = time.monotonic() + self._interval_s
            snapshot = Snapshot(
                media=self._media,
                content=self._encode(frame),
                modified_at=arrived_at,
                arrived_at=arrived_at,
                skip_if_repeated=True,
            )
            if error_message := self._receive(snapshot):
                self._outages.report_failure(error_message)
            else:
                self._outages.report_success()
