"""Rendering of an atlas as a Matplotlib figure or as a self-contained HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import Colormap, ListedColormap, Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from skygauge.atlas.embedding import Atlas, assign_clusters, encode_conditions
from skygauge.core.arrays import Array
from skygauge.core.errors import UsageError
from skygauge.core.record import CONDITIONS, Record
from skygauge.drawing.overlay import format_caption
from skygauge.plotting.figures import CONDITION_COLORS, INK, create_figure, render_template

type ColorVariable = Literal["condition", "cluster", "cover", "motion", "label"]

MISSING_VALUE_COLOR = "#d5d9df"
_LEGEND_TITLES = {"cover": "Cloud cover", "motion": "Motion, px/s", "label": "Data set label"}
_MAX_LARGE_MARKERS = 400


class PointColors(NamedTuple):
    """RGBA arrays (n, 4), for the reference if there is one and then for the points, and the legend's entries."""

    layers: list[Array]
    legend: list[tuple[str, str]]  # text and #rrggbb


@dataclass(frozen=True)
class AtlasPlotData:
    """What an atlas plot shows.

    Attributes
    ----------
    points : Atlas
        The user's frames.
    records : sequence of Record
        One record per point.
    reference : Atlas, optional
        The atlas into which `points` were embedded. It is drawn faintly behind them.
    color_by : {"condition", "cluster", "cover", "motion", "label"}, default "condition"
    cluster_count : int, default 3
        The number of K-means clusters, for "cluster".
    labels : sequence of str, default ()
        Each point's condition according to its data set, or empty, for "label".
    """

    points: Atlas
    records: Sequence[Record]
    reference: Atlas | None = None
    color_by: ColorVariable = "condition"
    cluster_count: int = 3
    labels: Sequence[str] = ()


def compute_point_colors(data: AtlasPlotData) -> PointColors:
    """Return the colours for `data.color_by`. Raises `UsageError` if no point has a value of that variable."""
    atlases = [atlas for atlas in (data.reference, data.points) if atlas]
    match data.color_by:
        case "cover":
            return _color_by_value([atlas.cover for atlas in atlases], 1.0, "{:.0%}")
        case "motion":
            speeds = [atlas.motion for atlas in atlases]
            if np.isnan(np.concatenate(speeds)).all():
                raise UsageError("--color motion needs frames with motion: give a video, or photos with --sequence.")
            maximum = max(float(np.nanquantile(np.concatenate(speeds), 0.98)), 1e-3)
            return _color_by_value(speeds, maximum, "{:.2g} px/s")
        case "cluster":
            count = data.cluster_count
            colormap = matplotlib.colormaps["tab10" if count <= 10 else "turbo"].resampled(max(10, count))
            legend = [(f"cluster {index + 1}", to_hex(colormap(index))) for index in range(count)]
            return _color_by_category(assign_clusters(atlases, count), legend)
        case "condition":
            conditions = [atlas.condition for atlas in atlases]
        case "label":
            if not any(data.labels):
                raise UsageError("--color label needs data set rows with a condition or a cloud mask, and found none.")
            conditions = [np.full(len(atlas.cover), np.nan) for atlas in atlases[:-1]]  # the reference has no labels
            conditions.append(encode_conditions(data.labels))
    return _color_by_category(conditions, list(zip(CONDITIONS, CONDITION_COLORS, strict=True)))


def _color_by_value(layers: list[Array], maximum: float, label_format: str) -> PointColors:
    colormap = matplotlib.colormaps["viridis"]
    legend = [(label_format.format(step * maximum), to_hex(colormap(step))) for step in np.linspace(0, 1, 5)]
    return PointColors(_apply_colormap(layers, colormap, Normalize(0, maximum)), legend)


def _color_by_category(layers: list[Array], legend: list[tuple[str, str]]) -> PointColors:
    colormap = ListedColormap([color for _, color in legend])
    return PointColors(_apply_colormap(layers, colormap, Normalize(-0.5, len(legend) - 0.5)), legend)


