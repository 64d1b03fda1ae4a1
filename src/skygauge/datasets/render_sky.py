"""Synthetic skies with exact cloud labels.

Images are float32 sRGB with a nominal range of 0 to 255, and are not clipped. `light` is "day", "twilight" or "night".
`horizon` is the horizon's row as a fraction of the height, or None for an upward-looking fisheye.
"""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.core.arrays import Array, FloatMap, Size, get_image_size

type ColorRange = tuple[tuple[int, ...], tuple[int, ...]]

_NOISE_TILE_PX = 512
_SPECTRAL_SLOPES = (1.25, 1.4, 1.55, 1.7, 1.9)  # of the noise's amplitude: from altocumulus to smooth cumulus
_GRADIENT_GRID_PX = 64  # smooth gradients are computed at this size and upscaled
_CLEAR_COLOR_RANGES = {  # at the zenith, at mid-elevation and at the horizon
    "day": (((25, 70, 165), (135, 170, 220)), ((85, 140, 210), (175, 200, 228)), ((165, 198, 232), (238, 226, 205))),
    "twilight": (((10, 20, 55), (85, 110, 165)), ((50, 85, 135), (190, 190, 185)), ((150, 125, 150), (255, 160, 55))),
    "night": (((1, 2, 5), (14, 17, 32)), ((3, 4, 9), (22, 23, 36)), ((8, 10, 20), (62, 44, 38))),
}
_CLOUD_COLOR_RANGES = {  # in shadow and lit
    "day": (((85, 92, 108), (195, 198, 208)), ((215, 215, 218), (262, 258, 250))),
    "twilight": (((30, 32, 50), (110, 100, 120)), ((120, 110, 135), (255, 175, 110))),
    "night": (((16, 15, 18), (60, 45, 40)), ((45, 45, 55), (140, 100, 72))),
}
_LIGHT_SOURCE_PROBABILITIES = {"day": 0.4, "twilight": 0.0, "night": 0.2}  # of a visible sun or moon


def sample_color(rng: Generator, color_range: ColorRange, fraction: float | None = None) -> Array:
    """Return an RGB colour between the two of `color_range`: at a uniform position or near `fraction`, with noise."""
    start, end = np.array(color_range, np.float32)
    position = rng.random() if fraction is None else np.clip(fraction + rng.normal(0, 0.15), 0, 1)
    return ((start + (end - start) * position) * rng.normal(1, 0.025, 3)).astype(np.float32)


@cache
def _generate_noise_tile(index: int) -> FloatMap:
    rng = np.random.default_rng(index)
    frequency = np.hypot(np.fft.fftfreq(_NOISE_TILE_PX)[:, None], np.fft.rfftfreq(_NOISE_TILE_PX))
    amplitude = np.hypot(frequency, 0.008) ** -_SPECTRAL_SLOPES[index % len(_SPECTRAL_SLOPES)]
    tile = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(_NOISE_TILE_PX, _NOISE_TILE_PX))) * amplitude)
    return ((tile - tile.mean()) / tile.std()).astype(np.float32)


def generate_fractal_noise(size: Size, rng: Generator, *, horizon: float | None = None, zoom: float = 1.0) -> FloatMap:
    """Return power-law noise of about unit variance, magnified by `zoom`, and in perspective if there is a horizon."""
    width, height = size
    angle = rng.uniform(0, 2 * np.pi)
    span_px = _NOISE_TILE_PX * rng.uniform(0.3, 0.9) / zoom
    stretch = rng.choice([1.0, 1.0, rng.uniform(1, 4)])  # streaks, as in cirrus
    to_unit = np.array([[1 / width, 0, -0.5], [0, 1 / width, 0], [0, 0, 1]])
    if horizon is not None:
        to_unit[1, 1] *= 1.6
        to_unit[2, 1] = -rng.uniform(0.55, 0.85) / (max(horizon, 0.3) * height)
    cosine, sine = span_px * np.cos(angle), span_px * np.sin(angle)
    shift_x, shift_y = rng.uniform(0, _NOISE_TILE_PX, 2)
    to_tile = np.array([[cosine / stretch, -sine / stretch, shift_x], [sine, cosine, shift_y], [0, 0, 1]])
    row_count = height if horizon is None else min(height, max(2, round(max(horizon, 0.3) * height * 1.05)))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    tile = _generate_noise_tile(int(rng.integers(2 * len(_SPECTRAL_SLOPES))))
    noise = cv2.warpPerspective(tile, to_tile @ to_unit, (width, row_count), flags=flags, borderMode=cv2.BORDER_WRAP)
    return cv2.copyMakeBorder(noise, 0, height - row_count, 0, 0, cv2.BORDER_REFLECT)


