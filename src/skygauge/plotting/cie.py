"""Polar plots of a CIE fit."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from skygauge.camera.cie_fit import CieFit
from skygauge.camera.tregenza import PATCH_AZIMUTH_DEG, PATCH_ELEVATION_DEG, RING_HEIGHT_DEG, RING_PATCH_COUNTS
from skygauge.core.arrays import Array
from skygauge.plotting.figures import create_figure


def plot_cie_fit(fit: CieFit, sun_deg: tuple[float, float] | None, *, is_accepted: bool = True) -> Figure:
    """Plot the measured and the fitted patches as seen from below, on one colour scale. Excluded patches are grey.

    Parameters
    ----------
    fit : CieFit
    sun_deg : (float, float) or None
        The sun's azimuth and elevation in degrees, which is marked with a star.
    is_accepted : bool, default True
        If False, the title says that no type fits.
    """
    figure = create_figure(9.5, 4.6)
    all_values = np.concatenate([fit.measured, fit.fitted])
    norm = LogNorm(min(0.8, float(all_values[all_values > 0].min())), max(1.25, float(np.nanmax(all_values))))
    color_scale = ScalarMappable(norm, matplotlib.colormaps["inferno"].with_extremes(bad="#d5d9df"))
    type_label = f"CIE type {fit.sky_type} ({fit.group})" if is_accepted else f"No type fits; nearest {fit.sky_type}"
    measured_axes, fitted_axes = figure.subplots(1, 2, subplot_kw={"projection": "polar"})
    _plot_patches(measured_axes, fit.measured, color_scale, sun_deg, "Measured")
    _plot_patches(fitted_axes, fit.fitted, color_scale, sun_deg, f"{type_label}, residual {fit.residual:.2f}")
    color_bar = figure.colorbar(color_scale, ax=figure.axes, shrink=0.75, label="Luminance relative to the mean")
    color_bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    color_bar.ax.yaxis.set_major_formatter("{x:g}")
    color_bar.minorticks_off()
    return figure


def _plot_patches(
    axes: Any, values: Array, color_scale: ScalarMappable, sun_deg: tuple[float, float] | None, title: str
) -> None:
    outer_radius = 90 - PATCH_ELEVATION_DEG + RING_HEIGHT_DEG / 2
    inner_radius = np.maximum(0, outer_radius - RING_HEIGHT_DEG)
    axes.bar(
        np.radians(PATCH_AZIMUTH_DEG),
        height=outer_radius - inner_radius,
        width=np.repeat(2 * np.pi / RING_PATCH_COUNTS, RING_PATCH_COUNTS),
        bottom=inner_radius,
        color=color_scale.to_rgba(np.ma.masked_invalid(np.maximum(values, 1e-9))),
        edgecolor="white",
        linewidth=np.where(inner_radius > 0, 0.4, 0),  # the zenith patch's outline would include a radius
    )
    if sun_deg is not None:
        axes.plot(np.radians(sun_deg[0]), 90 - sun_deg[1], "*", color="gold", markeredgecolor="black", markersize=15)
    axes.set_theta_zero_location("N")
    axes.set(title=title, ylim=(0, 90), yticks=[], xticks=np.radians([0, 90, 180, 270]), xticklabels=list("NESW"))
    axes.grid(False)
