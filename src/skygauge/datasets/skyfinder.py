"""Download of the Sky Finder webcam archives, indexed with the daylit-sky study's labels and masks."""

import contextlib
import http.client
import json
import re
import shutil
import urllib.error
import urllib.request
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from skygauge.core.arrays import NOT_SKY, UNSPECIFIED_SKY
from skygauge.core.errors import InputError, UsageError, format_exception_message
from skygauge.core.files import atomic_write_path, read_text
from skygauge.core.parallel import map_in_threads
from skygauge.core.progress import track_progress
from skygauge.core.record import CONDITIONS
from skygauge.core.redaction import redact_secrets
from skygauge.datasets.importers import check_dataset_directory, resize_sky_mask, write_label_file
from skygauge.datasets.index import Sample, assign_splits, create_photo_sample, write_dataset
from skygauge.media.masks import read_mask
from skygauge.media.photos import read_photo

ARCHIVES_URL = "https://cs.valdosta.edu/~rpmihail/skyfinder/images"
TIMEOUT_S = 60
MAX_FRAME_BYTES = 100 << 20
_LABEL_KEY = re.compile(r"(?P<camera>\w+)/(?P<file>\w[\w.-]*)")


@dataclass(frozen=True, kw_only=True)
class DownloadConfig:
    """The source and destination of the archives.

    Attributes
    ----------
    output_directory : Path
        The data set's directory.
    mask_directory : Path
        It has a <camera>.png per camera, white for sky.
    url : str, default `ARCHIVES_URL`
        The base URL of the <camera>.zip files.
    force : bool, default False
        Download and extract again.
    remove_archives : bool, default False
        Delete each archive after extraction.
    """

    output_directory: Path
    mask_directory: Path
    url: str = ARCHIVES_URL
    force: bool = False
    remove_archives: bool = False


def build_skyfinder(
    labels: Path, config: DownloadConfig, *, cameras: Sequence[str] = (), by_image: bool = False, workers: int = 3
) -> tuple[list[Sample], list[str]]:
    """Download, extract and index the labelled frames.

    Parameters
    ----------
    labels : Path
        A JSON object from "<camera>/<file>" to the condition.
    config : DownloadConfig
    cameras : sequence of str, default all in `labels`
    by_image : bool, default False
        Split by image instead of by camera.
    workers : int, default 3
        The number of concurrent downloads.

    Returns
    -------
    samples : list of Sample
    error_messages : list of str
        One message per camera or frame that failed.

    Raises
    ------
    InputError
        If `labels` is invalid.
    UsageError
        If a camera is not in `labels`, or an output would replace a file that skygauge did not write.
    """
    check_dataset_directory(config.output_directory)
    conditions = _read_conditions(labels)
    if unknown := set(cameras) - set(conditions):
        raise UsageError(f"--cameras must be among those of {labels}, {', '.join(conditions)}, got {min(unknown)}.")
    cameras = cameras or list(conditions)
    results = map_in_threads(
        lambda camera: _import_camera(camera, conditions[camera], config), cameras, threads=workers
    )
    samples, error_messages = [], []
    for camera_samples, camera_error_messages in track_progress(results, "Cameras", len(cameras)):
        samples += camera_samples
        error_messages += camera_error_messages
    if by_image:
        samples = [replace(sample, group=f"{sample.group}/{sample.image.name}") for sample in samples]
    if samples:
        samples = assign_splits(samples)
        write_dataset(config.output_directory, samples)
    return samples, error_messages


def _read_conditions(path: Path) -> dict[str, dict[str, str]]:
    """Return the condition by camera and file name."""
    try:
        entries = json.loads(read_text(path)).items()
    except (ValueError, AttributeError) as error:
        raise InputError(
            f'{path} must be one JSON object of "<camera>/<file>": condition. {format_exception_message(error)}'
        ) from error
    conditions: dict[str, dict[str, str]] = defaultdict(dict)
    for key, value in entries:
        match = _LABEL_KEY.fullmatch(key.replace("\\", "/"))
        if match is None or (condition := str(value).strip().casefold()) not in CONDITIONS:
            raise InputError(f'{path}: expected "<camera>/<file>": {" or ".join(CONDITIONS)}, got "{key}": "{value}".')
        conditions[match["camera"]][match["file"]] = condition
    return conditions


