"""Augmented real scenes, and composites of real skies and grounds.

Cloud masks exist mostly for sky patches and fisheyes, while ordinary scenes have only sky masks and are rarely at
night. Composites give ordinary scenes with cloud masks, in all lights.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation import relighting
from skygauge.augmentation.backgrounds import add_cloud_bank, sample_sky
from skygauge.augmentation.foregrounds import (
    add_distant_hills,
    add_flat_ground,
    add_towers,
    composite_sky,
    estimate_horizon,
    sample_foreground,
)
from skygauge.augmentation.optical_effects import add_horizon_haze, add_streaks, add_sun_glare
from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.targets import GROUND, SKY, SKY_WEIGHT, create_sky_target
from skygauge.augmentation.thin_occluders import add_thin_occluders
from skygauge.augmentation.transforms import (
    augment_camera,
    augment_camera_randomly,
    create_pixel_grid,
    crop_sample,
    degrade_sample,
    desaturate_to_sky_colors,
    jitter_colors,
    quantize_to_palette,
    sample_zoom,
)
from skygauge.camera.cie import TYPES
from skygauge.camera.lens import Equirectangular, Fisheye
from skygauge.core.arrays import Size
from skygauge.datasets.render import convert_to_uint8, render_dome, render_ground
from skygauge.datasets.render_sky import blend_images, generate_fractal_noise, sample_color
from skygauge.media.color import apply_tone_mapping, compute_exposure
from skygauge.media.resize import resize_image

type Sampler = Callable[[SamplePool, Size, Generator], TrainingSample]
type Mixture = list[tuple[float, Sampler, str]]  # a weight, a sampler, and the purpose whose rows it needs
PALETTED_FRACTION = 0.1


def choose_sampler(mixture: Mixture, pool: SamplePool, rng: Generator) -> Sampler:
    """Return a random sampler of `mixture`, among those for which `pool` has rows."""
    weights = np.array([weight if pool.has(purpose) else 0.0 for weight, _, purpose in mixture])
    return mixture[rng.choice(len(mixture), p=weights / weights.sum())][1]


def compose_sample(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return an augmented real scene or a composite, of `size` (width, height)."""
    sampler = choose_sampler(_MIXTURE, pool, rng)
    if rng.random() > PALETTED_FRACTION:
        return sampler(pool, size, rng)
    scale = rng.uniform(1, 1.4)  # a file is larger than the network's input, and downsampling softens its banding
    sample = sampler(pool, (round(scale * size[0]), round(scale * size[1])), rng)
    return replace(
        sample, rgb=resize_image(quantize_to_palette(sample.rgb, rng), size), target=resize_image(sample.target, size)
    )


