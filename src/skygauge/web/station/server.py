"""The HTTP server of a watch, and the rule for which of its routes need the token."""

import logging
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Match, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from skygauge.core.errors import UsageError
from skygauge.core.files import write_text
from skygauge.live.monitor import CameraMonitor
from skygauge.live.session import Watch
from skygauge.web.middleware import PAGE_HEADERS, AccessMiddleware, is_loopback
from skygauge.web.server import open_listener, run_server_in_thread
from skygauge.web.station.alpaca import AlpacaApi
from skygauge.web.station.discovery import DISCOVERY_PORT, answer_discovery
from skygauge.web.station.indi import create_indi_routes
from skygauge.web.station.metrics import create_metrics_route
from skygauge.web.station.page import create_data_routes

INSTALLATION_ID_FILE = "alpaca-id.txt"
_STATIC_DIRECTORY = Path(__file__).parent / "static"
_NO_TOKEN_MESSAGE = "On a network address, the page and /metrics need a token. Set SKYGAUGE_TOKEN and restart."

log = logging.getLogger(__name__)


def create_station_app(
    monitors: Sequence[CameraMonitor], installation_id: uuid.UUID, *, token: str | None = None, is_local: bool = True
) -> Starlette:
    """Create the ASGI application.

    Alpaca and INDI clients cannot log in, so their routes are open. The data routes need `token` if it is set.
    Without one they are served only if `is_local`.

    Parameters
    ----------
    monitors : sequence of CameraMonitor
    installation_id : UUID
        The namespace of the Alpaca devices' UniqueIDs.
    token : str, optional
    is_local : bool, default True
        Whether the server listens on a loopback address only.
    """
    page = (_STATIC_DIRECTORY / "index.html").read_text("utf-8")

    async def get_page(_request: Request) -> Response:
        return HTMLResponse(page, headers=PAGE_HEADERS)

    async def get_login_page(_request: Request) -> Response:
        # A browser cannot send a bearer token when it navigates. The page holds no data, and asks for the token.
        return HTMLResponse(page, 401, PAGE_HEADERS | {"WWW-Authenticate": "Bearer"})

    routes: list[BaseRoute] = [*AlpacaApi(monitors, installation_id).create_routes(), *create_indi_routes(monitors)]
    if not token and not is_local:
        return Starlette(routes=[*routes, Mount("", PlainTextResponse(_NO_TOKEN_MESSAGE, 403))])
    for monitor in monitors:
        monitor.needs_overlay = True
    protected_routes = [Route("/", get_page), create_metrics_route(monitors), *create_data_routes(monitors)]
    access = Middleware(AccessMiddleware, token=token, is_protected=lambda _scope: True)
    routes.append(Mount("/static", StaticFiles(directory=_STATIC_DIRECTORY)))
    if token:
        routes.append(_AnonymousRoute("/", get_login_page))
    return Starlette(routes=[*routes, Mount("", routes=protected_routes, middleware=[access])])


class _AnonymousRoute(Route):
    """A route that matches only requests without an Authorization header."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope["type"] == "http" and "authorization" in Headers(scope=scope):
            return Match.NONE, {}
        return super().matches(scope)


def load_installation_id(directory: Path) -> uuid.UUID:
    """Return the UUID that is stored in the results `directory`, and create it on first use.

    Raises
    ------
    UsageError
        If the file holds something else.
    """
    path = directory / INSTALLATION_ID_FILE
    if not path.exists():
        write_text(path, f"{uuid.uuid4()}\n")
    try:
        return uuid.UUID(path.read_text("ascii").strip())
    except ValueError:
        raise UsageError(f"{path} must hold a UUID. Delete it to create a new one.") from None


@contextmanager
def serve_station(
    watch: Watch, *, port: int, host: str = "127.0.0.1", token: str | None = None, discovery_port: int = DISCOVERY_PORT
) -> Iterator[str]:
    """Serve a watch's status in background threads for the duration of the block.

    Enter this before `watch`, so that the first frame has an overlay and clients can read the final state.

    Parameters
    ----------
    watch : Watch
    port : int
        The TCP port; 0 selects a free one.
    host : str, default "127.0.0.1"
        The address to listen on.
    token : str, optional
        The bearer token of the page, the overlays and /metrics. Without one, they are served on loopback only.
    discovery_port : int, default 32227
        The UDP port of Alpaca discovery, which is answered for an IPv4 `host`.

    Yields
    ------
    str
        The base URL.

    Raises
    ------
    UsageError
        If the address cannot be bound.
    """
    with ExitStack() as stack:
        listener = stack.enter_context(open_listener(host, port))
        address, bound_port = listener.getsockname()[:2]
        if not token and not is_loopback(address):
            log.warning(_NO_TOKEN_MESSAGE)
        installation_id = load_installation_id(watch.output_directory)
        app = create_station_app(watch.monitors, installation_id, token=token, is_local=is_loopback(address))
        if listener.family == socket.AF_INET:
            stack.enter_context(answer_discovery(address, bound_port, discovery_port=discovery_port))
        yield stack.enter_context(run_server_in_thread(app, listener))
