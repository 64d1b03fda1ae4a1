"""The steps for each image of a live camera: decode, analyse, announce, and only then write and store."""

import io
import logging
import math
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from skygauge.core.arrays import RGB
from skygauge.core.errors import InputError, SkygaugeError, format_exception_message
from skygauge.core.record import Record
from skygauge.core.redaction import redact_secrets
from skygauge.drawing.overlay import save_overlay
from skygauge.live.alerts import MAX_CLOCK_LEAD_S, Observation
from skygauge.live.freeze import FreezeDetector
from skygauge.live.monitor import CameraMonitor
from skygauge.live.sources.snapshot import Snapshot
from skygauge.live.storage import PendingRecord, RecordWriter, get_source_key
from skygauge.media.frame import Frame
from skygauge.media.series import compute_usual_step, is_long_gap
from skygauge.media.video import SampledFrame
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.outputs import OutputAllocator, write_outputs
from skygauge.pipeline.result import Sky
from skygauge.pipeline.sequence import SequenceTracker

OVERLAY_PIXELS = 1280 * 720
_STEP_HISTORY_LENGTH = 9

log = logging.getLogger(__name__)


class _FrameSequence:
    """The state that depends on the preceding frames: skyline, motion and forecast."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self._tracker = SequenceTracker(analyzer)
        self._steps_s: deque[float] = deque(maxlen=_STEP_HISTORY_LENGTH)
        self._first_timestamp: float | None = None
        self.last_timestamp = -math.inf

    def analyze_frame(self, frame: Frame, timestamp: float) -> Sky:
        step_s = timestamp - self.last_timestamp
        after_gap = step_s < 0 or is_long_gap(step_s, compute_usual_step(self._steps_s))
        self.last_timestamp = timestamp
        if math.isfinite(step_s):
            self._steps_s.append(step_s)
        if frame.time is not None:
            if self._first_timestamp is None:
                self._first_timestamp = timestamp
            frame = replace(frame, offset_s=timestamp - self._first_timestamp)
        return self._tracker.track_frame(
            SampledFrame(frame, after_gap=after_gap), self._analyzer.segment_frames([frame])[0]
        )


class LiveProcessor:
    """Processes the snapshots of one camera.

    Parameters
    ----------
    analyzer : Analyzer
    monitor : CameraMonitor
        Receives each frame's evidence before anything is written.
    writer : RecordWriter
    outputs : OutputAllocator
    on_record : callable
        Called with every record, including those of the backlog.
    """

    def __init__(
        self,
        analyzer: Analyzer,
        monitor: CameraMonitor,
        writer: RecordWriter,
        outputs: OutputAllocator,
        on_record: Callable[[Record], None],
    ) -> None:
        self._analyzer = analyzer
        self._monitor = monitor
        self._writer = writer
        self._outputs = outputs
        self._on_record = on_record
        self._last_digest = writer.last_digest
        # Frames that arrive out of order, such as a backlog, must not disturb the motion of the current ones.
        self._current_sequence = _FrameSequence(analyzer)
        self._other_sequence = _FrameSequence(analyzer)
        self._freeze_detector = FreezeDetector()
        self._is_previous_announced = True
        self._lock = threading.Lock()
        self._is_closed = False

    def close(self, timeout_s: float) -> None:
        """Ignore further snapshots, and wait up to `timeout_s` seconds for the one in progress."""
        self._is_closed = True
        if self._lock.acquire(timeout=timeout_s):
            self._lock.release()

    def process_snapshot(self, snapshot: Snapshot) -> str | None:
        """Analyse, announce and store `snapshot`. Return the error message if it cannot be analysed, else None.

        An error is stored only on the final attempt, because the file may still be incomplete.
        """
        with self._lock:
            digest = snapshot.compute_digest() if snapshot.skip_if_repeated else None
            if self._is_closed or (digest is not None and digest == self._last_digest):
                return None
            try:
                sky = self._analyze_snapshot(snapshot)
            except Exception as error:  # one bad frame never ends the watch
                sky = self._analyzer.make_error_record(snapshot.media.path, _format_frame_error(error))
                if snapshot.is_latest:
                    self._monitor.observe_decode_error(sky)
                if snapshot.is_final_attempt:
                    self._store_record(snapshot, sky, None)
                return sky.message
            self._last_digest = digest
            self._store_record(snapshot, sky, digest)
            return None

    def _analyze_snapshot(self, snapshot: Snapshot) -> Sky:
        # Decoders take paths, and decode again for full-size outputs. The camera may overwrite its file meanwhile.
        with tempfile.TemporaryDirectory(prefix="skygauge-") as directory:
            copy = Path(directory, os.path.basename(snapshot.media.name))
            copy.write_bytes(snapshot.content)
            frame, captured_at = self._date_frame(self._analyzer.read_frame(copy, snapshot.media.path), snapshot)
            sky = self._analyze_frame(frame, captured_at or snapshot.arrived_at or snapshot.modified_at)
            observation = self._create_observation(sky, frame.rgb, snapshot, captured_at or snapshot.modified_at)
            if observation and self._monitor.observe_frame(observation) and self._monitor.needs_overlay:
                self._monitor.set_overlay(_encode_overlay(sky))
            return write_outputs(self._outputs.create_task(snapshot.media), sky)

    def _date_frame(self, frame: Frame, snapshot: Snapshot) -> tuple[Frame, float | None]:
        """Return `frame`, with its arrival time if it has no capture time, and the capture time as Unix time."""
        camera = self._analyzer.settings.camera
        if frame.time and (capture_time := camera.correct_time(frame.time)):
            # A time without a zone is in the system's. In the hour that repeats when clocks go back, it has two values.
            timestamps = [capture_time.replace(fold=fold).timestamp() for fold in (0, 1)]
            fold = min((0, 1), key=lambda fold: abs(timestamps[fold] - snapshot.modified_at))
            return replace(frame, time=frame.time.replace(fold=fold)), timestamps[fold]
        if snapshot.arrived_at is None:
            return frame, None
        # The analyzer subtracts the camera's clock offset, which does not apply to this machine's clock.
        camera_clock = datetime.fromtimestamp(snapshot.arrived_at + camera.clock_offset_s, UTC)
        return replace(frame, time=camera_clock.astimezone(camera.zone)), None

    def _analyze_frame(self, frame: Frame, timestamp: float) -> Sky:
        is_in_order = self._current_sequence.last_timestamp <= timestamp <= time.time() + MAX_CLOCK_LEAD_S
        sky = (self._current_sequence if is_in_order else self._other_sequence).analyze_frame(frame, timestamp)
        if sky.cloud_cover is not None and sky.time is not None:
            self._monitor.extend_history([(timestamp, sky.cloud_cover)])
        return sky

    def _create_observation(self, sky: Sky, rgb: RGB, snapshot: Snapshot, captured_at: float) -> Observation | None:
        """Return the evidence in a frame, or None if it has none that is new."""
        if captured_at <= time.time() + MAX_CLOCK_LEAD_S:  # otherwise the future date is the finding to report
            captured_at = min(captured_at, snapshot.modified_at)
        is_backlog = snapshot.arrived_at is None and not snapshot.is_latest
        if is_backlog and time.time() - captured_at > self._monitor.get_status().max_age_s:
            return None  # between two frozen frames, it would make the second look new
        freeze = self._freeze_detector.compare_image(rgb, captured_at)
        # All-sky software saves each frame under two names. If the copy ends the batch, it announces the frame.
        if freeze.is_duplicate and self._is_previous_announced:
            return None
        self._is_previous_announced = snapshot.is_latest
        if freeze.frozen_since is not None:
            captured_at = freeze.frozen_since
        return Observation(
            record=replace(sky, pixels=None),
            age_s=time.time() - captured_at,
            is_latest=snapshot.is_latest,
            is_frozen=freeze.frozen_since is not None and not freeze.is_duplicate,
            is_counted=not freeze.is_duplicate,
        )

    def _store_record(self, snapshot: Snapshot, sky: Sky, digest: str | None) -> None:
        record = replace(sky, pixels=None, cie_fit=None, motion=None, nowcast=None)  # the queue may grow long
        source = get_source_key(snapshot.media.path)
        self._writer.append_record(PendingRecord(source, record, snapshot.signature, digest))
        self._monitor.count_record(record)
        self._on_record(record)


def _format_frame_error(error: Exception) -> str:
    if isinstance(error, SkygaugeError):
        return str(error)
    log.debug("The analysis of a frame failed.", exc_info=error)
    return redact_secrets(f"The analysis failed with {type(error).__name__}: {format_exception_message(error)}.")


def _encode_overlay(sky: Sky) -> bytes | None:
    try:
        overlay = sky.overlay(pixels=OVERLAY_PIXELS)
    except InputError:  # the full-size decode can fail where the reduced one did not
        return None
    if overlay is None:
        return None
    save_overlay(content := io.BytesIO(), overlay)
    return content.getvalue()
