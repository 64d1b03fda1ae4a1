"""skygauge analyze"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from skygauge.cli import options as shared
from skygauge.cli.options import create_option
from skygauge.cli.printing import RecordPrinter, print_message
from skygauge.core.defaults import DEFAULT_SAMPLE_STEP_S
from skygauge.core.record import Record

if TYPE_CHECKING:
    from skygauge.archive.workflow import ArchiveSummary

_PROMPT_PANEL = "Sky by prompt"

OutputDirectory = Annotated[
    Path | None,
    create_option(
        "Store the records here, with results.csv. A rerun analyses only new and changed files.",
        "--out",
        panel="Output",
        metavar="DIR",
    ),
]
Replace = Annotated[
    bool,
    create_option(
        "With --out, analyse again the files that are stored with another model or other settings.",
        "--replace",
        panel="Output",
    ),
]
Parquet = Annotated[bool, create_option("With --out, also write results.parquet.", "--parquet", panel="Output")]
FlowMethod = Annotated[
    Literal["dis", "farneback"],
    create_option("The optical flow method. farneback is the published one, and far slower.", "--flow", panel="Motion"),
]
SkyMethod = Annotated[
    Literal["network", "grounded-sam2"],
    create_option("The sky segmentation method.", "--sky-from", panel=_PROMPT_PANEL),
]
Detector = Annotated[
    str, create_option("Grounding DINO: tiny, base or a directory.", "--detector", panel=_PROMPT_PANEL)
]
Segmenter = Annotated[
    str, create_option("SAM 2.1: tiny, small, base-plus, large or a directory.", "--segmenter", panel=_PROMPT_PANEL)
]
BoxThreshold = Annotated[
    float, create_option("The minimum score of a box.", "--box-threshold", panel=_PROMPT_PANEL, min=0, max=1)
]
TextThreshold = Annotated[
    float, create_option("The minimum score of the word.", "--text-threshold", panel=_PROMPT_PANEL, min=0, max=1)
]


def run_analyze(
    paths: shared.Paths,
    as_json: shared.Json = False,
    masks: shared.Masks = None,
    mask_format: shared.MaskFormat = "labels",
    overlays: shared.Overlays = None,
    output_directory: OutputDirectory = None,
    replace: Replace = False,
    parquet: Parquet = False,
    exclude: shared.Exclude = None,
    model: shared.Model = None,
    cuts: shared.Cuts = None,
    device: shared.Device = "cpu",
    scheduler: shared.Scheduler = None,
    camera: shared.CameraFile = None,
    mask: shared.Mask = None,
    lens: shared.LensName = None,
    fov: shared.Fov = None,
    heading: shared.Heading = None,
    tilt: shared.Tilt = None,
    sun: shared.Sun = None,
    every: shared.Every = DEFAULT_SAMPLE_STEP_S,
    is_series: shared.Series = False,
    interval: shared.Interval = None,
    flow: FlowMethod = "dis",
    cloud_height: shared.CloudHeight = None,
    forecast: shared.Forecast = None,
    sky_from: SkyMethod = "network",
    detector: Detector = "tiny",
    segmenter: Segmenter = "large",
    box_threshold: BoxThreshold = 0.35,
    text_threshold: TextThreshold = 0.35,
) -> None:
    """Measure cloud cover, condition, light and motion in photos, videos and directories.

    For example: skygauge analyze roof.jpg --overlays out
    """
    from skygauge.archive.workflow import analyze_archive
    from skygauge.core.progress import track_file_progress
    from skygauge.media.discovery import find_media
    from skygauge.models.prompt import Prompt

    prompt = Prompt(detector=detector, segmenter=segmenter, box_threshold=box_threshold, text_threshold=text_threshold)
    has_video = any(media.is_video for media in find_media(path for path in paths if not os.path.isdir(path)))
    printer = RecordPrinter(as_json, motion=is_series or has_video, quiet=output_directory is not None)
    skipped_count = 0

    def count_skipped_file() -> None:
        nonlocal skipped_count
        skipped_count += 1

    with track_file_progress(lambda: find_media(paths, exclude=exclude or ())) as advance_progress:

        def print_record(record: Record) -> None:
            printer(record)
            advance_progress(record.source, skipped_count)

        summary = analyze_archive(
            paths,
            output_directory,
            sequence=is_series,
            replace=replace,
            exclude=exclude or (),
            masks=masks,
            overlays=overlays,
            mask_format=mask_format,
            parquet=parquet,
            scheduler=scheduler,
            on_record=print_record,
            on_skip=count_skipped_file,
            model=model,
            mask=mask,
            camera=camera,
            lens=shared.parse_lens_options(lens, fov=fov, heading=heading, tilt=tilt),
            sun=shared.parse_float_pair(sun, "--sun"),
            cuts=shared.parse_float_pair(cuts, "--cuts"),
            every=every,
            interval=interval,
            flow=flow,
            cloud_height=cloud_height,
            forecast=shared.parse_float_list(forecast, "--forecast"),
            sky_from=prompt if sky_from == "grounded-sam2" else "network",
            device=device,
        )
    for directory in summary.empty_directories:
        print_message(
            f"There are no photos or videos in {directory}, other than hidden or excluded files, thumbnails "
            "and skygauge's own outputs."
        )
    if output_directory:
        _print_summary(summary, output_directory)
    printer.finish()


def _print_summary(summary: ArchiveSummary, output_directory: Path) -> None:
    from skygauge.archive.exports import CSV_FILE

    print_message(
        f"{summary.new_record_count} new records, {summary.error_count} of them errors; "
        f"{summary.current_file_count} files were done before. See {output_directory / CSV_FILE}."
    )
    if summary.other_setup_file_count:
        print_message(
            f"{summary.other_setup_file_count} files are stored with another model or other settings, and their "
            "records were kept. --replace analyses them again."
        )
