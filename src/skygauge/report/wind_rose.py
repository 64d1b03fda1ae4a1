"""The distribution of the directions that clouds came from."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from skygauge.core.arrays import Array

SECTOR_COUNT = 16
MIN_CONFIDENCE = 0.3
MIN_VECTORS = 10  # with fewer, one wrong vector makes a petal of over 10%
_RADIUS = 100


@dataclass(frozen=True)
class WindRose:
    """A wind rose.

    Attributes
    ----------
    fractions : numpy.ndarray
        Shape (speed classes, `SECTOR_COUNT`), summing to 1. Sectors run clockwise from north or the image's top.
    class_labels : list of str
    is_compass : bool
        False if the directions are relative to the image.
    vector_count : int
    """

    fractions: Array
    class_labels: list[str]
    is_compass: bool
    vector_count: int

    @property
    def max_fraction(self) -> float:
        """The fraction at the outer ring."""
        return float(self.fractions.sum(axis=0).max())

    def format_paths(self) -> list[str]:
        """Return SVG path data of each speed class's stacked petals, in a circle of radius 100 around the origin."""
        half_width = 0.9 * np.pi / SECTOR_COUNT
        angles = np.arange(SECTOR_COUNT) * 2 * np.pi / SECTOR_COUNT
        return [
            "".join(
                f"M0,0L{radius * np.sin(angle - half_width):.1f},{-radius * np.cos(angle - half_width):.1f}"
                f"A{radius:.1f},{radius:.1f} 0 0 1 "
                f"{radius * np.sin(angle + half_width):.1f},{-radius * np.cos(angle + half_width):.1f}z"
                for angle, radius in zip(angles, radii, strict=True)
                if radius > 0
            )
            for radii in self.fractions.cumsum(axis=0) * _RADIUS / self.max_fraction
        ]


def create_wind_rose(rows: Array) -> WindRose | None:
    """Return the wind rose of `TimeSeries` rows, or None with fewer than `MIN_VECTORS` of `MIN_CONFIDENCE`."""
    rows = rows[(rows["motion_confidence"] >= MIN_CONFIDENCE) & np.isfinite(rows["motion_px_s"])]
    is_compass = bool(np.isfinite(rows["wind_from"]).sum() >= MIN_VECTORS)
    bearings_deg = rows["wind_from"] if is_compass else rows["motion_direction"] + 180
    has_bearing = np.isfinite(bearings_deg)
    if has_bearing.sum() < MIN_VECTORS:
        return None
    is_metric = is_compass and np.isfinite(rows["wind_speed_m_s"][has_bearing]).all()
    speeds = rows["wind_speed_m_s" if is_metric else "motion_px_s"][has_bearing]
    sectors = np.round(bearings_deg[has_bearing] / 360 * SECTOR_COUNT).astype(int) % SECTOR_COUNT
    limits = np.unique([float(f"{limit:.2g}") for limit in np.quantile(speeds, [1 / 3, 2 / 3])])
    counts = np.zeros((len(limits) + 1, SECTOR_COUNT))
    np.add.at(counts, (np.digitize(speeds, limits), sectors), 1)
    unit = "m/s" if is_metric else "px/s"
    middle_labels = [f"{lower:g} to {upper:g}" for lower, upper in pairwise(limits)]
    labels = [f"under {limits[0]:g}", *middle_labels, f"from {limits[-1]:g} {unit}"]
    return WindRose(counts / len(speeds), labels, is_compass, len(speeds))
