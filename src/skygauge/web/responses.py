"""The HTTP response for the results of one or several uploads."""

import io
import itertools
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from starlette.responses import JSONResponse, Response

from skygauge.web.uploads import JsonResult, UploadResult

ERRORS_FILE = "errors.json"
MAX_STEM_LENGTH = 120  # leaves room for a number and a suffix in a file name


def create_single_response(result: UploadResult) -> Response:
    """Return the JSON or the one file of `result`."""
    if isinstance(result, JsonResult):
        return JSONResponse(result.content, result.status)
    [file] = result
    return Response(file.content, media_type=file.media_type)


def create_list_response(results: Sequence[UploadResult]) -> Response:
    """Return the records of all `results` as one JSON list, error records included."""
    return JSONResponse(_get_records(results))


def create_zip_response(names: Sequence[str], results: Sequence[UploadResult]) -> Response:
    """Return a ZIP archive of the files of `results`, named after `names`, with any error records in `ERRORS_FILE`."""
    content = io.BytesIO()
    used_stems: set[str] = set()
    with zipfile.ZipFile(content, "w") as archive:
        for name, result in zip(names, results, strict=True):
            if not isinstance(result, JsonResult):
                stem = _reserve_stem(name, used_stems)
                for file in result:
                    archive.writestr(stem + file.suffix, file.content)
        if error_records := _get_records(results):
            archive.writestr(ERRORS_FILE, json.dumps(error_records, indent=2))
    return Response(content.getvalue(), media_type="application/zip")


def _get_records(results: Sequence[UploadResult]) -> list[dict[str, Any]]:
    contents = (result.content for result in results if isinstance(result, JsonResult))
    return [record for content in contents for record in (content if isinstance(content, list) else [content])]


def _reserve_stem(name: str, used_stems: set[str]) -> str:
    """Return a stem for the client's file `name` that has no directory and is not in `used_stems`, and add it."""
    stem = PurePosixPath(name.replace("\\", "/")).stem[:MAX_STEM_LENGTH]
    stem = re.sub(r"[^\w .+-]", "_", stem).strip(". ") or "upload"
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    unique_stem = next(candidate for candidate in candidates if candidate.casefold() not in used_stems)
    used_stems.add(unique_stem.casefold())
    return unique_stem
