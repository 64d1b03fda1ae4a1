"""The patch classifier's result: a record with its class grid, label map and overlay."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, RGB, Array, BoolMap, LabelMap, Size, get_image_size
from skygauge.drawing.overlay import Color, blend_label_colors
from skygauge.media.resize import compute_reduced_size, resize_image, resize_mask
from skygauge.patches.grid import PatchGrid
from skygauge.pipeline.result import LazyLabelMap, Sky

PUBLISHED_COLORS: dict[int, Color] = {CLEAR: (0, 150, 0), CLOUD: (150, 0, 0), NOT_SKY: (0, 0, 150)}
OVERLAY_OPACITY = 0.5  # as published


@dataclass(frozen=True, eq=False)
class PatchLabelMap(LazyLabelMap):
    """A label map that is constant within each patch. `packed` holds one label per patch.

    `valid_region` is the result of `compute_valid_region` at low resolution; `region` refines the mask's edges.
    """

    grid: PatchGrid = field(kw_only=True)
    valid_region: BoolMap | None = field(kw_only=True)

    def compute_labels(self, size: Size) -> LabelMap:
        """Return the label map at `size`."""
        labels = self.grid.upsample_to_pixels(self.packed, size)
        for region in (self.valid_region, self.region):
            if region is not None:
                labels[~resize_mask(region, size)] = NOT_SKY
        return labels

    def compute_sky_alpha(self) -> Array:
        """Return 1 for sky and 0 elsewhere, as float32 at the frame's size. Patch edges are not refined."""
        return (self.compute_labels(self.size) != NOT_SKY).astype(np.float32)

    def blend_colors(self, rgb: RGB, colors: Mapping[int, Color]) -> RGB:
        """Blend the colour of each label into `rgb` in place, and return it. `colors` must have all three labels."""
        size = get_image_size(rgb)
        if self.valid_region is not None:
            return blend_label_colors(rgb, self.compute_labels(size), colors, OVERLAY_OPACITY, in_place=True)
        # All pixel rows of a patch row get the same colours, so no full-size label map is needed.
        palette = np.array([colors[label] for label in range(len(colors))], np.uint8)
        patch_rows, patch_columns = self.grid.find_nearest_patches(size)
        row_colors = palette[self.packed[:, patch_columns]]
        for row, patch_row in zip(rgb, patch_rows.tolist(), strict=True):
            cv2.addWeighted(row, 1 - OVERLAY_OPACITY, row_colors[patch_row], OVERLAY_OPACITY, 0, dst=row)
        return rgb


@dataclass(frozen=True, kw_only=True)
class PatchSky(Sky):
    """The result of the patch classifier for one frame.

    Attributes
    ----------
    classes : ndarray of uint8, shape (patch rows, patch columns), or None
        Each patch's class, as an index into `CLASSES`.
    colors : mapping of int to (int, int, int)
        The overlay's RGB colour for each label.
    timings : dict of str to float
        The duration of each processing step in seconds.
    """

    classes: Array | None = field(default=None, repr=False, compare=False)
    colors: Mapping[int, Color] = field(default_factory=PUBLISHED_COLORS.copy, repr=False, compare=False)
    timings: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    def overlay(self, *, pixels: int | None = None) -> RGB | None:
        """Return the image blended with its label colours, at up to `pixels` pixels; None for an unreadable frame.

        To save memory, a full-size overlay is drawn into the decoded frame itself.
        """
        if not isinstance(self.pixels, PatchLabelMap):
            return None
        rgb = self.pixels.image()
        rgb = resize_image(rgb, compute_reduced_size(get_image_size(rgb), pixels))
        return self.pixels.blend_colors(np.require(rgb, requirements=["C", "W"]), self.colors)
