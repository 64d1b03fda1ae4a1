"""High-resolution composites of real skies, real ground and drawn occluders, whose alpha is known exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.core.arrays import NOT_SKY, RGB, UNLABELLED, Array, BoolMap, LabelMap, Size, get_image_size
from skygauge.datasets.labels import get_sky_mask
from skygauge.datasets.render import convert_to_uint8
from skygauge.datasets.render_sky import add_clouds, generate_fractal_noise, render_clear_sky
from skygauge.media.resize import resize_image

_SUBPIXEL_BITS = 3


@dataclass(frozen=True)
class Composite:
    """An image with its uint8 sky alpha, which is exact where `is_known`."""

    rgb: RGB
    alpha: Array
    is_known: BoolMap


class CompositeGenerator:
    """Creates composites from images with sky masks."""

    def __init__(self, images: Sequence[tuple[RGB, LabelMap]]) -> None:
        self._scenes = [(rgb, labels) for rgb, labels in images if 0.15 < get_sky_mask(labels).mean() < 0.85]
        self._fully_labelled_scenes = [scene for scene in self._scenes if (scene[1] == UNLABELLED).mean() < 0.01]
        self._skies = []
        self._grounds = []
        for rgb, labels in images:
            sky_fractions = np.append(get_sky_mask(labels).mean(axis=1), 0)
            if (sky_row_count := int(np.argmax(sky_fractions < 1))) > 0.3 * len(labels):
                self._skies.append(rgb[: sky_row_count - 4])
            ground_row = int(np.max(np.flatnonzero(sky_fractions), initial=0)) + 8
            if ground_row < 0.65 * len(labels):
                self._grounds.append(rgb[ground_row:])

    def create_composite(self, size: Size, rng: Generator, *, own_sky_probability: float = 0.25) -> Composite:
        """Return a real scene or a real skyline before another sky, with occluders, blur, noise and JPEG loss."""
        keeps_sky = rng.random() < own_sky_probability
        scenes = self._scenes if keeps_sky else self._fully_labelled_scenes
        scene, labels = scenes[rng.integers(len(scenes))]
        if rng.random() < 0.5:  # or the network would learn that only occluders have sharp detail
            scene = cv2.addWeighted(scene, 2, cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.7, 3)), -1, 0)
        rgb = cv2.resize(scene, size, interpolation=cv2.INTER_CUBIC)
        near_sky = cv2.dilate(get_sky_mask(labels).view(np.uint8), np.ones((9, 9), np.uint8)) > 0
        sky_mask = near_sky & (labels != NOT_SKY)
        sky_distance = cv2.distanceTransform((~sky_mask).view(np.uint8), cv2.DIST_L2, 3)
        is_known = np.ones(size[::-1], bool)
        # The scene's own sky has an approximate mask, so the band along its skyline is unknown.
        if keeps_sky:
            alpha = resize_image(sky_mask.view(np.uint8) * np.uint8(255), size)
            band = cv2.morphologyEx(sky_mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
            is_known = resize_image(band | (labels == UNLABELLED), size) == 0
        else:  # cut below the skyline, so that none of the scene's own sky remains
            roughness = rng.choice([0, 0.3, 1.2]) * generate_fractal_noise(size, rng, zoom=0.1)
            depth = resize_image(cv2.GaussianBlur(sky_distance, (0, 0), 1), size) - 3 - np.abs(roughness)
            alpha = cv2.convertScaleAbs(np.clip(0.5 - depth * size[0] / scene.shape[1], 0, 1), alpha=255)
            sky = self._sample_sky(size, rng)
            rgb = _blend(cv2.convertScaleAbs(rgb, alpha=min(1, sky[::16, ::16].mean() / 130)), sky, alpha)
        horizon = float(alpha[::8, ::8].mean()) / 255
        sky_color = np.array(cv2.mean(rgb[::8, ::8], alpha[::8, ::8])[:3])
        for _ in range(rng.integers(1, 5) if is_known.all() else rng.integers(2)):
            canvas = np.zeros(size[::-1], np.uint8)
            _OCCLUDERS[rng.integers(len(_OCCLUDERS))](canvas, horizon, rng)
            rgb = _blend(rgb, self._sample_surface(size, sky_color, rng), canvas)
            alpha = cv2.multiply(alpha, 255 - canvas, scale=1 / 255)
            is_known |= canvas == 255
        if rng.random() < 0.6:
            sigma = rng.uniform(0.3, 1.0)
            rgb, alpha = (cv2.GaussianBlur(plane, (0, 0), sigma) for plane in (rgb, alpha))
        noise = rng.standard_normal((*alpha.shape, 1), np.float32) * np.float32(rng.choice([0, 1, 2, 4]))
        rgb = convert_to_uint8(rgb + noise)
        if rng.random() < 0.75:
            encoded = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))])[1]
            rgb = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
        return Composite(rgb, alpha, is_known)

    def _sample_sky(self, size: Size, rng: Generator) -> RGB:
        if rng.random() < 0.75:
            return _tile_image(self._skies[rng.integers(len(self._skies))], size, rng.uniform(1.2, 4.5), rng)
        half_size = size[0] // 2, size[1] // 2
        light = str(rng.choice(["day", "day", "twilight", "night"]))
        sky, _ = add_clouds(render_clear_sky(half_size, rng, light, horizon=0.8), rng, light, rng.random(), horizon=0.8)
        return resize_image(convert_to_uint8(sky), size)

    def _sample_surface(self, size: Size, sky_color: Array, rng: Generator) -> RGB:
        """Return a ground texture with a random contrast and tint, lit in proportion to the sky."""
        texture = _tile_image(self._grounds[rng.integers(len(self._grounds))], size, rng.uniform(1, 4), rng)
        contrast = rng.choice([0.05, 0.3, 0.6, 1.0])
        tint = (1 - contrast) * rng.choice([20, 40, 70, 110, 190]) * np.exp(rng.normal((0, 0, -0.15), 0.2))
        gain = min(1, sky_color.mean() / 150)
        haze = rng.choice([0, 0, rng.uniform(0, 0.6)])
        matrix = (1 - haze) * gain * np.column_stack([contrast * np.eye(3), tint])
        matrix[:, 3] += haze * sky_color
        return cv2.transform(texture, matrix)


def _blend(background: RGB, foreground: RGB, alpha: Array) -> RGB:
    weight = alpha / np.float32(255)
    return cv2.blendLinear(foreground, background, weight, 1 - weight)


def _tile_image(image: RGB, size: Size, zoom: float, rng: Generator) -> RGB:
    width, height = get_image_size(image)
    matrix = np.array([[zoom, 0, -rng.uniform(0, width)], [0, zoom, -rng.uniform(0, height)]])
    return cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REFLECT)


def _draw_line(canvas: Array, points: Array, thickness: float) -> None:
    fixed_points = np.round(np.asarray(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(canvas, [fixed_points], False, 255, max(1, round(thickness)), cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_tree(canvas: Array, horizon: float, rng: Generator) -> None:
    """Draw one to three trees, bare or in leaf."""
    width, height = get_image_size(canvas)
    leaf_count = int(rng.choice([0, 0, 3, 8]))
    for _ in range(rng.integers(1, 4)):
        length = rng.uniform(0.05, 0.17) * height
        root = np.array([rng.uniform(0, width), (horizon + 0.08) * height])
        branches = [(root, -np.pi / 2, length, length * rng.uniform(0.05, 0.16))]
        for level in range(rng.integers(5, 9)):
            children = []
            for start, angle, length, thickness in branches:
                end = start + length * np.array([np.cos(angle), np.sin(angle)])
                _draw_line(canvas, np.array([start, end]), thickness)
                for x, y in end + rng.normal(0, 0.5 * length, (leaf_count if level > 2 else 0, 2)):
                    cv2.circle(
                        canvas, (int(x), int(y)), int(rng.integers(1, int(3 + 0.007 * height))), 255, -1, cv2.LINE_AA
                    )
                children += [
                    (end, angle + rng.normal(bend, 0.3), length * rng.uniform(0.6, 0.85), 0.66 * thickness)
                    for bend in (-0.35, 0.35)
                ]
            branches = children


def _draw_cables(canvas: Array, horizon: float, rng: Generator) -> None:
    width, height = get_image_size(canvas)
    along = np.linspace(0, 1, 40)
    ends = rng.uniform(-0.1, horizon, 2)
    sag = rng.uniform(0, 0.4) * along * (1 - along)
    thickness = float(rng.choice([1, 1, 2, 3, 5]))
    for _ in range(rng.integers(1, 7)):
        ends += rng.uniform(0.005, 0.06, 2)
        _draw_line(canvas, np.column_stack([along * width, (np.interp(along, (0, 1), ends) + sag) * height]), thickness)


def _draw_masts(canvas: Array, horizon: float, rng: Generator) -> None:
    """Draw poles and lattice towers, some with a jib."""
    width, height = get_image_size(canvas)
    for _ in range(rng.integers(1, 6)):
        base = np.array([rng.uniform(0, width), (horizon + 0.15) * height])
        top = np.array([base[0] + rng.normal(0, 10), rng.uniform(0.05, 0.9) * horizon * height])
        jib = top + np.array([rng.normal(0, 0.15 * width), rng.normal(0, 0.03 * height)])
        gauge = rng.choice([0, rng.uniform(0.005, 0.03) * height])
        thickness = rng.uniform(1, 3.5 if gauge else 12)
        for start, end in [(base, top), (top, jib)][: rng.integers(1, 3)]:
            length = float(np.linalg.norm(end - start))
            normal = (end - start)[::-1] * (1, -1) * gauge / length
            points = np.linspace(start, end, 2 + int(length / (gauge or length)))
            _draw_line(canvas, points, thickness)
            _draw_line(canvas, points + normal, thickness)
            points[::2] += normal
            _draw_line(canvas, points, 0.6 * thickness)


def _draw_buildings(canvas: Array, horizon: float, rng: Generator) -> None:
    width, height = get_image_size(canvas)
    for _ in range(rng.integers(1, 7)):
        left = rng.uniform(-0.05, 1) * width
        right = left + rng.uniform(0.02, 0.14) * width
        top = rng.uniform(0.3, 1) * horizon * height
        bottom = (horizon + 0.25) * height
        gable = rng.choice([0, 0, rng.uniform(0.2, 1.5)]) * (right - left)
        corners = [(left, bottom), (left, top), ((left + right) / 2, top - gable), (right, top), (right, bottom)]
        cv2.fillPoly(canvas, [np.array(corners, np.int32)], 255, cv2.LINE_AA)


def _draw_hedge(canvas: Array, horizon: float, rng: Generator) -> None:
    """Draw a ridge or a tree line, with a fractal outline."""
    size = get_image_size(canvas)
    rows = np.linspace(0, 1, size[1], dtype=np.float32)[:, None]
    outline = rng.uniform(0.01, 0.06) * generate_fractal_noise((size[0], 2), rng, zoom=1.5)[:1]
    grain = rng.choice([0, 0.005, 0.03]) * generate_fractal_noise(size, rng, zoom=0.08)
    depth = (rows - horizon * rng.uniform(0.75, 1) + outline + grain) * size[1]
    canvas[:] = cv2.convertScaleAbs(np.clip(depth, 0, 1), alpha=255)


_OCCLUDERS: list[Callable[[Array, float, Generator], None]] = [
    _draw_tree,
    _draw_tree,
    _draw_cables,
    _draw_masts,
    _draw_buildings,
    _draw_hedge,
]
