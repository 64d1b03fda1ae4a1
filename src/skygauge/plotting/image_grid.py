"""A table of images with column titles."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from skygauge.core.arrays import RGB
from skygauge.plotting.figures import INK, create_figure

_CELL_WIDTH_IN, _CELL_HEIGHT_IN, _TITLE_HEIGHT_IN = 2.4, 1.5, 0.3


def plot_image_grid(rows: Sequence[Mapping[str, RGB]]) -> Figure:
    """Return a figure with one row of images for each of `rows`.

    Parameters
    ----------
    rows : sequence of mapping of str to ndarray
        RGB uint8 images by column title. The first row's keys define the columns.
    """
    titles = list(rows[0])
    figure = create_figure(_CELL_WIDTH_IN * len(titles), _CELL_HEIGHT_IN * len(rows) + _TITLE_HEIGHT_IN)
    axes_grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for row, row_axes in zip(rows, axes_grid, strict=True):
        for title, axes in zip(titles, row_axes, strict=True):
            axes.imshow(row[title])
            axes.set_axis_off()
    for title, axes in zip(titles, axes_grid[0], strict=True):
        axes.set_title(title, color=INK, fontsize=10)
    return figure
