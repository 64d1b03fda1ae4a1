"""GET requests to a camera, with its TLS trust, redirects, and Basic or Digest authentication."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from skygauge.core.errors import InputError, UsageError, format_exception_message
from skygauge.live.sources.streams import READ_TIMEOUT_S
from skygauge.live.sources.urls import CameraUrl

MAX_REDIRECT_COUNT = 10


def create_ssl_context(certificate: Path | None = None) -> ssl.SSLContext:
    """Return the TLS settings for a camera.

    Parameters
    ----------
    certificate : Path, optional
        A PEM file with the only certificates to trust. The host name is then not checked, because a camera's
        factory certificate does not contain its address. By default `SSL_CERT_FILE`, `SSL_CERT_DIR` or the public
        certificate authorities are trusted.

    Raises
    ------
    UsageError
        If the file cannot be loaded.
    """
    try:
        context = httpx.create_ssl_context() if certificate is None else ssl.create_default_context(cafile=certificate)
    except OSError as error:
        name = "SSL_CERT_FILE" if certificate is None else f"--certificate {certificate}"
        raise UsageError(f"{name} must be a readable PEM file: {format_exception_message(error)}.") from error
    if certificate is not None:
        context.check_hostname = False
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # factory certificates lack extensions that RFC 5280 requires
    return context


def format_request_error(error: httpx.HTTPError) -> str:
    """Return a message for a failed request. The exception's own text may quote the URL, so it is not used."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"The camera's TLS certificate is not trusted: {cause.verify_message.rstrip('.')}. "
                "Save the certificate as a PEM file, and pass it with --certificate or SSL_CERT_FILE."
            )
        if isinstance(cause, OSError) and cause.strerror:
            return f"The request failed: {cause.strerror}."
        cause = cause.__cause__ or cause.__context__
    return f"The request failed: {type(error).__name__}."


class CameraClient:
    """An HTTP client for one camera URL. Use it as a context manager.

    Redirects are followed here and not by HTTPX, whose Digest response covers only the first URL.
    """

    def __init__(self, url: CameraUrl, ssl_context: ssl.SSLContext) -> None:
        self._url = httpx.URL(url.address)
        self._credentials = url.credentials
        # Proxy variables and .netrc are meant for the internet, not for a camera on the local network.
        self._client = httpx.Client(timeout=READ_TIMEOUT_S, verify=ssl_context, trust_env=False)

    def __enter__(self) -> CameraClient:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._client.close()

    @contextmanager
    def open_response(self) -> Iterator[httpx.Response]:
        """Yield the successful response, with its body unread.

        Raises
        ------
        InputError
            If the status is not 2xx, or authentication is not possible.
        httpx.HTTPError
            If the connection fails.
        """
        url = self._url
        for _ in range(MAX_REDIRECT_COUNT + 1):
            with closing(self._send_authenticated(url)) as response:
                if response.next_request is not None:
                    url = response.next_request.url
                    continue
                if response.status_code == httpx.codes.UNAUTHORIZED:
                    raise InputError("The camera rejected the user name or password (status 401).")
                if not response.is_success:
                    raise InputError(f"The camera responded with status {response.status_code}.")
                yield response
                return
        raise InputError(f"The camera redirected more than {MAX_REDIRECT_COUNT} times.")

    def _send_authenticated(self, url: httpx.URL) -> httpx.Response:
        response = self._send(url, None)
        if response.status_code != httpx.codes.UNAUTHORIZED:
            return response
        response.close()
        auth = self._select_auth(url, response.headers.get_list("www-authenticate"))
        try:
            return self._send(url, auth)
        except (KeyError, ValueError, NotImplementedError, httpx.ProtocolError) as error:
            if not isinstance(auth, httpx.DigestAuth) or isinstance(error, httpx.RemoteProtocolError):
                raise
            raise InputError(
                "The camera's Digest challenge is malformed or unsupported. "
                "Supported: the algorithms MD5, SHA-256 and their -sess variants, with qop=auth or no qop."
            ) from None

    def _send(self, url: httpx.URL, auth: httpx.Auth | None) -> httpx.Response:
        request = self._client.build_request("GET", url, headers={"Cache-Control": "no-cache"})
        return self._client.send(request, auth=auth, stream=True)

    def _select_auth(self, url: httpx.URL, challenges: list[str]) -> httpx.Auth:
        if self._credentials is None:
            raise InputError(
                "The camera requires a login (status 401). Write the URL as http://USER@HOST/PATH, and set "
                "SKYGAUGE_CAMERA_PASSWORD."
            )
        schemes = {challenge.partition(" ")[0].casefold() for challenge in challenges}
        if schemes and not schemes & {"basic", "digest"}:
            raise InputError(f"The camera requests {min(schemes)!r} authentication; Basic and Digest are supported.")
        is_upgrade = (self._url.scheme, url.scheme) == ("http", "https")
        if url.host == self._url.host and (url.scheme == self._url.scheme or is_upgrade):
            if "digest" in schemes:
                return httpx.DigestAuth(*self._credentials)
            if url.port == self._url.port or is_upgrade:  # Basic discloses the password
                return httpx.BasicAuth(*self._credentials)
        raise InputError(
            f"The camera redirects to {url.scheme}://{url.netloc.decode()}, which requests a login. "
            "The password is not sent to another server; watch that URL instead."
        )
