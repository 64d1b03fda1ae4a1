"""A result's mask in each output format."""

from pathlib import Path
from typing import BinaryIO, get_args

import cv2

from skygauge.core.arrays import CLOUD, NOT_SKY
from skygauge.core.errors import UsageError
from skygauge.core.record import MaskFormat
from skygauge.drawing.mask_files import save_labels, save_mask
from skygauge.media.frame import OUTPUT_SIGNATURE
from skygauge.pipeline.result import LazyLabelMap


def save_result_mask(
    file: Path | BinaryIO, pixels: LazyLabelMap, mask_format: MaskFormat, *, mark: str = OUTPUT_SIGNATURE
) -> None:
    """Encode a frame's mask as a PNG of the frame's size.

    "labels" is a palette image of the label values, "sky" and "cloud" are 0 or 255, and "alpha" is the sky's matte.
    """
    match mask_format:
        case "labels":
            save_labels(file, pixels.compute_labels(pixels.size), mark=mark)
            return
        case "sky":
            fraction = (pixels.compute_labels(pixels.size) != NOT_SKY).view("u1")
        case "cloud":
            fraction = (pixels.compute_labels(pixels.size) == CLOUD).view("u1")
        case "alpha":
            fraction = pixels.compute_sky_alpha()
        case _:
            raise UsageError(f"mask_format must be one of {', '.join(get_args(MaskFormat))}, got '{mask_format}'.")
    save_mask(file, cv2.convertScaleAbs(fraction, alpha=255), mark=mark)
