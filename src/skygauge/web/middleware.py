"""ASGI middleware for the checks that precede reading a request body: access control and upload limits."""

import asyncio
import ipaddress
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Response headers of every HTML page. Scripts and styles must be same-origin files, not inline.
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Resource limits of the service.

    Attributes
    ----------
    max_bytes : int
        Maximum size of a request body.
    max_pixels : int
        Maximum pixel count of an image or a video frame.
    max_requests : int
        Maximum number of requests that are uploading, queued or running.
    max_video_frames : int
        Maximum number of sampled frames per video.
    max_video_s : float
        Maximum processing time per video, in seconds, excluding time in the queue.
    upload_timeout_s, min_upload_bytes_per_s : float
        An upload times out after ``upload_timeout_s + received_bytes / min_upload_bytes_per_s`` seconds.
    """

    max_bytes: int = 100_000_000
    max_pixels: int = 64_000_000
    max_requests: int = 32
    max_video_frames: int = 2000
    max_video_s: float = 120.0
    upload_timeout_s: float = 20.0
    min_upload_bytes_per_s: float = 50_000.0


def is_loopback(host: str | None) -> bool:
    """Return whether `host` is ``localhost`` or a loopback IP address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _is_loopback_url(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False


def is_upload(scope: Scope) -> bool:
    """Return whether the ASGI scope is an HTTP POST request."""
    return bool(scope["type"] == "http" and scope["method"] == "POST")


class AccessMiddleware:
    """Require a bearer token or, if no token is configured, a request from a loopback page or a non-browser client.

    Parameters
    ----------
    app : ASGIApp
        The wrapped application.
    token : str or None
        The expected bearer token. A missing or wrong token gives status 401. With None, a request from a
        non-loopback origin gives status 403.
    is_protected : callable, default `is_upload`
        Maps the ASGI scope of an HTTP request to whether the request is checked.
    """

    def __init__(self, app: ASGIApp, token: str | None, is_protected: Callable[[Scope], bool] = is_upload) -> None:
        self._app = app
        self._token = token
        self._is_protected = is_protected

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reject the request, or forward it to the wrapped application."""
        rejection = None
        if scope["type"] == "http" and self._is_protected(scope):
            rejection = _check_token(scope, self._token) if self._token else _check_origin(scope)
        await (rejection or self._app)(scope, receive, send)


def _check_token(scope: Scope, expected: str) -> JSONResponse | None:
    scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
    # RFC 6750, section 3.1: the challenge has an error code only if the request had a token.
    if scheme.casefold() != "bearer" or not token:
        detail = "This service requires a token, in the header: Authorization: Bearer TOKEN"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
    if not secrets.compare_digest(token.encode("latin-1"), expected.encode()):
        return JSONResponse(
            {"detail": "The token is wrong."}, 401, {"WWW-Authenticate": 'Bearer error="invalid_token"'}
        )
    return None


def _check_origin(scope: Scope) -> JSONResponse | None:
    headers = Headers(scope=scope)
    origin = headers.get("origin")
    if origin is None and scope["method"] in ("GET", "HEAD"):
        # Browsers omit Origin from same-origin GET requests, so only Host reveals DNS rebinding.
        origin = f"//{headers.get('host', 'localhost')}"
    if origin is None or _is_loopback_url(origin):
        return None
    return JSONResponse({"detail": "Without a token, only pages served from a loopback address have access."}, 403)


class UploadLimitMiddleware:
    """Enforce the `Limits` on the size (413), speed (408) and number (503) of POST requests."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app = app
        self._limits = limits
        self._active_request_count = 0
        self._size_message = f"The upload exceeds the limit of {limits.max_bytes / 1e6:g} MB."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Reject the request, or forward it with the size and duration of its body limited."""
        if not is_upload(scope):
            return await self._app(scope, receive, send)
        if rejection := self._check_admission(Headers(scope=scope)):
            return await rejection(scope, receive, send)
        self._active_request_count += 1
        try:
            return await self._app(scope, self._limit_body(receive), send)
        finally:
            self._active_request_count -= 1

    def _check_admission(self, headers: Headers) -> JSONResponse | None:
        content_length = headers.get("content-length", "")
        if content_length.isdecimal() and int(content_length) > self._limits.max_bytes:
            return JSONResponse({"detail": self._size_message}, 413)
        if self._active_request_count >= self._limits.max_requests:
            detail = f"The service is at its limit of {self._limits.max_requests} concurrent requests. Retry later."
            return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})
        return None

    def _limit_body(self, receive: Receive) -> Receive:
        limits = self._limits
        initial_deadline = asyncio.get_running_loop().time() + limits.upload_timeout_s
        byte_count = 0
        is_complete = False

        async def receive_limited() -> Message:
            nonlocal byte_count, is_complete
            if is_complete:  # the only remaining message is the disconnect, which has no deadline
                return await receive()
            try:
                async with asyncio.timeout_at(initial_deadline + byte_count / limits.min_upload_bytes_per_s):
                    message = await receive()
            except TimeoutError:
                detail = f"The upload is slower than {limits.min_upload_bytes_per_s / 1e3:g} kB/s."
                raise HTTPException(408, detail) from None
            byte_count += len(message.get("body", b""))
            is_complete = not message.get("more_body")
            if byte_count > limits.max_bytes:
                raise HTTPException(413, self._size_message)
            return message

        return receive_limited
