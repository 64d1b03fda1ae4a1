"""Canonical text for hashes that are stored on disk.

A stored hash decides whether work is repeated. Its input is built from explicit string keys, so that renaming a class
or a field in Python cannot change it.
"""

import hashlib
from collections.abc import Mapping


class CanonicalText(str):
    """Formatted text that `format_fields` embeds without quotes."""

    def __repr__(self) -> str:
        return str(self)


def format_fields(type_name: str, fields: Mapping[str, object]) -> CanonicalText:
    """Return `type_name(key=value, ...)`, with each value as its `repr`."""
    return CanonicalText(f"{type_name}({', '.join(f'{key}={value!r}' for key, value in fields.items())})")


def compute_fingerprint(content: bytes) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:12]
