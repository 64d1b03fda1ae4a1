"""Parsing of camera URLs, with their secrets kept apart from the text that is logged and stored."""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from skygauge.core.errors import UsageError
from skygauge.core.redaction import redact_secrets

SCHEMES = ("http", "https", "rtsp")


@dataclass(frozen=True)
class CameraUrl:
    """A parsed camera URL.

    Attributes
    ----------
    scheme : {"http", "https", "rtsp"}
    label : str
        The URL without its credentials and query, for logs and records.
    address : str
        The URL without its credentials, for requests. Its path and query may hold secrets.
    credentials : (str, str) or None
        The user name and password, percent-decoded.
    """

    scheme: str
    label: str
    address: str = field(repr=False)
    credentials: tuple[str, str] | None = field(repr=False)

    def format_with_credentials(self) -> str:
        """Return `address` with the percent-encoded credentials in it."""
        if self.credentials is None:
            return self.address
        userinfo = ":".join(quote(part, safe="") for part in self.credentials)
        return self.address.replace("://", f"://{userinfo}@", 1)


def parse_camera_url(url: str, password: str | None = None) -> CameraUrl:
    """Parse `url`. `password` is used if the URL has a user name and no password.

    Raises
    ------
    UsageError
        If the URL is invalid or its scheme is unsupported. The message does not quote it.
    """
    invalid = UsageError("The camera URL is invalid. In a password, write / as %2F, # as %23 and ? as %3F.")
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise invalid from None
    if parts.scheme not in SCHEMES:
        raise UsageError("A camera URL must start with http://, https:// or rtsp://.")
    # An unescaped delimiter in a password ends the authority early, and moves the "@" into a later component.
    has_split_password = "@" in parts.path + parts.fragment or ("@" in parts.query and not parts.path)
    if not parts.hostname or port == 0 or has_split_password:
        raise invalid
    parts_without_credentials = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
    credentials = None
    if parts.username:
        credentials = (unquote(parts.username), unquote(parts.password or "") or password or "")
    return CameraUrl(
        scheme=parts.scheme,
        label=redact_secrets(parts_without_credentials._replace(query="").geturl()),
        address=parts_without_credentials.geturl(),
        credentials=credentials,
    )
