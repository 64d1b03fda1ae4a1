"""The alert state of one camera, as a state machine without threads or I/O.

The state is ``clear`` only while fresh frames show a clear sky. Every other condition is ``cloudy``, with a reason.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal

from skygauge.core.errors import UsageError
from skygauge.core.record import Record
from skygauge.media.series import compute_usual_step

type State = Literal["clear", "cloudy"]
type Reason = Literal["clear", "cloud", "no_cover", "stale", "starting", "stopped"]

REASONS: tuple[Reason, ...] = ("clear", "cloud", "no_cover", "stale", "starting", "stopped")
MIN_DEFAULT_MAX_AGE_S = 300.0
MAX_AGE_STEPS = 3
MAX_CLOCK_LEAD_S = 300.0  # camera clocks drift by minutes; a larger lead means a wrong date or time zone
DECODE_GRACE_S = 5.0  # an upload that stalls for less than this does not close a roof
_STEP_HISTORY_LENGTH = 9
_TIMESTAMP_RESOLUTION_S = 1.0
_CLOCK_HINT = "If the frame is new, check the camera's clock and the timezone key of the camera file."


@dataclass(frozen=True, kw_only=True)
class AlertPolicy:
    """The conditions under which the state is ``clear``.

    Attributes
    ----------
    threshold : float, default 0.5
        A frame is clear only if its cloud cover plus its uncertainty is below this fraction.
    hysteresis : float, default 0.1
        To change from cloudy to clear, the cover must also be below ``threshold - hysteresis``.
    max_age_s : float, optional
        Age in seconds above which a frame is stale. The default is three usual steps, and at least 300.
    clear_after : int, default 3
        Number of consecutive clear frames before the state becomes clear.

    Raises
    ------
    UsageError
        If a value is out of range.
    """

    threshold: float = 0.5
    hysteresis: float = 0.1
    max_age_s: float | None = None
    clear_after: int = 3

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1:
            raise UsageError(f"threshold must be a fraction above 0 and at most 1, got {self.threshold}.")
        if not 0 <= self.hysteresis < self.threshold:
            raise UsageError(
                f"hysteresis must be at least 0 and below the threshold {self.threshold}, got {self.hysteresis}."
            )
        if self.max_age_s is not None and not 0 < self.max_age_s < math.inf:
            raise UsageError(f"max-age must be a positive, finite number of seconds, got {self.max_age_s}.")
        if self.clear_after < 1:
            raise UsageError(f"clear-after must be at least 1, got {self.clear_after}.")


@dataclass(frozen=True, kw_only=True)
class Observation:
    """An analysed frame, as evidence about the present sky.

    Attributes
    ----------
    record : Record
    age_s : float
        Seconds since capture. It is negative if the frame is dated in the future.
    is_latest : bool, default True
        False if a newer frame is already queued. Such a frame never changes the state to clear.
    is_frozen : bool, default False
        True if the image has hardly changed since an earlier frame. `age_s` is then the age of that frame.
    is_counted : bool, default True
        False for a copy of the previous frame, which does not count towards `AlertPolicy.clear_after`.
    """

    record: Record
    age_s: float
    is_latest: bool = True
    is_frozen: bool = False
    is_counted: bool = True


class AlertState:
    """The state machine. Every `now_s` is a reading of one monotonic clock, in seconds.

    Parameters
    ----------
    policy : AlertPolicy
    now_s : float
        The start time.
    sampling_interval_s : float, default 0
        The configured interval between frames of a URL, which is a lower bound of the usual step.

    Attributes
    ----------
    reason : Reason
    message : str
        The reason as a sentence.
    record : Record or None
        The record to report as current.
    """

    def __init__(self, policy: AlertPolicy, now_s: float, *, sampling_interval_s: float = 0.0) -> None:
        self.policy = policy
        self.reason: Reason = "starting"
        self.message = "No frame has arrived yet."
        self.record: Record | None = None
        self._started_s = now_s
        self._sampling_interval_s = sampling_interval_s
        self._steps_s: deque[float] = deque(maxlen=_STEP_HISTORY_LENGTH)
        self._arrived_s: float | None = None
        self._captured_s: float | None = None  # of the newest fresh frame
        self._clear_count = 0
        self._decode_error: tuple[float, Record] | None = None  # the end of the grace period, and the error record

    @property
    def state(self) -> State:
        """``clear`` or ``cloudy``."""
        return "clear" if self.reason == "clear" else "cloudy"

    @property
    def is_online(self) -> bool:
        """Whether a fresh frame exists."""
        return self._captured_s is not None

    @property
    def max_age_s(self) -> float:
        """The age in seconds above which a frame is stale."""
        if self.policy.max_age_s is not None:
            return self.policy.max_age_s
        # A single step could be an outage.
        usual_step_s = compute_usual_step(self._steps_s) if len(self._steps_s) > 1 else None
        return max(MIN_DEFAULT_MAX_AGE_S, MAX_AGE_STEPS * max(usual_step_s or 0.0, self._sampling_interval_s))

    def advance_time(self, now_s: float) -> None:
        """Apply the timeouts that have expired by `now_s`."""
        if self.reason == "stopped":
            return
        if self._decode_error and now_s >= self._decode_error[0]:
            self.record = self._decode_error[1]
            self._decode_error = None
            self._set_cloudy("no_cover", f"The latest frame cannot be used. {self.record.message}")
        reference_s = self._started_s if self._captured_s is None else self._captured_s
        if (self.is_online or self.reason == "starting") and now_s - reference_s > self.max_age_s:
            self._captured_s = None
            self._set_cloudy("stale", f"No new frame within the maximum age of {self.max_age_s:.0f} s.")

    def observe_frame(self, observation: Observation, now_s: float) -> None:
        """Update the state with a frame. A frame that is not fresh never counts as evidence."""
        self.advance_time(now_s)
        if self.reason == "stopped":
            return
        if observation.is_latest:
            if self._arrived_s is not None:
                self._steps_s.append(now_s - self._arrived_s)
            self._arrived_s = now_s
        if stale_message := self._explain_staleness(observation):
            if observation.is_latest and not self.is_online:
                self.record = observation.record
                self._set_cloudy("stale", stale_message)
            return
        captured_s = now_s - max(observation.age_s, 0.0)
        is_newest = self._captured_s is None or captured_s >= self._captured_s - _TIMESTAMP_RESOLUTION_S
        if is_newest:
            self._captured_s = captured_s
            self._decode_error = None
        previous_state = self.state
        self._apply_record(observation, is_newest=is_newest)
        if (is_newest and observation.is_latest) or self.state != previous_state:
            self.record = observation.record

    def observe_decode_error(self, record: Record, now_s: float) -> None:
        """Register an undecodable frame. Unless a fresh one follows within `DECODE_GRACE_S`, the state is cloudy."""
        if self._decode_error is None:
            self._decode_error = (now_s + DECODE_GRACE_S, record)

    def stop(self) -> None:
        """Enter the final state, which is cloudy."""
        self._captured_s = None
        self._set_cloudy("stopped", "The camera is no longer being watched.")

    def _explain_staleness(self, observation: Observation) -> str | None:
        age_s = observation.age_s
        if -MAX_CLOCK_LEAD_S <= age_s <= self.max_age_s:
            return None
        if age_s < 0:
            return f"The latest frame is dated {-age_s:.0f} s in the future. {_CLOCK_HINT}"
        if observation.is_frozen:
            return f"The image has not changed for {age_s:.0f} s, so the camera is frozen."
        return f"The latest frame is {age_s:.0f} s old; the maximum age is {self.max_age_s:.0f} s. {_CLOCK_HINT}"

    def _apply_record(self, observation: Observation, *, is_newest: bool) -> None:
        record = observation.record
        policy = self.policy
        if record.status != "ok" or record.cloud_cover is None or record.uncertainty is None:
            self._set_cloudy("no_cover", f"The latest frame has no cloud cover. {record.message or ''}".strip())
            return
        cover = f"Cloud cover is {record.cloud_cover:.0%} ± {record.uncertainty:.0%}"
        clear_limit = policy.threshold if self.reason == "clear" else policy.threshold - policy.hysteresis
        # Both tests are negated so that NaN fails them.
        if not record.cloud_cover + record.uncertainty < policy.threshold:
            self._set_cloudy("cloud", f"{cover}, which reaches the threshold of {policy.threshold:.0%}.")
        elif not record.cloud_cover < clear_limit:
            self._set_cloudy("cloud", f"{cover}, and must fall below {clear_limit:.0%}.")
        elif is_newest:
            if observation.is_counted:
                self._clear_count = min(self._clear_count + 1, policy.clear_after)
            if self.reason == "clear" or (self._clear_count == policy.clear_after and observation.is_latest):
                self.reason = "clear"
                self.message = f"{cover}, below the threshold of {policy.threshold:.0%}."
            else:
                self.reason = "cloud" if self.reason == "cloud" else "starting"
                self.message = f"{cover}: clear frame {self._clear_count} of {policy.clear_after}."

    def _set_cloudy(self, reason: Reason, message: str) -> None:
        self.reason = reason
        self.message = message
        self._clear_count = 0
