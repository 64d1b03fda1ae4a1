"""The box structure of ISO/IEC 14496-12, which HEIF, AVIF and JPEG XL files share."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO


def iterate_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each box's type and payload length, with `file` positioned at the payload. Stop at a damaged box."""
    file_length = file.seek(0, io.SEEK_END)
    offset = 0
    while offset + 8 <= file_length:
        file.seek(offset)
        length, box_type = struct.unpack(">I4s", file.read(8))
        if length == 1:
            length = int.from_bytes(file.read(8))
        end = min(offset + length, file_length) if length else file_length
        if end < file.tell():
            return
        yield box_type, end - file.tell()
        offset = end


def read_box(file: BinaryIO, box_type: bytes) -> bytes:
    """Return the payload of the first top-level box of `box_type`, or no bytes if there is none."""
    return next((file.read(length) for found, length in iterate_boxes(file) if found == box_type), b"")


def read_item_properties(file: BinaryIO) -> list[tuple[bytes, bytes]]:
    """Return the type and payload of each property of a HEIF or AVIF file's primary item (ISO/IEC 23008-12, 9.3)."""
    meta = io.BytesIO(read_box(file, b"meta")[4:])  # a full box starts with its version and flags
    primary_id = int.from_bytes(read_box(meta, b"pitm")[4:])
    item_properties = io.BytesIO(read_box(meta, b"iprp"))
    container = io.BytesIO(read_box(item_properties, b"ipco"))
    properties = [(box_type, container.read(length)) for box_type, length in iterate_boxes(container)]
    associations = io.BytesIO(read_box(item_properties, b"ipma"))
    version, flags, item_count = struct.unpack(">B2xBI", associations.read(8).ljust(8, b"\0"))
    index_bytes = 2 if flags & 1 else 1
    index_mask = (1 << (8 * index_bytes - 1)) - 1  # the top bit marks an essential property
    for _ in range(min(item_count, len(associations.getvalue()))):
        item_id = int.from_bytes(associations.read(4 if version else 2))
        count = int.from_bytes(associations.read(1))
        indices = [int.from_bytes(associations.read(index_bytes)) & index_mask for _ in range(count)]
        if item_id == primary_id:
            return [properties[index - 1] for index in indices if 0 < index <= len(properties)]
    return []
