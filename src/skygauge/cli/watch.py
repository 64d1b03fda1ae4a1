"""The `skygauge watch` command."""

import logging
import os
import queue
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from skygauge.cli import options as shared
from skygauge.cli.options import create_argument, create_option
from skygauge.cli.printing import RecordPrinter, print_message
from skygauge.core.errors import UsageError, require_extras

_SOURCE, _ALERT, _PUBLISH = "Source", "Alert state", "Publishing"


def run_watch(
    sources: Annotated[
        list[str] | None,
        create_argument(
            "A directory, an overwritten file, a snapshot, MJPEG or RTSP URL, or camera files with a source key.",
            metavar="SOURCE...",
        ),
    ] = None,
    output_directory: Annotated[
        Path,
        create_option("Store the results here. A restart resumes from them.", "--out", panel="Output", metavar="DIR"),
    ] = Path("skygauge-results"),
    as_json: shared.Json = False,
    masks: shared.Masks = None,
    overlays: shared.Overlays = None,
    interval_s: Annotated[
        float,
        create_option(
            "The time between analysed frames of a URL.", "--every", panel=_SOURCE, min=0.05, metavar="SECONDS"
        ),
    ] = 60.0,
    settle_s: Annotated[
        float,
        create_option(
            "How long a file must be unchanged before it is read.", "--settle", panel=_SOURCE, min=0, metavar="SECONDS"
        ),
    ] = 1.0,
    poll: Annotated[
        bool,
        create_option("Poll a directory, for network shares without change notifications.", "--poll", panel=_SOURCE),
    ] = False,
    exclude: shared.Exclude = None,
    certificate: Annotated[
        Path | None,
        create_option(
            "Trust this self-signed camera certificate (PEM).", "--certificate", panel=_SOURCE, metavar="FILE"
        ),
    ] = None,
    threshold: Annotated[
        float, create_option("Clear requires cover plus uncertainty below this fraction.", "--threshold", panel=_ALERT)
    ] = 0.5,
    hysteresis: Annotated[
        float,
        create_option("How far below the threshold the cover must fall to become clear.", "--hysteresis", panel=_ALERT),
    ] = 0.1,
    max_age_s: Annotated[
        float | None,
        create_option(
            "An older frame is no evidence of a clear sky. By default three usual steps, and at least 300.",
            "--max-age",
            panel=_ALERT,
            metavar="SECONDS",
        ),
    ] = None,
    clear_after: Annotated[
        int,
        create_option(
            "Consecutive clear frames before the state becomes clear.", "--clear-after", panel=_ALERT, metavar="COUNT"
        ),
    ] = 3,
    command: Annotated[
        str | None,
        create_option(
            "Run this at the start, at each change of state and at the stop. "
            "{state}, {reason}, {camera} and each {field} are substituted.",
            "--run",
            panel=_PUBLISH,
            metavar="COMMAND",
        ),
    ] = None,
    mqtt_url: Annotated[
        str | None,
        create_option(
            "The broker, as mqtt://user@host. Set SKYGAUGE_MQTT_PASSWORD.", "--mqtt", panel=_PUBLISH, metavar="URL"
        ),
    ] = None,
    name: Annotated[
        str | None, create_option("The camera's name in MQTT topics and Home Assistant.", "--name", panel=_PUBLISH)
    ] = None,
    port: Annotated[
        int | None,
        create_option(
            "Serve the live page, Alpaca, INDI's JSON and /metrics on this port; 0 selects a free one.",
            "--port",
            panel=_PUBLISH,
            min=0,
            max=65535,
        ),
    ] = None,
    host: Annotated[
        str | None,
        create_option("The address to listen on. By default 127.0.0.1.", "--host", panel=_PUBLISH, metavar="ADDRESS"),
    ] = None,
    token: Annotated[
        str | None,
        create_option(
            "The bearer token for the page and /metrics, which need one on any address but loopback.",
            "--token",
            panel=_PUBLISH,
            envvar="SKYGAUGE_TOKEN",
        ),
    ] = None,
    model: shared.Model = None,
    cuts: shared.Cuts = None,
    camera_files: Annotated[
        list[Path] | None,
        create_option(
            "The camera's TOML file: lens, location, time zone, mask and source. Repeatable if no SOURCE is given.",
            "--camera",
            panel="Camera",
            metavar="FILE",
        ),
    ] = None,
    mask: shared.Mask = None,
    cloud_height: shared.CloudHeight = None,
    forecast: shared.Forecast = None,
) -> None:
    """Follow live cameras: store each record, and report whether the sky is clear to a command, MQTT and Alpaca."""
    require_extras("serve")
    from skygauge.live.alerts import AlertPolicy
    from skygauge.live.config import WatchConfig
    from skygauge.live.session import Watch
    from skygauge.pipeline.camera_file import read_camera_file

    # `Watch` recognises a camera file by its suffix, and takes a default name from its path.
    cameras = [path if path.suffix.casefold() == ".toml" else read_camera_file(path) for path in camera_files or ()]
    if sources and len(cameras) > 1:
        raise UsageError(f"A SOURCE takes one --camera, got {len(cameras)}. Put a source key in each camera file.")
    if host is not None and port is None:
        raise UsageError("--host requires --port.")
    config = WatchConfig(
        output_directory=output_directory,
        masks=masks,
        overlays=overlays,
        interval_s=interval_s,
        settle_s=settle_s,
        poll=poll,
        exclude=exclude or (),
        camera_password=os.environ.get("SKYGAUGE_CAMERA_PASSWORD"),
        certificate=certificate,
        policy=AlertPolicy(threshold=threshold, hysteresis=hysteresis, max_age_s=max_age_s, clear_after=clear_after),
        command=command,
        mqtt_url=mqtt_url,
        mqtt_password=os.environ.get("SKYGAUGE_MQTT_PASSWORD"),
        name=name,
    )
    session = Watch(
        *(sources or cameras),
        config=config,
        on_record=RecordPrinter(as_json, motion=True),
        model=model,
        camera=cameras[0] if sources and cameras else None,
        mask=mask,
        cuts=shared.parse_float_pair(cuts, "--cuts"),
        cloud_height=cloud_height,
        forecast=shared.parse_float_list(forecast, "--forecast"),
    )
    with ExitStack() as stack:
        stack.enter_context(_log_in_background())
        stack.enter_context(_handle_stop_signals(session.request_stop))
        if port is not None:
            from skygauge.web.station.server import serve_station

            url = stack.enter_context(serve_station(session, port=port, host=host or "127.0.0.1", token=token))
            print_message(f"Serving on {url}")
        stack.enter_context(session)
        print_message(f"Watching. The results go to {output_directory}; Ctrl+C stops.")
        session.wait_for_stop()


@contextmanager
def _log_in_background() -> Iterator[None]:
    """Write log messages from a thread of their own, so that a paused terminal or a full pipe delays no alert."""
    from logging.handlers import QueueHandler, QueueListener

    root = logging.getLogger()
    handlers = root.handlers
    messages: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    with QueueListener(messages, *handlers):
        root.handlers = [QueueHandler(messages)]
        try:
            yield
        finally:
            root.handlers = handlers


@contextmanager
def _handle_stop_signals(request_stop: Callable[[], None]) -> Iterator[None]:
    signals = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signals.append(signal.SIGHUP)
    with ExitStack() as stack:
        for number in signals:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: request_stop()))
        yield
