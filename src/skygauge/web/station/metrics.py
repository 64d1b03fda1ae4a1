"""Prometheus metrics. A value that is unknown or stale has no sample."""

from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from skygauge.core.record import Status
from skygauge.live.alerts import REASONS
from skygauge.live.monitor import CameraMonitor, CameraStatus


def _create_field_getter(field: str) -> Callable[[CameraStatus], float | None]:
    return lambda status: getattr(status.fresh_record, field) if status.fresh_record else None


_GAUGES: dict[str, tuple[str, Callable[[CameraStatus], float | None]]] = {
    "safe": ("1 if the alert state is clear, otherwise 0.", lambda status: status.state == "clear"),
    "camera_up": ("1 if a fresh frame exists, otherwise 0.", lambda status: status.is_online),
    "frame_age_seconds": ("Time since the capture of the latest frame.", lambda status: status.frame_age_s),
    "cloud_cover_ratio": ("Cloud fraction of the sky.", lambda status: status.cloud_cover),
    "cloud_cover_uncertainty_ratio": ("Expected error of the cloud cover.", _create_field_getter("uncertainty")),
    "sun_occlusion_ratio": ("0 for a free sun to 1 for a hidden one.", _create_field_getter("sun_occlusion")),
    "stars": ("Number of stars in the sky region.", _create_field_getter("star_count")),
}


class StatusCollector(Collector):
    """Reads the `monitors` at each scrape."""

    def __init__(self, monitors: Sequence[CameraMonitor]) -> None:
        self._monitors = monitors

    def collect(self) -> Iterator[Metric]:
        """Yield the metric families, with the label `camera`."""
        statuses = [monitor.get_status() for monitor in self._monitors]
        for name, (description, get_value) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"skygauge_{name}", description, labels=["camera"])
            for status in statuses:
                if (value := get_value(status)) is not None:
                    gauge.add_metric([status.name], float(value))
            yield gauge
        reasons = GaugeMetricFamily("skygauge_reason", "1 for the alert state's reason.", labels=["camera", "reason"])
        frames = CounterMetricFamily("skygauge_frames", "Records since the start.", labels=["camera", "status"])
        for status in statuses:
            for reason in REASONS:
                reasons.add_metric([status.name, reason], float(status.reason == reason))
            for record_status in get_args(Status):
                frames.add_metric([status.name, record_status], status.frame_counts.get(record_status, 0))
        yield reasons
        yield frames


def create_metrics_route(monitors: Sequence[CameraMonitor]) -> Route:
    """Return the route /metrics."""
    collector = StatusCollector(monitors)

    async def get_metrics(_request: Request) -> Response:
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", get_metrics)
