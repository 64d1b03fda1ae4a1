"""Paths and writing of masks and overlays. An output replaces only an earlier output of the same source."""

import hashlib
import itertools
import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from skygauge.core.errors import InputError, UsageError, format_exception_message
from skygauge.core.files import PathLike, atomic_write_path
from skygauge.core.record import MaskFormat
from skygauge.drawing.movie import open_video_writer
from skygauge.drawing.overlay import write_overlay
from skygauge.media.discovery import MediaFile, read_output_signature
from skygauge.media.frame import OUTPUT_SIGNATURE
from skygauge.media.video import SampledFrame
from skygauge.pipeline.masks import save_result_mask
from skygauge.pipeline.result import Sky, join_messages

_MAX_RESERVATIONS = 4096  # more than are ever in flight; older outputs are on disk, with their signatures
_HASH_DIGITS = 6


@dataclass(frozen=True, slots=True)
class SourceSignature:
    """Identifies the source of an output, inside the output's metadata.

    The signature ends in two hashes: that of the source's absolute path, and that of its path relative to the output
    directory. One matching hash is enough, so the outputs can move alone or together with their sources. Outputs
    of format 1 carry a longer prefix of the absolute path's hash, and match by the same rule.

    Attributes
    ----------
    absolute_hashes, relative_hashes : tuple of str
        The accepted hashes. The first of each is written.
    """

    absolute_hashes: tuple[str, ...] = ()
    relative_hashes: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """The text to write into an output."""
        return " ".join([OUTPUT_SIGNATURE, "".join(self.absolute_hashes[:1] + self.relative_hashes[:1])]).strip()

    def matches(self, text: str | None) -> bool:
        """Return whether the signature `text` of an existing output belongs to this source."""
        hashes = (text or "").removeprefix(OUTPUT_SIGNATURE).strip()
        return hashes[:_HASH_DIGITS] in self.absolute_hashes or hashes[_HASH_DIGITS:] in self.relative_hashes


@dataclass(frozen=True, slots=True)
class AnalysisTask:
    """A file to analyse, and the paths of its outputs. A video's masks are numbered: see `get_frame_mask_path`."""

    media: MediaFile
    mask: Path | None = None
    overlay: Path | None = None
    signature: SourceSignature = SourceSignature()
    mask_format: MaskFormat = "labels"


def hash_source_path(path: PathLike | bytes) -> str:
    """Return the hash of a source's absolute path, for `SourceSignature`. The file need not exist."""
    return _hash_path(os.path.realpath(path))


def _hash_path(path: str | bytes) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:_HASH_DIGITS]


def get_frame_mask_path(video_mask: Path, frame_index: int) -> Path:
    """Return the path of one frame's mask, given the `AnalysisTask.mask` of its video."""
    return video_mask.with_stem(f"{video_mask.stem}_{frame_index:06}")


