"""The geometry of the report's charts.

The page stretches each chart's SVG paths and images to its width and sets the labels as HTML text, so that labels
have the same size on a phone and on a desktop.
"""

import base64
import io
import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from PIL import Image

from skygauge.core.arrays import RGB, Array
from skygauge.report.axes import Tick, TimeAxis, compute_day_ticks
from skygauge.report.time_series import DAY_S, HOUR_S, TimeSeries, compute_binned_mean

MAX_BINS = 600
MAX_HEAT_MAP_DAYS = 4000
MAX_HEAT_MAP_COLUMNS = 366
COVER_COLORS = ("#1565d8", "#8fb8e8", "#a9b0ba", "#565e6b")  # from clear to overcast
_DAILY_BINS_FROM_DAYS = 45  # over a longer span, bins that are not whole days would show a beat with the daily cycle


@dataclass(frozen=True)
class Curve:
    """SVG path data in a box that is `width` wide and 100 high.

    The paths are the `line`, the `area` under it, the `gaps`, and the `points` of bins that have no neighbour.
    """

    width: int
    line: str
    area: str
    gaps: str
    points: str


@dataclass(frozen=True)
class TimeCharts:
    """The charts over a whole series. `sky_color_url` is an image of one row, or None without any clear sky."""

    ticks: list[Tick]
    cover: Curve
    cloud_brightness: Curve
    sky_color_url: str | None
    is_daily: bool


@dataclass(frozen=True)
class HeatMap:
    """An image with a column for each day and a row for each hour, from midnight at the top."""

    url: str
    ticks: list[Tick]


def create_curve(values: Array) -> Curve:
    """Return the step curve of `values` in [0, 1], one for each bin. NaN is a gap."""
    lines, areas, points = [], [], []
    position = 0
    for is_gap, run in groupby(values.tolist(), key=math.isnan):
        heights = [-1 if is_gap else round(100 * (1 - value)) for value in run]
        if not is_gap:
            steps = "".join(f"V{height}h{len(list(repeats))}" for height, repeats in groupby(heights))
            lines.append(f"M{position},{heights[0]}{steps}")
            areas.append(f"M{position},100{steps}V100z")
            if len(heights) == 1:
                points.append(f"M{position + 0.5},{heights[0]}h0")
        position += len(heights)
    return Curve(len(values), "".join(lines), "".join(areas), create_bands(np.isnan(values)), "".join(points))


def create_bands(is_selected: Array) -> str:
    """Return SVG path data of full-height rectangles over the selected bins."""
    edges = np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2)
    return "".join(f"M{start},0H{end}V100H{start}z" for start, end in edges)


def encode_image_url(image: Array, image_format: str = "png") -> str:
    """Return a uint8 RGB or RGBA image as a data URL."""
    content = io.BytesIO()
    Image.fromarray(image).save(content, image_format, quality=85)
    return f"data:image/{image_format};base64,{base64.b64encode(content.getvalue()).decode()}"


def create_time_charts(series: TimeSeries) -> TimeCharts:
    """Return cover, cloud brightness and sky colour over the whole of `series`, which must have `rows`."""
    rows = series.rows
    day_count = np.ptp(rows["instant_s"]) / DAY_S
    is_daily = bool(day_count > _DAILY_BINS_FROM_DAYS)
    axis = TimeAxis(series, 0, len(rows) - 1, min(MAX_BINS, round(day_count)) if is_daily else MAX_BINS)
    # The mean of day and night would show only how much there was of each.
    is_included = rows["is_day"] if is_daily else np.ones(len(rows), bool)
    has_color = is_included & (rows["sky_color"] >= 0)
    channels = [axis.resample(np.where(has_color, rows["sky_color"] >> shift & 255, np.nan)) for shift in (16, 8, 0)]
    colors = np.column_stack(channels)[None]
    return TimeCharts(
        ticks=axis.compute_ticks(),
        cover=create_curve(axis.resample(rows["cloud_cover"])),
        cloud_brightness=create_curve(axis.resample(np.where(is_included, rows["cloud_brightness"], np.nan))),
        sky_color_url=encode_image_url(_convert_to_rgba(colors)) if has_color.any() else None,
        is_daily=is_daily,
    )


def compute_hourly_cover(series: TimeSeries) -> tuple[Array, int]:
    """Return the mean cover as an array of shape (24, days), NaN where unmeasured, and its first day since 1970."""
    rows = series.rows[series.rows["clock_s"] > series.rows["clock_s"].max() - MAX_HEAT_MAP_DAYS * DAY_S]
    first_day = int(rows["clock_s"].min() // DAY_S)
    hour_indices = (rows["clock_s"] // HOUR_S - 24 * first_day).astype(int)
    day_count = hour_indices.max() // 24 + 1
    return compute_binned_mean(hour_indices, rows["cloud_cover"], 24 * day_count).reshape(day_count, 24).T, first_day


def create_heat_map(series: TimeSeries) -> HeatMap:
    """Return the mean cover of each hour of each day of a dated series."""
    cover, first_day = compute_hourly_cover(series)
    day_count = cover.shape[1]
    if day_count > MAX_HEAT_MAP_COLUMNS:  # a browser would drop the columns that it has no pixel for
        column_indices = np.arange(day_count) * MAX_HEAT_MAP_COLUMNS // day_count
        cover = np.array([compute_binned_mean(column_indices, hour, MAX_HEAT_MAP_COLUMNS) for hour in cover])
    stops = np.linspace(0, 1, len(COVER_COLORS))
    stop_colors = np.array([list(bytes.fromhex(color[1:])) for color in COVER_COLORS])
    colors = np.dstack([np.interp(cover, stops, channel) for channel in stop_colors.T])
    return HeatMap(encode_image_url(_convert_to_rgba(colors)), compute_day_ticks(first_day, day_count))


def _convert_to_rgba(colors: Array) -> RGB:
    """Return float colours of shape (height, width, 3) as uint8 RGBA, transparent where they are NaN."""
    alpha = np.where(np.isnan(colors[..., 0]), 0, 255)
    return np.dstack([np.nan_to_num(colors).round(), alpha]).astype(np.uint8)
