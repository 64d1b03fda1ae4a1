"""PNG, BMP and images that are already open, through Pillow.

The plugin classes are used instead of `Image.open`, which enforces `Image.MAX_IMAGE_PIXELS`: that global belongs
to the host program, and `check_image_size` applies skygauge's own limit.
"""

import math
from typing import BinaryIO

import numpy as np
from PIL import Image

from skygauge.core.arrays import Array
from skygauge.media.color_management import ColorSpace, convert_cmyk_to_srgb
from skygauge.media.formats.exif import convert_exif
from skygauge.media.formats.stored_image import StoredImage, decode_with_opencv
from skygauge.media.frame import check_image_size

_PNG_BIT_DEPTH_OFFSET = 24
_STRIP_PIXELS = 1 << 18
_EARLY_REDUCTION_PIXELS = 16_000_000  # above this, reducing before the copy to NumPy saves much memory


def open_png(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a PNG file."""
    from PIL.PngImagePlugin import PngImageFile

    is_16_bit = file.read(_PNG_BIT_DEPTH_OFFSET + 1)[_PNG_BIT_DEPTH_OFFSET:] == b"\x10"
    file.seek(0)
    image = PngImageFile(file)
    check_image_size(image.size, max_pixels)
    if not is_16_bit or image.mode == "I;16":
        return wrap_pillow_image(image)

    def decode(_reduction: int) -> Array:  # Pillow drops the low byte of 16-bit colour
        file.seek(0)
        return decode_with_opencv(file.read())

    return StoredImage(
        size=image.size,
        decode=decode,
        color_space=ColorSpace(image.info.get("icc_profile")),
        metadata=convert_exif(Image.Image.getexif(image)),  # the subclass's method decodes the pixels
    )


def open_bmp(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a BMP file."""
    from PIL.BmpImagePlugin import BmpImageFile

    image = BmpImageFile(file)
    check_image_size(image.size, max_pixels)
    return wrap_pillow_image(image)


def wrap_pillow_image(image: Image.Image) -> StoredImage:
    """Return a `StoredImage` for a Pillow image of any mode."""
    if image.format == "TIFF":
        image.load()  # applies the orientation and removes its tag
    return StoredImage(
        size=image.size,
        decode=lambda reduction: convert_to_array(image, reduction),
        encoding="radiance" if image.mode == "F" else "display",
        color_space=ColorSpace(None if image.mode == "CMYK" else image.info.get("icc_profile")),
        metadata=convert_exif(image.getexif()),
    )


def get_pillow_pixel_limit() -> float:
    """Return the pixel count above which some of Pillow's decoders warn or raise."""
    return math.inf if Image.MAX_IMAGE_PIXELS is None else Image.MAX_IMAGE_PIXELS


def convert_to_array(image: Image.Image, reduction: int) -> Array:
    """Return a Pillow image's pixels as `StoredImage.decode` does."""
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        return pixels.copy() if image.mode == "F" else pixels.clip(0, 65535).astype(np.uint16)
    if image.mode == "CMYK":
        image = convert_cmyk_to_srgb(image, image.info.get("icc_profile"))
    elif image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
    elif image.mode not in ("RGB", "L"):
        image = image.convert("RGB")
    if reduction > 1 and image.width * image.height > _EARLY_REDUCTION_PIXELS:
        image = image.reduce(reduction)
    # In one call, Pillow would hold two more copies of the image.
    pixels = np.empty((image.height, image.width, len(image.getbands())), np.uint8)
    row_count = max(1, int(min(_STRIP_PIXELS, get_pillow_pixel_limit())) // image.width)
    for top in range(0, image.height, row_count):
        strip = image.crop((0, top, image.width, min(top + row_count, image.height)))
        pixels[top : top + row_count] = np.atleast_3d(np.asarray(strip))
    return pixels[..., 0] if image.mode == "L" else pixels
