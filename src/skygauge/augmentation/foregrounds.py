"""Real ground composited over another sky, and synthetic towers, hills, lakes and paving with exact masks."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation import relighting
from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.targets import GROUND, SKY, SKY_WEIGHT
from skygauge.augmentation.transforms import create_pixel_grid, sample_affine_transform, sample_zoom, warp_image
from skygauge.core.arrays import Array, FloatMap, Size, get_image_size
from skygauge.datasets.render import convert_to_uint8, sample_ridge_profile
from skygauge.datasets.render_sky import blend_images, generate_fractal_noise, sample_color
from skygauge.media.resize import resize_image


def sample_foreground(pool: SamplePool, size: Size, rng: Generator) -> tuple[TrainingSample, FloatMap, Array]:
    """Return a window of a real scene, its sky alpha, and its foreground colour with the original sky unmixed."""
    source = pool.pick("skyline", rng)
    matte, background = source.matte
    source_size = get_image_size(source.rgb)
    mapping = sample_affine_transform(source_size, size, rng, zoom=sample_zoom(rng))
    if rng.random() < 0.35:  # webcams' skylines are distant, so low and small
        mapping[:, :2] *= (reduction := rng.uniform(1.2, 2.2))
        mapping[1, 2] -= rng.uniform(0.9, 1.0) * (reduction - 1) / reduction * mapping[1, 1] * size[1]
    rgb, target, alpha, original_sky = (
        warp_image(plane, mapping, size)
        for plane in (source.rgb, source.target, matte, resize_image(background, source_size))
    )
    padded_row_count = int(
        np.clip(-mapping[1, 2] / mapping[1, 1], 0, size[1] - 1)
    )  # rows above the source's top are open sky
    alpha[:padded_row_count], target[:padded_row_count] = 255, (255, 255, 0, 0)
    sky = alpha / np.float32(255)
    fraction = cv2.cvtColor(np.minimum(sky, 0.85), cv2.COLOR_GRAY2RGB)
    ground = np.clip((rgb - original_sky * fraction) / (1 - fraction), 0, 255)
    return TrainingSample(rgb, target, source.light), sky, ground


def composite_sky(
    scene: TrainingSample, sky_fraction: FloatMap, ground: Array, sky: TrainingSample, rng: Generator
) -> TrainingSample:
    """Return `ground` composited over `sky` with the alpha `sky_fraction`, and relit for the light of `sky`."""
    background = sky.rgb.astype(np.float32)
    is_dark = sky.light in ("twilight", "night")
    if is_dark and scene.light != sky.light:
        ground = relighting.darken_ground(ground, sky_fraction, rng, sky.light)
    if rng.random() < (0.5 if is_dark else 0.2):
        ground = relighting.add_haze(ground, background, sky_fraction, rng)
    rgb = blend_images(ground, background, sky_fraction)
    if is_dark and rng.random() < (0.9 if sky.light == "night" else 0.45):
        rgb = relighting.add_lamps(rgb, sky_fraction, rng)
    if sky.light == "night" and rng.random() < 0.6:  # automatic gain
        rgb *= np.float32(np.clip(rng.uniform(25, 70) / (np.minimum(rgb[::4, ::4], 255).mean() + 1), 1, 4))
    if sky.light == "night" and rng.random() < 0.45:  # glare and raised blacks make unlit ground look like the sky
        glare = rng.uniform(8, 36) * np.exp(rng.normal(0, 0.25, 3))
        rgb = cv2.transform(rgb, np.column_stack([np.eye(3) * rng.uniform(0.5, 1), glare]))
    # The target follows the compositing alpha, which is exact even if the scene's mask is coarse.
    target = blend_images(np.full_like(sky.target, GROUND), sky.target, np.clip(2 * sky_fraction - 0.5, 0, 1))
    target[scene.target[..., SKY_WEIGHT] < 128] = 0
    light = sky.light if is_dark or scene.light != "twilight" else ""
    return TrainingSample(convert_to_uint8(rgb), target, light)


def estimate_horizon(scene: TrainingSample) -> float:
    """Return the lowest row with sky, as a fraction of the height."""
    sky_rows = np.flatnonzero(scene.target[:, ::4, SKY].mean(axis=1) > 12)
    return float(sky_rows[-1] + 1) / len(scene.target) if sky_rows.size else 0.3


def add_towers(scene: TrainingSample, sky_fraction: FloatMap, ground: Array, rng: Generator) -> tuple[FloatMap, Array]:
    """Return the sky alpha and the foreground with buildings, spires and masts added behind the skyline."""
    width, height = size = get_image_size(ground)
    base = estimate_horizon(scene) * height
    tower_mask = np.zeros((height, width), np.uint8)
    # Their walls are the scene's own nearest ground, or plain with rows of windows.
    walls = resize_image(scene.rgb[-max(8, height // 4) :], size).astype(np.float32)
    for _ in range(rng.integers(1, 8)):
        center_x, top = rng.uniform(0, width), base * rng.uniform(0.15, 0.85)
        half_width = max(0.5, width * np.exp(rng.uniform(np.log(0.002), np.log(0.06))))
        shoulder, tip = (
            top + rng.choice([0, rng.uniform(1, 5)]) * half_width,
            half_width * rng.choice([0.05, rng.random()]),
        )
        side = np.array([(tip, top), (half_width, shoulder), (half_width, height)])
        outline = np.concatenate([side, side[::-1] * (-1, 1)]) + np.array([center_x, 0])
        cv2.fillPoly(tower_mask, [np.round(outline * 16).astype(np.int32)], 255, cv2.LINE_AA, 4)
        if rng.random() < 0.6:
            wall, pitch = (
                walls[:, max(0, int(center_x - half_width) - 1) : int(center_x + half_width) + 2],
                int(rng.integers(3, 8)),
            )
            wall[:] = sample_color(rng, ((45, 45, 50), (225, 215, 200)))
            wall[:, : int(rng.uniform(0, 2 * half_width))] *= rng.uniform(0.6, 0.9)
            wall[::pitch, :: rng.integers(1, 4)] *= rng.uniform(0.4, 0.9)
    occlusion = sky_fraction * tower_mask / np.float32(255)
    return sky_fraction - occlusion, blend_images(
        ground, walls, np.minimum(occlusion / (1.001 - sky_fraction + occlusion), 1)
    )


def add_distant_hills(sky: TrainingSample, horizon: float, rng: Generator) -> TrainingSample:
    """Return `sky` with low-contrast hills above `horizon`, as in haze or at night."""
    size = get_image_size(sky.rgb)
    image = sky.rgb + np.float32(rng.uniform(3, 20) if sky.light == "night" else 0)
    target = sky.target.copy()
    airlight = resize_image(resize_image(image, (3, 5)), size)
    level = horizon - rng.uniform(0.06, 0.3)
    shade = rng.uniform(0.6, 0.92)
    tint = sample_color(rng, ((100, 100, 100), (100, 100, 100) if sky.light == "night" else (80, 92, 104))) / 100
    for _ in range(rng.integers(1, 3)):
        ridge = sample_ridge_profile(size[0], rng, zoom=rng.uniform(1.5, 5), smoothing_px=size[0] // 40 + 1)
        ridge = (max(level, 0.12) + rng.uniform(0.005, 0.06) * ridge) * size[1]
        hills = np.clip((np.arange(size[1])[:, None] - ridge) / rng.uniform(1, 2.5) + 0.5, 0, 1).astype(np.float32)
        relief = shade + rng.uniform(0, 0.035) * generate_fractal_noise(size, rng, zoom=0.4)
        image = blend_images(image, (airlight * tint * relief[..., None]).astype(np.float32), hills)
        target[hills > 0.5] = GROUND
        level, shade = level + rng.uniform(0.03, 0.1), shade * rng.uniform(0.7, 0.92)
    return replace(sky, rgb=convert_to_uint8(image), target=target)


def add_flat_ground(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return `sample` with a textureless foreground: a reflecting lake, or paving."""
    size = get_image_size(sample.rgb)
    height = size[1]
    edge = estimate_horizon(sample) + rng.uniform(0.04, 0.15)
    if edge > 0.85:
        return sample
    x, y = create_pixel_grid(size)
    depth = np.minimum(
        y / height - edge, rng.uniform(0.85, 1.3) - y / height + 0.05 * generate_fractal_noise(size, rng, zoom=3)
    )
    if rng.random() < 0.35:
        mirrored_y = np.float32(edge * height) - (y - np.float32(edge * height)) * np.float32(rng.uniform(1, 2))
        mirrored = cv2.remap(sample.rgb, x, mirrored_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        surface = cv2.blur(mirrored, (int(rng.integers(1, 9)), int(rng.integers(1, 15)))) * rng.uniform(0.5, 0.9)
    else:
        surface = _render_paving(size, float(sample.rgb[::4, ::4].mean()), rng)
        depth = np.minimum(
            depth, 0.05 * (rng.uniform(0.5, 2) - generate_fractal_noise(size, rng, zoom=2))
        )  # objects occlude it
    alpha = np.clip(depth * height, 0, 1).astype(np.float32)
    target = blend_images(sample.target, np.full_like(sample.target, GROUND), alpha)
    return replace(sample, rgb=blend_images(sample.rgb, convert_to_uint8(surface), alpha), target=target)


def _render_paving(size: Size, brightness: float, rng: Generator) -> Array:
    """Return stained asphalt, concrete or snow, with a few kerbs and painted lines."""
    color = sample_color(rng, ((112, 98, 88), (88, 98, 116))) / 100 * brightness * rng.uniform(0.5, 1.4)
    surface = (1 + rng.uniform(0.01, 0.12) * generate_fractal_noise(size, rng, zoom=rng.uniform(0.7, 3)))[
        ..., None
    ] * color
    for _ in range(rng.integers(0, 7)):
        center, axes = (rng.uniform(0, size).astype(int).tolist() for _ in range(2))
        line_color, start = (color * rng.uniform(0.5, 2)).tolist(), rng.uniform(0, 360)
        cv2.ellipse(surface, center, axes, 0, start, start + rng.uniform(20, 180), line_color, int(rng.integers(1, 4)))
    return np.asarray(surface)
