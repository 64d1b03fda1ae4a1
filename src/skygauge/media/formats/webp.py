"""WebP (RFC 9649), decoded by OpenCV, because Pillow's plugin enforces the host program's pixel limit."""

import struct
from typing import BinaryIO

from skygauge.core.arrays import Size
from skygauge.core.errors import InputError
from skygauge.media.color_management import ColorSpace
from skygauge.media.formats.exif import parse_exif
from skygauge.media.formats.stored_image import StoredImage, decode_with_opencv
from skygauge.media.frame import check_image_size

_FIRST_CHUNK_OFFSET = 12


def open_webp(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a WebP file, or raise `InputError`."""
    content = file.read(_FIRST_CHUNK_OFFSET + 18)
    size = _parse_size(content[_FIRST_CHUNK_OFFSET:])
    check_image_size(size, max_pixels)
    content += file.read()
    chunks = {}
    offset = _FIRST_CHUNK_OFFSET
    while offset + 8 <= len(content):
        chunk_type, length = struct.unpack_from("<4sI", content, offset)
        if chunk_type in (b"ICCP", b"EXIF"):
            chunks[chunk_type] = content[offset + 8 : offset + 8 + length]
        offset += 8 + length + length % 2
    return StoredImage(
        size=size,
        decode=lambda _reduction: decode_with_opencv(content),
        color_space=ColorSpace(chunks.get(b"ICCP")),
        metadata=parse_exif(chunks.get(b"EXIF")),
    )


def _parse_size(chunk: bytes) -> Size:
    match chunk[:4]:
        case b"VP8X":
            return int.from_bytes(chunk[12:15], "little") + 1, int.from_bytes(chunk[15:18], "little") + 1
        case b"VP8L":
            bits = int.from_bytes(chunk[9:13], "little")
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", chunk, 14)
            return width & 0x3FFF, height & 0x3FFF
    raise InputError("The WebP header is cut off or damaged.")
