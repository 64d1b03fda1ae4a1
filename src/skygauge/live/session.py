"""The whole of ``skygauge watch``: the components of each camera, their threads, and an orderly stop."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from skygauge.archive.store import STORE_FILE
from skygauge.core.errors import UsageError, require_extras
from skygauge.core.files import PathLike
from skygauge.core.record import Record
from skygauge.live.command import CommandRunner, parse_command
from skygauge.live.config import WatchConfig, check_source_path
from skygauge.live.home_assistant import format_topic_name
from skygauge.live.monitor import CameraMonitor, CameraStatus
from skygauge.live.mqtt import MqttPublisher, parse_broker_url
from skygauge.live.processor import LiveProcessor
from skygauge.live.sources.files import DirectorySource, FileSource
from skygauge.live.sources.snapshot import Source
from skygauge.live.sources.urls import CameraUrl, parse_camera_url
from skygauge.live.storage import RecordWriter, get_source_key
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.camera_file import Camera, read_camera_file
from skygauge.pipeline.outputs import OutputAllocator
from skygauge.pipeline.settings import Options, Settings, create_settings

DEFAULT_CAMERA_NAME = "sky"
TICK_INTERVAL_S = 0.1
FRAME_TIMEOUT_S = 30.0  # how long a stop waits for the frame that is being analysed
SOURCE_TIMEOUT_S = 2.0  # and for a source, which may be blocked on the network

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _CameraSpec:
    name: str | None
    location: CameraUrl | Path
    settings: Settings

    @property
    def label(self) -> str:
        return str(self.location) if isinstance(self.location, Path) else self.location.label


@dataclass(frozen=True)
class _CameraPipeline:
    source: Source
    processor: LiveProcessor
    monitor: CameraMonitor
    writer: RecordWriter
    publisher: MqttPublisher | None


class Watch:
    """Follows one or more cameras in background threads, which share one model.

    The constructor validates the options and loads the model. Entering the context starts the threads. Leaving it
    sets each state to cloudy with the reason ``stopped``, runs the command, and stores the remaining records. If a
    thread fails, the watch stops in the same way, and leaving the context raises that thread's exception.

    Parameters
    ----------
    *sources : str, path or Camera
        Each is a directory, a file that is overwritten, a URL, or a camera (a ``.toml`` file or a `Camera`) with a
        `source` key.
    config : WatchConfig, optional
    on_record : callable, optional
        Called with each `Record`, from a camera's thread. Calls do not overlap. An exception stops the watch.
    **options
        The options of `skygauge.analyze`, such as `model`, `camera`, `mask` and `forecast`, for all cameras.

    Attributes
    ----------
    monitors : list of CameraMonitor
        One for each source, in order.
    output_directory : Path

    Raises
    ------
    UsageError
        If an option or a source is invalid, or the ``serve`` extra is not installed.

    Examples
    --------
    >>> with Watch("/var/allsky/images") as watch:  # doctest: +SKIP
    ...     print(watch.get_status().state)
    """

    def __init__(
        self,
        *sources: PathLike | Camera,
        config: WatchConfig | None = None,
        on_record: Callable[[Record], None] | None = None,
        **options: Unpack[Options],
    ) -> None:
        require_extras("serve")
        self._config = config = config or WatchConfig()
        self.output_directory = Path(config.output_directory)
        self._on_record = on_record
        self._on_record_lock = threading.Lock()
        self._command = parse_command(config.command) if config.command else None
        self._broker = parse_broker_url(config.mqtt_url, config.mqtt_password) if config.mqtt_url else None
        specs = [_create_camera_spec(source, config, options, is_only_camera=len(sources) == 1) for source in sources]
        _check_camera_specs(specs, config)
        specs = _make_labels_distinct(specs)
        self._pipelines = [self._create_pipeline(spec, is_only_camera=len(specs) == 1) for spec in specs]
        self.monitors = [pipeline.monitor for pipeline in self._pipelines]
        self._is_stop_requested = False
        self._stop_event = threading.Event()
        self._errors: list[BaseException] = []
        self._exit_stack = ExitStack()

    def get_status(self, index: int = 0) -> CameraStatus:
        """Return the current status of the camera at `index`."""
        return self.monitors[index].get_status()

    def request_stop(self) -> None:
        """Make `wait_for_stop` return. This takes no lock, so a signal handler may call it."""
        self._is_stop_requested = True

    def wait_for_stop(self) -> None:
        """Block until `request_stop` is called or a thread fails."""
        while not self._is_stop_requested:
            time.sleep(TICK_INTERVAL_S)

    def __enter__(self) -> Watch:
        with ExitStack() as stack:  # unwinds in reverse: states, sources, MQTT, the store, commands
            for pipeline in self._pipelines:
                self._start_pipeline(pipeline, stack)
            self._start_thread(self._apply_timeouts)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._exit_stack.close()
        if self._errors:
            raise self._errors[0]

    def _start_pipeline(self, pipeline: _CameraPipeline, stack: ExitStack) -> None:
        if self._command:
            runner = CommandRunner(self._command)
            pipeline.monitor.subscribe(runner.update_status)
            stack.callback(self._start_thread(runner.deliver_states).join)
        stack.callback(self._start_thread(pipeline.writer.write_records).join)
        stack.callback(pipeline.writer.close)
        if pipeline.publisher:
            pipeline.monitor.needs_overlay = True
            pipeline.monitor.subscribe(stack.enter_context(pipeline.publisher).update_status)
        deliver = partial(pipeline.source.deliver_snapshots, pipeline.processor.process_snapshot, self._stop_event)
        stack.callback(self._start_thread(deliver).join, SOURCE_TIMEOUT_S)
        stack.callback(pipeline.processor.close, FRAME_TIMEOUT_S)
        stack.callback(self._stop_monitors)
        self._start_thread(lambda: pipeline.monitor.extend_history(pipeline.writer.read_recent_covers()))

    def _start_thread(self, target: Callable[[], None]) -> threading.Thread:
        def run_target() -> None:
            try:
                target()
            except BaseException as error:
                self._stop_with_error(error)

        thread = threading.Thread(target=run_target, name="skygauge-watch", daemon=True)
        thread.start()
        return thread

    def _stop_with_error(self, error: BaseException) -> None:
        self._errors.append(error)
        self.request_stop()
        self._stop_monitors()

    def _apply_timeouts(self) -> None:
        while not self._stop_event.wait(TICK_INTERVAL_S):
            for monitor in self.monitors:
                monitor.notify_subscribers()

    def _stop_monitors(self) -> None:
        self._stop_event.set()
        with ExitStack() as stack:  # stops every monitor, even if one's subscriber raises
            for monitor in self.monitors:
                stack.callback(monitor.stop)

    def _emit_record(self, record: Record) -> None:
        if self._on_record is None:
            return
        try:
            with self._on_record_lock:
                self._on_record(record)
        except Exception as error:  # a source would take an OSError, such as a broken pipe, for its own outage
            self._stop_with_error(error)

    def _create_pipeline(self, spec: _CameraSpec, *, is_only_camera: bool) -> _CameraPipeline:
        config = self._config
        name = spec.name or DEFAULT_CAMERA_NAME
        analyzer = Analyzer(spec.settings)
        analyzer.model.get_session("sky")  # a damaged model fails here, not at each frame
        writer = RecordWriter(self.output_directory, analyzer, spec.label, spec.name)
        interval_s = 0.0 if isinstance(spec.location, Path) else config.interval_s
        monitor = CameraMonitor(name, config.policy, sampling_interval_s=interval_s)
        monitor.subscribe(_StateLogger().log_status)
        subdirectory = "" if is_only_camera else format_topic_name(name)
        masks, overlays = (path and path / subdirectory for path in (config.masks, config.overlays))
        outputs = OutputAllocator(masks, overlays)
        publisher = None
        if self._broker:
            publisher = MqttPublisher(self._broker, name, get_source_key(spec.label), spec.settings.forecast_leads_min)
        processor = LiveProcessor(analyzer, monitor, writer, outputs, self._emit_record)
        return _CameraPipeline(self._create_source(spec, writer), processor, monitor, writer, publisher)

    def _create_source(self, spec: _CameraSpec, writer: RecordWriter) -> Source:
        config = self._config
        location = spec.location
        if isinstance(location, CameraUrl):
            from skygauge.live.sources.http import HttpSource
            from skygauge.live.sources.rtsp import RtspSource

            if location.scheme == "rtsp":
                return RtspSource(location, interval_s=config.interval_s)
            return HttpSource(location, interval_s=config.interval_s, certificate=config.certificate)
        if not location.is_dir():
            return FileSource(location, settle_s=config.settle_s)
        # Closing any descriptor of a database's files would drop this process's POSIX locks on them.
        ignored = [self.output_directory / f"{STORE_FILE}{suffix}" for suffix in ("", "-journal", "-wal", "-shm")]
        if spec.settings.camera.mask:
            ignored.append(spec.settings.camera.mask)
        return DirectorySource(
            location,
            writer.select_unstored,
            settle_s=config.settle_s,
            poll=config.poll,
            exclude=config.exclude,
            ignored_paths=ignored,
        )


class _StateLogger:
    """Logs each change of the reason, apart from the start and the stop."""

    def __init__(self) -> None:
        self._previous_reason = "starting"

    def log_status(self, status: CameraStatus) -> None:
        if status.reason not in (self._previous_reason, "stopped"):
            log.warning("%s: %s (%s). %s", status.name, status.state, status.reason, status.message)
        self._previous_reason = status.reason


def _create_camera_spec(
    source: PathLike | Camera, config: WatchConfig, options: Options, *, is_only_camera: bool
) -> _CameraSpec:
    default_name = None
    if not isinstance(source, Camera):
        source = os.fspath(source)
        if "://" not in source and source.casefold().endswith(".toml"):
            default_name = None if is_only_camera else Path(source).stem
            source = read_camera_file(source)
    if isinstance(source, Camera):
        if options.get("camera") is not None:
            raise UsageError("The source is a camera file, so --camera must not be given as well.")
        if not source.source:
            raise UsageError(f"The camera {source.name or DEFAULT_CAMERA_NAME!r} has no source key, and needs one.")
        options = options | {"camera": source}
        source = source.source
    location = parse_camera_url(source, config.camera_password) if "://" in source else check_source_path(source)
    settings = create_settings(**options)
    return _CameraSpec(config.name or settings.camera.name or default_name, location, settings)


def _check_camera_specs(specs: Sequence[_CameraSpec], config: WatchConfig) -> None:
    if not specs:
        raise UsageError("Give a directory, a file, a URL, or camera files that have a source key.")
    if len(specs) == 1:
        return
    if config.name:
        raise UsageError("--name applies to a single camera. Set the name key in each camera file instead.")
    names = [spec.name for spec in specs]
    if len({format_topic_name(name) for name in names if name}) < len(specs):
        raise UsageError(f"Several cameras need a camera file each, with distinct name keys, got the names {names}.")


def _make_labels_distinct(specs: list[_CameraSpec]) -> list[_CameraSpec]:
    """Append the camera's name to URLs that differ only in their query, such as the channels of a recorder."""
    labels = [spec.label for spec in specs]
    return [
        replace(spec, location=replace(spec.location, label=f"{spec.label};{format_topic_name(spec.name or '')}"))
        if isinstance(spec.location, CameraUrl) and labels.count(spec.label) > 1
        else spec
        for spec in specs
    ]
