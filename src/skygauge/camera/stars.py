"""Detection of stars at source resolution, and of the all-sky views in which their absence means cloud."""

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, get_image_size
from skygauge.media.resize import resize_image

_MIN_SIGNAL_TO_NOISE = 5.0
_MIN_CONTRAST = 4.0  # 8-bit levels after smoothing; JPEG artefacts in a noise-free sky stay below it
_MIN_RELATIVE_CONTRAST = 0.2  # dust and drops on the dome scatter a fraction of the light around them
_NOISE_CELL_PX = 32
_MAX_CANDIDATES = 20_000  # about twice the naked-eye stars of the whole sky; bounds the time on a noisy frame
# Relative to a peak's height. A Gaussian star of 1.2 px FWHM has 0.15 in its four neighbours, and a hot pixel has 0.
_MIN_NEIGHBOR_RATIO = 0.12
_MAX_RING_RATIO = 0.5  # an edge, a wire or a letter continues through a ring around the peak
_RING_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_MIN_GROUND_FRACTION = 0.01  # of the frame, in a quadrant, to measure the density of hot pixels
_SATURATED_LEVEL = 240
_MOON_FRACTIONS = (0.001, 0.15)  # the range of the fraction of the sky that the moon and its glare saturate


def find_point_sources(gray: Array) -> tuple[Array, Array]:
    """Return x and y of the isolated peaks of a uint8 image (rows, columns) that are wider than one pixel.

    A peak must exceed the local background by five standard deviations of the local noise.
    """
    radius = max(3, round(min(gray.shape) / 300))  # a star's image grows with the sensor's resolution
    smoothed = cv2.GaussianBlur(gray, (3, 3), 0)
    background = cv2.blur(gray, (4 * radius + 1,) * 2)
    response = cv2.subtract(smoothed, background)
    noise = _estimate_local_noise(smoothed, background)
    threshold = cv2.convertScaleAbs(np.maximum(_MIN_SIGNAL_TO_NOISE * noise, _MIN_CONTRAST))
    is_candidate = response >= cv2.resize(threshold, get_image_size(gray))
    is_candidate &= smoothed >= cv2.dilate(smoothed, np.ones((3, 3), np.uint8))
    y, x = np.divmod(np.flatnonzero(is_candidate), gray.shape[1])
    is_inside = (np.minimum(x, y) >= radius) & (x < gray.shape[1] - radius) & (y < gray.shape[0] - radius)
    x, y = x[is_inside], y[is_inside]
    strongest = np.argsort(response[y, x], kind="stable")[::-1][:_MAX_CANDIDATES]
    x, y = x[strongest], y[strongest]
    # The pixels of a flat or saturated top are all maxima: keep the first.
    is_first = np.all(
        [smoothed[y + dy, x + dx] < smoothed[y, x] for dx, dy in ((-1, 0), (-1, -1), (0, -1), (1, -1))], 0
    )
    x, y = x[is_first], y[is_first]

    ring_x, ring_y = (np.rint(radius * f(_RING_ANGLES)).astype(int) for f in (np.cos, np.sin))
    ring = smoothed[y[:, None] + ring_y, x[:, None] + ring_x].astype(np.float32)
    base = np.median(ring, axis=1)
    is_isolated = ring.max(axis=1) - base < _MAX_RING_RATIO * (smoothed[y, x] - base)

    neighbors = np.mean([gray[y + dy, x + dx] for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1))], axis=0) - base
    local_noise = noise[y * noise.shape[0] // gray.shape[0], x * noise.shape[1] // gray.shape[1]]
    is_wide = neighbors > _MIN_NEIGHBOR_RATIO * (gray[y, x] - base) + 2 * local_noise
    is_source = is_isolated & is_wide & (gray[y, x] - base > _MIN_RELATIVE_CONTRAST * base)
    return x[is_source], y[is_source]


def count_stars(gray: Array, sky_mask: BoolMap) -> int:
    """Return the number of stars in the sky.

    Hot pixels that demosaicing, scaling or compression has widened also lie on the ground, so their density
    there is subtracted.

    Parameters
    ----------
    gray : uint8 array (rows, columns)
        The frame's luma at source resolution.
    sky_mask : bool array
        Where the sky is, on any grid that spans the frame.
    """
    x, y = find_point_sources(gray)
    rows, columns = sky_mask.shape
    source_counts = np.zeros(sky_mask.shape)
    np.add.at(source_counts, (y * rows // gray.shape[0], x * columns // gray.shape[1]), 1)
    inner_sky = _erode_mask(sky_mask)  # lamps stand on the skyline
    hot_pixel_count = np.count_nonzero(inner_sky) * _estimate_ground_density(source_counts, _erode_mask(~sky_mask))
    excess = source_counts[inner_sky].sum() - hot_pixel_count
    # Both counts are Poisson variables: within this margin, hot pixels alone explain the sources.
    return round(excess) if excess > 4 * np.sqrt(hot_pixel_count) else 0


def is_all_sky_view(gray: Array, sky_mask: BoolMap) -> bool:
    """Return whether the sky surrounds the centre of a frame and leaves its corners empty, as in a fisheye's image.

    `gray` (uint8) and `sky_mask` have the same shape.
    """
    rows, columns = sky_mask.shape
    half_side = max(1, min(rows, columns) // 4)
    middle_columns = slice(columns // 2 - half_side, columns // 2 + half_side)
    upper = (slice(rows // 2 - half_side, rows // 2), middle_columns)
    lower = (slice(rows // 2, rows // 2 + half_side), middle_columns)
    if min(sky_mask[upper].mean(), sky_mask[lower].mean()) < 0.7:
        return False
    center_level = np.median([gray[upper], gray[lower]])
    corner_side = max(1, min(rows, columns) // 10)
    ends = (slice(None, corner_side), slice(-corner_side, None))
    corners = [(row_range, column_range) for row_range in ends for column_range in ends]
    is_empty = [sky_mask[corner].mean() < 0.5 or np.median(gray[corner]) < 0.5 * center_level for corner in corners]
    return bool(sum(is_empty) >= 3)  # a caption or a logo may fill one


def has_moon(gray: Array, sky_mask: BoolMap) -> bool:
    """Return whether a saturated spot, larger than a star and smaller than a lit cloud deck, is in the sky.

    `gray` (uint8) and `sky_mask` have the same shape.
    """
    is_saturated = cv2.erode(gray, np.ones((3, 3), np.uint8)) >= _SATURATED_LEVEL
    fraction = np.count_nonzero(is_saturated & _erode_mask(sky_mask)) / np.count_nonzero(sky_mask)
    return bool(_MOON_FRACTIONS[0] < fraction < _MOON_FRACTIONS[1])


def _estimate_local_noise(smoothed: Array, background: Array) -> Array:
    """Return the standard deviation of `smoothed - background` in cells of 32 px, little affected by stars."""
    stride = 2 if min(smoothed.shape) < 1000 else 4
    deficit = cv2.subtract(background[::stride, ::stride], smoothed[::stride, ::stride])  # stars are never negative
    size = (max(1, smoothed.shape[1] // _NOISE_CELL_PX), max(1, smoothed.shape[0] // _NOISE_CELL_PX))
    # The mean of a normal variable's positive part is its standard deviation over sqrt(2 pi).
    return resize_image(deficit.astype(np.float32), size) * np.float32(np.sqrt(2 * np.pi))


def _erode_mask(mask: BoolMap) -> BoolMap:
    return cv2.erode(mask.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)


def _estimate_ground_density(source_counts: Array, ground_mask: BoolMap) -> float:
    """Return the sources per ground cell in the median quadrant. Lamps and captions cluster, and hot pixels do not."""
    rows, columns = ground_mask.shape
    densities = []
    for row_range in (slice(None, rows // 2), slice(rows // 2, None)):
        for column_range in (slice(None, columns // 2), slice(columns // 2, None)):
            counts = source_counts[row_range, column_range][ground_mask[row_range, column_range]]
            densities.append(counts.mean() if counts.size >= _MIN_GROUND_FRACTION * ground_mask.size else 0)
    return float(np.median(densities)) if sorted(densities)[1] > 0 else 0.0
