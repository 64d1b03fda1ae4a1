"""Water, ice and condensation on a lens."""

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation.transforms import create_pixel_grid, sample_sensor_noise
from skygauge.core.arrays import RGB, get_image_size
from skygauge.datasets.render import convert_to_uint8
from skygauge.datasets.render_sky import blend_images, generate_fractal_noise
from skygauge.media.resize import resize_image

MIN_CONDENSATION_CONTRAST = 45  # grey levels; a flatter image is indistinguishable from a smooth overcast


def add_droplets(rgb: RGB, rng: Generator, *, count: int, max_radius: float) -> RGB:
    """Return `rgb` behind `count` refracting drops. `max_radius` is a fraction of the height."""
    width, height = size = get_image_size(rgb)
    surface = np.zeros((height, width), np.float32)
    for _ in range(count):
        radius = max(2, int(height * max_radius * rng.uniform(0.25, 1)))
        center = int(rng.integers(width)), int(rng.integers(height))
        cv2.ellipse(surface, center, (radius, int(radius * rng.uniform(0.9, 1.6))), 0, 0, 360, 1, -1)
    sigma = max(1, height * max_radius * rng.uniform(0.08, 0.25))
    smooth_surface = cv2.GaussianBlur(surface, (0, 0), sigma)
    x, y = create_pixel_grid(size)
    refraction = sigma * height * max_radius * 0.35
    x += cv2.Sobel(smooth_surface, -1, 1, 0, scale=refraction)
    y += cv2.Sobel(smooth_surface, -1, 0, 1, scale=refraction)
    refracted = cv2.remap(cv2.blur(rgb, (7, 7)), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    refracted = cv2.convertScaleAbs(refracted, alpha=rng.uniform(0.8, 1.1), beta=rng.uniform(0, 15))
    return blend_images(rgb, refracted, np.clip(1.6 * smooth_surface, 0, 1))


def obscure_lens(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` behind a water film, dense drops, ice or condensation, so that its cover cannot be measured."""
    size = get_image_size(rgb)
    kind = rng.choice(["film", "drops", "ice", "condensation"])
    if kind == "film":
        grid_shape = rng.integers(5, 18, 2)
        x, y = create_pixel_grid(size)
        for coordinates in (x, y):
            displacement = rng.normal(0, size[1] * rng.uniform(0.02, 0.06), grid_shape)
            coordinates += cv2.resize(displacement, size, interpolation=cv2.INTER_CUBIC)
        return cv2.remap(_defocus(rgb, rng.uniform(6, 14)), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    if kind == "drops":
        defocused = _defocus(rgb, rng.uniform(5, 16))
        return add_droplets(defocused, rng, count=int(rng.integers(40, 200)), max_radius=rng.uniform(0.04, 0.14))
    defocused = _defocus(rgb, rng.uniform(10, 36)).astype(np.float32)
    mean_color = defocused[::4, ::4].mean(axis=(0, 1))
    veil = (mean_color + mean_color.mean()) * np.float32(rng.uniform(0.4, 0.85))
    veiled = defocused + (veil - defocused) * np.float32(rng.uniform(0.1, 0.7))
    if kind == "condensation" and np.ptp(veiled[::8, ::8].mean(axis=2)) >= MIN_CONDENSATION_CONTRAST:
        return convert_to_uint8(veiled)
    ridges = 0.8 - np.abs(generate_fractal_noise(size, rng, zoom=rng.uniform(0.15, 0.8)))
    grain = resize_image(sample_sensor_noise((size[0] // 2, size[1] // 2), rng)[..., 0] / np.float32(16), size)
    return convert_to_uint8(
        veiled * (1 + rng.uniform(0.05, 0.22) * ridges + rng.uniform(0.01, 0.07) * grain)[..., None]
    )


def _defocus(rgb: RGB, sigma_px: float) -> RGB:
    width, height = get_image_size(rgb)
    small = cv2.GaussianBlur(resize_image(rgb, (width // 4, height // 4)), (0, 0), sigma_px / 4)
    return resize_image(small, (width, height))
