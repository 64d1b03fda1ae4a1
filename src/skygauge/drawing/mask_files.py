"""PNG encoding of label maps and masks."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from skygauge.core.arrays import CLEAR, CLOUD, THIN_CLOUD, UNLABELLED, UNSPECIFIED_SKY, Array, LabelMap
from skygauge.core.files import atomic_write_path
from skygauge.media.frame import OUTPUT_SIGNATURE

if TYPE_CHECKING:  # Pillow is imported on use, because the analysis of a JPEG does not need it
    from PIL.PngImagePlugin import PngInfo

PALETTE = np.zeros((256, 3), np.uint8)
PALETTE[[CLEAR, CLOUD, THIN_CLOUD, UNSPECIFIED_SKY, UNLABELLED]] = [
    (40, 110, 230),
    (255, 255, 255),
    (175, 195, 225),
    (70, 190, 190),
    (120, 30, 60),
]


def save_labels(file: Path | BinaryIO, labels: LabelMap, *, mark: str = OUTPUT_SIGNATURE) -> None:
    """Encode a label map as a palette PNG whose pixel values are the labels."""
    from PIL import Image

    image = Image.fromarray(labels)
    image.putpalette(PALETTE[: max(int(labels.max()), CLOUD) + 1].tobytes())
    image.save(file, "PNG", pnginfo=build_png_signature(mark), compress_level=2, bits=8)


def save_mask(file: Path | BinaryIO, mask: Array, *, mark: str = OUTPUT_SIGNATURE) -> None:
    """Encode a uint8 array (height, width) as a greyscale PNG."""
    from PIL import Image

    Image.fromarray(mask).save(file, "PNG", pnginfo=build_png_signature(mark), compress_level=2)


def build_png_signature(mark: str) -> PngInfo:
    """Return the text chunk that marks a PNG as an output of skygauge."""
    from PIL.PngImagePlugin import PngInfo

    text = PngInfo()
    text.add_text("Software", mark)
    return text


def write_labels(path: Path, labels: LabelMap, *, mark: str = OUTPUT_SIGNATURE) -> None:
    """Write a label map's PNG atomically."""
    with atomic_write_path(path) as partial_path:
        save_labels(partial_path, labels, mark=mark)


def write_gray_image(path: Path, values: Array) -> None:
    """Write a soft label: uint8, with 255 for opaque cloud."""
    with atomic_write_path(path) as partial_path:
        save_mask(partial_path, values)
