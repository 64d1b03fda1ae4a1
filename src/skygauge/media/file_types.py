"""Detection of a file's format from its magic bytes, since file name extensions are unreliable."""

import importlib
import os
import re
import stat
import zlib
from typing import Literal

from skygauge.core.errors import InputError, format_exception_message
from skygauge.core.files import PathLike

type FileFormat = Literal[
    "jpeg", "png", "webp", "bmp", "avif", "heif", "jxl", "raw", "tiff", "radiance", "exr", "fits", "video", "netcdf"
]  # fmt: skip
type FileType = FileFormat | Literal["photo"]

RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".raf", ".pef", ".srw"})
PHOTO_SUFFIXES = RAW_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif", ".hif", ".avif"),
    *(".jxl", ".hdr", ".exr", ".fits", ".fit", ".fts", ".fz"),
}
# MPEG-TS is recognised by content only, because .ts and .mts are also TypeScript's.
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif", ".m2ts"})
HEADER_BYTES = 1024

_MPEG_TS = rb"(\x47.{187}){4}\x47|(....\x47.{187}){5}"  # a sync byte in each 188-byte packet; M2TS prefixes 4 bytes
_MAGIC_BYTES: dict[FileFormat, bytes] = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\x00{4}",
    "avif": rb"....ftyp.{0,32}avi[fs]",
    "heif": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "jxl": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
    "raw": rb"II\*\x00....CR\x02|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]\x08|MMOR\x00|IIU\x00",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "radiance": rb"#\?(RADIANCE|RGBE)",
    "exr": rb"v/1\x01",
    "fits": rb"SIMPLE  =",
    "video": rb"....(ftyp(?!M4[AB] )|moov|mdat|wide\x00|free\x00)|\x1aE\xdf\xa3|RIFF....AVI |GIF8[79]a|" + _MPEG_TS,
    "netcdf": rb"\x89HDF|CDF[\x01\x02\x05]",
}
_COMPRESSION_MODULES = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2"}


def read_header(path: PathLike, byte_count: int) -> bytes:
    """Return up to `byte_count` bytes from the start of `path`, or raise `InputError` if it is unreadable or empty."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would block
            raise InputError("This is not a regular file.")
        with open(path, "rb", buffering=0) as file:
            header = file.read(byte_count)
    except (OSError, ValueError) as error:
        raise InputError(f"The file cannot be read: {format_exception_message(error)}.") from error
    if not header:
        raise InputError("The file is empty.")
    return header


def match_magic_bytes(header: bytes) -> FileFormat | None:
    """Return the format of a file that starts with `header`, or None. MPEG-TS needs `HEADER_BYTES` bytes."""
    return next((name for name, pattern in _MAGIC_BYTES.items() if re.match(pattern, header, re.DOTALL)), None)


def detect_format(path: PathLike, header: bytes) -> FileFormat | None:
    """Return the format of the file `path` that starts with `header`, or None. FITS may be in gzip or bzip2."""
    if (module := _COMPRESSION_MODULES.get(header[:3])) is None:
        return match_magic_bytes(header)
    try:
        with importlib.import_module(module).open(path) as file:
            return "fits" if match_magic_bytes(file.read(HEADER_BYTES)) == "fits" else None
    except OSError, EOFError, zlib.error:  # a damaged archive is reported if its name says that it is FITS
        return "fits" if re.search(r"\.f(its?|ts)\.\w+$", os.fspath(path), re.IGNORECASE) else None


def detect_file_type(path: PathLike) -> FileType | None:
    """Return the format of `path`, with "photo" for those that browsers show, or None if unreadable or unknown."""
    try:
        file_format = detect_format(path, read_header(path, HEADER_BYTES))
    except InputError:
        return None
    return "photo" if file_format in ("jpeg", "png", "webp", "bmp", "avif") else file_format
