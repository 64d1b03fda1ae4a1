"""JPEG, decoded by libjpeg-turbo at 1/1 to 1/8 scale. Unlike Pillow, simplejpeg reports missing scan data."""

import io
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg

from skygauge.core.arrays import Array, Size
from skygauge.core.errors import InputError, format_exception_message
from skygauge.media.color_management import ColorSpace, convert_cmyk_to_srgb
from skygauge.media.formats.exif import parse_exif
from skygauge.media.formats.stored_image import StoredImage, decode_with_opencv
from skygauge.media.frame import check_image_size

# Markers: ITU-T T.81, table B.1.
_START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA
_APP0, _APP1, _APP2, _APP14 = 0xE0, 0xE1, 0xE2, 0xEE
_START_OF_IMAGE = b"\xff\xd8"
_END_OF_IMAGE = b"\xff\xd9"
_ICC_PREFIX = b"ICC_PROFILE\0"
_MAX_JUNK_BYTES = 1 << 16  # between segments; some cameras pad them
# The warnings of libjpeg that mean lost pixels. The others are about scan parameters and padding.
_DATA_LOSS_WARNINGS = "(?i)premature end|bad Huffman|bad arithmetic|instead of RST"


@dataclass(frozen=True, slots=True)
class _Header:
    size: Size
    component_count: int
    exif: bytes | None
    icc_profile: bytes | None
    segments: bytes  # without the metadata and padding, whose irregularities would make simplejpeg raise


def open_jpeg(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a JPEG file, or raise `InputError`."""
    header = _read_header(file)
    check_image_size(header.size, max_pixels)

    @cache
    def read_content() -> bytes:
        return header.segments + file.read()

    def decode(reduction: int) -> Array:
        if header.component_count != 4:
            return _decode_pixels(read_content(), header, "RGB", min(reduction, 8))
        from PIL import Image

        inks = 255 - _decode_pixels(read_content(), header, "CMYK", min(reduction, 8))  # Adobe inverts them
        image = Image.frombuffer("CMYK", inks.shape[1::-1], inks)  # type: ignore[arg-type]
        return np.asarray(convert_cmyk_to_srgb(image, header.icc_profile))

    def decode_gray() -> Array:
        return _decode_pixels(read_content(), header, "GRAY", 1)[..., 0]

    return StoredImage(
        size=header.size,
        decode=decode,
        decode_gray=None if header.component_count == 4 else decode_gray,
        color_space=ColorSpace(header.icc_profile if header.component_count == 3 else None),
        metadata=parse_exif(header.exif),
    )


def _iterate_segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the marker and the payload of each segment, up to and including the first scan's header."""
    file.seek(2, io.SEEK_SET)
    junk_count = 0
    while len(start := file.read(4)) == 4 and junk_count < _MAX_JUNK_BYTES:
        prefix, marker, length = struct.unpack(">BBH", start)
        if prefix != 0xFF or marker in (0x00, 0xFF) or length < 2:
            junk_count += 1
            file.seek(-3, io.SEEK_CUR)
            continue
        payload = file.read(length - 2)
        if len(payload) < length - 2:
            break
        yield marker, payload
        if marker == _START_OF_SCAN:
            return
    raise InputError("The JPEG header is cut off or damaged.")


def _read_header(file: BinaryIO) -> _Header:
    frame_header = b""
    exif = None
    icc_chunks = []
    segments = [_START_OF_IMAGE]
    for marker, payload in _iterate_segments(file):
        if marker < _APP0 or marker == _APP14:  # Adobe's segment states the colour transform
            segments.append(struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload)
        if marker in _START_OF_FRAME:
            frame_header = frame_header or payload
        elif marker == _APP1 and payload.startswith(b"Exif\0"):
            exif = exif or payload
        elif marker == _APP2 and payload.startswith(_ICC_PREFIX):
            icc_chunks.append(payload.removeprefix(_ICC_PREFIX))  # each starts with its index and the chunk count
    _, height, width, component_count = struct.unpack_from(">BHHB", frame_header)
    icc_profile = b"".join(chunk[2:] for chunk in sorted(icc_chunks)) or None
    return _Header((width, height), component_count, exif, icc_profile, b"".join(segments))


def _decode_pixels(content: bytes, header: _Header, color_space: str, reduction: int) -> Array:
    width, height = (math.ceil(side / reduction) for side in header.size)
    has_end_marker = content.rfind(_END_OF_IMAGE, len(header.segments)) >= 0
    if not has_end_marker:  # some cameras omit it after a complete scan
        content += _END_OF_IMAGE
    try:
        return simplejpeg.decode_jpeg(content, color_space, min_width=width, min_height=height, strict=True)
    except ValueError as error:
        if "subsampling" in str(error):  # TurboJPEG's interface has names for the usual sampling factors only
            pixels = decode_with_opencv(content)
            return pixels if color_space != "GRAY" else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
        if not has_end_marker or re.search(_DATA_LOSS_WARNINGS, str(error)):
            raise InputError(f"The image is cut off or damaged: {format_exception_message(error)}.") from error
    pixels = simplejpeg.decode_jpeg(content, color_space, min_width=width, min_height=height, strict=False)
    # libjpeg reports only its first warning, and fills the blocks that it has no data for with level 128.
    if (pixels[-1, -max(1, 32 // reduction) :] == 128).all():
        raise InputError("The image is cut off or damaged: its last blocks have no data.")
    return pixels
