"""The files that a daylight analysis writes: tables, false-colour maps and Radiance sky descriptions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from skygauge.core.errors import UsageError, format_exception_message
from skygauge.core.files import PathLike, atomic_write_path, check_replaceable, write_text
from skygauge.core.tables import write_table
from skygauge.drawing.false_color import draw_false_color
from skygauge.drawing.mask_files import build_png_signature
from skygauge.media.discovery import MediaFile
from skygauge.pipeline.daylight_batch import DAYLIGHT_FIELDS, PATCH_FIELDS, DaylightResult
from skygauge.pipeline.outputs import OutputAllocator
from skygauge.pipeline.result import join_messages


def export_daylight(
    results: Iterable[DaylightResult],
    *,
    csv: PathLike | None = None,
    patches: PathLike | None = None,
    false_color: PathLike | None = None,
    radiance: PathLike | None = None,
) -> Iterator[DaylightResult]:
    """Write files for the results of `analyze_daylight` while they are consumed.

    Parameters
    ----------
    results : iterable of DaylightResult
    csv : path, optional
        A CSV file with one row per image.
    patches : path, optional
        A CSV file with 145 rows per image.
    false_color : path, optional
        A directory for one PNG luminance map per image.
    radiance : path, optional
        A directory for one ``.rad`` sky description per image that has a CIE type.

    Yields
    ------
    DaylightResult
        Each result, with the status "error" if one of its files could not be written. The tables are written when the
        iteration ends, also if it is interrupted.

    Raises
    ------
    UsageError
        If `csv` or `patches` exists and is not a table of the same kind, or if they are the same file.
    """
    if csv and patches and Path(csv).resolve() == Path(patches).resolve():
        raise UsageError(f"csv and patches must be different files, got {csv} for both.")
    for path, columns in ((csv, DAYLIGHT_FIELDS), (patches, PATCH_FIELDS)):
        if path:
            _check_table_path(Path(path), columns)
    allocator = OutputAllocator(Path(false_color) if false_color else None, Path(radiance) if radiance else None)
    summaries: list[DaylightResult] = []
    try:
        for result in results:
            try:
                _write_image_files(result, allocator)
            except OSError as error:
                message = f"An output could not be written: {format_exception_message(error)}."
                sky = replace(result.sky, status="error", message=join_messages(message, result.sky.message))
                result = replace(result, sky=sky)
            if csv or patches:
                summaries.append(replace(result, sky=replace(result.sky, pixels=None), luminance=None))
            yield result
    finally:
        if csv and summaries:
            write_table(Path(csv), DAYLIGHT_FIELDS, (summary.to_dict() for summary in summaries))
        if patches and summaries:
            write_table(Path(patches), PATCH_FIELDS, (row for summary in summaries for row in summary.to_patch_rows()))


def _check_table_path(path: Path, columns: Sequence[str]) -> None:
    def has_own_header(path: Path) -> bool:
        with path.open("rb") as file:
            header = file.readline(1 << 14).strip()
        return header.startswith(",".join(columns[:2]).encode()) and columns[-1].encode() in header

    if path.is_dir():
        raise UsageError(f"{path} is a directory, expected the name of a CSV file.")
    check_replaceable(path, has_own_header, UsageError)
    path.parent.mkdir(parents=True, exist_ok=True)


def _write_image_files(result: DaylightResult, allocator: OutputAllocator) -> None:
    """Write the false-colour map into `allocator.masks` and the Radiance description into `allocator.overlays`."""
    if result.luminance is None or result.sky.source is None:
        return
    task = allocator.create_task(MediaFile(result.sky.source, result.name))
    if task.mask:
        image = draw_false_color(result.luminance, "relative" if result.calibration is None else "cd/m2")
        with atomic_write_path(task.mask) as partial_path:
            metadata = build_png_signature(task.signature.text)
            Image.fromarray(image).save(partial_path, "PNG", pnginfo=metadata, compress_level=2)
    if task.overlay and (description := result.to_radiance()):
        path = allocator.reserve_path(task.overlay.with_suffix(".rad"), task.signature)
        write_text(path, f"# {task.signature.text}\n{description}")
