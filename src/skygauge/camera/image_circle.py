"""The image circle of a fisheye lens, found from the dark area around it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from skygauge.camera.lens import Fisheye, Lens
from skygauge.core.arrays import RGB, Array, Size, get_image_size
from skygauge.media.resize import compute_reduced_size, resize_image

SEARCH_PIXELS = 320 * 240
MAX_BLACK_LEVEL = 45
MIN_SUPPORT = 0.5  # fraction of the circumference within the frame that must lie on the edge
MAX_INSCRIBED_DEVIATION = 0.04  # of the radius: a smaller difference from the inscribed circle is ignored
_TOLERANCE_PX = 1.5
_HYPOTHESIS_COUNT = 64


@dataclass(frozen=True)
class Circle:
    """A circle in source pixels."""

    center_x: float
    center_y: float
    radius: float


def find_image_circle(rgb: RGB, size: Size) -> Circle | None:
    """Fit a circle to the edge of the lit area, with RANSAC.

    Parameters
    ----------
    rgb : ndarray of uint8, shape (rows, columns, 3)
        A frame, or the mean of several, at any scale.
    size : (int, int)
        Width and height of the source frame.

    Returns
    -------
    Circle or None
        None if the corners are not dark, or the edge is not circular. The frame may crop the circle.
    """
    width, height = compute_reduced_size(size, SEARCH_PIXELS)
    if min(width, height) < 32:
        return None
    gray = cv2.blur(cv2.cvtColor(resize_image(rgb, (width, height)), cv2.COLOR_RGB2GRAY), (3, 3))
    side = min(width, height) // 16
    corners = [gray[rows, columns] for rows in np.s_[:side, -side:] for columns in np.s_[:side, -side:]]
    black_level = sorted(float(np.median(corner)) for corner in corners)[2]  # one corner may hold a caption
    if black_level > MAX_BLACK_LEVEL:
        return None
    # The low threshold includes dark ground at the rim. The higher ones exclude flare outside the circle.
    for margin in (4, 12, 30):
        circle = _fit_edge(gray > black_level + margin)
        if circle is not None:
            scale_x, scale_y = np.divide(size, (width, height))
            return Circle(float(circle[0] * scale_x), float(circle[1] * scale_y), float(circle[2] * scale_x))
    return None


def _fit_edge(lit: Array) -> Array | None:
    """Return the centre x, centre y and radius of the largest region of the mask `lit`, or None if it is no disc."""
    size = get_image_size(lit)
    opened = cv2.morphologyEx(lit.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))  # removes captions
    contours = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not contours:
        return None
    points = max(contours, key=cv2.contourArea)[:, 0] + 0.5
    points = points[((points > 2) & (points < np.subtract(size, 2))).all(axis=1)]
    if len(points) < 60:
        return None
    # A circle is x^2 + y^2 = a x + b y + c, which is linear in a, b and c.
    design = np.column_stack([points, np.ones(len(points))])
    target = (points**2).sum(axis=1)

    def convert_to_circles(coefficients: Array) -> Array:
        centers = coefficients[..., :2] / 2
        radii = np.sqrt(np.abs(coefficients[..., 2:] + (centers**2).sum(axis=-1, keepdims=True)))
        return np.concatenate([centers, radii], axis=-1)

    def find_inliers(circles: Array) -> Array:
        distances = np.hypot(points[:, 0] - circles[..., :1], points[:, 1] - circles[..., 1:2])
        return np.abs(distances - circles[..., 2:]) < _TOLERANCE_PX

    triples = np.random.default_rng(0).integers(len(points), size=(_HYPOTHESIS_COUNT, 3))
    hypotheses = find_inliers(convert_to_circles(np.matvec(np.linalg.pinv(design[triples]), target[triples])))
    inliers = hypotheses[hypotheses.sum(axis=1).argmax()]
    for _ in range(2):
        circle = convert_to_circles(np.linalg.lstsq(design[inliers], target[inliers])[0])
        inliers = find_inliers(circle)
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    rim = circle[:2] + circle[2] * np.column_stack([np.cos(angles), np.sin(angles)])
    visible_fraction = ((rim > 2) & (rim < np.subtract(size, 2))).all(axis=1).mean()
    # An 8-connected contour has 0.9 points per pixel of length.
    support = np.count_nonzero(inliers) / max(0.9 * 2 * np.pi * circle[2] * visible_fraction, 1.0)
    is_plausible = visible_fraction > 0.15 and 0.2 * min(size) < circle[2] < max(size)
    return circle + np.array([0, 0, -0.5]) if is_plausible and support >= MIN_SUPPORT else None


def fit_lens_to_image(lens: Lens | None, rgb: RGB, size: Size) -> Lens | None:
    """Return a fisheye that has neither `center` nor `radius` with the circle found in `rgb`.

    A circle that is nearly inscribed is taken as inscribed. For any other `lens`, or if no circle is found, the same
    object is returned. `size` is the source frame's width and height.
    """
    if not isinstance(lens, Fisheye) or lens.center is not None or lens.radius is not None:
        return lens
    if (circle := find_image_circle(rgb, size)) is None:
        return lens
    found = np.array([circle.center_x, circle.center_y, circle.radius])
    center_x, center_y, radius = lens.get_circle(size)
    if np.abs(found - (center_x, center_y, radius)).max() > MAX_INSCRIBED_DEVIATION * circle.radius:
        # Rounding gives most frames of one camera the same lens, and so the same cached ray grids.
        step = max(1, round(min(size) / 200))
        center_x, center_y, radius = (np.round(found / step) * step).tolist()
    return replace(lens, center=(center_x, center_y), radius=radius)
