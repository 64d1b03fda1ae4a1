"""Frames that cameras send instead of a scene: notices, colour bars, dark frames and noise."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.sensor_effects import add_hot_pixels
from skygauge.augmentation.targets import GROUND
from skygauge.augmentation.transforms import add_status_text, apply_jpeg_compression
from skygauge.core.arrays import RGB, Size, get_image_size
from skygauge.datasets.render import convert_to_uint8
from skygauge.media.resize import resize_image

_WORDS = (
    "camera offline no signal image not available video loss error stream connection lost please try again later "
    "maintenance webcam is currently unavailable temporarily out of service 404 503 loading check back soon the feed"
)
_BACKGROUNDS = [(level,) * 3 for level in (0, 0, 30, 64, 128, 200, 240, 255)] + [
    (0, 0, 200),
    (20, 40, 90),
    (60, 110, 190),
]
_COLOR_BARS = np.array([(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1), (0, 0, 0)])
_load_font = cache(ImageFont.load_default)


def sample_non_scene(size: Size, rng: Generator) -> TrainingSample:
    """Return a notice or a frame of noise, labelled as unusable and as having no sky."""
    rgb = _render_notice(size, rng) if rng.random() < 0.55 else _render_noise(size, rng)
    if rng.random() < 0.5:
        rgb = apply_jpeg_compression(rgb, int(rng.integers(50, 95)))
    if rng.random() < 0.25:
        rgb = add_status_text(rgb, rng)
    return TrainingSample(rgb, np.tile(GROUND, (size[1], size[0], 1)), is_unusable=True)


def _render_noise(size: Size, rng: Generator) -> RGB:
    width, height = size
    is_dark = rng.random() < 0.7
    level = rng.uniform(2, 45) if is_dark else rng.uniform(45, 160)
    color = level * np.exp(rng.normal(0, rng.choice([0, 0.15]), 3))
    grain_px = rng.choice([1, 1, rng.uniform(1, 3)])
    noise = resize_image(rng.standard_normal((int(height / grain_px), int(width / grain_px), 3), np.float32), size)
    noise = noise[..., : rng.choice([1, 3])] * (rng.uniform(0.5, 12) if is_dark else rng.uniform(10, 70))
    row_noise = rng.normal(0, rng.choice([0, 1.5]), (height, 1, 1))
    rgb = convert_to_uint8(color + noise + row_noise)
    return add_hot_pixels(rgb, rng) if is_dark and rng.random() < 0.5 else rgb


def _render_notice(size: Size, rng: Generator) -> RGB:
    width, height = size
    background = rng.integers(256, size=3) if rng.random() < 0.4 else rng.choice(_BACKGROUNDS)
    gradient = np.linspace(1, rng.uniform(0.5, 1) if rng.random() < 0.2 else 1, height)[:, None, None]
    rgb = np.repeat((background * gradient).astype(np.uint8), width, axis=1)
    if rng.random() < 0.4:
        color = tuple(((background + rng.integers(70, 186, 3)) % 256).tolist())
    else:
        color = (int(rng.integers(190, 256) if background.mean() < 140 else rng.integers(110)),) * 3
    if rng.random() < 0.12:
        bars = _COLOR_BARS[: rng.integers(7, 9)] * rng.choice([191, 255])
        rgb[: int(height * rng.choice([0.67, 1]))] = bars[np.arange(width) * len(bars) // width]
        if rng.random() < 0.6:
            return rgb
    if rng.random() < 0.35:
        _draw_icon(rgb, color, rng)
    if rng.random() < 0.25:
        inset = int(rng.choice([0, rng.integers(4, height // 4)]))
        cv2.rectangle(rgb, (inset, inset), (width - inset, height - inset), color, int(rng.integers(1, 12)))
    return _add_message(rgb, color, rng)


def _draw_icon(rgb: RGB, color: tuple[int, ...], rng: Generator) -> None:
    width, height = get_image_size(rgb)
    x, y = width // 2, int(height * rng.uniform(0.2, 0.45))
    radius = int(height * rng.uniform(0.05, 0.16))
    thickness = int(rng.choice([cv2.FILLED, 2, 4]))
    if rng.random() < 0.5:
        cv2.rectangle(rgb, (x - radius * 3 // 2, y - radius), (x + radius * 3 // 2, y + radius), color, thickness)
    cv2.circle(rgb, (x, y), radius * 2 // 3, color, thickness, cv2.LINE_AA)
    cv2.line(rgb, (x - radius, y + radius), (x + radius, y - radius), color, 3, cv2.LINE_AA)


def _add_message(rgb: RGB, color: tuple[int, ...], rng: Generator) -> RGB:
    """Return `rgb` with one to three centred lines of text, in Pillow's font or one of OpenCV's."""
    width, height = get_image_size(rgb)
    y = height * rng.uniform(0.35, 0.6)
    font_size = int(np.exp(rng.uniform(np.log(11), np.log(48))))
    uses_pillow = rng.random() < 0.55
    for _ in range(rng.integers(1, 4)):
        text = " ".join(rng.choice(_WORDS.split(), rng.integers(2, 5)))
        text = (text.upper(), text.title(), text)[rng.integers(3)]
        is_bold = font_size > 20 and rng.random() < 0.5
        if uses_pillow:
            image = Image.fromarray(rgb)
            ImageDraw.Draw(image).text(
                (width / 2, y), text, color, _load_font(font_size), "mm", stroke_width=int(is_bold)
            )
            rgb = np.array(image)
        else:
            face = int(rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX]))
            thickness = 2 if is_bold else 1
            left = max(2, (width - cv2.getTextSize(text, face, font_size / 30, thickness)[0][0]) // 2)
            cv2.putText(rgb, text, (left, int(y)), face, font_size / 30, color, thickness, cv2.LINE_AA)
        y += 1.5 * font_size
        font_size = max(10, int(font_size * rng.choice([1, 0.6])))
    return rgb
