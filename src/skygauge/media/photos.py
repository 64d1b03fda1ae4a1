"""Conversion of photo files, Pillow images and arrays to frames: upright, in sRGB, and no larger than needed."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array, BoolMap, Size, get_image_size
from skygauge.core.errors import InputError, SkygaugeError, UsageError, format_exception_message
from skygauge.core.files import PathLike
from skygauge.media.color import apply_tone_mapping, compute_exposure, replace_non_finite
from skygauge.media.color_management import convert_to_srgb
from skygauge.media.file_types import HEADER_BYTES, FileFormat, detect_format, read_header
from skygauge.media.formats.stored_image import Metadata, StoredImage
from skygauge.media.frame import MAX_PIXELS, Frame, check_image_size
from skygauge.media.orientation import apply_orientation, get_upright_size
from skygauge.media.resize import compute_reduced_size, resize_image, resize_mask
from skygauge.media.stretch import apply_stretch, compute_stretch, convert_to_8_bit, has_only_noise
from skygauge.media.timestamps import infer_zone, parse_filename_time

if TYPE_CHECKING:
    from PIL import Image

# The module under `formats` that has the function `open_<format>`. Each is imported when first needed.
_READER_MODULES: dict[FileFormat, str] = {
    "jpeg": "jpeg",
    "png": "pillow",
    "bmp": "pillow",
    "webp": "webp",
    "avif": "heif",
    "heif": "heif",
    "jxl": "jxl",
    "raw": "raw",
    "tiff": "tiff",
    "radiance": "radiance",
    "exr": "exr",
    "fits": "fits",
}
_WRONG_FORMAT_MESSAGES = {
    None: "The file is not a readable image: it is not JPEG, PNG, TIFF, WebP, HEIC, AVIF, JPEG XL, FITS, raw or HDR.",
    "netcdf": "The file is NetCDF, not a photo. For a GOES scene, use: skygauge goes mask",
    "video": "The file is a video, not a photo. From Python, use analyze_sequence.",
}
_MAX_RETAINED_PIXELS = 16_000_000  # up to this size, a frame keeps the decoded source for `full_gray`


def read_photo(
    path: PathLike, *, pixels: int | None = None, max_pixels: int = MAX_PIXELS, name: str | None = None
) -> Frame:
    """Decode a photo, HDR capture, FITS image or camera raw file.

    Parameters
    ----------
    path : path-like
        The file. Its format is detected from its content.
    pixels : int, optional
        `Frame.rgb` is reduced to no fewer than this many pixels. By default it has the source resolution.
    max_pixels : int, default 250,000,000
        A larger image is refused before it is decoded.
    name : str, optional
        Replaces `path` as `Frame.source`, and as the name that may contain the capture time.

    Raises
    ------
    InputError
        If the file is unreadable, damaged or too large, or its format needs an extra that is not installed.
    """
    source = os.fspath(path) if name is None else name

    def read_full() -> RGB:
        return read_photo(path, max_pixels=max_pixels).rgb

    def decode(stored: StoredImage) -> tuple[StoredImage, Array]:
        return stored, stored.decode(_compute_reduction(stored.size, pixels))

    return _create_frame(*_use_stored_image(path, max_pixels, decode), pixels, source, read_full)


def read_capture_time(path: PathLike) -> datetime | None:
    """Return the `Frame.time` of `path` from its header alone. An unreadable file has the time in its name."""
    try:
        metadata = _use_stored_image(path, MAX_PIXELS, lambda stored: stored.metadata)
    except InputError:
        metadata = Metadata()
    return _choose_capture_time(metadata, os.fspath(path))


def convert_to_frame(image: Image.Image | RGB) -> Frame:
    """Return a frame for a Pillow image or a uint8 RGB array of shape (rows, columns, 3), which is not modified.

    Raises
    ------
    UsageError
        If `image` has another type, dtype or shape.
    InputError
        If it is empty or too large, or Pillow cannot decode it.
    """
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        check_image_size(get_image_size(image), MAX_PIXELS)
        rgb = np.ascontiguousarray(image)
        return Frame(rgb=rgb, size=get_image_size(rgb), full=lambda: rgb)
    from PIL import Image

    from skygauge.media.formats.pillow import wrap_pillow_image

    if not isinstance(image, Image.Image):
        found = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise UsageError(f"Got {found}; give a path, a PIL image or an RGB uint8 array (rows, columns, 3).")
    check_image_size(image.size, MAX_PIXELS)
    stored = _call_decoder(partial(wrap_pillow_image, image))
    samples = _call_decoder(partial(stored.decode, 1))
    frame: Frame = _create_frame(stored, samples, None, getattr(image, "filename", None) or None, lambda: frame.rgb)
    return frame


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Yield a label image, decoded, upright and in its own Pillow mode, or raise `InputError`."""
    from PIL import Image, ImageOps

    def load_image() -> Image.Image:
        with Image.open(path) as image:
            check_image_size(image.size, MAX_PIXELS)
            return ImageOps.exif_transpose(image)

    _detect_photo_format(path)
    yield _call_decoder(load_image)


