"""Glare, haze and streaks of water. They are neither cloud nor ground."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.targets import CLOUDY, SKY
from skygauge.core.arrays import get_image_size
from skygauge.datasets.render import convert_to_uint8
from skygauge.datasets.render_sky import blend_images, generate_fractal_noise, sample_color
from skygauge.media.resize import resize_image


def add_sun_glare(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return the image with a sun in its sky, and the glow, rays and ghosts that a lens makes of it."""
    width, height = size = get_image_size(sample.rgb)
    rows, columns = np.nonzero(sample.target[::2, ::2, SKY] > 200)
    if sample.light == "night" or len(rows) < 0.03 * width * height:
        return sample
    sun = np.array([columns[index := rng.integers(len(rows))], rows[index]], np.float32)
    x, y = np.meshgrid(np.arange(width // 2, dtype=np.float32), np.arange(height // 2, dtype=np.float32))
    distance, angle = cv2.cartToPolar(x - sun[0], y - sun[1])
    rays = 1 + rng.uniform(0, 0.25) * np.cos(angle * int(rng.integers(5, 19)) + rng.uniform(0, 7)) ** 3
    radius = distance / (rays * rng.uniform(0.015, 0.085) * height)
    glow = rng.uniform(40, 130) * np.exp(-radius / 2) + 250 * np.exp(-((radius / rng.uniform(0.2, 1)) ** 2))
    light = (glow[..., None] * sample_color(rng, ((100, 98, 95), (130, 95, 35))) / 100).astype(np.float32)
    ghosts = np.zeros_like(light)
    for _ in range(rng.integers(4)):  # ghosts lie on the line through the sun and the frame's centre
        center = sun + (np.divide(size, 4) - sun) * rng.uniform(0.3, 2)
        radius = int(height * rng.uniform(0.005, 0.04)) + 1
        cv2.circle(ghosts, center.astype(int).tolist(), radius, rng.uniform(0, 35, 3).tolist(), -1)
    return replace(sample, rgb=convert_to_uint8(sample.rgb + resize_image(light + cv2.blur(ghosts, (3, 3)), size)))


def add_horizon_haze(sample: TrainingSample, horizon: float, rng: Generator) -> TrainingSample:
    """Return the image with the pale band that far air lays over the lowest sky, be that clear or cloud."""
    sky = sample.target[..., SKY]
    if sample.light == "night" or horizon > 0.95:
        return sample
    height = np.maximum(1 - np.linspace(0, 1 / horizon, len(sky), dtype=np.float32), 0)[:, None]
    horizontal_profile = np.linspace(rng.uniform(0.4, 0.9), rng.uniform(0.4, 0.9), sky.shape[1], dtype=np.float32)
    alpha = np.exp(-((height / np.float32(rng.uniform(0.12, 0.4))) ** 2)) * horizontal_profile * sky / np.float32(255)
    level = np.mean(cv2.mean(sample.rgb, sky)[:3]) * rng.uniform(0.95, 1.3)
    airlight = convert_to_uint8(sample_color(rng, ((96, 101, 103), (110, 101, 84))) / 100 * level)
    return replace(sample, rgb=blend_images(sample.rgb, np.full_like(sample.rgb, airlight), alpha))


def add_streaks(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return the image behind upright streaks, as of rain on a window or of spray, which make it look like a room."""
    width, height = size = get_image_size(sample.rgb)
    streaks = resize_image(
        generate_fractal_noise((width, max(2, int(height / rng.uniform(3, 14)))), rng, zoom=0.5), size
    )
    center, half_width = rng.uniform(0.2, 0.8), rng.uniform(0.1, 0.6)
    envelope = np.exp(-(((np.linspace(0, 1, width) - center) / half_width) ** 4))
    alpha = (np.clip(0.6 + 0.5 * streaks, 0, 1) * envelope * rng.uniform(0.4, 0.85)).astype(np.float32)
    level = np.mean(cv2.mean(sample.rgb[: height // 3])[:3]) * rng.uniform(0.7, 1.1)
    shade = 1 + rng.uniform(0.08, 0.22) * resize_image(
        generate_fractal_noise((width, height // 4), rng, zoom=0.4), size
    )
    water = convert_to_uint8(shade[..., None] * sample_color(rng, ((100, 100, 100), (90, 100, 106))) / 100 * level)
    target = sample.target.copy()
    target[alpha > 0.3, CLOUDY:] = 0  # sky with no cloud label
    return replace(sample, rgb=blend_images(sample.rgb, water, alpha), target=target)
