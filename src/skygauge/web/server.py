"""Running an ASGI application with Uvicorn."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from skygauge.core.errors import UsageError, format_exception_message
from skygauge.web.middleware import is_loopback

SHUTDOWN_TIMEOUT_S = 5


def check_host_has_token(host: str, token: str | None) -> None:
    """Raise `UsageError` if `host` is reachable from other machines and `token` is empty."""
    if not token and not is_loopback(host):
        raise UsageError(f"--host {host!r} is not a loopback address, so it requires --token or SKYGAUGE_TOKEN.")


def open_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket.

    Parameters
    ----------
    host : str
        An IPv4 or IPv6 address, or a host name.
    port : int
        The TCP port; 0 selects a free one.

    Raises
    ------
    UsageError
        If the address cannot be bound.
    """
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port} of {host!r}: {format_exception_message(error)}.") from error
    # Headers and body are separate writes. With Nagle's algorithm the body would wait for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_listener_url(listener: socket.socket) -> str:
    """Return the base URL of a listening socket, such as ``http://127.0.0.1:8000``."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _create_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S)
    return uvicorn.Server(config)


def run_server(app: ASGIApp, listener: socket.socket) -> None:
    """Serve `app` on `listener` until SIGINT or SIGTERM."""
    _create_server(app).run([listener])


@contextmanager
def run_server_in_thread(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    """Serve `app` on `listener` in a background thread for the duration of the block, and yield its base URL."""
    server = _create_server(app)
    url = format_listener_url(listener)
    thread = threading.Thread(target=server.run, args=([listener],), name="http-server", daemon=True)
    with listener:
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
