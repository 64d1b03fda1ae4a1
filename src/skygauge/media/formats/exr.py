"""OpenEXR: RGB, luminance and luminance/chroma images, with alpha and chromaticities."""

from contextlib import closing
from typing import BinaryIO

import cv2
import Imath
import numpy as np
import OpenEXR

from skygauge.core.arrays import Array, Size
from skygauge.core.errors import InputError
from skygauge.media.color import replace_non_finite
from skygauge.media.color_management import BT709_CHROMATICITIES, compute_srgb_matrix, compute_xyz_matrix
from skygauge.media.formats.stored_image import StoredImage
from skygauge.media.frame import check_image_size


def open_exr(file: BinaryIO, max_pixels: int) -> StoredImage:
    """Parse the header of an OpenEXR file."""
    header = OpenEXR.File(file.name, header_only=True).header()
    low, high = header["dataWindow"]
    size = (int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1)
    check_image_size(size, max_pixels)
    chromaticities = header.get("chromaticities", BT709_CHROMATICITIES)
    return StoredImage(
        size=size, decode=lambda _reduction: _decode_pixels(file.name, size, chromaticities), encoding="radiance"
    )


def _decode_pixels(path: str, size: Size, chromaticities: tuple[float, ...]) -> Array:
    channels = _read_channels(path, size)
    if {"R", "G", "B"} <= channels.keys():
        rgb = cv2.merge([channels[name] for name in "RGB"])
    elif {"Y", "RY", "BY"} <= channels.keys():  # RY is (R - Y) / Y, and BY is (B - Y) / Y
        luminance = channels["Y"]
        red = (channels["RY"] + 1) * luminance
        blue = (channels["BY"] + 1) * luminance
        weights = compute_xyz_matrix(chromaticities)[1].astype(np.float32)
        rgb = cv2.merge([red, (luminance - weights[0] * red - weights[2] * blue) / weights[1], blue])
    else:
        rgb = cv2.merge([channels["Y"]] * 3)
    if chromaticities != BT709_CHROMATICITIES:
        rgb = cv2.transform(rgb, compute_srgb_matrix(chromaticities))
    return np.dstack([rgb, channels["A"]]) if "A" in channels else rgb


def _read_channels(path: str, size: Size) -> dict[str, Array]:
    """Return the colour and alpha channels by name, as float32 at `size`."""
    # On damaged pixel data, InputFile raises, whereas OpenEXR.File prints a warning into the JSON on stdout.
    with closing(OpenEXR.InputFile(path)) as exr:
        stored = exr.header()["channels"]
        if "Y" not in stored and not {"R", "G", "B"} <= stored.keys():
            raise InputError(f"The OpenEXR file has the channels {', '.join(stored)}, expected R, G and B, or Y.")
        names = [name for name in ("R", "G", "B", "Y", "A") if name in stored]
        buffers = exr.channels(names, Imath.PixelType(Imath.PixelType.FLOAT))
    planes = {
        name: np.frombuffer(buffer, np.float32).reshape(size[::-1]) for name, buffer in zip(names, buffers, strict=True)
    }
    if {"RY", "BY"} <= stored.keys():  # InputFile cannot read subsampled channels
        chroma = OpenEXR.File(path, separate_channels=True).channels()
        planes |= {name: chroma[name].pixels for name in ("RY", "BY")}
    return {name: cv2.resize(replace_non_finite(plane.astype(np.float32)), size) for name, plane in planes.items()}