def sample_real_frame(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return a real row with a slight crop and a weak colour jitter."""
    sample = crop_sample(pool.pick("all", rng), size, rng, zoom=rng.uniform(1, 1.15))
    return replace(sample, rgb=jitter_colors(sample.rgb, rng, 0.3))


def _add_occlusions(sample: TrainingSample, rng: Generator) -> TrainingSample:
    if rng.random() < 0.15:
        sample = add_horizon_haze(sample, estimate_horizon(sample), rng)
    if rng.random() < 0.16:
        sample = add_thin_occluders(sample, rng)
    if rng.random() < 0.08:
        return add_streaks(sample, rng)
    return add_sun_glare(sample, rng) if rng.random() < 0.07 else sample


def _sample_scene(pool: SamplePool, size: Size, rng: Generator, purpose: str = "scene") -> TrainingSample:
    rotation_deg = float(rng.choice([0.0, rng.normal(0, 5), rng.uniform(-100, 100)], p=[0.65, 0.32, 0.03]))
    sample = crop_sample(pool.pick(purpose, rng), size, rng, zoom=sample_zoom(rng), rotation_deg=rotation_deg)
    if rng.random() < 0.05:
        rgb, sky = sample.rgb.astype(np.float32), sample.target[..., SKY] / np.float32(255)
        airlight = np.broadcast_to(
            np.array(cv2.mean(rgb, (sky > 0.5).astype(np.uint8))[:3], np.float32), rgb.shape
        ).copy()
        sample = replace(
            sample, rgb=convert_to_uint8(blend_images(relighting.add_haze(rgb, airlight, sky, rng), rgb, sky))
        )
    sample = _add_occlusions(sample, rng)
    if rng.random() < 0.08:
        sample = add_flat_ground(sample, rng)
    return augment_camera(sample, rng) if rng.random() < 0.7 else sample


def _sample_sky_patch(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    return augment_camera_randomly(
        crop_sample(
            pool.pick("patch", rng), size, rng, zoom=rng.uniform(1, 1.3), rotation_deg=90 * int(rng.integers(4))
        ),
        rng,
    )


def _sample_fisheye(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    rotation_deg = float(rng.choice([rng.normal(0, 5), rng.uniform(0, 360)]))
    return augment_camera_randomly(
        crop_sample(
            pool.pick("fisheye", rng), size, rng, zoom=rng.uniform(0.95, 1.4), rotation_deg=rotation_deg, pad=True
        ),
        rng,
    )


def _sample_skyless_scene(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    if pool.has("indoors") and rng.random() < 0.7:
        sample = pool.pick("indoors", rng)
    else:
        scene = pool.pick("ground", rng)
        sample = TrainingSample(
            scene.rgb[scene.first_ground_row :], scene.target[scene.first_ground_row :], scene.light
        )
    sample = crop_sample(
        sample, size, rng, zoom=rng.uniform(1, 1.8), rotation_deg=float(rng.choice([0, 0, 0, 0, 90, 180]))
    )
    if rng.random() < 0.3:  # indoor surfaces have any hue
        sample = replace(sample, rgb=np.ascontiguousarray(sample.rgb[..., rng.permutation(3)]), light="")
    return augment_camera(add_thin_occluders(sample, rng) if rng.random() < 0.1 else sample, rng)


def _sample_pale_room(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return a room, or still water, in the pale colours of a sky. Most rooms are photographed in warm light."""
    sample = crop_sample(pool.pick("walls", rng), size, rng, zoom=rng.uniform(1, 1.7), rotation_deg=rng.normal(0, 3))
    return augment_camera_randomly(replace(sample, rgb=desaturate_to_sky_colors(sample.rgb, rng), light=""), rng)


def _sample_pale_overcast(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return an overcast scene in the colours of `_sample_pale_room`, so that colour alone does not imply a room."""
    sample = crop_sample(pool.pick("overcast frame", rng), size, rng, zoom=sample_zoom(rng))
    sample = add_streaks(sample, rng) if rng.random() < 0.5 else sample
    return augment_camera_randomly(replace(sample, rgb=desaturate_to_sky_colors(sample.rgb, rng), light=""), rng)


def _compose_sky_and_ground(pool: SamplePool, size: Size, rng: Generator, light: str) -> TrainingSample:
    scene, sky_fraction, ground = sample_foreground(pool, size, rng)
    sky = sample_sky(pool, size, horizon := estimate_horizon(scene), light, rng)
    if sky.light != "night" and rng.random() < 0.22:
        sky = add_cloud_bank(sky, horizon, rng)
    if horizon < 0.92 and rng.random() < (0.4 if sky.light == "night" else 0.2):
        sky = add_distant_hills(sky, horizon, rng)
    if rng.random() < 0.35:
        sky_fraction, ground = add_towers(scene, sky_fraction, ground, rng)
    sample = _add_occlusions(composite_sky(scene, sky_fraction, ground, sky, rng), rng)
    return augment_camera(add_flat_ground(sample, rng) if rng.random() < 0.28 else sample, rng)


def _sample_light(rng: Generator) -> str:
    return str(rng.choice(["day", "twilight", "night"], p=[0.65, 0.12, 0.23]))


def _render_scene(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    horizon = rng.uniform(0.4, 0.92)
    sky = sample_sky(pool, size, horizon, _sample_light(rng), rng)
    if rng.random() < 0.3:
        return augment_camera(sky, rng)
    ground, is_ground = render_ground(size, rng, sky.light or "day", horizon)
    rgb, target = sky.rgb.copy(), sky.target.copy()
    rgb[is_ground], target[is_ground] = convert_to_uint8(ground)[is_ground], GROUND
    return augment_camera_randomly(TrainingSample(rgb, target, sky.light), rng)


def compose_synthetic_fisheye(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return a sky inside a dark rim, with a real skyline warped around it."""
    scene, sky_fraction, ground = sample_foreground(pool, size, rng)
    x, y = create_pixel_grid(size)
    radius, angle = cv2.cartToPolar(x - size[0] / 2, y - size[1] / 2)
    radius = np.asarray(radius / (min(size) * rng.uniform(0.42, 0.64)))
    columns = angle * np.float32(size[0] * rng.integers(1, 3) / np.pi)
    rows = np.float32(estimate_horizon(scene) * size[1]) + (radius - np.float32(rng.uniform(0.85, 1.1))) * np.float32(
        size[1] * rng.uniform(1.2, 3)
    )
    target, sky_fraction, ground = (
        cv2.remap(plane, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for plane in (scene.target, sky_fraction, ground)
    )
    is_overhead = (rows < 0) | (radius < 0.4)
    target[is_overhead], sky_fraction[is_overhead] = (255, 255, 0, 0), 1
    sky = sample_sky(pool, size, None, _sample_light(rng), rng)
    sample = composite_sky(TrainingSample(scene.rgb, target, scene.light), sky_fraction, ground, sky, rng)
    sample.rgb[radius > 1], sample.target[radius > 1] = rng.choice([0, 0, int(rng.integers(30))]), GROUND
    if rng.random() < 0.5:  # the lens's barrel, or its dome, reflects the sky
        barrel = (radius > 1) & (radius < rng.uniform(1.03, 1.15))
        reflection = rng.uniform(0.1, 0.6) * (1 + 0.5 * np.cos(angle[barrel] + rng.uniform(0, 7)))
        sample.rgb[barrel] = convert_to_uint8(
            reflection[:, None] * sample_color(rng, ((90, 90, 95), (110, 95, 75))) / 100 * sky.rgb.mean()
        )
    return augment_camera(sample, rng)


def _render_cie_dome(_pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return a CIE sky with no ground, grey or coloured, exposed as an HDR file would be."""
    sky_type = int(rng.choice(TYPES))
    fisheye = rng.random() < 0.5
    render_size = (128, 128) if fisheye else (128, int(rng.choice([64, 64, 32])))
    luminance = render_dome(
        sky_type, Fisheye() if fisheye else Equirectangular(), render_size, (rng.uniform(0, 360), rng.uniform(5, 75))
    )
    blueness = rng.choice([0.0, rng.uniform(0.4, 1.0)])
    linear = luminance[..., None] * (1 + blueness * np.array([-0.5, -0.05, 0.7], np.float32))
    target = create_sky_target(np.full(luminance.shape, float(blueness == 0)))
    if (blueness == 0) == (sky_type > 5):  # a grey clear sky or a blue overcast is sky, with no cloud label
        target[..., 2:] = 0
    target[luminance == 0] = GROUND
    sample = TrainingSample(apply_tone_mapping(linear, compute_exposure(linear)), target, "day")
    sample = crop_sample(sample, size, rng, zoom=rng.uniform(0.9, 1.25), pad=True)
    return degrade_sample(sample, rng)


def blend_frames(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return a partly cloudy frame, blended from a clear and an overcast one.

    Frames with only a condition label would otherwise train the network to predict a cover of 0 or 1.
    """
    clear, overcast = (pool.pick(f"{purpose} frame", rng) for purpose in ("clear", "overcast"))
    rgb, target, other_rgb, other_target = (
        resize_image(plane, size) for plane in (clear.rgb, clear.target, overcast.rgb, overcast.target)
    )
    horizon = estimate_horizon(TrainingSample(rgb, target))
    density = generate_fractal_noise(size, rng, horizon=horizon if horizon < 0.9 else None) + np.float32(
        rng.normal(0, 0.7)
    )
    shared_sky = np.minimum(target[..., SKY], other_target[..., SKY_WEIGHT] & other_target[..., SKY]) / np.float32(255)
    alpha = np.clip(0.5 + density / np.float32(rng.uniform(0.2, 0.8)), 0, 1) * shared_sky
    return TrainingSample(
        blend_images(rgb, other_rgb, alpha), blend_images(target, other_target, np.minimum(2 * alpha, 1))
    )


def _sample_rotated_scene(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    """Return a scene rotated by 90 degrees, as from a phone with a wrong orientation tag."""
    sample = _sample_scene(pool, size[::-1], rng)
    quarter_turns = rng.choice([1, -1])
    return replace(
        sample, rgb=np.rot90(sample.rgb, quarter_turns).copy(), target=np.rot90(sample.target, quarter_turns).copy()
    )


_MIXTURE: Mixture = [
    (0.215, _sample_scene, "scene"),
    (0.09, partial(_sample_scene, purpose="little sky"), "little sky"),
    (0.14, _sample_sky_patch, "patch"),
    (0.16, _sample_fisheye, "fisheye"),
    (0.045, _sample_skyless_scene, "ground"),
    (0.03, _sample_pale_room, "walls"),
    (0.04, _sample_pale_overcast, "overcast frame"),
    (0.11, partial(_compose_sky_and_ground, light="day"), "skyline"),
    (0.045, partial(_compose_sky_and_ground, light="twilight"), "skyline"),
    (0.095, partial(_compose_sky_and_ground, light="night"), "skyline"),
    (0.03, compose_synthetic_fisheye, "skyline"),
    (0.01, _render_scene, "all"),
    (0.01, _render_cie_dome, "all"),
    (0.01, _sample_rotated_scene, "scene"),
]
