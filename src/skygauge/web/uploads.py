"""An uploaded file, the options of its request, and the result of handling it."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from skygauge.core.arrays import RGB
from skygauge.core.record import MaskFormat
from skygauge.drawing.overlay import encode_data_url

type ResponseType = Literal["record", "preview", "mask", "overlay"]
type UploadKind = Literal["photo", "video", "scene"]

PREVIEW_PIXELS = 1280 * 800


@dataclass(frozen=True, kw_only=True)
class RequestOptions:
    """What a request asks for. `is_cancelled` is set when its client disconnects."""

    response_type: ResponseType
    mask_format: MaskFormat = "labels"
    as_zip: bool = False
    is_cancelled: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Upload:
    """An uploaded file on disk. `name` is the client's file name, which is never used as a path."""

    path: Path
    name: str
    kind: UploadKind


@dataclass(frozen=True)
class JsonResult:
    """One record or a list of records, with the HTTP status."""

    content: dict[str, Any] | list[dict[str, Any]]
    status: int = 200


@dataclass(frozen=True)
class FileResult:
    """An encoded mask or overlay. `suffix` ends its name in a ZIP archive."""

    content: bytes
    media_type: str
    suffix: str


type UploadResult = JsonResult | list[FileResult]


def encode_previews(image: RGB, overlay: RGB) -> dict[str, str]:
    """Return the fields that `?preview=true` adds to a record: JPEG data URLs of at most `PREVIEW_PIXELS`."""
    return {"picture": encode_data_url(image, PREVIEW_PIXELS), "overlay": encode_data_url(overlay, PREVIEW_PIXELS)}
