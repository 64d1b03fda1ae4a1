"""HEIC and AVIF, which share the HEIF container."""

import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from skygauge.core.arrays import Array
from skygauge.media.color_management import UNSPECIFIED, ColorSpace
from skygauge.media.formats.boxes import read_item_properties
from skygauge.media.formats.exif import parse_exif
from skygauge.media.formats.pillow import convert_to_array, get_pillow_pixel_limit
from skygauge.media.formats.stored_image import StoredImage, decode_with_opencv
from skygauge.media.frame import check_image_size


def open_heif(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a HEIC file."""
    import pillow_heif

    properties = read_item_properties(file)
    file.seek(0)
    image = pillow_heif.open_heif(file)
    check_image_size(image.size, max_pixels)
    metadata = parse_exif(image.info.get("exif"))
    # libheif applies the irot and imir properties, which EXIF's tag then only repeats. Some phones write the tag alone.
    if any(name == b"imir" or (name == b"irot" and payload != b"\0") for name, payload in properties):
        metadata = replace(metadata, orientation=1)
    code_points = image.info.get("nclx_profile", {})
    return StoredImage(
        size=image.size,
        decode=lambda _reduction: np.asarray(image),
        color_space=ColorSpace(
            image.info.get("icc_profile"),
            code_points.get("color_primaries", UNSPECIFIED),
            code_points.get("transfer_characteristics", UNSPECIFIED),
        ),
        metadata=metadata,
    )


def open_avif(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of an AVIF file."""
    from PIL.AvifImagePlugin import AvifImageFile

    primaries = transfer = UNSPECIFIED
    for name, payload in read_item_properties(file):  # Pillow does not expose the code points
        if name == b"colr" and payload.startswith(b"nclx"):
            primaries, transfer = struct.unpack_from(">HH", payload, 4)
    file.seek(0)
    image = AvifImageFile(file)
    check_image_size(image.size, max_pixels)

    def decode(reduction: int) -> Array:
        # Pillow's decoder is the faster one, but refuses frames of over half the host program's pixel limit.
        if image.width * image.height <= get_pillow_pixel_limit() / 2:
            return convert_to_array(image, reduction)
        file.seek(0)
        return decode_with_opencv(file.read())

    return StoredImage(
        size=image.size,
        decode=decode,
        color_space=ColorSpace(image.info.get("icc_profile"), primaries, transfer),
        metadata=parse_exif(image.info.get("exif")),  # Pillow has merged irot and imir into it
    )
