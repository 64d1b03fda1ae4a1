"""The analysis of an uploaded satellite file, with one time step or a stack of them."""

import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skygauge.core.errors import InputError, UsageError, require_extras
from skygauge.goes.analysis import ScanSettings, SceneRecord, analyze_scan
from skygauge.goes.mask_file import open_netcdf_writer
from skygauge.goes.masking import CloudMask
from skygauge.goes.quicklook import render_quicklook, write_quicklook
from skygauge.goes.scenes import ScanSeries, open_scan_series
from skygauge.web.middleware import Limits
from skygauge.web.uploads import FileResult, JsonResult, RequestOptions, Upload, UploadResult, encode_previews

MAX_PREVIEWS = 24


def handle_scene(limits: Limits, upload: Upload, options: RequestOptions) -> UploadResult:
    """Return the records, the NetCDF mask or the quick looks of `upload`. A failure gives one error record."""
    try:
        require_extras("goes")
        with open_scan_series([upload.path]) as series, tempfile.TemporaryDirectory() as directory:
            steps = _analyze_steps(series, limits, upload.name, options)
            if options.response_type == "mask":
                return _encode_mask(steps, series, Path(directory, "mask.nc"))
            if options.response_type == "overlay":
                return _encode_quicklooks(steps, len(series), Path(directory, "overlay.png"))
            records = _collect_records(steps, len(series), with_previews=options.response_type == "preview")
    except (InputError, UsageError) as error:
        record = SceneRecord(source=upload.name, status="error", message=str(error))
        return JsonResult(asdict(record), 422)
    return JsonResult(records[0] if len(records) == 1 else records)


type Steps = Iterator[tuple[SceneRecord, CloudMask]]


def _analyze_steps(series: ScanSeries, limits: Limits, name: str, options: RequestOptions) -> Steps:
    """Yield the result of each time step. A stack has the limits of a video."""
    if not 1 <= len(series) <= limits.max_video_frames:
        raise InputError(f"The file has {len(series)} time steps, expected 1 to {limits.max_video_frames}.")
    deadline = time.monotonic() + limits.max_video_s
    for index, scan in enumerate(series):
        if options.is_cancelled.is_set() or time.monotonic() > deadline:
            raise InputError(f"The time limit was reached after {index} of {len(series)} time steps.")
        [record], cloud_mask = analyze_scan(scan, name, ScanSettings())
        assert cloud_mask is not None
        yield record, cloud_mask


def _collect_records(steps: Steps, step_count: int, *, with_previews: bool) -> list[dict[str, Any]]:
    stride = math.ceil(step_count / MAX_PREVIEWS)
    records = []
    for index, (record, cloud_mask) in enumerate(steps):
        has_preview = with_previews and index % stride == 0
        records.append(asdict(record) | (encode_previews(*render_quicklook(cloud_mask)) if has_preview else {}))
    return records


def _encode_mask(steps: Steps, series: ScanSeries, path: Path) -> list[FileResult]:
    with open_netcdf_writer(path, series.time_axis) as write_step:
        for index, (_, cloud_mask) in enumerate(steps):
            write_step(index, cloud_mask)
    return [FileResult(path.read_bytes(), "application/x-netcdf", ".nc")]


def _encode_quicklooks(steps: Steps, step_count: int, path: Path) -> list[FileResult]:
    files = []
    for index, (_, cloud_mask) in enumerate(steps):
        write_quicklook(path, cloud_mask)
        files.append(FileResult(path.read_bytes(), "image/png", f"_{index:06}.png" if step_count > 1 else ".png"))
    return files