def _apply_colormap(layers: list[Array], colormap: Colormap, normalize: Normalize) -> list[Array]:
    colormap = colormap.with_extremes(bad=MISSING_VALUE_COLOR)
    return [np.asarray(colormap(normalize(np.ma.masked_invalid(values)))) for values in layers]


def find_trajectories(records: Sequence[Record]) -> list[list[int]]:
    """Return the record indices of each video, and of the photo series if there is one, in order of time."""
    indices_by_source = defaultdict(list)
    for index, record in enumerate(records):
        indices_by_source[record.source].append(index)
    videos = [indices for indices in indices_by_source.values() if len(indices) > 1]
    photos = [indices[0] for indices in indices_by_source.values() if len(indices) == 1]
    series = [index for index in photos if records[index].offset_s is not None]
    return [
        sorted(indices, key=lambda index: records[index].offset_s or 0)
        for indices in (*videos, series)
        if len(indices) > 1
    ]


def plot_atlas(data: AtlasPlotData, *, with_paths: bool = True, size: tuple[float, float] = (8, 6)) -> Figure:
    """Return the atlas as a figure.

    Parameters
    ----------
    data : AtlasPlotData
    with_paths : bool, default True
        Draw the trajectory of each video and series, from a ring to an arrowhead.
    size : tuple of float, default (8, 6)
        Width and height in inches.
    """
    figure = create_figure(*size)
    axes = figure.add_subplot()
    colors = compute_point_colors(data)
    positions = data.points.positions
    if data.reference:
        x, y = data.reference.positions.T
        axes.scatter(x, y, c=colors.layers[0], s=7, alpha=0.22, linewidths=0)
    for indices in find_trajectories(data.records) if with_paths else []:
        trajectory = positions[indices]
        axes.plot(*trajectory.T, color=INK, linewidth=0.9, alpha=0.7, zorder=2)
        axes.scatter(trajectory[0, 0], trajectory[0, 1], s=190, facecolors="none", edgecolors=INK, zorder=4)
        axes.annotate("", trajectory[-1], trajectory[-2], arrowprops={"arrowstyle": "-|>", "color": INK}, zorder=4)
    marker_area, edge_width = (46, 0.7) if len(positions) < _MAX_LARGE_MARKERS else (9, 0.0)
    x, y = positions.T
    axes.scatter(x, y, c=colors.layers[-1], s=marker_area, edgecolors="white", linewidths=edge_width, zorder=3)
    handles = [Line2D([], [], marker="o", linestyle="", color=color, label=text) for text, color in colors.legend]
    figure.legend(handles=handles, title=_LEGEND_TITLES.get(data.color_by), frameon=False, loc="outside right upper")
    axes.set_axis_off()
    axes.set_aspect("equal", "datalim")
    return figure


def render_atlas_page(data: AtlasPlotData, thumbnails: Sequence[str | None]) -> str:
    """Return the atlas as an HTML page with tooltips. `thumbnails` has a data URL, or None, for each point."""
    colors = compute_point_colors(data)
    labels = data.labels or [""] * len(data.records)
    page_data = {
        "reference": _serialize_points(data.reference, colors.layers[0]) if data.reference else [],
        "points": _serialize_points(data.points, colors.layers[-1]),
        "trajectories": find_trajectories(data.records),
        "captions": [_format_tooltip(record, label) for record, label in zip(data.records, labels, strict=True)],
        "thumbnails": list(thumbnails),
        "markerRadius": 5 if len(data.records) < _MAX_LARGE_MARKERS else 2.5,
    }
    return render_template(
        "atlas.html", data=page_data, legend=colors.legend, count=len(data.records), color_by=data.color_by
    )


def _serialize_points(atlas: Atlas, colors: Array) -> list[tuple[float, float, str]]:
    positions = atlas.positions.round(3).tolist()
    return [(x, y, to_hex(color)) for (x, y), color in zip(positions, colors, strict=True)]


def _format_tooltip(record: Record, label: str) -> tuple[str, str]:
    title = f"{record.source}, frame {record.frame}" if record.frame else str(record.source)
    caption = format_caption(record)
    return title, f"{caption}; labelled {label}" if label else caption
