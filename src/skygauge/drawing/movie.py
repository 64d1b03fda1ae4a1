"""The encoding of overlays as an H.264 video."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from skygauge.core.arrays import RGB
from skygauge.core.files import atomic_write_path

MAX_FRAME_S = 0.25  # the longest display time of a sampled frame


@contextmanager
def open_video_writer(path: Path, mark: str) -> Iterator[Callable[[RGB, float], None]]:
    """Yield a function `write_frame(rgb, clock_s)`, where `clock_s` is the frame's time on the source's clock.

    The MP4 file is written atomically, with `mark` as its comment. If no frame is written, no file is created.
    """
    import av

    with ExitStack() as stack:
        container: Any = None
        stream: Any = None
        previous_clock_s = 0.0
        timestamp_ms = 0

        def write_frame(rgb: RGB, clock_s: float) -> None:
            nonlocal container, stream, previous_clock_s, timestamp_ms
            if container is None:
                container = stack.enter_context(
                    av.open(f"file:{stack.enter_context(atomic_write_path(path))}", "w", "mp4")
                )
                container.metadata["comment"] = mark
                # Without look-ahead and frame threads, the encoder holds few frames even of 4K.
                stream = container.add_stream(
                    "libx264", 30, {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"}
                )
                encoder = stream.codec_context
                encoder.height, encoder.width = (side + side % 2 for side in rgb.shape[:2])
                encoder.pix_fmt = "yuv420p"
                encoder.time_base = Fraction(1, 1000)
            else:
                timestamp_ms += max(1, round(1000 * min(clock_s - previous_clock_s, MAX_FRAME_S)))
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = timestamp_ms
            frame.time_base = Fraction(1, 1000)
            previous_clock_s = clock_s
            container.mux(stream.encode(frame))

        yield write_frame
        if container is not None:
            container.mux(stream.encode())
