"""The live page's data: the status of each camera as JSON, and its overlay."""

import time
import zlib
from collections.abc import Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from skygauge.live.monitor import CameraMonitor

_NO_STORE = {"Cache-Control": "no-store"}


def describe_camera(monitor: CameraMonitor) -> dict[str, Any]:
    """Return a camera's entry in /status. docs/live.md lists the keys."""
    status = monitor.get_status()
    return {
        "name": status.name,
        "state": status.state,
        "reason": status.reason,
        "message": status.message,
        "online": status.is_online,
        "frame_age_s": status.frame_age_s,
        "max_age_s": status.max_age_s,
        "threshold": monitor.policy.threshold,
        "record": status.record.to_dict() if status.record else None,
        "overlay_checksum": zlib.crc32(status.overlay_jpeg) if status.overlay_jpeg else None,
        "history": monitor.get_history(),
    }


def create_data_routes(monitors: Sequence[CameraMonitor]) -> list[Route]:
    """Return the routes /status and /overlay/N.jpg."""

    async def get_status(_request: Request) -> Response:
        cameras = [describe_camera(monitor) for monitor in monitors]
        return JSONResponse({"time": time.time(), "cameras": cameras}, headers=_NO_STORE)

    async def get_overlay(request: Request) -> Response:
        index = request.path_params["index"]
        if index >= len(monitors) or (overlay := monitors[index].get_status().overlay_jpeg) is None:
            raise HTTPException(404, f"Camera {index} has no overlay.")
        return Response(overlay, media_type="image/jpeg", headers=_NO_STORE)

    return [Route("/status", get_status), Route("/overlay/{index:int}.jpg", get_overlay)]