class OutputAllocator:
    """Assigns output paths that mirror the input directories and never replace another source's file.

    Parameters
    ----------
    masks, overlays : Path or None, default None
        The output directories, which are created. None disables that output.
    mask_format : {"labels", "sky", "cloud", "alpha"}, default "labels"

    Raises
    ------
    UsageError
        If a directory cannot be created.
    """

    def __init__(
        self, masks: Path | None = None, overlays: Path | None = None, mask_format: MaskFormat = "labels"
    ) -> None:
        self.masks = masks and masks.absolute()
        self.overlays = overlays and overlays.absolute()
        self.mask_format = mask_format
        self._reservations: OrderedDict[str, str] = OrderedDict()
        self._directories = [os.path.realpath(directory) for directory in (masks, overlays) if directory]
        for directory in filter(None, (masks, overlays)):
            try:
                directory.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(
                    f"The output directory {directory} cannot be created: {format_exception_message(error)}."
                ) from error

    def create_task(self, media: MediaFile, former_path_hashes: Iterable[str] = ()) -> AnalysisTask:
        """Return the task for `media`, with its output paths reserved.

        `former_path_hashes` are the `hash_source_path` of the paths that the file had before it was moved.
        """
        if media.error_message or not self._directories:
            return AnalysisTask(media)
        source = os.path.realpath(media.path)
        relative_hashes = [_hash_path(source)] * len(self._directories)
        for index, directory in enumerate(self._directories):
            with suppress(ValueError):  # no relative path leads to another Windows drive
                relative_hashes[index] = _hash_path(os.path.relpath(source, directory))
        signature = SourceSignature((_hash_path(source), *former_path_hashes), tuple(relative_hashes))
        name = PurePath(media.name or "frame")
        overlay_name = name.with_suffix(".mp4" if media.is_video else ".jpg")
        mask = self.masks and self.reserve_path(self.masks / name.with_suffix(".png"), signature)
        overlay = self.overlays and self.reserve_path(self.overlays / overlay_name, signature)
        return AnalysisTask(media, mask, overlay, signature, self.mask_format)

    def reserve_path(self, requested_path: Path, signature: SourceSignature) -> Path:
        """Return `requested_path` or, if it belongs to another source, the first free of name-2, name-3 and so on."""
        for index in itertools.count(1):
            path = requested_path if index == 1 else requested_path.with_stem(f"{requested_path.stem}-{index}")
            key = str(path).casefold()  # Windows and macOS ignore letter case
            is_unreserved = self._reservations.get(key, signature.text) == signature.text
            if is_unreserved and (not os.path.lexists(path) or signature.matches(read_output_signature(path))):
                break
        self._reservations[key] = signature.text
        if len(self._reservations) > _MAX_RESERVATIONS:
            self._reservations.popitem(last=False)
        return path


def write_outputs(task: AnalysisTask, sky: Sky) -> Sky:
    """Write a photo's mask and overlay, and return `sky`. On failure it keeps its values and gets status "error"."""
    try:
        if task.mask and sky.pixels:
            with atomic_write_path(task.mask) as partial_path:
                save_result_mask(partial_path, sky.pixels, task.mask_format, mark=task.signature.text)
        if task.overlay and (overlay := sky.overlay()) is not None:
            write_overlay(task.overlay, overlay, mark=task.signature.text)
    except (OSError, InputError) as error:
        return _add_write_error(sky, error)
    return sky


def write_video_outputs(task: AnalysisTask, results: Iterator[tuple[Sky, SampledFrame | None]]) -> Iterator[Sky]:
    """Yield a video's results while writing its numbered masks and its overlay video."""
    allocator = OutputAllocator()
    sky = None
    try:
        with open_video_writer(task.overlay, task.signature.text) if task.overlay else nullcontext() as write_frame:
            for sky, sampled_frame in results:
                if task.mask and sky.pixels:
                    path = allocator.reserve_path(get_frame_mask_path(task.mask, sky.frame), task.signature)
                    sky = write_outputs(replace(task, mask=path, overlay=None), sky)
                if write_frame and sampled_frame and (overlay := sky.overlay()) is not None:
                    write_frame(overlay, sampled_frame.clock_s)
                yield _release_decoded_frame(sky, sampled_frame)
    except OSError as error:
        yield _add_write_error(Sky(source=task.media.path, frame=sky.frame + 1 if sky else 0), error)


def _release_decoded_frame(sky: Sky, sampled_frame: SampledFrame | None) -> Sky:
    """Keep only the reduced image, so that a list of a long video's results fits in memory."""
    if sampled_frame is None or sky.pixels is None:
        return sky
    return replace(sky, pixels=replace(sky.pixels, image=sampled_frame.frame.rgb.copy))


def _add_write_error(sky: Sky, error: Exception) -> Sky:
    message = f"An output could not be written: {format_exception_message(error)}."
    return replace(sky, status="error", message=join_messages(message, sky.message))
