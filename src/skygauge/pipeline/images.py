"""The analysis of in-memory images, and of photos with explicit capture times."""

import os
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, count, repeat
from typing import Any, TypeIs

import numpy as np
from PIL import Image

from skygauge.core.arrays import RGB
from skygauge.core.errors import InputError, UsageError
from skygauge.core.files import PathLike
from skygauge.core.parallel import map_in_threads
from skygauge.media.frame import Frame
from skygauge.media.photos import convert_to_frame
from skygauge.media.series import LONG_GAP_S
from skygauge.media.video import SampledFrame
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.result import Sky
from skygauge.pipeline.sequence import track_frames
from skygauge.pipeline.settings import TimeLike, convert_time

type ImageSource = PathLike | Image.Image | RGB


@dataclass(frozen=True, slots=True)
class SourceItem:
    """One element of the caller's sources."""

    index: int
    source: ImageSource
    time: datetime | None


def is_path(source: object) -> TypeIs[PathLike]:
    """Return whether `source` is a file system path."""
    return isinstance(source, str | os.PathLike)


def list_sources(
    sources: ImageSource | Iterable[ImageSource], times: Iterable[TimeLike] | None
) -> Iterator[SourceItem]:
    """Pair one source, or each of several, with its time. Raises `UsageError` if their counts differ."""
    is_image = isinstance(sources, Image.Image) or (isinstance(sources, np.ndarray) and sources.ndim in (2, 3))
    elements: Any = [sources] if is_path(sources) or is_image else sources
    if not isinstance(elements, Iterable):
        raise UsageError(f"sources must be a path, an image, an array or an iterable, got {type(sources).__name__}.")
    if times is None:
        return map(SourceItem, count(), elements, repeat(None))
    if isinstance(times, str) or not isinstance(times, Iterable):
        raise UsageError(f"time must have one value for each source, got {times!r}. For a series, use start_time.")
    if isinstance(times, Sized) and isinstance(elements, Sized) and len(times) != len(elements):
        raise UsageError(f"time must have one value for each of {len(elements)} sources, got {len(times)}.")
    return map(SourceItem, count(), elements, chain((convert_time(time, "time") for time in times), _raise_exhausted()))


def analyze_images(analyzer: Analyzer, items: Iterable[SourceItem]) -> Iterator[Sky]:
    """Yield the result of each item as an independent frame."""

    def analyze_frame(frame: Frame | Sky) -> Sky:
        return frame if isinstance(frame, Sky) else analyzer.analyze_frames([frame])[0]

    return map_in_threads(analyze_frame, map(partial(_load_frame, analyzer), items))


def analyze_image_series(analyzer: Analyzer, items: Iterable[SourceItem]) -> Iterator[Sky]:
    """Yield the result of each item, with the motion since the previous ones."""
    return (sky for sky, _ in track_frames(analyzer, _add_offsets(analyzer, items)))


def _raise_exhausted() -> Iterator[None]:
    yield from ()
    raise UsageError("time must have one value for each source, got fewer.")


def _load_frame(analyzer: Analyzer, item: SourceItem) -> Frame | Sky:
    """Return the item's frame, or its error record. It runs before the iterable advances, which may reuse a buffer."""
    source = item.source
    try:
        if is_path(source):
            frame = analyzer.read_frame(source)
        else:
            frame = replace(
                convert_to_frame(source.copy() if isinstance(source, np.ndarray) else source), index=item.index
            )
    except (InputError, UsageError) as error:
        if is_path(source):
            return analyzer.make_error_record(os.fspath(source), str(error))
        return analyzer.make_error_record(None, str(error), frame=item.index)
    interval = analyzer.settings.interval
    return replace(frame, time=item.time or frame.time, offset_s=None if interval is None else item.index * interval)


def _add_offsets(analyzer: Analyzer, items: Iterable[SourceItem]) -> Iterator[SampledFrame | Sky]:
    first_timestamp = None
    previous_offset_s = -np.inf
    for item in items:
        frame = _load_frame(analyzer, item)
        if isinstance(frame, Sky):
            yield frame
            continue
        if frame.offset_s is None and (time := analyzer.settings.camera.correct_time(frame.time)):
            timestamp = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
            first_timestamp = timestamp if first_timestamp is None else first_timestamp
            frame = replace(frame, offset_s=timestamp - first_timestamp)
        is_continuous = frame.offset_s is not None and 0 < frame.offset_s - previous_offset_s <= LONG_GAP_S
        previous_offset_s = -np.inf if frame.offset_s is None else frame.offset_s
        yield SampledFrame(frame, after_gap=not is_continuous)
