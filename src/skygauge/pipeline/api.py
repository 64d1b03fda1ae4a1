"""The Python interface for camera frames."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Unpack

from skygauge.core.cpu import get_cpu_count
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import PathLike
from skygauge.media.discovery import find_media
from skygauge.media.photos import convert_to_frame
from skygauge.models.loading import MAX_NETWORK_THREADS
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.batch import analyze_as_series, analyze_files
from skygauge.pipeline.images import ImageSource, analyze_image_series, analyze_images, is_path, list_sources
from skygauge.pipeline.option_docs import document_options
from skygauge.pipeline.outputs import AnalysisTask
from skygauge.pipeline.result import Sky
from skygauge.pipeline.settings import Options, TimeLike, convert_time, create_settings


@document_options
def analyze(source: ImageSource, *, time: TimeLike | None = None, **options: Unpack[Options]) -> Sky:
    """Measure the sky in one photo.

    Parameters
    ----------
    source : path, PIL image or uint8 RGB array (height, width, 3)
    time : datetime or str, optional
        The capture time. It replaces the file's, and is in the camera's zone if it has none.
    {options}

    Returns
    -------
    Sky
        Its `status` is "error" if the file cannot be read.

    Raises
    ------
    UsageError
        If an option or the type of `source` is invalid.
    """
    analyzer = Analyzer(create_settings(**options), threads=min(get_cpu_count(), MAX_NETWORK_THREADS))
    capture_time = convert_time(time, "time") or analyzer.settings.start_time
    try:
        frame = analyzer.read_frame(source) if is_path(source) else convert_to_frame(source)
    except InputError as error:
        return analyzer.make_error_record(os.fspath(source) if is_path(source) else None, error)
    return analyzer.analyze_frames([replace(frame, time=capture_time or frame.time)])[0]


@document_options
def analyze_many(
    sources: ImageSource | Iterable[ImageSource], *, time: Iterable[TimeLike] | None = None, **options: Unpack[Options]
) -> Iterator[Sky]:
    """Measure the sky in independent photos and in videos, on all CPUs.

    Parameters
    ----------
    sources : path, iterable, or uint8 RGB array (count, height, width, 3)
        Photos, videos and directories by path, PIL images and uint8 RGB arrays. An iterable is consumed lazily.
    time : iterable of datetime or str, optional
        One capture time for each of `sources`, which must then be photos.
    {options}

    Yields
    ------
    Sky
        One for each photo and each sampled video frame, in input order. An unreadable input has `status` "error".
        The `frame` of an in-memory image is its index in `sources`.

    Raises
    ------
    UsageError
        If an option is invalid.
    """
    analyzer = Analyzer(create_settings(**options))
    items = list_sources(sources, time)
    runs = itertools.groupby(items, key=lambda item: is_path(item.source) and item.time is None)
    return itertools.chain.from_iterable(
        _analyze_paths(analyzer, (item.source for item in run)) if are_paths else analyze_images(analyzer, run)
        for are_paths, run in runs
    )


@document_options
def analyze_sequence(
    source: ImageSource | Iterable[ImageSource], *, time: Iterable[TimeLike] | None = None, **options: Unpack[Options]
) -> Iterator[Sky]:
    """Measure the sky and its motion in a video, or in a series of frames from one camera.

    Parameters
    ----------
    source : path, iterable, or uint8 RGB array (count, height, width, 3)
        A video, a directory or paths of photos, which are sorted by capture time; or PIL images and uint8 RGB arrays
        in order of capture. Motion between images without capture times requires `interval` or `time`.
    time : iterable of datetime or str, optional
        One capture time for each frame, in increasing order.
    {options}

    Yields
    ------
    Sky
        One for each photo or sampled video frame. Frames are streamed, so memory use is constant.

    Raises
    ------
    UsageError
        If an option is invalid.
    """
    analyzer = Analyzer(create_settings(**options))
    items = list_sources(source, time)
    if (first := next(items, None)) is None:
        return iter(())
    items = itertools.chain([first], items)
    if not is_path(first.source) or first.time:
        return analyze_image_series(analyzer, items)
    return (sky for _, sky in analyze_as_series(analyzer, _create_tasks(analyzer, (item.source for item in items))))


def _analyze_paths(analyzer: Analyzer, paths: Iterable[ImageSource]) -> Iterator[Sky]:
    return (sky for _, sky in analyze_files(analyzer, _create_tasks(analyzer, paths)))


def _create_tasks(analyzer: Analyzer, paths: Iterable[ImageSource]) -> Iterator[AnalysisTask]:
    mask_path = analyzer.settings.camera.mask
    return map(AnalysisTask, find_media(map(_check_path, paths), skip=[mask_path] if mask_path else []))


def _check_path(source: ImageSource) -> PathLike:
    if not is_path(source):
        raise UsageError(f"A series that starts with a path must contain only paths, got {type(source).__name__}.")
    return source
