"""TIFF: 8-bit colour models through Pillow; deep, floating-point and very large images through tifffile."""

import os
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile

from skygauge.core.arrays import Array, get_image_size
from skygauge.core.errors import InputError
from skygauge.media.color_management import ColorSpace
from skygauge.media.file_types import RAW_SUFFIXES
from skygauge.media.formats.exif import convert_exif
from skygauge.media.formats.pillow import get_pillow_pixel_limit, wrap_pillow_image
from skygauge.media.formats.raw import open_raw
from skygauge.media.formats.stored_image import Metadata, StoredImage, decode_with_opencv, require_astro_extra
from skygauge.media.frame import check_image_size
from skygauge.media.orientation import get_upright_size

_MAX_CHANNELS = 8  # RGB with a few extra samples; bounds the memory that a header can demand


def open_tiff(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of a TIFF file, or of a camera raw file with TIFF structure, or raise `InputError`."""
    page = tifffile.TiffFile(file).pages.first
    if _is_raw(page, file.name):
        return replace(raw := open_raw(file, max_pixels), metadata=_merge_raw_metadata(raw.metadata, file))
    size = (page.imagewidth, page.imagelength)
    check_image_size(size, max_pixels)
    is_rgb_or_gray = page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.MINISBLACK)
    is_float = page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP
    is_deep = is_float or (page.bitspersample > 8 and is_rgb_or_gray) or page.photometric == tifffile.PHOTOMETRIC.LOGLUV
    if not is_deep and size[0] * size[1] <= get_pillow_pixel_limit():
        file.seek(0)
        return wrap_pillow_image(TiffImageFile(file))
    if page.samplesperpixel * page.imagedepth > _MAX_CHANNELS:
        raise InputError(f"The TIFF has {page.samplesperpixel * page.imagedepth} channels, expected grey or RGB.")
    segment_ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(segment_ends) > page.parent.filehandle.size:  # tifffile would pad the missing strips with zeros
        raise InputError("The TIFF file is cut off.")
    stored = StoredImage(
        size=size,
        decode=lambda _reduction: _decode_with_tifffile(page),
        encoding="radiance" if is_float or page.photometric == tifffile.PHOTOMETRIC.LOGLUV else "display",
        color_space=ColorSpace(page.iccprofile),
        metadata=_read_metadata(file),
    )
    # Without imagecodecs, tifffile lacks LZW, JPEG and the floating-point predictor. OpenCV has them, but scrambles
    # deep planar images and has no half floats.
    is_builtin_codec = page.compression in (tifffile.COMPRESSION.NONE, tifffile.COMPRESSION.ADOBE_DEFLATE)
    if is_rgb_or_gray and is_builtin_codec and page.predictor <= 2 and page.bitspersample % 8 == 0:
        return stored
    is_planar = page.samplesperpixel > 1 and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE
    if (is_planar and is_deep) or page.dtype == np.float16:
        return replace(stored, decode=lambda _reduction: _decode_with_imagecodecs(page))

    def decode(_reduction: int) -> Array:
        file.seek(0)
        return decode_with_opencv(file.read())

    return replace(  # OpenCV applies the orientation
        stored,
        size=get_upright_size(size, stored.metadata.orientation),
        decode=decode,
        metadata=replace(stored.metadata, orientation=1),
    )


def _is_raw(page: tifffile.TiffPage, file_name: str) -> bool:
    if page.is_dng or os.path.splitext(file_name)[1].casefold() in RAW_SUFFIXES:
        return True
    return any(candidate.photometric == tifffile.PHOTOMETRIC.CFA for candidate in (page, *(page.pages or ())))


def _read_metadata(file: BinaryIO) -> Metadata:
    file.seek(0)
    exif = Image.Exif()
    header = file.read(16)
    exif.bigtiff = header[2:4] in (b"+\0", b"\0+")
    exif.endian = "<" if header.startswith(b"II") else ">"
    first_ifd = header[8:16] if exif.bigtiff else header[4:8]
    exif.load_from_fp(file, int.from_bytes(first_ifd, "little" if exif.endian == "<" else "big"))
    return convert_exif(exif)


def _merge_raw_metadata(libraw_metadata: Metadata, file: BinaryIO) -> Metadata:
    """Return EXIF's time and location, which LibRaw gives without the zone or not at all."""
    return replace(_read_metadata(file), orientation=libraw_metadata.orientation)


def _decode_with_imagecodecs(page: tifffile.TiffPage) -> Array:
    require_astro_extra("a compressed planar or half-float TIFF")
    return _decode_with_tifffile(page)


def _decode_with_tifffile(page: tifffile.TiffPage) -> Array:
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    color_count = 3 if page.samplesperpixel >= 3 else 1
    has_alpha = page.extrasamples[:1] in ((tifffile.EXTRASAMPLE.ASSOCALPHA,), (tifffile.EXTRASAMPLE.UNASSALPHA,))
    channel_count = color_count + 1 if has_alpha else color_count
    pixels = pixels.reshape(*get_image_size(pixels)[::-1], -1)[..., :channel_count]
    return pixels[..., 0] if channel_count == 1 else np.ascontiguousarray(pixels)