def _detect_photo_format(path: PathLike) -> FileFormat:
    file_format = detect_format(path, read_header(path, HEADER_BYTES))
    if file_format is None or file_format not in _READER_MODULES:
        raise InputError(_WRONG_FORMAT_MESSAGES[file_format])
    return file_format


def _use_stored_image[Result](path: PathLike, max_pixels: int, use: Callable[[StoredImage], Result]) -> Result:
    """Return `use` of the parsed header of `path`, called while the file is open."""
    file_format = _detect_photo_format(path)
    module = importlib.import_module(f"skygauge.media.formats.{_READER_MODULES[file_format]}")
    open_format = getattr(module, f"open_{file_format}")

    def read() -> Result:
        with open(os.fspath(path), "rb") as file:
            return use(open_format(file, max_pixels))

    return _call_decoder(read)


def _call_decoder[Result](decode: Callable[[], Result]) -> Result:
    try:
        return decode()
    except SkygaugeError:
        raise
    except Exception as error:  # the decoding libraries raise a dozen unrelated types for damaged files
        raise InputError(f"The image is cut off or damaged: {format_exception_message(error)}") from error


def _compute_reduction(size: Size, pixels: int | None) -> int:
    """Return the largest power of two by which `size` can be divided and still have `pixels` pixels."""
    width, height = compute_reduced_size(size, pixels)
    return 1 << (min(size[0] // width, size[1] // height).bit_length() - 1)


def _reduce_image(image: Array, pixels: int | None) -> Array:
    width, height = get_image_size(image)
    reduction = _compute_reduction((width, height), pixels)
    return resize_image(image, (width // reduction, height // reduction))


def _split_alpha(samples: Array) -> tuple[Array, BoolMap | None]:
    """Return the grey or RGB channels, and the mask of opaque pixels if any pixel is transparent."""
    if samples.ndim == 2 or samples.shape[2] == 3:
        return samples, None
    opaque = samples[..., -1] > 0
    color = np.ascontiguousarray(samples[..., :3] if samples.shape[2] == 4 else samples[..., 0])
    return color, None if opaque.all() else opaque


def _expand_to_rgb(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def _convert_to_gray(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _create_frame(
    stored: StoredImage, samples: Array, pixels: int | None, source: str | None, read_full: Callable[[], RGB]
) -> Frame:
    orientation = stored.metadata.orientation
    color, opaque = _split_alpha(samples)
    linear = None
    read_gray = stored.decode_gray
    if stored.encoding == "radiance":
        linear = replace_non_finite(_expand_to_rgb(np.asarray(color, np.float32)))
        np.maximum(linear, 0, out=linear)
        exposure = 0.0 if has_only_noise(linear) else compute_exposure(linear)
        linear = resize_image(linear, compute_reduced_size(stored.size, pixels and 4 * pixels))
        linear = apply_orientation(linear, orientation)
        rgb = apply_tone_mapping(linear, exposure)
    else:
        encoded = (
            apply_stretch(color, compute_stretch(color)) if stored.encoding == "sensor" else convert_to_8_bit(color)
        )
        if get_image_size(encoded) == stored.size and stored.size[0] * stored.size[1] <= _MAX_RETAINED_PIXELS:
            read_gray = partial(_convert_to_gray, encoded)
        rgb = convert_to_srgb(_expand_to_rgb(_reduce_image(encoded, pixels)), stored.color_space)
        rgb = apply_orientation(rgb, orientation)
    if opaque is not None:
        opaque = resize_mask(apply_orientation(opaque.view(np.uint8), orientation), get_image_size(rgb))
        rgb = rgb * opaque[..., None]
    return Frame(
        rgb=np.require(rgb, requirements=["C", "W"]),
        size=get_upright_size(stored.size, orientation),
        full=read_full,
        full_gray=read_gray and (lambda: apply_orientation(read_gray(), orientation)),
        source=source,
        time=_choose_capture_time(stored.metadata, source),
        location=stored.metadata.location,
        linear=linear,
        opaque=opaque,
        view=stored.metadata.view,
        exposure=stored.metadata.exposure,
        exposure_time_s=stored.metadata.exposure_time_s,
    )


def _choose_capture_time(metadata: Metadata, source: str | None) -> datetime | None:
    if metadata.time and metadata.time.tzinfo:
        return metadata.time
    name_time = parse_filename_time(source)
    if metadata.time and name_time and name_time.tzinfo:  # the name gives the zone that EXIF lacks
        return metadata.time.replace(tzinfo=infer_zone(metadata.time, name_time.astimezone(UTC)))
    return metadata.time or name_time or metadata.modification_time
