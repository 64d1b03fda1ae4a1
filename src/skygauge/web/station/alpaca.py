"""The HTTP layer of ASCOM Alpaca: the device API, the management API and the response envelope."""

import itertools
import uuid
from collections.abc import Sequence
from importlib.metadata import version
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from skygauge.live.monitor import CameraMonitor
from skygauge.web.station.alpaca_devices import (
    BadRequestError,
    DeviceError,
    Member,
    ObservingConditions,
    Parameters,
    SafetyMonitor,
)

MAX_BODY_BYTES = 8192


class AlpacaApi:
    """Serves camera n as SafetyMonitor n and ObservingConditions n.

    Parameters
    ----------
    monitors : sequence of CameraMonitor
    installation_id : UUID
        A value that is stable across restarts, from which the devices' UniqueIDs are derived.
    """

    def __init__(self, monitors: Sequence[CameraMonitor], installation_id: uuid.UUID) -> None:
        self._transaction_ids = itertools.count(1)
        self._members: dict[tuple[str, str], Member] = {}
        configured_devices = []
        for (number, monitor), device_class in itertools.product(
            enumerate(monitors), (SafetyMonitor, ObservingConditions)
        ):
            device = device_class(monitor, installation_id)
            for (method, name), member in device.members.items():
                self._members[method, f"/api/v1/{device.device_type.lower()}/{number}/{name}"] = member
            configured_devices.append(
                {
                    "DeviceName": device.name,
                    "DeviceType": device.device_type,
                    "DeviceNumber": number,
                    "UniqueID": device.unique_id,
                }
            )
        description = {
            "ServerName": "skygauge",
            "Manufacturer": "skygauge",
            "ManufacturerVersion": version("skygauge"),
            "Location": ", ".join(monitor.name for monitor in monitors),
        }
        self._members |= {
            ("GET", "/management/apiversions"): lambda _: [1],
            ("GET", "/management/v1/description"): lambda _: description,
            ("GET", "/management/v1/configureddevices"): lambda _: configured_devices,
        }

    def create_routes(self) -> list[Route]:
        """Return the routes under /api, /management and /setup."""
        return [
            Route("/api/{path:path}", self._handle_request, methods=["GET", "PUT"]),
            Route("/management/{path:path}", self._handle_request, methods=["GET"]),
            Route("/setup{path:path}", _handle_setup),
        ]

    async def _handle_request(self, request: Request) -> Response:
        if (member := self._members.get((request.method, request.scope["path"]))) is None:
            return PlainTextResponse(f"There is no such device, or it has no such {request.method} member.", 400)
        envelope = {"ErrorNumber": 0, "ErrorMessage": ""}
        try:
            parameters = await _read_parameters(request)
            parameters.get_id("ClientID")
            envelope["ClientTransactionID"] = parameters.get_id("ClientTransactionID")
            if (value := member(parameters)) is not None:
                envelope["Value"] = value
        except BadRequestError as error:
            return PlainTextResponse(str(error), 400)
        except DeviceError as error:
            envelope |= {"ErrorNumber": int(error.number), "ErrorMessage": str(error)}
        envelope["ServerTransactionID"] = next(self._transaction_ids)
        return JSONResponse(envelope, headers={"Cache-Control": "no-store"})


async def _read_parameters(request: Request) -> Parameters:
    if request.method == "GET":
        return Parameters(request.query_params, is_case_sensitive=False)
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise BadRequestError(f"The body must have at most {MAX_BODY_BYTES} bytes.")
    return Parameters(dict(parse_qsl(body.decode("latin-1"), keep_blank_values=True)), is_case_sensitive=True)


async def _handle_setup(_request: Request) -> Response:
    return HTMLResponse(
        '<!doctype html><html lang="en"><title>skygauge</title>'
        "<p>This device is configured by the options of <code>skygauge watch</code>. "
        'See its <a href="/">live page</a>.'
    )
