"""Finding satellite files, and grouping the files that hold the channels of one scan."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from skygauge.core.errors import InputError
from skygauge.goes.abi import BAND_WAVELENGTHS_UM, parse_product_metadata
from skygauge.goes.channels import ROLE_WAVELENGTHS_UM, find_channels, select_role
from skygauge.goes.filenames import WINDOW_BAND, parse_product_name
from skygauge.goes.sources import open_dataset
from skygauge.goes.time_axis import read_time_axis
from skygauge.media.file_types import FileType, detect_file_type
from skygauge.media.frame import OUTPUT_SIGNATURE

type Content = Literal["window", "secondary", "unused_channel", "mask", "output", "other", "unreadable"]

_SUFFIX_TYPES = {".nc": "netcdf", ".nc4": "netcdf", ".tif": "tiff", ".tiff": "tiff"}
_UNCHANGED_NOAA_NAME = re.compile(r"_c\d{14}\.nc$")


@dataclass(frozen=True)
class FileGroup:
    """A file with the window channel or a mask, followed by the files with other channels of its scan."""

    paths: tuple[Path, ...]
    time: datetime | None


@dataclass(frozen=True)
class _FileSummary:
    path: Path
    content: Content
    scan_key: Hashable = None
    time: datetime | None = None
    wavelength_error_um: float = 0.0  # of the window channel, from the preferred wavelength


def find_files(sources: Iterable[Path], file_types: Sequence[FileType]) -> Iterator[Path]:
    """Yield named files as they are, and the files of these types in directories, except IBTrACS files."""
    for source in sources:
        if not source.is_dir():
            yield source
            continue
        for path in sorted(source.rglob("[!.]*")):
            is_candidate = path.is_file() and "ibtracs" not in path.name.casefold()
            if is_candidate and (_SUFFIX_TYPES.get(path.suffix.casefold()) or detect_file_type(path)) in file_types:
                yield path


def group_files(sources: Sequence[Path]) -> list[FileGroup]:
    """Return a group for each file that gives records, in the order of `sources`.

    Other channels join the window channel of their scan, and band 14 yields to band 13. In directories, all other
    files are skipped, except unreadable ones, and NOAA's masks if there is no imagery. A named file that is of no use
    gets its own group, so that its error is reported.
    """
    named = set(sources)
    summaries = [_summarize_file(path) for path in dict.fromkeys(find_files(sources, ("netcdf", "tiff")))]
    by_scan: dict[Hashable, list[_FileSummary]] = defaultdict(list)
    for summary in summaries:
        by_scan[summary.scan_key or summary.path].append(summary)
    has_imagery = any(summary.content == "window" for summary in summaries)
    groups = []
    for summary in summaries:
        members = by_scan[summary.scan_key or summary.path]
        window_errors_um = [member.wavelength_error_um for member in members if member.content == "window"]
        paths = [summary.path]
        if summary.content == "window":
            is_selected = summary.wavelength_error_um < min(window_errors_um) + 0.2
            paths += [member.path for member in members if member.content == "secondary"]
        elif summary.content in ("secondary", "unused_channel"):
            is_selected = summary.path in named and not window_errors_um
        elif summary.content == "mask":
            is_selected = summary.path in named or not has_imagery
        else:
            is_selected = summary.path in named or summary.content == "unreadable"
        if is_selected:
            groups.append(FileGroup(tuple(paths), summary.time))
    return groups


def _summarize_file(path: Path) -> _FileSummary:
    # Opening a file costs as much as masking a site, so a name that is still NOAA's own is trusted.
    if _UNCHANGED_NOAA_NAME.search(path.name) and (metadata := parse_product_name(path.name)):
        if metadata.product in ("ACM", "GLM"):
            return _FileSummary(path, "mask" if metadata.product == "ACM" else "other", None, metadata.start)
        wavelength_um = BAND_WAVELENGTHS_UM.get(metadata.band or WINDOW_BAND, 0.0)
        return _summarize_imagery(path, [wavelength_um], metadata.scene_id, metadata.start)
    try:
        with open_dataset(path) as dataset:
            if str(dataset.attrs.get("history")) == OUTPUT_SIGNATURE:
                return _FileSummary(path, "output")
            if not (channels := find_channels(dataset)):
                return _FileSummary(path, "other")
            if detect_file_type(path) == "tiff" and "spatial_ref" not in dataset.variables:  # a photo
                return _FileSummary(path, "other")
            time = read_time_axis(dataset, channels[0].name, channels[0].georeference.dimensions).times[0]
            metadata = parse_product_metadata(dataset.attrs, dataset.variables, path)
    except InputError:
        return _FileSummary(path, "unreadable")
    roles = {channel.role for channel in channels}
    if "mask" in roles and "window" not in roles:
        return _FileSummary(path, "mask", None, time)
    scan_key: Hashable = (channels[0].attributes.get("platform_name"), time) if time else None
    if metadata and metadata.start == time:
        scan_key = metadata.scene_id
    preferred_um = ROLE_WAVELENGTHS_UM["window"][1]
    wavelengths_um = [channel.central_wavelength_um or preferred_um for channel in channels if channel.role]
    return _summarize_imagery(path, wavelengths_um, scan_key, time)


def _summarize_imagery(
    path: Path, wavelengths_um: list[float], scan_key: Hashable, time: datetime | None
) -> _FileSummary:
    roles = {select_role(wavelength_um) for wavelength_um in wavelengths_um}
    if "window" in roles:
        error_um = min(abs(wavelength_um - ROLE_WAVELENGTHS_UM["window"][1]) for wavelength_um in wavelengths_um)
        return _FileSummary(path, "window", scan_key, time, error_um)
    return _FileSummary(path, "secondary" if roles - {None} else "unused_channel", scan_key, time)
