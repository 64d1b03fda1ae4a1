"""The plot of a lens calibration."""

import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from skygauge.camera.lens import direction
from skygauge.pipeline.calibration import Calibration
from skygauge.plotting.figures import CONDITION_COLORS, INK, create_figure, style_axes


def plot_calibration(calibration: Calibration) -> Figure:
    """Return the sun's track and the fitted grid over the mean frame, beside the errors on frames left out."""
    lens, (width, height) = calibration.camera.lens, calibration.size
    assert lens is not None
    blue, orange, _ = CONDITION_COLORS
    figure = create_figure(11, 5)
    image_axes, error_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    white_level = max(float(np.percentile(calibration.mean_image, 99)), 1.0)
    image_axes.imshow((calibration.mean_image / white_level).clip(0, 1) * 0.8, extent=(0, width, height, 0))
    for elevation_deg in (0, 30, 60):
        x, y, _ = lens.project_directions(direction(np.linspace(0, 360, 181), elevation_deg), calibration.size)
        image_axes.plot(x, y, color="white", linewidth=0.6)
    x, y, _ = lens.project_directions(direction(np.arange(4) * 90, 10), calibration.size)
    for label, label_x, label_y in zip("NESW", x, y, strict=True):
        image_axes.text(label_x, label_y, label, color="white", weight="bold", ha="center", va="center", clip_on=True)
    image_axes.plot(*calibration.observed.T, "o", color=orange, markersize=4, label="Sun's disc")
    image_axes.plot(*calibration.predicted.T, ".", color=blue, markersize=3, label="Fitted")
    image_axes.set(xlim=(0, width), ylim=(height, 0), title="Mean frame, with elevations 0°, 30° and 60°")
    image_axes.legend(loc="lower left", fontsize=9)

    style_axes(error_axes)
    error_axes.plot([time.replace(tzinfo=None) for time in calibration.times], calibration.errors_deg, ".", color=blue)
    error_axes.axhline(calibration.median_error_deg, color=INK, linewidth=0.8)
    error_axes.xaxis.set_major_formatter(ConciseDateFormatter(error_axes.xaxis.get_major_locator()))
    title = f"Frames left out: median {calibration.median_error_deg:.2f}°"
    error_axes.set(title=title, xlabel="Local time", ylabel="Error (degrees)", ylim=(0, None))
    return figure
