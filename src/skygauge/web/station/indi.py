"""The JSON that INDI's Weather Safety Proxy driver polls."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from skygauge.live.monitor import CameraMonitor, CameraStatus

_MAX_REASON_BYTES = 200  # older drivers copy the whole body into a 500-byte buffer


def format_roof_status(statuses: Sequence[CameraStatus]) -> dict[str, dict[str, int | str]]:
    """Return the driver's document. `open_ok` is 1 if there is at least one status and all are clear, otherwise 0."""
    is_safe = bool(statuses) and all(status.state == "clear" for status in statuses)
    reasons = [
        status.reason if status.cloud_cover is None else f"{status.reason} (cloud cover {status.cloud_cover:.0%})"
        for status in statuses
    ]
    return {"roof_status": {"open_ok": int(is_safe), "reasons": "; ".join(reasons)[:_MAX_REASON_BYTES] or "no camera"}}


def create_indi_routes(monitors: Sequence[CameraMonitor]) -> list[Route]:
    """Return /weather/safety for all cameras together, and /weather/safety/N for camera N."""
    monitors_by_number = {str(number): [monitor] for number, monitor in enumerate(monitors)} | {"": list(monitors)}

    async def get_roof_status(request: Request) -> Response:
        # The driver ignores the HTTP status and stays safe after a failed poll, so an unknown camera is unsafe JSON.
        selected = monitors_by_number.get(request.path_params["number"].strip("/"), [])
        document = format_roof_status([monitor.get_status() for monitor in selected])
        return JSONResponse(document, 200 if selected else 404, {"Cache-Control": "no-store"})

    return [Route("/weather/safety{number:path}", get_roof_status)]
