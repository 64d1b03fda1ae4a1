"""The current status of one camera, shared between the thread that analyses frames and all readers."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from skygauge.core.record import Record
from skygauge.live.alerts import AlertPolicy, AlertState, Observation, Reason, State

HISTORY_DURATION_S = 24 * 3600
HISTORY_BIN_S = 60


@dataclass(frozen=True, kw_only=True)
class CameraStatus:
    """The status of a camera at one instant.

    Attributes
    ----------
    name : str
    state : {"clear", "cloudy"}
    reason : {"clear", "cloud", "no_cover", "stale", "starting", "stopped"}
    message : str
        The reason as a sentence.
    is_online : bool
        Whether a fresh frame exists.
    record : Record or None
        The latest record, which may be stale.
    frame_time : datetime or None
        The capture time of the latest decoded frame, in UTC.
    max_age_s : float
        The age in seconds above which a frame is stale.
    frame_counts : dict of str to int
        The number of records since the start, by their `status`.
    overlay_jpeg : bytes or None
        The overlay of the latest frame, if overlays were requested.
    """

    name: str
    state: State
    reason: Reason
    message: str
    is_online: bool
    record: Record | None
    frame_time: datetime | None
    max_age_s: float
    frame_counts: dict[str, int]
    overlay_jpeg: bytes | None = field(repr=False)

    @property
    def fresh_record(self) -> Record | None:
        """The latest record if it describes the present sky, otherwise None."""
        return self.record if self.is_online else None

    @property
    def cloud_cover(self) -> float | None:
        """The cloud cover of `fresh_record` in [0, 1], or None if there is none."""
        return self.fresh_record.cloud_cover if self.fresh_record else None

    @property
    def frame_age_s(self) -> float | None:
        """Seconds since `frame_time`, or None before the first frame."""
        return None if self.frame_time is None else time.time() - self.frame_time.timestamp()


class _SuspendAwareClock:
    """A monotonic clock that includes system suspend, which `time.monotonic` omits and the wall clock shows."""

    def __init__(self) -> None:
        self._wall_offset_s = time.time() - time.monotonic()
        self._suspended_s = 0.0

    def __call__(self) -> float:
        now_s = time.monotonic()
        wall_offset_s = time.time() - now_s
        if (jump_s := wall_offset_s - self._wall_offset_s) > 1:
            self._suspended_s += jump_s
        self._wall_offset_s = wall_offset_s
        return now_s + self._suspended_s


class CameraMonitor:
    """Thread-safe access to a camera's alert state, overlay and history.

    Timeouts are applied on every read, so the status expires even if the analysis thread hangs.

    Parameters
    ----------
    name : str
        The camera's name.
    policy : AlertPolicy
    sampling_interval_s : float, default 0
        See `AlertState`.

    Attributes
    ----------
    needs_overlay : bool
        Set by readers that show the overlay. It is not rendered otherwise.
    """

    def __init__(self, name: str, policy: AlertPolicy, *, sampling_interval_s: float = 0.0) -> None:
        self.name = name
        self.policy = policy
        self.needs_overlay = False
        self._lock = threading.RLock()
        self._clock = _SuspendAwareClock()
        self._alert = AlertState(policy, self._clock(), sampling_interval_s=sampling_interval_s)
        self._subscribers: list[Callable[[CameraStatus], None]] = []
        self._frame_time: datetime | None = None
        self._frame_counts: Counter[str] = Counter()
        self._overlay_jpeg: bytes | None = None
        self._history: dict[int, float] = {}

    def get_status(self) -> CameraStatus:
        """Return the status as of now."""
        with self._lock:
            self._alert.advance_time(self._clock())
            return CameraStatus(
                name=self.name,
                state=self._alert.state,
                reason=self._alert.reason,
                message=self._alert.message,
                is_online=self._alert.is_online,
                record=self._alert.record,
                frame_time=self._frame_time,
                max_age_s=self._alert.max_age_s,
                frame_counts=dict(self._frame_counts),
                overlay_jpeg=self._overlay_jpeg,
            )

    def get_history(self) -> list[tuple[int, float]]:
        """Return (Unix time, maximum cloud cover) for each minute of the last 24 hours that has a cover, in order."""
        oldest_s = time.time() - HISTORY_DURATION_S
        with self._lock:
            return sorted(item for item in self._history.items() if item[0] >= oldest_s)

    def subscribe(self, callback: Callable[[CameraStatus], None]) -> None:
        """Call `callback` with the status now, and on each `notify_subscribers`. It must not block."""
        with self._lock:
            self._subscribers.append(callback)
            callback(self.get_status())

    def notify_subscribers(self) -> None:
        """Pass the status to all subscribers. The lock is held, so that they receive statuses in order."""
        with self._lock:
            status = self.get_status()
            for callback in self._subscribers:
                callback(status)

    def observe_frame(self, observation: Observation) -> bool:
        """Update the state with a frame, and return whether its record is now the latest."""
        with self._lock:
            self._alert.observe_frame(observation, self._clock())
            is_current = self._alert.record is observation.record
            if is_current:
                self._frame_time = datetime.fromtimestamp(round(time.time() - observation.age_s, 3), UTC)
            self.notify_subscribers()
            return is_current

    def observe_decode_error(self, record: Record) -> None:
        """Register the error record of an undecodable frame."""
        with self._lock:
            self._alert.observe_decode_error(record, self._clock())

    def set_overlay(self, overlay_jpeg: bytes | None) -> None:
        """Replace the overlay."""
        with self._lock:
            self._overlay_jpeg = overlay_jpeg
            self.notify_subscribers()

    def count_record(self, record: Record) -> None:
        """Increment the counter of the record's status."""
        with self._lock:
            self._frame_counts[record.status] += 1

    def extend_history(self, samples: Iterable[tuple[float, float]]) -> None:
        """Add (Unix time, cloud cover) pairs to the history. Those outside the last 24 hours are ignored."""
        now_s = time.time()
        with self._lock:
            for timestamp, cover in samples:
                if -HISTORY_BIN_S <= now_s - timestamp <= HISTORY_DURATION_S:
                    bin_start = int(timestamp // HISTORY_BIN_S) * HISTORY_BIN_S
                    self._history[bin_start] = max(cover, self._history.get(bin_start, 0.0))
            if len(self._history) > 2 * HISTORY_DURATION_S // HISTORY_BIN_S:
                self._history = dict(self.get_history())

    def stop(self) -> None:
        """Enter the final state, which is cloudy with the reason ``stopped``, and notify the subscribers."""
        with self._lock:
            self._alert.stop()
            self.notify_subscribers()
