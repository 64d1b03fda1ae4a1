"""JPEG XL (ISO/IEC 18181), through libjxl."""

import io
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from skygauge.core.arrays import Size
from skygauge.media.color_management import ColorSpace
from skygauge.media.formats.boxes import read_box
from skygauge.media.formats.exif import parse_exif
from skygauge.media.formats.jpeg import open_jpeg
from skygauge.media.formats.stored_image import StoredImage, require_astro_extra
from skygauge.media.frame import check_image_size

_CODESTREAM_SIGNATURE = b"\xff\x0a"
_SIZE_HEADER_BYTES = 12
_ASPECT_RATIOS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def open_jxl(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Decode a JPEG XL file, or raise `InputError`. The binding gives the metadata only with the pixels."""
    require_astro_extra("JPEG XL")
    from pillow_jxl import Decoder

    codestream = file.read(_SIZE_HEADER_BYTES)
    if not codestream.startswith(_CODESTREAM_SIGNATURE):
        codestream = read_box(file, b"jxlc") or read_box(file, b"jxlp")[4:]  # a partial codestream has an index
    check_image_size(_parse_size(codestream), max_pixels)
    file.seek(0)
    is_jpeg, info, content, icc_profile, boxes = Decoder()(file.read())  # type: ignore[misc]
    if is_jpeg:  # a recompressed JPEG file is reconstructed, with its metadata
        return open_jpeg(io.BytesIO(content), max_pixels)
    dtype = {"I;16": np.uint16, "F": np.float32, "F;16": np.float32}.get(info.mode, np.uint8)
    pixels = np.frombuffer(content, dtype).reshape(info.height, info.width, -1)
    exif = next((bytes(box.data)[4:] for box in boxes if box.box_type == b"Exif"), None)  # after a 4-byte offset
    return StoredImage(
        size=(info.width, info.height),
        decode=lambda _reduction: (pixels[..., 0] if pixels.shape[2] == 1 else pixels).copy(),
        encoding="radiance" if dtype is np.float32 else "display",
        color_space=ColorSpace(icc_profile or None),
        metadata=replace(parse_exif(exif), orientation=1),  # libjxl applies the codestream's orientation
    )


def _parse_size(codestream: bytes) -> Size:
    """Return the size in a codestream's SizeHeader, so that it can be checked before decoding."""
    bits = int.from_bytes(codestream[len(_CODESTREAM_SIGNATURE) : _SIZE_HEADER_BYTES], "little")

    def read_bits(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    is_small = read_bits(1)

    def read_length() -> int:
        return 8 * (read_bits(5) + 1) if is_small else read_bits((9, 13, 18, 30)[read_bits(2)]) + 1

    height = read_length()
    ratio = _ASPECT_RATIOS[read_bits(3)]
    return (height * ratio[0] // ratio[1] if ratio else read_length()), height
