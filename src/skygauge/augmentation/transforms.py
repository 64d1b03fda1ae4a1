"""Geometric and photometric augmentation. Colour changes are small, since colour separates cloud from clear sky."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.targets import GROUND
from skygauge.core.arrays import RGB, Array, Size, get_image_size
from skygauge.datasets.render_sky import sample_color
from skygauge.media.color import LUMINANCE_WEIGHTS
from skygauge.media.resize import resize_image


def sample_affine_transform(
    source: Size, size: Size, rng: Generator, *, zoom: float, rotation_deg: float = 0.0, pad: bool = False
) -> Array:
    """Return the affine map (2, 3) from a random window of `size` into an image of size `source`.

    At `zoom` 1 the window covers the area of the image. Unless `pad`, it stays inside the image. Half of the windows
    are mirrored.
    """
    step = np.sqrt(source[0] * source[1] / (size[0] * size[1])) / zoom
    steps = step * np.exp(np.array([1, -1]) * rng.normal(0, 0.02 if pad else 0.07))
    if not pad:
        steps = np.minimum(steps, np.divide(source, size))
        steps = np.minimum(steps, 1.4 * steps.min())
    margin = np.abs(np.subtract(source, steps * size))
    center = np.divide(source, 2) + margin * rng.uniform(-0.5, 0.5, 2) - 0.5
    angle = np.radians(rotation_deg)
    linear = (
        np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * steps * (rng.choice([-1, 1]), 1)
    )
    return np.column_stack([linear, center - linear @ (np.divide(size, 2) - 0.5)])


def sample_zoom(rng: Generator) -> float:
    """Return a zoom around 1.22, at which a window with two thirds of the input area has the scale of inference."""
    return rng.uniform(1.0, 1.55)


def warp_image(image: Array, mapping: Array, size: Size, *, pad: bool = False) -> Array:
    """Return the window `mapping` of `image`. The border is reflected or, with `pad`, replicated."""
    border = cv2.BORDER_REPLICATE if pad else cv2.BORDER_REFLECT
    return cv2.warpAffine(image, mapping, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)


def crop_sample(
    sample: TrainingSample, size: Size, rng: Generator, *, zoom: float, rotation_deg: float = 0.0, pad: bool = False
) -> TrainingSample:
    """Return a random window of the image and target of `sample`. See `sample_affine_transform`."""
    mapping = sample_affine_transform(
        get_image_size(sample.rgb), size, rng, zoom=zoom, rotation_deg=rotation_deg, pad=pad
    )
    return replace(
        sample,
        rgb=warp_image(sample.rgb, mapping, size, pad=pad),
        target=warp_image(sample.target, mapping, size, pad=pad),
    )


def _create_saturation_matrix(saturation: float) -> Array:
    """Return the colour matrix that multiplies saturation and preserves luma."""
    return np.asarray(saturation * np.eye(3) + (1 - saturation) * LUMINANCE_WEIGHTS)


def jitter_colors(rgb: RGB, rng: Generator, strength: float) -> RGB:
    """Return the image with another white balance, saturation, exposure and tone curve."""
    mixing = _create_saturation_matrix(np.exp(rng.normal(-0.06, 0.2) * strength))
    gains = np.exp(strength * (rng.normal(0, 0.03, 3) + rng.normal(-0.03, 0.14)))
    levels = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.16) * strength)
    haze = max(0.0, rng.normal(0, 0.05)) * strength
    table = np.clip(255 * (haze + (1 - haze) * levels), 0, 255).astype(np.uint8)
    return cv2.LUT(cv2.transform(rgb, mixing * gains[:, None]), table)


def desaturate_to_sky_colors(rgb: RGB, rng: Generator) -> RGB:
    """Return the image in the pale greys and blues of a dull sky."""
    gains = (
        sample_color(rng, ((104, 100, 96), (88, 98, 110)))
        / 100
        * rng.uniform(85, 175)
        / (np.array(cv2.mean(rgb)[:3]) + 1)
    )
    return cv2.transform(rgb, _create_saturation_matrix(rng.uniform(0.2, 1)) * gains)


def quantize_to_palette(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` with the dither or banding of a GIF or an 8-bit PNG."""
    image = Image.fromarray(rgb)
    if rng.random() < 0.25:
        return np.array(image.convert("P").convert("RGB"))
    return np.array(image.quantize(int(rng.choice([64, 256, 256, 256])), Image.Quantize.FASTOCTREE).convert("RGB"))


@cache
def _get_noise_tile() -> Array:
    return np.random.default_rng(0).normal(0, 16, (1024, 1024, 3)).astype(np.int16)


def sample_sensor_noise(size: Size, rng: Generator) -> Array:
    """Return int16 Gaussian noise (rows, columns, 3) with a standard deviation of 16, from a cached tile."""
    top, left = rng.integers(512, size=2)
    window = _get_noise_tile()[top : top + size[1], left : left + size[0]]
    return cv2.copyMakeBorder(window, 0, size[1] - window.shape[0], 0, size[0] - window.shape[1], cv2.BORDER_WRAP)


def _add_chroma_noise(rgb: RGB, rng: Generator, strength: float) -> RGB:
    """Return `rgb` with the chroma noise and row noise of a sensor at high gain."""
    width, height = size = get_image_size(rgb)
    grain_px = rng.uniform(1.2, 4)
    noise = resize_image(sample_sensor_noise((int(width / grain_px) + 1, int(height / grain_px) + 1), rng), size)
    stripes = (rng.normal(0, rng.choice([0, 14]), (height, 1, 3))).astype(np.int16)
    return cv2.addWeighted(rgb, 1, noise + stripes, strength, 0, dtype=cv2.CV_8U)


