"""False-colour luminance maps with a logarithmic legend."""

import cv2
import numpy as np

from skygauge.core.arrays import RGB, FloatMap, get_image_size
from skygauge.media.resize import resize_image

MIN_HEIGHT_PX = 400  # leaves room for the legend's labels
_LEGEND_WIDTH_PX = 110
_MARGIN_PX = 34
_BAR_COLUMNS = slice(14, 34)
_RANGE_PERCENTILES = (1, 99.5)  # the sun's disc is far above the range
_MIN_RANGE_DECADES = 0.7  # contains at least two ticks


def draw_false_color(luminance: FloatMap, unit: str) -> RGB:
    """Draw a luminance map in false colour.

    Parameters
    ----------
    luminance : ndarray, shape (rows, columns)
        Luminance in any unit. Pixels of 0, such as those outside a fisheye's circle, are black.
    unit : str
        The legend's title, in ASCII.

    Returns
    -------
    uint8 array (height, width, 3)
        The map, enlarged to `MIN_HEIGHT_PX` if it is smaller, with the legend on its right.
    """
    width, height = get_image_size(luminance)
    if height < MIN_HEIGHT_PX and width < 10 * height:
        luminance = resize_image(luminance, (round(width * MIN_HEIGHT_PX / height), MIN_HEIGHT_PX))
    is_lit = luminance > 0
    log_luminance = np.log10(luminance, out=np.zeros_like(luminance), where=is_lit)
    low, high = np.percentile(log_luminance[is_lit], _RANGE_PERCENTILES) if is_lit.any() else (0.0, 0.0)
    padding = max(0.0, _MIN_RANGE_DECADES - (high - low)) / 2
    low -= padding
    high += padding
    image = _apply_color_map((log_luminance - low) / (high - low))
    image[~is_lit] = 0
    image = np.pad(image, ((0, max(0, MIN_HEIGHT_PX - len(image))), (0, 0), (0, 0)))
    return np.hstack([image, _draw_legend(len(image), low, high, unit)])


def _apply_color_map(fractions: FloatMap) -> RGB:
    levels = np.round(255 * np.clip(fractions, 0, 1)).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)


def _draw_legend(height: int, low: float, high: float, unit: str) -> RGB:
    """Draw a colour bar from 10**`low` at the bottom to 10**`high` at the top."""
    legend = np.full((height, _LEGEND_WIDTH_PX, 3), 255, np.uint8)
    bar_height = height - 2 * _MARGIN_PX
    legend[_MARGIN_PX:-_MARGIN_PX, _BAR_COLUMNS] = _apply_color_map(np.linspace(1, 0, bar_height)[:, None])

    def draw_text(text: str, x: int, y: int) -> None:
        cv2.putText(legend, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA)

    draw_text(unit, _BAR_COLUMNS.start, _MARGIN_PX - 12)
    mantissas = (1, 2, 5) if high - low < 4 else (1,)
    for exponent in range(int(np.floor(low)), int(np.ceil(high)) + 1):
        for value in (mantissa * 10.0**exponent for mantissa in mantissas):
            fraction = (np.log10(value) - low) / (high - low)
            if 0 <= fraction <= 1:
                row = _MARGIN_PX + round((1 - fraction) * (bar_height - 1))
                legend[row, _BAR_COLUMNS.stop : _BAR_COLUMNS.stop + 4] = 0
                draw_text(f"{value:g}", _BAR_COLUMNS.stop + 8, row + 5)
    return legend
