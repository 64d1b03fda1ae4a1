"""Wires, cables and bare branches. The pixels between them keep their sky label."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.targets import GROUND
from skygauge.core.arrays import Array, Size, get_image_size
from skygauge.datasets.render_sky import blend_images
from skygauge.media.resize import resize_image

type Polyline = tuple[Array, float]  # its points, and its width in pixels
SUPERSAMPLING = 3  # most lines are thinner than a pixel
MIN_GROUND_ALPHA = 0.65  # averaged over 3x3 pixels; data sets do not label single wires as ground


def add_thin_occluders(sample: TrainingSample, rng: Generator) -> TrainingSample:
    """Return the image behind wires, a fan of cables or bare branches."""
    width, height = size = get_image_size(sample.rgb)
    generator = [_generate_wires, _generate_cables, _generate_branches][rng.choice(3, p=[0.45, 0.2, 0.35])]
    canvas = np.zeros((SUPERSAMPLING * height, SUPERSAMPLING * width), np.uint8)
    for points, thickness in generator(size, rng):
        cv2.polylines(
            canvas,
            [np.round(SUPERSAMPLING * points).astype(np.int32)],
            False,
            255,
            max(1, round(SUPERSAMPLING * thickness)),
        )
    alpha = cv2.GaussianBlur(resize_image(canvas, size), (3, 3), 0.5) / np.float32(255)
    is_lit = generator is _generate_cables and rng.random() < 0.3
    color = (
        sample.rgb[::8, ::8].mean() * (1.6 if is_lit else rng.uniform(0.05, 0.6)) * rng.normal((1.05, 1, 0.92), 0.05)
    )
    target = sample.target.copy()
    target[cv2.blur(alpha, (3, 3)) > MIN_GROUND_ALPHA] = GROUND
    return replace(
        sample, rgb=blend_images(sample.rgb, np.full_like(sample.rgb, color.clip(0, 255)), alpha), target=target
    )


def _generate_wires(size: Size, rng: Generator) -> Iterator[Polyline]:
    """Yield bundles of sagging wires, each from one side of the frame to the other."""
    position = np.linspace(0, 1, 16)
    for _ in range(rng.integers(1, 4)):
        ends, gaps = rng.uniform(-0.3, 0.65, 2), rng.uniform(0, 0.07, 2)
        sag, thickness = rng.uniform(0, 0.3) * position * (1 - position), rng.uniform(0.3, 1.2)
        for _ in range(rng.integers(1, 6)):
            ends = ends + gaps * rng.uniform(0.3, 1.3)
            yield np.column_stack([position, np.interp(position, (0, 1), ends) + sag]) * size, thickness


def _generate_cables(size: Size, rng: Generator) -> Iterator[Polyline]:
    """Yield the stays of a bridge or a mast, or the upright hangers of a suspension bridge."""
    anchors = np.linspace(rng.uniform(-0.3, 0.3), rng.uniform(0.6, 1.3), rng.integers(8, 45))
    top, deck = rng.uniform((0.1, -0.2), (0.9, 0.25)), rng.uniform(0.5, 0.9)
    spread, thickness = rng.choice([0, 0, 1, rng.random()]), rng.uniform(0.3, 0.8)
    for anchor in anchors:
        yield np.array([(top[0] + spread * (anchor - top[0]), top[1]), (anchor, deck)]) * size, thickness


def _generate_branches(size: Size, rng: Generator) -> Iterator[Polyline]:
    """Yield a bare tree that stands in the frame, or a bough that hangs into it."""
    side = rng.choice([-1, 0, 0, 1])
    start = rng.uniform((0, 0.6), (1, 0.95)) if side == 0 else np.array([0.5 + 0.5 * side, rng.uniform(-0.05, 0.4)])
    tips = [(start * size, -np.pi / 2 * (1 + side), rng.uniform(0.1, 0.24) * size[1], rng.uniform(1.5, 6))]
    for _ in range(rng.integers(5, 9)):
        next_tips = []
        for point, heading, length, thickness in tips[:90]:
            headings = heading + rng.normal(0, 0.18, 3).cumsum()
            steps = np.column_stack([np.cos(headings), np.sin(headings)]) * length / 3
            points = np.vstack([point, point + steps.cumsum(axis=0)])
            yield points, thickness
            next_tips += [
                (
                    points[node],
                    headings[-1] + rng.normal(0, bend),
                    length * rng.uniform(0.65, 0.9),
                    thickness * fraction,
                )
                for node, bend, fraction in ((3, 0.3, 0.7), (rng.integers(1, 4), 0.8, 0.5))
            ]
        tips = next_tips
