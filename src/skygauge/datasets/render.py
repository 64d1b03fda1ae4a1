"""Synthetic outdoor scenes with exact labels, for tests, samples and training."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.camera.cie import relative_luminance
from skygauge.camera.lens import Lens, compute_ray_grid, direction
from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, RGB, Array, BoolMap, LabelMap, Size
from skygauge.datasets.render_sky import add_clouds, generate_fractal_noise, render_clear_sky, sample_color

_GROUND_BRIGHTNESS = {"day": 1.0, "twilight": 0.35, "night": 0.12}
_LIT_WINDOW_COLOR = 255, 205, 130


@dataclass(frozen=True)
class Scene:
    """An RGB uint8 image (height, width, 3), and its label map: 0 not sky, 1 clear sky, 2 cloud."""

    rgb: RGB
    labels: LabelMap

    @property
    def cloud_cover(self) -> float:
        """The cloud fraction of the sky in the label map, in [0, 1]."""
        return float((self.labels == CLOUD).sum() / (self.labels != NOT_SKY).sum())


def render_scene(
    size: Size = (640, 400), *, cover: float = 0.4, light: str = "day", horizon: float = 0.7, seed: int = 0
) -> Scene:
    """Render a landscape under a sky with fractal clouds.

    Parameters
    ----------
    size : tuple of int, default (640, 400)
        Width and height in pixels.
    cover : float, default 0.4
        The approximate cloud cover in [0, 1]. `Scene.cloud_cover` is the exact value.
    light : {"day", "twilight", "night"}, default "day"
    horizon : float, default 0.7
        The horizon's row as a fraction of the height.
    seed : int, default 0
    """
    rng = np.random.default_rng(seed)
    clear_sky = render_clear_sky(size, rng, light, horizon=horizon)
    sky, cloud_target = add_clouds(clear_sky, rng, light, cover, horizon=horizon)
    ground, is_ground = render_ground(size, rng, light, horizon)
    labels = np.where(is_ground, NOT_SKY, np.where(cloud_target > 0.5, CLOUD, CLEAR)).astype(np.uint8)
    return Scene(convert_to_uint8(np.where(is_ground[..., None], ground, sky)), labels)


def convert_to_uint8(image: Array) -> RGB:
    """Return a float image rounded and clipped to [0, 255]."""
    return cv2.convertScaleAbs(np.maximum(image, 0))


def sample_ridge_profile(width: int, rng: Generator, *, zoom: float, smoothing_px: int) -> Array:
    """Return a zero-mean height profile (1, width) of fractal noise at `zoom`, box-filtered over `smoothing_px`."""
    profile = cv2.blur(generate_fractal_noise((width, 2), rng, zoom=zoom)[:1], (smoothing_px, 1))
    return np.asarray(profile - profile.mean())


def render_ground(size: Size, rng: Generator, light: str, horizon: float) -> tuple[Array, BoolMap]:
    """Return a float32 image of hills, buildings and trees, and its mask. The parameters are as in `render_scene`."""
    width, height = size
    canvas = np.zeros((height, width, 4), np.float32)  # RGB in [0, 255], and alpha in [0, 1]
    _draw_hill(canvas, rng, horizon, rng.uniform(0, 0.04), sample_color(rng, ((70, 90, 85), (110, 115, 105))))
    lit_windows = [window for _ in range(rng.integers(0, 9)) for window in _draw_building(canvas, rng, horizon)]
    for _ in range(rng.integers(0, 14)):
        _draw_tree(canvas, rng, horizon)
    _draw_hill(canvas, rng, horizon + 0.1, 0.012, sample_color(rng, ((50, 95, 40), (135, 120, 70))))
    texture = 1 + rng.uniform(0.02, 0.13) * generate_fractal_noise(size, rng, zoom=0.2)
    ground = canvas[..., :3] * (texture * _GROUND_BRIGHTNESS[light])[..., None]
    if light != "day":
        for window in lit_windows:
            ground[window] = _LIT_WINDOW_COLOR
    return ground.astype(np.float32), canvas[..., 3] > 0


def _draw_hill(canvas: Array, rng: Generator, level: float, roughness: float, color: Array) -> None:
    height, width = canvas.shape[:2]
    profile = sample_ridge_profile(width, rng, zoom=2.5, smoothing_px=max(1, width // 40))
    canvas[np.arange(height)[:, None] > height * (level + roughness * profile)] = (*color, 1)


def _draw_building(canvas: Array, rng: Generator, horizon: float) -> list[tuple[slice, slice]]:
    """Draw a building with dark windows, and return those that are lit after sunset."""
    height, width = canvas.shape[:2]
    left = int(rng.uniform(0, width))
    right = left + int(rng.uniform(0.03, 0.09) * width) + 1
    top = max(0, int((horizon - rng.uniform(0.0, 0.16)) * height))
    bottom = int((horizon + 0.12) * height)
    window_px = max(1, width // 160)
    canvas[top:bottom, left:right] = (*sample_color(rng, ((80, 65, 60), (185, 170, 150))), 1)
    lit_windows = []
    for y in range(top + 2 * window_px, bottom, 3 * window_px):
        for x in range(left + window_px, right - window_px, 3 * window_px):
            window = slice(y, y + window_px), slice(x, x + window_px)
            canvas[*window, :3] = 45
            if rng.random() < 0.3:
                lit_windows.append(window)
    return lit_windows


def _draw_tree(canvas: Array, rng: Generator, horizon: float) -> None:
    height, width = canvas.shape[:2]
    center = np.array([rng.uniform(0, width), (horizon + rng.uniform(0, 0.08)) * height])
    for x, y in center + rng.normal(0, height * 0.018, (14, 2)):
        color = (*map(float, sample_color(rng, ((25, 50, 22), (70, 100, 45)))), 1.0)
        radius_px = max(1, int(height * rng.uniform(0.006, 0.02)))
        cv2.circle(canvas, (int(x), int(y)), radius_px, color, cv2.FILLED)


def render_dome(
    sky_type: int, lens: Lens, size: Size, sun_deg: tuple[float, float], *, noise: float = 0.0, seed: int = 0
) -> Array:
    """Render a CIE standard general sky through a lens.

    Parameters
    ----------
    sky_type : int
        From 1 to 15.
    lens : Lens
    size : tuple of int
        Width and height in pixels.
    sun_deg : tuple of float
        The sun's azimuth and elevation in degrees.
    noise : float, default 0
        The standard deviation of multiplicative Gaussian noise.
    seed : int, default 0

    Returns
    -------
    ndarray of float32, shape (height, width)
        Luminance relative to the zenith's; 0 below the horizon.
    """
    rays = compute_ray_grid(lens, size, size)
    luminance = np.where(rays.above_horizon, relative_luminance(sky_type, rays.directions, direction(*sun_deg)), 0)
    return np.maximum(luminance * np.random.default_rng(seed).normal(1, noise, luminance.shape), 0).astype(np.float32)
