"""Skies with cloud labels, as backgrounds for composites."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.targets import create_sky_target
from skygauge.augmentation.transforms import crop_sample
from skygauge.core.arrays import Size, get_image_size
from skygauge.datasets.render import convert_to_uint8
from skygauge.datasets.render_sky import (
    add_clouds,
    blend_images,
    generate_fractal_noise,
    render_clear_sky,
    render_cloud_colors,
    sample_color,
)
from skygauge.media.resize import resize_image

NIGHT_WEIGHT = 0.4  # the weight of cloud labels in synthetic nights, which are often ambiguous


def _sample_real_sky(
    pool: SamplePool, purpose: str, size: Size, horizon: float | None, rng: Generator
) -> TrainingSample:
    """Return the open sky of a real row, filling the frame down to the horizon."""
    source = pool.pick(purpose, rng)
    band = TrainingSample(source.rgb[: source.sky_row_count], source.target[: source.sky_row_count], source.light)
    row_count = size[1] if horizon is None else int(np.clip(horizon * size[1] + 2, 16, size[1]))
    band = crop_sample(band, (size[0], row_count), rng, zoom=rng.uniform(0.8, 1.1))
    rgb, target = (
        cv2.copyMakeBorder(part, 0, size[1] - row_count, 0, 0, cv2.BORDER_REFLECT) for part in (band.rgb, band.target)
    )
    return TrainingSample(rgb, target, source.light)


def sample_sky(pool: SamplePool, size: Size, horizon: float | None, light: str, rng: Generator) -> TrainingSample:
    """Return a real sky, a rendered one, or rendered clouds on a real clear sky.

    `horizon` is a fraction of the height, or None for a view of the zenith.
    """
    low_purpose = "low dusk" if light == "twilight" else "low sky"
    if horizon is not None and light != "night" and pool.has(low_purpose) and rng.random() < 0.4:
        return _sample_real_sky(pool, low_purpose, size, horizon, rng)
    if pool.has("sky") and rng.random() < 0.25:
        sky = _sample_real_sky(pool, "sky", size, horizon, rng)
        if light != "night":
            return sky
        if sky.light == "night":
            return replace(sky, rgb=convert_to_uint8(sky.rgb * np.float32(rng.uniform(0.3, 1))))
        # Over a town, clouds are brighter than the clear sky; the red channel of a day image has that contrast.
        tint = sample_color(rng, ((16, 17, 22), (48, 32, 24))) / 100 * rng.uniform(0.3, 1.2)
        return TrainingSample(convert_to_uint8(sky.rgb[..., :1] * tint), sky.target, "night")
    clear = render_clear_sky(size, rng, light, horizon=horizon)
    texture = None
    if light != "night" and pool.has("clear") and rng.random() < 0.4:
        real = _sample_real_sky(pool, "clear", size, horizon, rng)
        if real.light != "night":
            clear, light = real.rgb.astype(np.float32), real.light or light
    if light == "day" and pool.has("overcast") and rng.random() < 0.4:
        texture = _sample_real_sky(pool, "overcast", size, horizon, rng).rgb.astype(np.float32)
        texture *= np.float32(rng.uniform(130, 235) / max(1.0, float(texture[::8, ::8].mean())))
    cover = float(
        rng.choice([0.0, 1.0, rng.uniform(0.03, 0.97)], p=[0.42, 0.28, 0.3] if light == "night" else [0.3, 0.08, 0.62])
    )
    rgb, cloud = add_clouds(clear, rng, light, cover, horizon=horizon, texture=texture)
    return TrainingSample(
        convert_to_uint8(rgb), create_sky_target(cloud, NIGHT_WEIGHT if light == "night" else 1), light
    )


def add_cloud_bank(sky: TrainingSample, horizon: float, rng: Generator) -> TrainingSample:
    """Return `sky` with a low cloud bank, which differs from hills only by its outline."""
    size = get_image_size(sky.rgb)
    thickness = rng.uniform(0.06, 0.3) * horizon
    rows = np.linspace(0, 1, size[1], dtype=np.float32)[:, None]
    center_row = horizon - thickness * rng.choice([0.0, rng.uniform(0.6, 1.6)])  # on the skyline, or with a gap below
    noise = generate_fractal_noise(size, rng, horizon=horizon, zoom=rng.uniform(1.5, 5)) * rng.uniform(0.3, 0.8)
    density = (1 - np.abs(rows - center_row) / thickness + noise - noise.mean()).astype(np.float32)
    if sky.light == "day" and rng.random() < 0.6:
        colors = render_cloud_colors(size, rng, "day", horizon=horizon, thickness=np.clip(2 * density, 0, 2))
        colors = colors * sample_color(rng, ((96, 98, 104), (106, 96, 92))) / 100
    else:  # backlit
        shade = (
            rng.uniform(0.3, 0.8)
            + 0.04 * generate_fractal_noise(size, rng, horizon=horizon)
            - 0.1 * np.clip(density, 0, 1)
        )
        colors = resize_image(resize_image(sky.rgb, (2, 2)), size) * shade[..., None]
    alpha = np.clip(density / np.float32(rng.uniform(0.08, 0.5)), 0, 1)
    rgb = convert_to_uint8(blend_images(sky.rgb.astype(np.float32), colors.astype(np.float32), alpha))
    return replace(
        sky, rgb=rgb, target=blend_images(sky.target, np.full_like(sky.target, 255), np.minimum(3 * alpha, 1))
    )
