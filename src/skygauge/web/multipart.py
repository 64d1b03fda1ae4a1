"""Streaming the files of a multipart request to disk.

Starlette's form parser buffers each file in a spooled file without a path, which the decoders would need a copy of.
"""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from skygauge.core.errors import UsageError
from skygauge.media.file_types import HEADER_BYTES, match_magic_bytes
from skygauge.web.uploads import Upload, UploadKind

MAX_PART_COUNT = 1000
MAX_NAME_LENGTH = 255


@dataclass
class _FilePart:
    path: Path
    name: str
    file: BinaryIO
    first_bytes: bytes = b""


class _PartWriter:
    """The callbacks of `MultipartParser`, which write each part named "file" to a new file in `directory`."""

    def __init__(self, directory: str) -> None:
        self.parts: list[_FilePart] = []
        self._directory = directory
        self._part_count = 0
        self._current_part: _FilePart | None = None
        self._header_name = b""
        self._header_value = b""
        self._disposition = b""

    def create_parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._append_header_name,
                "on_header_value": self._append_header_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_data,
                "on_part_data": self._write_data,
                "on_part_end": self._end_part,
            },
        )

    def _append_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _append_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _begin_data(self) -> None:
        self._part_count += 1
        if self._part_count > MAX_PART_COUNT:
            raise HTTPException(400, f"The request has more than {MAX_PART_COUNT} parts.")
        _, options = parse_options_header(self._disposition)
        self._disposition = b""
        if options.get(b"name") == b"file" and b"filename" in options:
            name = options[b"filename"].decode(errors="replace")[-MAX_NAME_LENGTH:] or "upload"
            extension = re.search(r"\.[A-Za-z0-9]{1,5}\Z", name)
            descriptor, path = tempfile.mkstemp(extension[0] if extension else "", dir=self._directory)
            self._current_part = _FilePart(Path(path), name, open(descriptor, "wb"))  # noqa: SIM115
            self.parts.append(self._current_part)

    def _write_data(self, data: bytes, start: int, end: int) -> None:
        if part := self._current_part:
            chunk = memoryview(data)[start:end]
            part.first_bytes += chunk[: HEADER_BYTES - len(part.first_bytes)]
            part.file.write(chunk)

    def _end_part(self) -> None:
        if self._current_part:
            self._current_part.file.close()
        self._current_part = None


async def receive_uploads(request: Request, directory: str) -> list[Upload]:
    """Write each part named "file" of the request's body to a new file in `directory`. The caller deletes the files.

    Raises
    ------
    UsageError
        If the request has no such part.
    HTTPException
        With status 400, if the body is malformed or has more than `MAX_PART_COUNT` parts.
    ClientDisconnect
        If the client disconnects during the upload.
    """
    writer = _PartWriter(directory)
    try:
        await _parse_body(request, writer)
        if not writer.parts:
            raise UsageError("The request must be multipart/form-data with a file in the part named 'file'.")
        return [Upload(part.path, part.name, await _detect_upload_kind(part)) for part in writer.parts]
    except BaseException:
        for part in writer.parts:
            with suppress(OSError):  # closing flushes, which fails again on a full disk
                part.file.close()
            part.path.unlink()
        raise


async def _parse_body(request: Request, writer: _PartWriter) -> None:
    try:
        content_type, options = parse_options_header(request.headers.get("content-type"))
        if content_type.lower() != b"multipart/form-data":
            return
        if not options.get(b"boundary"):
            raise HTTPException(400, "The Content-Type header has no multipart boundary.")
        parser = writer.create_parser(options[b"boundary"])
        async for chunk in request.stream():
            parser.write(chunk)
    except FormParserError as error:
        raise HTTPException(400, "The body is not valid multipart data.") from error
    if writer.parts and not writer.parts[-1].file.closed:
        raise HTTPException(400, "The body ends inside a part, without the closing boundary.")


async def _detect_upload_kind(part: _FilePart) -> UploadKind:
    match match_magic_bytes(part.first_bytes):
        case "video":
            return "video"
        case "netcdf":
            return "scene"
        case "tiff" if await run_in_threadpool(_is_single_band_geotiff, part.path):
            return "scene"
    return "photo"


def _is_single_band_geotiff(path: Path) -> bool:
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            return bool(tiff.is_geotiff and tiff.pages.first.samplesperpixel == 1)
    except Exception:  # tifffile raises many unrelated types on a damaged header, which the photo decoder reports
        return False
