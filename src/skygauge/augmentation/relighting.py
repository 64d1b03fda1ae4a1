"""Relighting of daytime ground for dusk, night and haze."""

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.core.arrays import Array, FloatMap, get_image_size
from skygauge.datasets.render_sky import blend_images, generate_fractal_noise, sample_color
from skygauge.media.resize import resize_image

_LAMPS = ((255, 170, 80), (255, 200, 130), (255, 235, 200), (215, 255, 225), (215, 230, 255), (255, 90, 60))


def compute_skyline_distance(sky: FloatMap) -> FloatMap:
    """Return the distance of each pixel below the skyline, as a fraction of the height. It is a proxy for nearness."""
    return np.cumsum(1 - sky, axis=0, dtype=np.float32) / len(sky)


def add_haze(ground: Array, sky_image: Array, sky: FloatMap, rng: Generator) -> Array:
    """Return the ground with its far part fading toward the colour of the sky behind it."""
    airlight = resize_image(resize_image(sky_image, (4, 4)), get_image_size(ground))
    haze_alpha = rng.uniform(0.2, 0.85) * np.exp(-compute_skyline_distance(sky) / np.float32(rng.uniform(0.08, 0.5)))
    return blend_images(ground, airlight * np.float32(rng.uniform(0.75, 1.0)), haze_alpha.astype(np.float32))


def darken_ground(ground: Array, sky: FloatMap, rng: Generator, light: str) -> Array:
    """Return the ground under the faint light of dusk or night, with pools of lamplight."""
    size = get_image_size(ground)
    ambient = rng.uniform(0.15, 0.65) if light == "twilight" else np.exp(rng.uniform(np.log(0.03), np.log(0.35)))
    small_size = size[0] // 4, size[1] // 4
    lamp_intensity = np.maximum(generate_fractal_noise(small_size, rng, zoom=1.5) - rng.uniform(-0.5, 1.2), 0)
    lamp_intensity *= np.minimum(compute_skyline_distance(resize_image(sky, small_size)) / rng.uniform(0.01, 0.35), 1)
    lamp = np.array(_LAMPS[rng.integers(5)]) / 255 * rng.uniform(0, 0.3 if light == "twilight" else 0.9)
    tint = sample_color(rng, ((80, 92, 120), (120, 95, 80))) / 100 * ambient
    lighting = cv2.transform(lamp_intensity.astype(np.float32)[..., None], np.column_stack([lamp, tint]))
    return ground * resize_image(lighting, size)


def add_lamps(image: Array, sky: FloatMap, rng: Generator) -> Array:
    """Return the image with lamps on its ground, whose glow spills into the sky."""
    size = get_image_size(image)
    count = int(np.exp(rng.uniform(1.5, 6.3)))
    rows, columns = rng.integers(size[1], size=count), rng.integers(size[0], size=count)
    depth = compute_skyline_distance(sky)[rows, columns]
    start = rng.choice([0.005, rng.uniform(0, 0.2)])  # the hills behind a town have no lamps
    is_visible = (
        (sky[rows, columns] < 0.1)
        & (depth > start)
        & (rng.random(count) < np.exp(-(depth - start) / rng.uniform(0.1, 1)))
    )
    colors = np.array(_LAMPS, np.float32)[
        np.where(rng.random(count) < 0.7, rng.integers(4), rng.integers(6, size=count))
    ]
    lamps = np.zeros_like(image)
    lamps[rows[is_visible], columns[is_visible]] = (colors * rng.lognormal(0.6, 1.2, (count, 1)))[is_visible]
    glow = resize_image(lamps, (size[0] // 4, size[1] // 4))
    glow = rng.uniform(0.2, 2) * cv2.GaussianBlur(glow, (0, 0), 1) + rng.uniform(0, 5) * cv2.GaussianBlur(
        glow, (0, 0), rng.uniform(3, 9)
    )
    return image + cv2.GaussianBlur(lamps, (3, 3), 0.7) + resize_image(glow.astype(np.float32), size)