def render_clear_sky(size: Size, rng: Generator, light: str, *, horizon: float | None) -> Array:
    """Return a cloudless sky (height, width, 3), at random with the sun, the moon or stars."""
    width, height = size
    x, y = np.meshgrid(*[np.linspace(0, 1, _GRADIENT_GRID_PX, dtype=np.float32)] * 2)
    aspect = width / height
    elevation = 1 - 2 * np.hypot((x - 0.5) * aspect, y - 0.5) if horizon is None else 1 - y / max(horizon, 0.05)
    elevation = np.maximum(elevation, 0)[..., None]
    zenith_range, middle_range, horizon_range = _CLEAR_COLOR_RANGES[light]
    haziness = rng.random()
    zenith_color = sample_color(rng, zenith_range, haziness)
    middle_color = sample_color(rng, middle_range, haziness)
    horizon_color = sample_color(rng, horizon_range)
    source_x = rng.uniform(-0.1, 1.1)
    source_y = rng.uniform(-0.15, horizon or 1.0)
    azimuth_weight = np.exp(-(((x - source_x) / rng.uniform(0.5, 3)) ** 2))[..., None]
    sky = zenith_color + (middle_color - zenith_color) * np.exp(-elevation / rng.uniform(0.3, 0.9))
    sky += (horizon_color - sky) * np.exp(-elevation / rng.uniform(0.06, 0.35)) * azimuth_weight
    has_source = rng.random() < _LIGHT_SOURCE_PROBABILITIES[light]
    if has_source:
        distance = np.hypot((x - source_x) * aspect, y - source_y)[..., None]
        intensity = rng.uniform(90, 330) if light == "day" else rng.uniform(30, 160)
        radius = rng.uniform(0.05, 0.4) if light == "day" else rng.uniform(0.02, 0.2)
        sky += intensity * np.exp(-distance / radius) * sample_color(rng, ((100, 97, 90), (115, 92, 55))) / 100
    image = cv2.resize(sky.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    if has_source:
        disc = np.zeros(image.shape[:2], np.float32)
        center = round(source_x * width), round(source_y * height)
        cv2.circle(disc, center, max(1, round(height * rng.uniform(0.008, 0.035))), 300.0, cv2.FILLED)
        image += cv2.GaussianBlur(disc, (0, 0), height / 150)[..., None]
    if light == "night" and rng.random() < 0.5:
        star_count = int(rng.integers(10, 500))
        brightness = rng.exponential(rng.uniform(8, 35), (star_count, 1))
        image[rng.integers(height, size=star_count), rng.integers(width, size=star_count)] += brightness
    return image


def render_cloud_colors(
    size: Size, rng: Generator, light: str, *, horizon: float | None, thickness: FloatMap | None = None
) -> Array:
    """Return an opaque cloud layer (height, width, 3) with random shading, which also follows `thickness` if given."""
    shadow_color, lit_color = (sample_color(rng, color_range) for color_range in _CLOUD_COLOR_RANGES[light])
    relief = generate_fractal_noise(size, rng, horizon=horizon) * rng.choice([0.03, 0.12, 0.25])
    if thickness is not None:
        # Lit from above: brighter where the thickness increases downward, and darker where it is large.
        vertical_gradient = np.roll(thickness, -max(1, size[1] // 60), axis=0) - thickness
        relief += 0.25 * vertical_gradient - rng.uniform(-0.1, 0.4) * thickness
    shading = np.clip(rng.uniform(0.25, 1.0) + relief, 0, 1.1).astype(np.float32)
    return cv2.transform(shading[..., None], np.column_stack([lit_color - shadow_color, shadow_color]))


def add_clouds(
    sky: Array, rng: Generator, light: str, cover: float, *, horizon: float | None, texture: Array | None = None
) -> tuple[Array, FloatMap]:
    """Return `sky` with clouds over about the fraction `cover` of it, and the soft cloud label in [0, 1].

    If `texture`, an overcast image of the same size, is given, it provides the clouds' colours.
    """
    size = get_image_size(sky)
    density = generate_fractal_noise(size, rng, horizon=horizon)
    if cover <= 0:
        return sky, np.zeros_like(density)
    visible_density = density[: max(1, round((horizon or 1) * size[1])) : 4, ::4]
    threshold = np.quantile(visible_density, 1 - cover) if cover < 1 else density.min() - 1
    thickness = (density - threshold).astype(np.float32)
    edge_width = rng.uniform(0.15, 1.1)
    max_opacity = 1.0 if cover >= 1 or rng.random() < 0.7 else rng.uniform(0.4, 0.9)
    # Thin cloud counts as cloud, so the label's edge is where the opacity first becomes visible.
    opacity = (np.clip(thickness / edge_width + 0.18, 0, 1) * max_opacity).astype(np.float32)
    if texture is None:
        texture = render_cloud_colors(size, rng, light, horizon=horizon, thickness=np.minimum(thickness, 2))
    return blend_images(sky, texture, opacity), np.clip(0.5 + 4 * thickness / edge_width, 0, 1)


def blend_images(background: Array, foreground: Array, alpha: FloatMap) -> Array:
    """Return `foreground` composited over `background`, with a float32 `alpha` in [0, 1]."""
    return cv2.blendLinear(background, foreground, 1 - alpha, alpha)
