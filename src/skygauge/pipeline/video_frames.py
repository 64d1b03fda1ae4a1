"""The sampling of a video according to the settings."""

import math
from collections.abc import Callable, Iterator

from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.media.video import Deadline, SampledFrame, read_video
from skygauge.pipeline.settings import Settings


def map_video_frames[Result](
    path: PathLike,
    settings: Settings,
    on_frame: Callable[[SampledFrame], Result],
    on_error: Callable[[InputError, int], Result],
    *,
    pixels: int | None,
    name: str | None = None,
    deadline: Deadline = math.inf,
) -> Iterator[Result]:
    """Yield `on_frame` of each sampled frame of a video.

    An `InputError` ends the video with `on_error` of the error and the next frame's index. `pixels`, `name` and
    `deadline` are passed to `read_video`.
    """
    index = 0
    try:
        for sampled_frame in read_video(
            path,
            every=settings.every,
            interval=settings.interval,
            pixels=pixels,
            max_pixels=settings.max_pixels,
            name=name,
            deadline=deadline,
        ):
            yield on_frame(sampled_frame)
            index = sampled_frame.frame.index + 1
    except InputError as error:
        yield on_error(error, index)
