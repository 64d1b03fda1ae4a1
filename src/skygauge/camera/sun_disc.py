"""The sun in an image: its disc, and how much of it is hidden."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from skygauge.camera.segmentation import apply_sigmoid
from skygauge.core.arrays import RGB, Array, BoolMap, FloatMap

MIN_ROUNDNESS = 0.5  # of an area whose centroid can be taken as the sun's position
_MIN_RAGGED_ROUNDNESS = 0.25  # of the sun behind broken cloud
_CIRCLE_ROUNDNESS = 0.82  # at or below that of a rasterised circle
_MAX_CANDIDATE_COUNT = 4
MAX_AREA_FRACTION = 0.06
_CLIPPED_LEVEL = 250
_MIN_LEVEL = 100  # some sky cameras clip far below 255
_RING_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RING_DIRECTIONS = np.column_stack([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])


@dataclass(frozen=True)
class SunDisc:
    """The saturated area around the sun, in the pixels of the image in which it was found."""

    x: float
    y: float
    radius: float  # of the circle with the same area
    roundness: float  # the area over that of the enclosing circle


def find_sun_disc(rgb: RGB, sky: BoolMap, near: tuple[float, float] | None = None) -> SunDisc | None:
    """Find the sun as the brightest area of the sky, if that area is compact and has an aureole, or is a circle.

    Parameters
    ----------
    rgb : ndarray of uint8, shape (rows, columns, 3)
        An image of about 0.1 megapixels.
    sky : ndarray of bool, shape (rows, columns)
    near : (float, float), optional
        The sun's expected x and y. With it, the nearest bright area is tested, and cloud may hide half of its aureole.

    Returns
    -------
    SunDisc or None
    """
    left, top, width, height = cv2.boundingRect(sky.view(np.uint8))
    if min(width, height) < 16:
        return None
    box = slice(top, top + height), slice(left, left + width)
    red = cv2.extractChannel(rgb[box], 0)  # the channel in which the sun differs most from blue sky
    red *= sky[box].view(np.uint8)
    peak = float(red.max())
    if peak < _MIN_LEVEL:
        return None
    is_clipped = peak > _CLIPPED_LEVEL + 2
    threshold = _CLIPPED_LEVEL - 1 if is_clipped else 0.86 * peak  # JPEG ringing overshoots a lower plateau
    bright = cv2.threshold(red, threshold, 1, cv2.THRESH_BINARY)[1]
    bright_count = cv2.countNonZero(bright)
    if bright_count < 4 or (near is None and bright_count > MAX_AREA_FRACTION * sky.size):
        return None
    contours = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if near is None:
        candidates = sorted(contours, key=cv2.contourArea, reverse=True)[:_MAX_CANDIDATE_COUNT]
    else:
        point = near[0] - left, near[1] - top
        candidates = [max(contours, key=lambda contour: cv2.pointPolygonTest(contour, point, measureDist=True))]
    for disc in filter(None, map(_measure_contour, candidates)):
        area = math.pi * disc.radius**2
        is_circle = is_clipped and disc.roundness > _CIRCLE_ROUNDNESS and disc.radius >= 3
        is_dominant = near is not None or area >= 0.6 * bright_count
        if area > MAX_AREA_FRACTION * sky.size or not (is_circle or is_dominant):
            continue
        x, y = disc.x + left, disc.y + top
        if near is None and min(x, y, sky.shape[1] - x, sky.shape[0] - y) < 1.5 * disc.radius + 2:
            continue  # the frame's edge hides the shape of the area
        if not is_clipped and not _is_plateau(red, disc, peak):
            continue
        inner, outer = _sample_rings(red, sky[box], disc)
        # Around the sun the brightness falls with distance. A cloud has a sharp edge, but is never a circle.
        is_sunlike = (
            outer < 0.96 * peak if is_circle else (inner > outer + 3) & (outer < (0.88 if is_clipped else 0.6) * peak)
        )
        if len(outer) >= len(_RING_ANGLES) / 2 and is_sunlike.mean() >= (0.8 if near is None else 0.45):
            return replace(disc, x=x, y=y)
    return None


def _measure_contour(contour: Array) -> SunDisc | None:
    """Return the centroid, size and roundness of a contour, or None if it is too thin or ragged to be the sun."""
    moments = cv2.moments(contour)
    area = moments["m00"] + cv2.arcLength(contour, closed=True) / 2 + 1  # Pick's theorem: the pixel count
    roundness = area / (math.pi * (cv2.minEnclosingCircle(contour)[1] + 0.5) ** 2)
    if moments["m00"] < 1 or roundness < _MIN_RAGGED_ROUNDNESS:
        return None
    x, y = moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5
    return SunDisc(x, y, math.sqrt(area / math.pi), min(1.0, roundness))


def _is_plateau(red: Array, disc: SunDisc, peak: float) -> bool:
    """Return whether the middle of `disc` is flat, which shows that the sensor is saturated below 255."""
    side = round(disc.radius)
    return disc.radius <= 4 or bool(cv2.getRectSubPix(red, (side, side), (disc.x, disc.y)).std() <= 0.02 * peak)


def _sample_rings(red: Array, sky: BoolMap, disc: SunDisc) -> Array:
    """Return the levels (2, count) just outside `disc` and well outside it, in the directions that are sky."""
    radii = np.array([1.2 * disc.radius + 2, 2.5 * disc.radius + 6])
    x, y = np.floor((disc.x, disc.y) + radii[:, None, None] * _RING_DIRECTIONS).astype(int).transpose(2, 0, 1)
    inside = (x[1] >= 0) & (x[1] < red.shape[1]) & (y[1] >= 0) & (y[1] < red.shape[0])
    x, y = x[:, inside], y[:, inside]
    return red[y, x][:, sky[y[1], x[1]]].astype(int)


def compute_sun_occlusion(
    sky_logits: FloatMap, cloud_logits: FloatMap, position: tuple[float, float], radius: float, disc: SunDisc | None
) -> float:
    """Estimate how much of the sun is hidden, from 0 for a free sun to 1 for a hidden one.

    It is the cloud probability around the sun, reduced by the evidence of a visible disc, since the aureole looks like
    cloud.

    Parameters
    ----------
    sky_logits, cloud_logits : ndarray of float, shape (rows, columns)
    position : (float, float)
        The sun's x and y, in the pixels of the maps.
    radius : float
        The half-width of the neighbourhood, in the same pixels.
    disc : SunDisc or None
        The disc that was found in the image, if any.
    """
    rows, columns = (slice(max(0, int(center - radius - 0.5)), int(center + radius) + 1) for center in position[::-1])
    is_sky = sky_logits[rows, columns] > 0
    # A pole or a shadow band leaves some sky around it. A building does not.
    is_open = np.count_nonzero(is_sky) > 0.2 * is_sky.size
    probability = float(apply_sigmoid(cloud_logits[rows, columns][is_sky]).mean()) if is_open else 1.0
    if disc is None:
        return probability
    # Cloud shrinks the saturated area, or makes it ragged.
    visibility = min(1.0, disc.radius / radius) * min(1.0, disc.roundness / 0.6)
    distance = math.dist(position, (disc.x, disc.y))
    visibility *= min(1.0, max(0.0, 2 - distance / max(disc.radius, radius)))
    return probability * (1 - visibility)
