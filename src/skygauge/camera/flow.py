"""Optical flow of the sky between two frames, reduced to cells.

Dense flow is Dense Inverse Search (Kroeger, Timofte, Dai and Van Gool, ECCV 2016), as OpenCV implements it.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, FloatMap, get_image_size

CELL_PX = 24
MIN_CORRELATION = 0.7  # between a cell and the warped earlier frame
MIN_TEXTURE = 0.25  # RMS grey levels; compression leaves less than this in a smooth sky
_HIGH_PASS_KERNEL = (21, 21)
_MIN_CELL_COVERAGE = 0.35  # fraction of a cell that must be trackable
_MIN_STROKE_CONTRAST = 55  # grey levels


@dataclass(frozen=True, eq=False)
class CellDisplacements:
    """The cells that could be tracked. Coordinates are (x, y), in the frames' pixels."""

    positions: Array  # (count, 2), in the later frame
    shifts: Array  # (count, 2)
    correlations: Array  # (count,)
    matched_fraction: float  # of the textured cells


def compute_trackable_mask(earlier: Array, later: Array, sky: BoolMap) -> BoolMap:
    """Return `sky` less a margin, where trees sway, and less burnt-in text, wires and the sun.

    `earlier` and `later` are uint8 frames with the shape of `sky`. Thin or saturated features are excluded only where
    both frames have them, because small bright clouds look the same.
    """
    kernel = np.ones((5, 5), np.uint8)

    def find_features(gray: Array) -> Array:
        bright, dark = (cv2.morphologyEx(gray, method, kernel) for method in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT))
        return ((cv2.max(bright, dark) > _MIN_STROKE_CONTRAST) | (gray >= 253)).view(np.uint8)

    excluded = (~sky).view(np.uint8) | (find_features(later) & cv2.dilate(find_features(earlier), kernel))
    margin = max(3, min(later.shape) // 30 | 1)
    return cv2.dilate(excluded, np.ones((margin, margin), np.uint8)) == 0


def estimate_flow(earlier: Array, later: Array, trackable: BoolMap) -> CellDisplacements | None:
    """Estimate the displacement of each cell from one frame to the next.

    Parameters
    ----------
    earlier, later : ndarray of uint8, shape (rows, columns)
        Grey frames.
    trackable : ndarray of bool, shape (rows, columns)
        The pixels to use.

    Returns
    -------
    CellDisplacements or None
        None if too few cells have texture that matches.
    """
    left, top, width, height = cv2.boundingRect(trackable.view(np.uint8))
    if min(width, height) < 16:  # DIS needs two patches along each axis
        return None
    cell_px = min(CELL_PX, max(8, min(width, height) // 2))
    columns, rows = width // cell_px, height // cell_px
    # Area averaging is several times faster when the cells are whole pixels.
    box = slice(top, top + height - height % rows), slice(left, left + width - width % columns)
    weight = trackable[box].astype(np.float32)
    normalizer = weight / (cv2.blur(weight, _HIGH_PASS_KERNEL) + np.float32(1e-6))
    before, after = (_extract_texture(gray[box], weight, normalizer) for gray in (earlier, later))
    before_rms, after_rms = (cv2.norm(texture) / np.sqrt(cv2.countNonZero(weight) + 1) for texture in (before, after))
    if min(before_rms, after_rms) < MIN_TEXTURE:
        return None
    before *= np.float32(after_rms / before_rms)  # compensates for a change of exposure
    # Flow is computed backward, so that it is defined on the later frame's pixels, whose sky mask is known.
    scaled = (cv2.addWeighted(part, 30 / after_rms, part, 0, 128, dtype=cv2.CV_8U) for part in (after, before))
    cells = _refine_cells(before, after, _compute_dense_flow(*scaled), weight, (columns, rows))
    return cells and replace(cells, positions=cells.positions + np.array([left, top]))


def _extract_texture(gray: Array, weight: FloatMap, normalizer: FloatMap) -> FloatMap:
    """Return the high-passed sky, and 0 elsewhere, so that the stationary ground cannot bias the flow."""
    level: FloatMap = cv2.GaussianBlur(gray.astype(np.float32), (3, 3), 0)
    level *= weight
    level -= cv2.blur(level, _HIGH_PASS_KERNEL) * normalizer
    return level


def _compute_dense_flow(source: Array, target: Array) -> list[Array]:
    """Return the smoothed x and y flow from `source` to `target`. It is computed at half resolution."""
    size = get_image_size(source)
    columns, rows = size[0] // 2, size[1] // 2
    # DIS sizes its pyramid by the longer side, and fails on a strip that is too narrow for it.
    bottom, right = max(0, max(columns // 4, 48) - rows), max(0, max(rows // 4, 48) - columns)
    padded = [
        cv2.copyMakeBorder(cv2.resize(image, (columns, rows)), 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(128,))
        for image in (source, target)
    ]
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(1)
    flow = dis.calc(padded[0], padded[1], None)[:rows, :columns]  # type: ignore[call-overload]
    scales = size[0] / columns, size[1] / rows
    return [
        cv2.resize(cv2.blur(plane, (5, 5)) * scale, size) for plane, scale in zip(cv2.split(flow), scales, strict=True)
    ]


def _refine_cells(
    before: FloatMap, after: FloatMap, backward_flow: list[Array], weight: FloatMap, cell_counts: tuple[int, int]
) -> CellDisplacements | None:
    """Reduce the flow to cells with one Lucas-Kanade step each, and keep those that correlate."""
    size = get_image_size(after)

    def compute_cell_means(values: Array) -> Array:
        return cv2.resize(values, cell_counts, interpolation=cv2.INTER_AREA)

    flow_x, flow_y = backward_flow
    x = flow_x + np.arange(size[0], dtype=np.float32)
    y = flow_y + np.arange(size[1], dtype=np.float32)[:, None]
    warped = cv2.remap(before, x, y, cv2.INTER_LINEAR)
    valid = cv2.erode(weight * cv2.remap(weight, x, y, cv2.INTER_LINEAR), np.ones((5, 5), np.uint8), borderValue=(0,))
    warped_valid, after_valid = warped * valid, after * valid
    energy = compute_cell_means(after_valid * after)
    coverage = compute_cell_means(valid)
    warped_energy = compute_cell_means(warped_valid * warped)
    correlation = compute_cell_means(warped_valid * after) / np.sqrt(energy * warped_energy + 1e-12)

    total = warped + after
    dx, dy = (cv2.Sobel(total, -1, *order, scale=1 / 16) * valid for order in ((1, 0), (0, 1)))
    xx, xy, yy = compute_cell_means(dx * dx), compute_cell_means(dx * dy), compute_cell_means(dy * dy)
    determinant, trace = xx * yy - xy**2, xx + yy
    covered = coverage > _MIN_CELL_COVERAGE
    textured = covered & (energy > MIN_TEXTURE**2 * coverage) & (determinant > 0.03 * trace**2) & (trace > 0)
    # A codec freezes or invents faint texture, so only the half of the cells with the strongest gradients is used.
    if np.count_nonzero(textured) > 16:
        gradient_strength = determinant / np.maximum(trace * coverage, 1e-12)
        textured &= gradient_strength >= np.median(gradient_strength[textured])
    matched = textured & (correlation > MIN_CORRELATION)
    if np.count_nonzero(matched) < max(2, 0.04 * np.count_nonzero(covered)):
        return None
    matched_fraction = float(np.count_nonzero(matched) / np.count_nonzero(textured))

    # Each pixel constrains its cell's displacement along its own gradient.
    constraint = dx * flow_x + dy * flow_y + after_valid - warped_valid
    sum_x, sum_y = compute_cell_means(dx * constraint), compute_cell_means(dy * constraint)
    numerators = np.dstack([yy * sum_x - xy * sum_y, xx * sum_y - xy * sum_x])
    return CellDisplacements(
        positions=(np.argwhere(matched)[:, ::-1] + 0.5) * np.divide(size, cell_counts),
        shifts=-numerators[matched].astype(float) / determinant[matched, None],
        correlations=correlation[matched],
        matched_fraction=matched_fraction,
    )


def compute_farneback_flow(earlier_green: Array, later_green: Array) -> Array:
    """Return the flow (rows, columns, 2) between two uint8 images, with the daylit-sky study's settings."""
    settings = {"pyr_scale": 0.1, "levels": 10, "winsize": 31, "iterations": 10, "poly_n": 7, "poly_sigma": 1.2}
    return cv2.calcOpticalFlowFarneback(earlier_green, later_green, None, flags=0, **settings)  # type: ignore[call-overload]
