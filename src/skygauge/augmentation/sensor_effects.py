"""Effects of sensors and file formats that leave the labels valid: monochrome, colour casts, hot pixels, dither."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from skygauge.augmentation.lens_obstructions import add_droplets
from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.targets import SKY
from skygauge.augmentation.transforms import apply_jpeg_compression
from skygauge.core.arrays import RGB, get_image_size
from skygauge.media.resize import resize_image


def apply_sensor_effects(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return `sample` with a random selection of this module's effects."""
    if rng.random() < 0.025:
        droplets = add_droplets(sample.rgb, rng, count=int(rng.integers(1, 14)), max_radius=rng.uniform(0.015, 0.06))
        sample = replace(sample, rgb=droplets)
    sample = _change_color_response(sample, rng)
    rgb = sample.rgb
    is_night = sample.light == "night"
    if is_night and rng.random() < 0.2:  # underexposure, down to a mean level of 14
        rgb = cv2.convertScaleAbs(rgb, alpha=max(rng.uniform(0.25, 1), min(1, 14 / (rgb[::4, ::4].mean() + 1))))
    if rng.random() < (0.3 if is_night else 0.02):
        rgb = add_hot_pixels(rgb, rng)
    choice = rng.random()
    if choice < 0.025:  # an enlarged thumbnail
        width, height = get_image_size(rgb)
        rgb = resize_image(apply_jpeg_compression(resize_image(rgb, (width // 3, height // 3)), 80), (width, height))
    elif choice < 0.06:
        rgb = apply_dither(rgb, rng)
    return replace(sample, rgb=rgb)


def _change_color_response(sample: TrainingSample, rng: Generator) -> TrainingSample:
    is_night = sample.light == "night"
    has_ground = sample.target[::8, ::8, SKY].mean() < 230  # shadows and white objects disambiguate the sky's colour
    choice = rng.random()
    if choice < (0.24 if is_night else 0.24 if has_ground else 0.06):
        rgb = convert_to_monochrome(sample.rgb, rng)
        is_stretched = rng.random() < (0.5 if is_night else 0.15 if has_ground else 0)
        return replace(sample, rgb=_stretch_levels(rgb, rng) if is_stretched else rgb)
    if choice > 0.96:
        return replace(sample, rgb=apply_infrared_cast(sample.rgb, rng))
    if choice > 0.94:
        return apply_white_balance_error(sample, rng)
    if choice > (0.84 if sample.light == "twilight" else 0.925) and has_ground:  # the blue cast of dusk
        gains = np.exp(rng.uniform(0.1, 0.42) * np.array([-1, -0.25, 0.45])) * rng.uniform(0.5, 1)
        light = "" if sample.light == "day" else sample.light
        return replace(sample, rgb=cv2.transform(sample.rgb, np.diag(gains)), light=light)
    return sample


def convert_to_monochrome(rgb: RGB, rng: Generator) -> RGB:
    """Return three equal channels: the BT.601 luma, or the output of a random spectral response."""
    weights = np.array([0.299, 0.587, 0.114]) if rng.random() < 0.6 else rng.dirichlet((2, 2, 1.2))
    return cv2.cvtColor(cv2.transform(rgb, weights[None]), cv2.COLOR_GRAY2RGB)


def _stretch_levels(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` with a percentile stretch and a gamma, as FITS viewers apply."""
    low, high = np.percentile(rgb[::4, ::4], (1, 99.3))
    levels = np.clip((np.arange(256) - low) / max(high - low, 16), 0, 1) ** rng.uniform(0.55, 1.1)
    return cv2.LUT(rgb, (255 * levels).astype(np.uint8))


def apply_infrared_cast(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` with the pink cast and low saturation of a sensor without an infrared filter."""
    infrared_fraction = rng.uniform(0, 0.55)
    mixing = (1 - infrared_fraction) * np.eye(3) + infrared_fraction * np.array([0.5, 0.3, 0.2])
    gains = rng.uniform((1.05, 0.72, 0.85), (1.45, 0.98, 1.15))
    offsets = rng.uniform(0, 25) * np.array([1, 0.2, 0.6])
    return cv2.transform(rgb, np.column_stack([mixing * gains[:, None], offsets]))


def apply_white_balance_error(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return `sample` with channel crosstalk and a wrong white balance, which is larger unless by day."""
    crosstalk = rng.uniform(0, 0.45)
    mixing = (1 - crosstalk) * np.eye(3) + crosstalk * np.array([0.6, 0.3, 0.1])
    gains = np.exp(rng.normal((0.08, -0.08, 0.0), 0.12 if sample.light == "day" else 0.25))
    return replace(sample, rgb=cv2.transform(sample.rgb, mixing * gains[:, None]))


def add_hot_pixels(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` with 20 to 665 hot pixels. Unlike stars, they also lie on the ground and the rim."""
    count = int(np.exp(rng.uniform(3, 6.5)))
    rows, columns = (rng.integers(side, size=count) for side in rgb.shape[:2])
    levels = rng.uniform(rng.choice([0.2, 0.8]), 1, (count, 1)) * rng.uniform(30, 255)
    layer = np.zeros_like(rgb)
    layer[rows, columns] = levels * (np.eye(3)[rng.integers(3, size=count)] if rng.random() < 0.35 else np.ones(3))
    if rng.random() < 0.4:  # demosaicing spreads them
        layer = cv2.convertScaleAbs(cv2.GaussianBlur(layer, (3, 3), rng.uniform(0.4, 0.8)), alpha=1.5)
    return cv2.add(rgb, layer)


def apply_dither(rgb: RGB, rng: Generator) -> RGB:
    """Return `rgb` with Floyd-Steinberg dither on the web palette or an adaptive one, at up to 1.7 times its size."""
    width, height = get_image_size(rgb)
    scale = rng.choice([1, rng.uniform(1, 1.7)])
    image = Image.fromarray(resize_image(rgb, (round(width * scale), round(height * scale))))
    if rng.random() < 0.6:
        image = image.convert("P")
    else:
        image = image.quantize(palette=image.reduce(4).quantize(int(rng.choice([16, 32, 64, 256]))))
    return resize_image(np.array(image.convert("RGB")), (width, height))