def _import_camera(camera: str, conditions: dict[str, str], config: DownloadConfig) -> tuple[list[Sample], list[str]]:
    image_directory = config.output_directory / "images" / camera
    try:
        sky = read_mask(config.mask_directory / f"{camera}.png")
        _download_frames(camera, set(conditions), image_directory, config)
    except InputError as error:
        return [], [f"Camera {camera}: {error}"]
    samples, error_messages = [], []
    written_label_paths = set()
    for name, condition in conditions.items():
        try:
            width, height = read_photo(image_directory / name, pixels=64 * 64).size
            label_path = config.output_directory / "labels" / f"{camera}-{width}x{height}.png"
            if label_path not in written_label_paths:
                labels = np.where(resize_sky_mask(sky, (width, height), Path(name)), UNSPECIFIED_SKY, NOT_SKY)
                write_label_file(label_path, labels.astype(np.uint8))
                written_label_paths.add(label_path)
            sample = create_photo_sample(image_directory / name, config.output_directory)
            samples.append(replace(sample, label=label_path, group=camera, condition=condition))
        except InputError as error:
            error_messages.append(f"{camera}/{name} is skipped. {error}")
    return samples, error_messages


def _download_frames(camera: str, names: set[str], image_directory: Path, config: DownloadConfig) -> None:
    archive = config.output_directory / "archives" / f"{camera}.zip"
    manifest = image_directory / ".unpacked"  # the names that an earlier run requested
    if config.force or not manifest.exists() or names - set(manifest.read_text().split()):
        download_file(f"{config.url.rstrip('/')}/{camera}.zip", archive, restart=config.force)
        _extract_frames(archive, names, image_directory)
        manifest.write_text("\n".join(sorted(names)))
    if config.remove_archives:
        archive.unlink(missing_ok=True)


def download_file(url: str, path: Path, *, restart: bool = False) -> None:
    """Download `url` to `path` unless that exists, resuming from `<path>.part`. `restart` ignores both files.

    Raises `InputError` if the download fails or is incomplete.
    """
    if path.exists() and not restart:
        return
    partial_path = path.with_name(f"{path.name}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    offset = partial_path.stat().st_size if partial_path.exists() and not restart else 0
    try:
        request = urllib.request.Request(url, headers={"Range": f"bytes={offset}-"} if offset else {})
        with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
            with partial_path.open("ab" if response.status == http.HTTPStatus.PARTIAL_CONTENT else "wb") as file:
                shutil.copyfileobj(response, file)
            if response.length:  # the bytes of Content-Length that were not received
                raise http.client.IncompleteRead(b"", response.length)
    except (OSError, ValueError, http.client.HTTPException) as error:
        is_complete = getattr(error, "code", None) == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if not is_complete:
            message = f"{url} could not be downloaded: {format_exception_message(error)}. Rerun to resume."
            raise InputError(redact_secrets(message)) from error
    partial_path.replace(path)


def _extract_frames(archive: Path, names: set[str], directory: Path) -> None:
    """Extract the members whose base name is in `names`. Their paths in the archive are ignored."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(archive) as zip_file:
            for member in zip_file.infolist():
                if (name := PurePosixPath(member.filename).name) in names and member.file_size < MAX_FRAME_BYTES:
                    with atomic_write_path(directory / name) as temporary_path:
                        temporary_path.write_bytes(zip_file.read(member))
    except zipfile.BadZipFile as error:
        with contextlib.suppress(OSError):
            archive.unlink()
        raise InputError(
            f"{archive.name} was damaged ({format_exception_message(error)}). Rerun to download it again."
        ) from error
