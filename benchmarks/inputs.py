"""Synthetic inputs of realistic size. No model was trained or tuned on them."""

import os

import av
import cv2
import numpy as np
from PIL import Image

from skygauge.datasets.render import render_scene
from tests.synthetic.videos import make_cloud_field, make_landscape, translate_sky, write_video


def write_photo(path, size, seed=0, labels=None):
    """Write a scene with a sensor's noise, so that it takes as long to decode as a real one."""
    scene = render_scene((960, 540), cover=0.2 + seed % 7 / 10, seed=100 + seed)
    rgb = cv2.resize(scene.rgb, size)
    Image.fromarray(cv2.add(rgb, cv2.randu(np.empty_like(rgb), (0,) * 3, (9,) * 3))).save(path, quality=90)
    if labels:
        Image.fromarray(cv2.resize(scene.labels, size, interpolation=cv2.INTER_NEAREST)).save(labels)
    return path


def write_photo_directory(directory, count, size=(1920, 1080)):
    """Fill a directory with links to ten photos."""
    directory.mkdir()
    for index in range(count):
        path = directory / f"{index:06}.jpg"
        write_photo(path, size, index) if index < 10 else os.link(directory / f"{index % 10:06}.jpg", path)
    return directory


def write_looped_video(path, size, rate, frames, loops=1):
    """Write drifting clouds as H.264, and repeat the clip without encoding it again."""
    clouds = cv2.resize(make_cloud_field((1000, 640)), (size[0] + 400, size[1] + 400))
    ground, is_ground = (cv2.resize(part.astype(np.uint8), size) for part in make_landscape((960, 540)))
    clip = write_video(path.with_stem("clip"), translate_sky(clouds, ground, is_ground > 0, 1, 70, frames), rate)
    with av.open(str(clip)) as source, av.open(str(path), "w") as out:
        original = source.streams.video[0]
        stream = out.add_stream_from_template(original)
        for loop in range(loops):
            source.seek(0)
            for packet in (packet for packet in source.demux(original) if packet.size):
                shift = round(loop * frames / rate / original.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                out.mux(packet)
    return path
