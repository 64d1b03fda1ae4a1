"""Night frames of an all-sky camera, with a known number of stars and hot pixels."""

import cv2
import numpy as np


def render_night(size, star_count, *, star_sigma_px=1.0, hot_pixel_count=0, hot_pixel_width=1, noise=2.0, seed=0):
    """Return uint8 RGB and the sky mask. Stars lie on a jittered grid, so that none overlap."""
    rng = np.random.default_rng(seed)
    width, height = size
    y, x = np.mgrid[:height, :width].astype(np.float32)
    radius = np.hypot(x - width / 2, y - height / 2) / (0.48 * min(size))
    image = np.where(radius < 1, 35 + 25 * radius**2, 4)
    spacing = round(14 * max(1, star_sigma_px))
    sites = np.argwhere(radius[::spacing, ::spacing] < 0.85) * spacing
    for row, column in rng.permutation(sites)[:star_count]:
        window = np.s_[row - spacing // 2 : row + spacing // 2, column - spacing // 2 : column + spacing // 2]
        squared_distance = (y[window] - row - rng.random()) ** 2 + (x[window] - column - rng.random()) ** 2
        image[window] += rng.uniform(50, 400) * np.exp(-squared_distance / (2 * star_sigma_px**2))
    hot_pixels = np.zeros_like(image)
    hot_pixels.flat[rng.integers(0, image.size, hot_pixel_count)] = rng.uniform(30, 250, hot_pixel_count)
    image += cv2.dilate(hot_pixels, np.ones((hot_pixel_width,) * 2)) + rng.normal(0, noise, image.shape)
    return (image[..., None] * [0.9, 1.0, 1.2]).clip(0, 255).astype(np.uint8), radius < 1