def degrade_sample(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return `sample` with random vignetting, blur, sharpening, noise and JPEG compression."""
    rgb = sample.rgb
    size = get_image_size(rgb)
    is_night = sample.light == "night"
    if rng.random() < 0.2:
        falloff = 1 - rng.uniform(0.05, 0.25) * np.add.outer(*[np.linspace(-1, 1, 16) ** 2] * 2)
        rgb = cv2.multiply(
            rgb, cv2.cvtColor(resize_image((falloff * 255).astype(np.uint8), size), cv2.COLOR_GRAY2RGB), scale=1 / 255
        )
    if rng.random() < 0.15:
        shrink = rng.choice([1.5, 2.0, 2.0, 4.0])
        rgb = resize_image(resize_image(rgb, (max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink)))), size)
    elif rng.random() < 0.25:
        rgb = cv2.addWeighted(rgb, 1.7, cv2.GaussianBlur(rgb, (3, 3), 0), -0.7, 0)
    if rng.random() < (0.6 if is_night else 0.25):
        noise = sample_sensor_noise(size, rng)
        rgb = cv2.addWeighted(rgb, 1, noise, rng.uniform(0.03, 0.35 if is_night else 0.22), 0, dtype=cv2.CV_8U)
    if rng.random() < (0.4 if is_night else 0.05):
        rgb = _add_chroma_noise(rgb, rng, rng.uniform(0.05, 0.4 if is_night else 0.2))
    if is_night and rng.random() < 0.4:  # automatic white balance fails at night
        rgb = cv2.transform(rgb, np.diag(np.exp(rng.normal((0, -0.15, 0), 0.3))))
    if rng.random() < 0.25:
        rgb = apply_jpeg_compression(rgb, int(rng.integers(35, 90)))
    return replace(sample, rgb=rgb)


def add_camera_overlays(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return `sample`, with probability 0.22 with a caption, a watermark, a banner, letterbox bars or a housing."""
    if rng.random() > 0.22:
        return sample
    rgb, target = sample.rgb.copy(), sample.target.copy()
    width, height = get_image_size(rgb)
    occluded: Array = np.zeros((height, width), np.uint8)
    kind = rng.choice(["caption", "watermark", "banner", "bars", "housing"], p=[0.33, 0.2, 0.21, 0.13, 0.13])
    level = int(rng.integers(12))
    baseline = int(rng.choice([int(rng.integers(7, 16)), height - 3]))
    if kind == "banner":
        occluded[slice(0, baseline + 3) if baseline < height / 2 else slice(baseline - 9, None)] = 1
        level = int(rng.choice([level, level, int(rng.integers(256))]))
    elif kind == "bars":
        bars = occluded if rng.random() < 0.5 else occluded.T
        thickness = int(rng.uniform(0.02, 0.16) * len(bars)) + 1
        bars[:thickness] = bars[-thickness:] = 1
    elif kind == "housing":
        center = int(width * rng.uniform(0.4, 0.6)), int(height * rng.uniform(0.45, 0.7))
        occluded = 1 - cv2.circle(occluded, center, int(np.hypot(width, height) * rng.uniform(0.42, 0.55)), 1, -1)
    rgb[occluded > 0], target[occluded > 0] = level, GROUND
    if kind in ("caption", "banner"):
        _draw_text(
            rgb, rng, (int(rng.integers(width // 2)), baseline), int(rng.integers(8, 40)), rng.uniform(0.22, 0.42)
        )
    for _ in range(rng.integers(1, 5) if kind == "watermark" else 0):
        location = int(rng.integers(width * 7 // 8)), int(rng.integers(height))
        _draw_text(rgb, rng, location, int(rng.integers(1, 9)), rng.uniform(0.4, 1.1))
    return replace(sample, rgb=rgb, target=target)


def _draw_text(rgb: RGB, rng: Generator, location: tuple[int, int], character_count: int, scale: float) -> None:
    text = "".join(rng.choice(list("0123456789012345:-/  CAMNortheswl"), character_count))
    color = [(255, 255, 255), (255, 255, 255), (0, 0, 0), (255, 230, 0), (230, 30, 30)][rng.integers(5)]
    cv2.putText(rgb, text, location, cv2.FONT_HERSHEY_SIMPLEX, scale, color, 1, cv2.LINE_AA)


def add_status_text(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` with the blocks of status text that all-sky software draws in its corners."""
    rgb = rgb.copy()
    width, height = get_image_size(rgb)
    for _ in range(rng.integers(1, 4)):
        left, top = int(rng.choice([3, 0.8 * width])), int(rng.choice([10, 10, 0.8 * height]))
        scale = rng.uniform(0.2, 0.36)
        for line_index in range(rng.integers(1, 9)):
            _draw_text(rgb, rng, (left, top + round(line_index * 32 * scale)), int(rng.integers(5, 20)), scale)
    return rgb


def apply_jpeg_compression(rgb: RGB, quality: int) -> RGB:
    """Return `rgb` after JPEG encoding at `quality` (0 to 100) and decoding."""
    encoded = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def augment_camera(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return `sample` with full colour jitter, overlays and degradation."""
    return degrade_sample(add_camera_overlays(replace(sample, rgb=jitter_colors(sample.rgb, rng, 1.0)), rng), rng)


def augment_camera_randomly(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Apply `augment_camera` with probability 0.4, and else only a weak colour jitter."""
    if rng.random() < 0.4:
        return augment_camera(sample, rng)
    return replace(sample, rgb=jitter_colors(sample.rgb, rng, 0.25))


def create_pixel_grid(size: Size) -> tuple[Array, Array]:
    """Return the float32 x and y coordinates of the pixels of an image of `size`."""
    x, y = np.meshgrid(np.arange(size[0], dtype=np.float32), np.arange(size[1], dtype=np.float32))
    return x, y
