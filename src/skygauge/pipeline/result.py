"""A record together with its per-pixel maps."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from skygauge.camera import cover
from skygauge.camera.cie_fit import CieFit
from skygauge.camera.matte import compute_sky_alpha
from skygauge.camera.segmentation import apply_sigmoid, unpack_labels, unpack_logits
from skygauge.core.arrays import CLEAR, CLOUD, NOT_SKY, RGB, Array, BoolMap, FloatMap, LabelMap, Size, get_image_size
from skygauge.core.cpu import get_cpu_count
from skygauge.core.record import Record, RecordFields
from skygauge.drawing.overlay import draw_overlay, save_overlay
from skygauge.media.frame import Frame
from skygauge.media.resize import compute_reduced_size, resize_image, resize_mask
from skygauge.models.loading import MAX_NETWORK_THREADS, load_model

if TYPE_CHECKING:
    from skygauge.camera.motion import Motion
    from skygauge.camera.nowcast import Nowcast

NOTEBOOK_PIXELS = 900 * 600
NO_SKY: RecordFields = {"status": "no_sky", "message": "No sky is in view.", "sky_fraction": 0.0}
UNUSABLE: RecordFields = {
    "status": "no_sky",
    "message": "The sky cannot be judged: the frame shows no scene, or the lens is obscured.",
}
TOO_DARK: RecordFields = {
    "status": "too_dark",
    "message": "The frame is too dark to tell cloud from clear sky.",
    "light": "night",
}


@dataclass(frozen=True, eq=False)
class LazyLabelMap:
    """The low-resolution data from which full-size maps are computed on demand."""

    size: Size  # of the frame
    packed: Array  # from camera.segmentation.pack_logits
    region: BoolMap | None  # the region of interest, at any size
    image: Callable[[], RGB]  # decodes the frame
    valid_region: BoolMap | None = field(default=None, kw_only=True)  # opaque and above the horizon, at any size

    def compute_labels(self, size: Size) -> LabelMap:
        """Return the label map at `size`."""
        labels = unpack_labels(self.packed, size)
        if self.region is not None:
            labels[~resize_mask(self.region, size)] = NOT_SKY
        return labels

    def compute_sky_alpha(self) -> FloatMap:
        """Return the sky's matte in [0, 1] at the frame's size."""
        sky_logits = np.ascontiguousarray(self.packed[..., 0])
        if sky_logits.max() <= 127:  # no sky, so the frame need not be decoded
            return np.zeros(self.size[::-1], np.float32)
        model = load_model(None, "matte", threads=min(get_cpu_count(), MAX_NETWORK_THREADS))
        alpha = compute_sky_alpha(model, resize_image(self.image(), self.size), sky_logits)
        for region in (self.region, self.valid_region):
            if region is not None:
                alpha[~resize_mask(region, self.size)] = 0
        return alpha

    def compute_expected_error(self) -> float:
        """Return the mean of min(p, 1 - p) over the sky, where p is the cloud probability."""
        sky, cloud = unpack_logits(self.packed[::3, ::3])
        return cover.compute_expected_error(apply_sigmoid(cloud), sky > 0)


@dataclass(frozen=True, kw_only=True)
class Sky(Record):
    """The result of one frame: the fields of a record, and maps that are computed on first access.

    docs/fields.md describes each field. A field that cannot be measured is None, and `message` gives the reason.

    Attributes
    ----------
    cie_fit : CieFit or None
        The residual of each CIE sky type and the patch luminances, if a type was fitted.
    motion : Motion or None
        In a sequence: the `positions` (px) and `velocities` (px/s) of the tracked cells, in source pixels.
    nowcast : Nowcast or None
        With `forecast`: the maps `cloud_probability[lead_min]`, the `velocity` field and the `sun_path`.
    """

    pixels: LazyLabelMap | None = field(default=None, repr=False, compare=False)
    cie_fit: CieFit | None = field(default=None, repr=False, compare=False)
    motion: Motion | None = field(default=None, repr=False, compare=False)
    nowcast: Nowcast | None = field(default=None, repr=False, compare=False)
    keogram_column: bytes | None = field(default=None, repr=False, compare=False)

    @cached_property
    def labels(self) -> LabelMap | None:
        """uint8 (height, width) at the frame's size: 0 not sky, 1 clear sky, 2 cloud. None for an unreadable frame."""
        return self.pixels.compute_labels(self.pixels.size) if self.pixels else None

    @cached_property
    def sky_alpha(self) -> FloatMap | None:
        """float32 (height, width) at the frame's size: each pixel's sky fraction. None for an unreadable frame.

        Edges are refined at the source resolution, so the first access decodes the whole image.
        """
        return self.pixels.compute_sky_alpha() if self.pixels else None

    def overlay(self, *, pixels: int | None = None) -> RGB | None:
        """Return the image with its labels and a caption drawn on it.

        Parameters
        ----------
        pixels : int, optional
            The maximum pixel count of the result. By default it has the frame's size.

        Returns
        -------
        uint8 array (height, width, 3), or None for an unreadable frame.
        """
        if self.pixels is None:
            return None
        rgb = self.pixels.image()
        rgb = resize_image(rgb, compute_reduced_size(get_image_size(rgb), pixels))
        labels = self.pixels.compute_labels(get_image_size(rgb))
        sun_path = self.nowcast.sun_path if self.nowcast else None
        return draw_overlay(rgb, labels, self, source_size=self.pixels.size, sun_path=sun_path)

    def _repr_jpeg_(self) -> bytes | None:
        if (overlay := self.overlay(pixels=NOTEBOOK_PIXELS)) is None:
            return None
        save_overlay(file := io.BytesIO(), overlay)
        return file.getvalue()


def get_frame_fields(frame: Frame, time: datetime | None) -> RecordFields:
    """Return the fields that identify `frame`. `time` is its capture time, with a zone if one is known."""
    return {
        "source": frame.source,
        "frame": frame.index,
        "time": time.isoformat() if time else None,
        "offset_s": round_value(frame.offset_s),
    }


def compute_label_fields(
    labels: LabelMap, rgb: RGB, cuts: cover.Cuts, region: BoolMap | None = None, solid_angle: FloatMap | None = None
) -> RecordFields | None:
    """Return the fields derived from `labels`, or None if they contain no sky. All maps must have the same size."""
    sky = labels != NOT_SKY
    cloud = labels == CLOUD
    cloud_cover = round_value(cover.compute_cloud_cover(cloud, sky, solid_angle=solid_angle))
    if cloud_cover is None:
        return None
    area = sky.size if region is None else int(np.count_nonzero(region))
    return {
        "sky_fraction": round_value(min(1.0, int(np.count_nonzero(sky)) / max(1, area))),
        "cloud_cover": cloud_cover,
        "oktas": cover.compute_oktas(cloud_cover),
        "condition": cover.classify_condition(cloud_cover, cuts),
        "sky_color": cover.compute_sky_color(rgb, labels == CLEAR),
        "cloud_brightness": round_value(cover.compute_cloud_brightness(rgb, cloud)),
    }


def join_messages(*messages: str | None) -> str | None:
    """Join the non-empty `messages` with spaces, or return None if there are none."""
    return " ".join(filter(None, messages)) or None


def round_value(value: float | None, digits: int = 4) -> float | None:
    """Round `value` to a Python float with `digits` decimals. None passes through."""
    return None if value is None else round(float(value), digits)


def round_bearing(degrees: float | None) -> float | None:
    """Round a bearing to 0.1 degree in [0, 360). None passes through."""
    return None if degrees is None else round(round(float(degrees), 1) % 360, 1)
