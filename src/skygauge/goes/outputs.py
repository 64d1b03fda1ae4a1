"""The output files of a batch: masks, quick looks, the video loop and the CSV table."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Literal

from skygauge.core.arrays import RGB
from skygauge.core.errors import UsageError
from skygauge.core.files import check_replaceable
from skygauge.core.tables import write_table
from skygauge.drawing.movie import open_video_writer
from skygauge.goes.analysis import SceneRecord
from skygauge.goes.mask_file import open_netcdf_writer, write_geotiff
from skygauge.goes.masking import CloudMask
from skygauge.goes.quicklook import render_quicklook, write_quicklook
from skygauge.goes.time_axis import TimeAxis
from skygauge.media.discovery import read_output_signature
from skygauge.media.frame import OUTPUT_SIGNATURE

type MaskFormat = Literal["nc", "tif"]

LOOP_FRAME_S = 0.2
_LEADING_COLUMNS = ("time", "site", "latitude", "longitude", "cloud_cover_at")
CSV_COLUMNS = (*_LEADING_COLUMNS, *(field.name for field in fields(SceneRecord) if field.name not in _LEADING_COLUMNS))
_MASK_SUFFIXES = {"nc": (".nc", ".nc4"), "tif": (".tif", ".tiff")}


@dataclass(frozen=True)
class Destination:
    """Where one kind of output goes: a file, or a directory in which the files get `suffix`."""

    path: Path
    suffix: str
    is_directory: bool

    def get_path(self, stem: str, step: str = "") -> Path:
        """Return the file for an input's `stem`. `step` distinguishes the time steps of a stack."""
        if self.is_directory:
            return self.path / f"{stem}{step}{self.suffix}"
        return self.path.with_stem(self.path.stem + step)


def create_destination(
    path: Path, option: str, suffixes: Sequence[str], *, has_several_sources: bool, group_count: int
) -> Destination:
    """Decide from its suffix whether `path` is a file or a directory, or raise a `UsageError`."""
    suffix = path.suffix.casefold()
    if path.is_dir() or (has_several_sources and not re.fullmatch(r"\.[a-z]{2}[a-z\d]{0,5}", suffix)):
        return Destination(path, suffixes[0], is_directory=True)
    if suffix and suffix not in suffixes:
        hint = {".csv": " For a table, use --csv.", ".mp4": " For a loop, use --mp4."}.get(suffix, "")
        raise UsageError(f"{option} is {path}, expected a directory or a name ending in {', '.join(suffixes)}.{hint}")
    if group_count > 1:
        raise UsageError(f"{option} is the file {path}, expected a directory for {group_count} scenes.")
    return Destination(path, suffix or suffixes[0], is_directory=False)


def get_mask_suffixes(mask_format: MaskFormat | None) -> tuple[str, ...]:
    """Return the suffixes that a mask file may have, with the default first."""
    if mask_format is None:
        return _MASK_SUFFIXES["nc"] + _MASK_SUFFIXES["tif"]
    if mask_format not in _MASK_SUFFIXES:
        raise UsageError(f"mask_format must be nc or tif, got {mask_format!r}.")
    return _MASK_SUFFIXES[mask_format]


class SceneWriter:
    """Writes the masks, the quick looks and the loop frames of a batch."""

    def __init__(
        self, masks: Destination | None, images: Destination | None, add_frame: Callable[[RGB, float], None] | None
    ) -> None:
        self._masks = masks
        self._images = images
        self._add_frame = add_frame
        self._frame_count = 0
        self._stems: set[str] = set()

    @contextmanager
    def open_series(self, source: Path, time_axis: TimeAxis) -> Iterator[Callable[[int, CloudMask], None]]:
        """Yield a function that writes a time step of `source`. Only NetCDF holds all steps in one file."""
        stem = f"{source.stem}-mask"
        if stem in self._stems:
            stem = f"{stem}-{len(self._stems)}"
        self._stems.add(stem)
        with ExitStack() as stack:
            write_netcdf = None
            if self._masks and self._masks.suffix in _MASK_SUFFIXES["nc"]:
                write_netcdf = stack.enter_context(open_netcdf_writer(self._masks.get_path(stem), time_axis))

            def write_step(index: int, result: CloudMask) -> None:
                step = _format_step(index, time_axis.times)
                if write_netcdf:
                    write_netcdf(index, result)
                elif self._masks:
                    write_geotiff(self._masks.get_path(stem, step), result)
                if self._images:
                    write_quicklook(self._images.get_path(stem, step), result)
                if self._add_frame:
                    self._add_frame(render_quicklook(result)[1], self._frame_count * LOOP_FRAME_S)
                    self._frame_count += 1

            yield write_step


def _format_step(index: int, times: Sequence[datetime | None]) -> str:
    if len(times) == 1:
        return ""
    time = times[index]
    return f"-{time:%Y%m%dT%H%M%S}" if time and times.count(time) == 1 else f"-{index}"


@contextmanager
def open_loop_writer(path: Path | None) -> Iterator[Callable[[RGB, float], None] | None]:
    """Yield a function that adds a frame to an MP4 file, or None without a path."""
    if path is None:
        yield None
        return
    if path.suffix.casefold() != ".mp4":
        raise UsageError(f"--mp4 is {path}, expected a name ending in .mp4.")
    check_replaceable(path, read_output_signature, UsageError)
    with open_video_writer(path, OUTPUT_SIGNATURE) as add_frame:
        yield add_frame


def check_csv_path(path: Path) -> None:
    """Raise a `UsageError` unless `path` is new, empty or an earlier table of records."""

    def has_header(existing: Path) -> bool:
        header = ",".join(_LEADING_COLUMNS).encode()
        with existing.open("rb") as file:
            return file.read(len(header)) == header

    if path.is_dir():
        raise UsageError(f"--csv is the directory {path}, expected a file name.")
    check_replaceable(path, has_header, UsageError)


def write_records(path: Path, records: Sequence[SceneRecord]) -> None:
    """Write records as CSV in order of time. Those without a time come last."""
    ordered = sorted(records, key=lambda record: (record.time is None, record.time or ""))
    write_table(path, CSV_COLUMNS, map(asdict, ordered))
