"""The routes of the HTTP service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect

from skygauge.core.errors import UsageError
from skygauge.media.file_types import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import Settings
from skygauge.web.handlers import handle_upload
from skygauge.web.middleware import PAGE_HEADERS, AccessMiddleware, Limits, UploadLimitMiddleware
from skygauge.web.multipart import receive_uploads
from skygauge.web.queries import AnalysisQuery, MaskQuery, RecordQuery
from skygauge.web.responses import create_list_response, create_single_response, create_zip_response
from skygauge.web.scheduler import Scheduler
from skygauge.web.schema import complete_openapi, describe_upload_operation
from skygauge.web.uploads import JsonResult, RequestOptions

STATIC_DIRECTORY = Path(__file__).parent / "static"
CLIENT_CLOSED_REQUEST = 499  # nginx's status for a response that no client receives


def create_app(settings: Settings, limits: Limits | None = None, token: str | None = None) -> FastAPI:
    """Create the service as an ASGI application, with its model loaded.

    Parameters
    ----------
    settings : Settings
        From `skygauge.pipeline.settings.create_settings`. Query parameters override its video options and its lens.
    limits : Limits, optional
        The default is ``Limits()``.
    token : str, optional
        The bearer token that uploads must have.

    Raises
    ------
    UsageError
        If the model cannot be loaded.
    """
    limits = limits or Limits()
    settings = replace(settings, max_pixels=limits.max_pixels)
    default_analyzer = Analyzer(settings)
    default_analyzer.model.get_session("sky")
    scheduler = Scheduler()

    @asynccontextmanager
    async def run_scheduler(_: FastAPI) -> AsyncIterator[None]:
        with scheduler:
            yield

    app = FastAPI(
        title="skygauge",
        summary="Cloud cover, sky type and cloud motion from photos, videos and satellite scenes.",
        version=version("skygauge"),
        lifespan=run_scheduler,
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN
        redoc_url=None,
    )
    app.add_middleware(UploadLimitMiddleware, limits=limits)
    app.add_middleware(AccessMiddleware, token=token)

    @lru_cache(maxsize=32)
    def parse_query[Query: AnalysisQuery](model: type[Query], query_string: bytes) -> tuple[Query, Analyzer]:
        # FastAPI's own parameter resolution costs 0.1 ms per parameter in every request.
        query = model.model_validate(dict(QueryParams(query_string)))
        return query, Analyzer(query.override_settings(settings))

    async def respond(request: Request, analyzer: Analyzer, options: RequestOptions) -> Response:
        uploads = await receive_uploads(request, scheduler.directory)
        handler = partial(handle_upload, analyzer, limits, options=options)
        try:
            # The body has been read, so the next message is the disconnect.
            results = await scheduler.run_uploads(uploads, handler, request.receive())
        finally:
            options.is_cancelled.set()  # stops a video that is still running
        if results is None:
            raise ClientDisconnect
        if len(results) == 1 and (isinstance(results[0], JsonResult) or (len(results[0]) == 1 and not options.as_zip)):
            return create_single_response(results[0])
        if options.response_type in ("record", "preview"):
            return await run_in_threadpool(create_list_response, results)
        return await run_in_threadpool(create_zip_response, [upload.name for upload in uploads], results)

    @app.exception_handler(UsageError)
    @app.exception_handler(ValidationError)
    async def report_invalid_request(_: Request, error: Exception) -> Response:
        message = str(error)
        if isinstance(error, ValidationError):
            message = " ".join(f"{item['loc'][-1]}: {item['msg']}." for item in error.errors())
        return JSONResponse(default_analyzer.make_error_record(None, message).to_dict(), 422)

    @app.exception_handler(ClientDisconnect)
    async def ignore_disconnect(_request: Request, _error: Exception) -> Response:
        return Response(status_code=CLIENT_CLOSED_REQUEST)

    @app.post("/analyze", **describe_upload_operation("analyze", RecordQuery))
    async def post_analyze(request: Request) -> Response:
        """Return the record of a photo or a satellite scene, or a list of records for a video or several files."""
        query, analyzer = parse_query(RecordQuery, request.scope["query_string"])
        return await respond(request, analyzer, RequestOptions(response_type="preview" if query.preview else "record"))

    @app.post("/mask", **describe_upload_operation("mask", MaskQuery, "image/png", "application/x-netcdf"))
    async def post_mask(request: Request) -> Response:
        """Return the mask: PNG for a photo, NetCDF for a satellite scene, and ZIP for a video or for several files."""
        query, analyzer = parse_query(MaskQuery, request.scope["query_string"])
        options = RequestOptions(response_type="mask", mask_format=query.mask_format, as_zip=query.as_zip)
        return await respond(request, analyzer, options)

    @app.post("/overlay", **describe_upload_operation("overlay", AnalysisQuery, "image/jpeg", "video/mp4", "image/png"))
    async def post_overlay(request: Request) -> Response:
        """Return the overlay: JPEG for a photo, MP4 for a video, PNG for a satellite scene, ZIP for several files."""
        _, analyzer = parse_query(AnalysisQuery, request.scope["query_string"])
        return await respond(request, analyzer, RequestOptions(response_type="overlay"))

    @app.get("/healthz", name="healthz")
    async def get_health() -> dict[str, str]:
        """Return the status and the name of the loaded model."""
        return {"status": "ok", "model": default_analyzer.model.identity}

    _add_page_routes(app)
    complete_openapi(app.openapi(), has_token=bool(token))
    return app


def _add_page_routes(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_upload_page() -> Response:
        return FileResponse(STATIC_DIRECTORY / "index.html", headers=PAGE_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def get_docs_page() -> Response:
        return FileResponse(STATIC_DIRECTORY / "docs.html", headers=PAGE_HEADERS)

    @app.get("/extensions", include_in_schema=False)
    async def get_extensions() -> dict[str, list[str]]:
        """Return the file name extensions that the page uploads from a dropped directory."""
        return {"photo": sorted(PHOTO_SUFFIXES), "video": sorted(VIDEO_SUFFIXES), "scene": [".nc", ".nc4"]}
