"""Removal of credentials from text that is stored, exported or printed."""

import re

# `pathlib` and `os.path.abspath` collapse "http://" to "http:/", and users mistype it, so known schemes need one slash.
_SCHEME = r"(?:(?<=[a-z0-9])://|\b(?:https?|rtsps?|rtmps?|mqtts?|s?ftps?|wss?|tcp|tls):[/\\]{1,2})"
_HOST = r"(?:\[[0-9a-f:.]+\]|[\w%-]+(?:\.[\w%-]+)*)(?::\d+)?"
# Users do not percent-encode passwords, so one extends to the last "@". Lengths are bounded to keep matching linear.
_PASSWORD = r"(?:(?!\d+(?:[/:.,]|\s|$))\S[^\n@]{0,256}@(?:\S{0,1024}@)?|\S{0,1024}@)"
_URL = re.compile(
    rf"(?P<scheme>{_SCHEME})"
    rf"(?:(?!\[)[^\s/:]{{0,256}}:{_PASSWORD}|[^\s/?#]{{0,1024}}@)?"
    rf"(?P<host>{_HOST})?(?P<path>/[^\s?#]*)?(?P<query>[?#&]\S*)?",
    re.IGNORECASE,
)
_URL_WITHOUT_SCHEME = re.compile(
    r"""(?<![^\s'"(<=])(?://)?"""
    r"(?![a-z]:[/\\])"  # a Windows drive
    r"(?![^\s:]{0,256}(?:(?<!\d)|\d{8})\d\d:[0-5]\d(?::[0-5]\d|(?!\w)))"  # a time of day, as in sky_12:30@roof
    rf"[\w.+%@-]{{1,256}}:(?!//){_PASSWORD}"
    r"(?![\w.-]+\.(?:jpe?g|png|tiff?|webp|heic|mp4|mov)(?![\w/]|[.:]\w))"  # a file name, as in roof:east@2x.jpg
    rf"(?P<scheme>)(?P<host>{_HOST})(?P<path>/[^\s?#]*)?(?P<query>[?#&]\S*)?",
    re.IGNORECASE,
)
_SECRET_NAME = r"(?:pass(?:word|wd|phrase|code)?|loginpas|pwd?|psw|token|key|auth|secret|sig(?:nature)?|credentials?)"
_URL_PATH_SECRET = re.compile(rf"({_SECRET_NAME}=)[^/&;]*", re.IGNORECASE)
# Outside a URL, "key=" or "pass=" can be part of a directory name, so they count only as query parameters.
_TEXT_SECRET = re.compile(
    rf"((?:password|passwd|pwd)=|[?&][\w-]{{0,32}}{_SECRET_NAME}=)[^\s/&]*(?<![:,.'\"])", re.IGNORECASE
)
_CLOSING_PUNCTUATION = re.compile(r"""['")>]?[.,:]?$""")


def redact_secrets(text: str) -> str:
    """Return `text` without the credentials of the URLs in it.

    A URL, with or without its scheme, loses its user name, password, query and fragment, and the values of path
    parameters such as ``password=``. File paths and other text are unchanged. The function is idempotent.

    Parameters
    ----------
    text : str
        A URL, a file path, or a message that may contain them.

    Returns
    -------
    str

    Examples
    --------
    >>> redact_secrets("http://admin:secret@camera.local/snap.jpg?token=abc")
    'http://camera.local/snap.jpg'
    """
    if ":/" in text or ":\\" in text:
        text = _URL.sub(_format_public_url, text)
    if "@" in text:
        text = _URL_WITHOUT_SCHEME.sub(_format_public_url, text)
    if "=" in text:
        text = _TEXT_SECRET.sub(r"\1", text)
    return text


def _format_public_url(match: re.Match[str]) -> str:
    path = _URL_PATH_SECRET.sub(r"\1", match["path"] or "")
    # The quote or full stop of the surrounding sentence is matched as the end of the query.
    punctuation = _CLOSING_PUNCTUATION.search(match["query"] or "")
    return f"{match['scheme']}{match['host'] or ''}{path}{punctuation[0] if punctuation else ''}"
