"""The analysis of one upload. These functions block, and run in worker threads."""

import io
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from skygauge.core.arrays import RGB
from skygauge.core.errors import InputError, TooLargeError, UsageError
from skygauge.drawing.movie import open_video_writer
from skygauge.drawing.overlay import save_overlay
from skygauge.media.frame import OUTPUT_SIGNATURE
from skygauge.media.photos import read_photo
from skygauge.media.resize import compute_reduced_size, resize_image
from skygauge.media.video import SampledFrame
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.masks import save_result_mask
from skygauge.pipeline.result import LazyLabelMap, Sky
from skygauge.pipeline.sequence import analyze_video
from skygauge.web.middleware import Limits
from skygauge.web.scenes import handle_scene
from skygauge.web.uploads import (
    PREVIEW_PIXELS,
    FileResult,
    JsonResult,
    RequestOptions,
    Upload,
    UploadResult,
    encode_previews,
)

VIDEO_PREVIEW_PIXELS = 800 * 450
MAX_VIDEO_PREVIEWS = 120  # about 15 MB of JSON

type VideoResults = Iterator[tuple[Sky, SampledFrame | None]]


def handle_upload(analyzer: Analyzer, limits: Limits, upload: Upload, options: RequestOptions) -> UploadResult:
    """Analyse `upload`, and return its records or its output files. A failure gives an error record."""
    try:
        match upload.kind:
            case "photo":
                return _handle_photo(analyzer, upload, options)
            case "video":
                return _handle_video(analyzer, limits, upload, options)
            case "scene":
                return handle_scene(limits, upload, options)
    except (InputError, UsageError) as error:  # UsageError: the format needs an extra that is not installed
        record = analyzer.make_error_record(upload.name, str(error))
        return JsonResult(record.to_dict(), 413 if isinstance(error, TooLargeError) else 422)


def _handle_photo(analyzer: Analyzer, upload: Upload, options: RequestOptions) -> UploadResult:
    if analyzer.settings.forecast_leads_min:  # the parameter applies to the videos of a request
        analyzer = Analyzer(replace(analyzer.settings, forecast_leads_min=()))
    [sky] = analyzer.analyze_frames([analyzer.read_frame(upload.path, upload.name)])
    if sky.pixels is None:
        return JsonResult(sky.to_dict(), 422)
    match options.response_type:
        case "record":
            return JsonResult(sky.to_dict())
        case "preview":
            image = read_photo(upload.path, pixels=PREVIEW_PIXELS, max_pixels=analyzer.settings.max_pixels).rgb
            return JsonResult(sky.to_dict() | _encode_frame_previews(sky, image))
        case "mask":
            return [_encode_mask(sky.pixels, options, ".png")]
        case "overlay":
            content = io.BytesIO()
            save_overlay(content, _draw_overlay(sky))
            return [FileResult(content.getvalue(), "image/jpeg", ".jpg")]


def _draw_overlay(sky: Sky, max_pixels: int | None = None) -> RGB:
    overlay = sky.overlay(pixels=max_pixels)
    assert overlay is not None, "callers check that the frame was decoded"
    return overlay


def _encode_mask(pixels: LazyLabelMap, options: RequestOptions, suffix: str) -> FileResult:
    content = io.BytesIO()
    save_result_mask(content, pixels, options.mask_format)
    return FileResult(content.getvalue(), "image/png", suffix)


def _encode_frame_previews(sky: Sky, image: RGB) -> dict[str, str]:
    """Return the preview fields of `sky`, drawn on `image`, which is its frame at a reduced size."""
    if sky.pixels is None:
        return {}
    reduced = replace(sky, pixels=replace(sky.pixels, image=lambda: image))
    return encode_previews(image, _draw_overlay(reduced, PREVIEW_PIXELS))


def _encode_video_previews(sky: Sky, sampled_frame: SampledFrame) -> dict[str, str]:
    frame = sampled_frame.frame
    return _encode_frame_previews(
        sky, resize_image(frame.full(), compute_reduced_size(frame.size, VIDEO_PREVIEW_PIXELS))
    )


def _handle_video(analyzer: Analyzer, limits: Limits, upload: Upload, options: RequestOptions) -> UploadResult:
    if options.response_type == "mask" and not options.as_zip:
        raise InputError("A video has one mask per sampled frame. Add ?zip=true to get them as a ZIP archive.")
    with closing(_analyze_video_within_limits(analyzer, limits, upload, options)) as results:
        if options.response_type == "mask":
            return _collect_video_masks(results, options)
        if options.response_type == "overlay":
            return _encode_video_overlay(results)
        records = _collect_video_records(results, with_previews=options.response_type == "preview")
    return JsonResult(records[0], 422) if records[0]["status"] == "error" else JsonResult(records)


def _analyze_video_within_limits(
    analyzer: Analyzer, limits: Limits, upload: Upload, options: RequestOptions
) -> Generator[tuple[Sky, SampledFrame | None]]:
    """Yield the results of a video. Reaching a limit or being cancelled ends them with an error record."""
    deadline = time.monotonic() + limits.max_video_s
    results = analyze_video(
        analyzer, upload.path, upload.name, deadline=lambda: 0.0 if options.is_cancelled.is_set() else deadline
    )
    for sample_index, (sky, sampled_frame) in enumerate(results):
        if sample_index == limits.max_video_frames:
            message = f"The limit of {limits.max_video_frames} sampled frames per video was reached. Increase `every`."
            yield analyzer.make_error_record(upload.name, message, frame=sky.frame), None
            return
        yield sky, sampled_frame


def _collect_video_records(results: VideoResults, *, with_previews: bool) -> list[dict[str, Any]]:
    """Return the records. Previews go to the last frame and to at most `MAX_VIDEO_PREVIEWS` evenly spaced ones."""
    records = []
    previews: dict[int, dict[str, str]] = {}
    stride = 1
    last_frame = None
    for index, (sky, sampled_frame) in enumerate(results):
        records.append(sky.to_dict())
        if not with_previews or sampled_frame is None:
            continue
        last_frame = index, sky, sampled_frame
        if index % stride == 0:
            previews[index] = _encode_video_previews(sky, sampled_frame)
        if len(previews) > MAX_VIDEO_PREVIEWS:
            stride *= 2
            previews = {key: preview for key, preview in previews.items() if key % stride == 0}
    if last_frame and last_frame[0] not in previews:
        previews[last_frame[0]] = _encode_video_previews(*last_frame[1:])
    return [record | previews.get(index, {}) for index, record in enumerate(records)]


def _collect_video_masks(results: VideoResults, options: RequestOptions) -> UploadResult:
    masks = []
    for sky, _ in results:
        if sky.pixels is None:
            return JsonResult(sky.to_dict(), 422)
        masks.append(_encode_mask(sky.pixels, options, f"_{sky.frame:06}.png"))
    return masks


def _encode_video_overlay(results: VideoResults) -> UploadResult:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "overlay.mp4")
        with open_video_writer(path, OUTPUT_SIGNATURE) as add_frame:
            for sky, sampled_frame in results:
                if sky.pixels is None or sampled_frame is None:
                    return JsonResult(sky.to_dict(), 422)
                add_frame(_draw_overlay(sky), sampled_frame.clock_s)
        return [FileResult(path.read_bytes(), "video/mp4", ".mp4")]
