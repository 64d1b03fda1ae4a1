"""Videos whose motion is known."""

from fractions import Fraction

import av
import cv2
import numpy as np

from skygauge.datasets.render import convert_to_uint8, render_ground
from skygauge.datasets.render_sky import add_clouds, render_clear_sky


def make_cloud_field(size, seed=1, cover=0.5):
    rng = np.random.default_rng(seed)
    return convert_to_uint8(
        add_clouds(render_clear_sky(size, rng, "day", horizon=None), rng, "day", cover, horizon=None)[0]
    )


def make_landscape(size, seed=2, horizon=0.72):
    ground, is_ground = render_ground(size, np.random.default_rng(seed), "day", horizon)
    return convert_to_uint8(ground), is_ground


def translate_sky(clouds, ground, is_ground, step_px, bearing_deg, count):
    """Yield frames in which the clouds move toward a bearing, clockwise from the top."""
    size = ground.shape[1::-1]
    step = step_px * np.array([np.sin(np.radians(bearing_deg)), -np.cos(np.radians(bearing_deg))])
    for index in range(count):
        x, y = np.subtract(clouds.shape[1::-1], size) / 2 - (index - count / 2) * step
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        frame = cv2.warpAffine(
            clouds, np.array([[1, 0, x], [0, 1, y]]), size, flags=flags, borderMode=cv2.BORDER_REFLECT
        )
        yield cv2.copyTo(ground, is_ground.view(np.uint8), frame)


def make_translating_frames(step_px, bearing_deg, count, size=(480, 270), seed=1):
    clouds = make_cloud_field((size[0] + 240, size[1] + 240), seed)
    return translate_sky(clouds, *make_landscape(size), step_px, bearing_deg, count)


def write_video(
    path,
    frames,
    rate=10,
    *,
    codec="libx264",
    times_ms=None,
    rotation=0,
    mirror=False,
    code_points=None,
    metadata=None,
    options=None,
    preset="veryfast",
):
    codec_options = {
        "libx264": {"preset": preset, "crf": "23"},
        "libx264rgb": {"qp": "0"},
        "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    }
    with av.open(str(path), "w", options=options or {}) as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, rate, codec_options.get(codec, {}))
        encoder = stream.codec_context
        encoder.pix_fmt = {"gif": "rgb8", "mjpeg": "yuvj420p", "libx264rgb": "rgb24"}.get(codec, "yuv420p")
        if times_ms is not None:
            encoder.time_base = Fraction(1, 1000)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        if code_points:
            encoder.color_primaries, encoder.color_trc = code_points
        for index, rgb in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = rgb.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            if times_ms is not None:
                frame.pts = times_ms[index]
                frame.time_base = encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
