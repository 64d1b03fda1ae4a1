"""Image-level labels (oktas, light, rows of sky and ground), and the constraints that they put on predicted masks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skygauge.camera.segmentation import apply_sigmoid
from skygauge.core.arrays import BoolMap, FloatMap
from skygauge.core.errors import InputError
from skygauge.core.record import LIGHTS
from skygauge.core.tables import read_table
from skygauge.datasets.index import Sample

OKTA_TOLERANCE = 0.07  # of the cover: about half an okta
MAX_LOGIT_OFFSET = 2.5


@dataclass(frozen=True)
class ImageLevelLabel:
    """One row of a verdicts file."""

    oktas: int | None = None
    light: str = ""
    usable: bool = True
    sky_to: int = 0  # in per cent of the height; all above is sky
    ground_from: int = 100  # in per cent of the height; all below is ground

    def get_labelled_rows(self, height: int) -> tuple[slice, slice]:
        """Return the rows of an image of `height` that are all sky, and those that are all ground."""
        return slice(0, height * self.sky_to // 100), slice(-(-height * self.ground_from // 100), height)


def read_image_labels(path: Path) -> dict[str, ImageLevelLabel]:
    """Read a CSV with the fields of `ImageLevelLabel`, by its column `image`: <data set>/<path in its index>.

    Raises
    ------
    InputError
        If a cell has an invalid value. The message names the line.
    """
    labels = {}
    for line, row in read_table(path, ["image", "oktas"]):
        where = f"{path}, line {line}"
        if (oktas := row["oktas"]) not in ("", *"012345678"):
            raise InputError(f"{where}: oktas must be empty or 0 to 8, got '{oktas}'.")
        if (light := row.get("light", "").casefold()) not in ("", *LIGHTS):
            raise InputError(f"{where}: light must be empty or one of {', '.join(LIGHTS)}, got '{light}'.")
        sky_to = row.get("sky_to") or "0"
        ground_from = row.get("ground_from") or "100"
        if not (sky_to.isdecimal() and ground_from.isdecimal() and int(sky_to) <= int(ground_from) <= 100):
            raise InputError(
                f"{where}: expected integers 0 <= sky_to <= ground_from <= 100, got {sky_to}, {ground_from}."
            )
        labels[row["image"].replace("\\", "/")] = ImageLevelLabel(
            oktas=int(oktas) if oktas else None,
            light=light,
            usable=row.get("usable", "").casefold() != "no",
            sky_to=int(sky_to),
            ground_from=int(ground_from),
        )
    return labels


def get_image_label(sample: Sample, labels: dict[str, ImageLevelLabel]) -> ImageLevelLabel:
    """Return the entry of `labels` for a row, or an empty label."""
    parts = sample.image.parts
    keys = ("/".join((sample.dataset, *parts[start:])) for start in range(len(parts)))
    return next((labels[key] for key in keys if key in labels), ImageLevelLabel())


def get_cover_range(oktas: int) -> tuple[float, float]:
    """Return the least and the greatest cloud cover that agree with an okta label."""
    tolerance = OKTA_TOLERANCE if 0 < oktas < 8 else 0
    return oktas / 8 - tolerance, oktas / 8 + tolerance


def constrain_cover(cloud_logit: FloatMap, sky: BoolMap, cover_range: tuple[float, float]) -> FloatMap | None:
    """Return P(cloud) after the smallest logit offset that brings the cover of `sky` into `cover_range`.

    A range of one value overrides the prediction. The result is None if `sky` is empty, or if the offset would exceed
    MAX_LOGIT_OFFSET.
    """
    low, high = cover_range
    if not sky.any():
        return None
    if low == high:
        return np.full_like(cloud_logit, low)
    threshold = float(np.clip(0, *np.quantile(cloud_logit[sky], [1 - high, 1 - low])))
    if abs(threshold) > MAX_LOGIT_OFFSET:
        return None
    return apply_sigmoid(cloud_logit - threshold)
