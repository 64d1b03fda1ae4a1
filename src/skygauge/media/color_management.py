"""Conversion to sRGB from ICC profiles, H.273 code points (wide gamuts, PQ, HLG) and chromaticities."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array
from skygauge.media.color import SRGB_TO_LINEAR, apply_tone_mapping, compute_exposure, encode_srgb

if TYPE_CHECKING:
    from PIL import Image, ImageCms

# Code points of ITU-T H.273.
BT709, UNSPECIFIED, BT2020, DCI_P3, DISPLAY_P3 = 1, 2, 9, 11, 12
PQ, HLG = 16, 18
# x and y of red, green, blue and white. The primaries of standard-definition video are close to BT.709's.
BT709_CHROMATICITIES = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
_WIDE_GAMUTS = {
    BT2020: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290),
    DCI_P3: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.314, 0.351),
    DISPLAY_P3: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.3127, 0.3290),
}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_HLG_REFERENCE_WHITE = 0.265  # the scene light of signal 0.75
_STRIP_PIXELS = 1 << 18  # bounds the temporary arrays of a conversion


@dataclass(frozen=True, slots=True)
class ColorSpace:
    """The colour space of gamma-encoded pixels. An ICC profile overrides the H.273 code points."""

    icc_profile: bytes | None = None
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED


def convert_to_srgb(rgb: RGB, color_space: ColorSpace) -> RGB:
    """Return sRGB for uint8 pixels (rows, columns, 3) in `color_space`. PQ and HLG are tone-mapped."""
    is_hdr = color_space.transfer in (PQ, HLG)
    if color_space.icc_profile:
        convert = _create_icc_converter(color_space.icc_profile)
    elif is_hdr or color_space.primaries in _WIDE_GAMUTS:
        convert = _create_code_point_converter(rgb, color_space)
    else:
        convert = None
    if convert is None:
        return rgb
    result = np.empty_like(rgb)
    row_count = max(1, _STRIP_PIXELS // rgb.shape[1])
    for top in range(0, len(rgb), row_count):
        result[top : top + row_count] = convert(rgb[top : top + row_count])
    return result


def convert_cmyk_to_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """Return a CMYK image in sRGB, through `icc_profile` if that is a CMYK profile."""
    transform = _build_icc_transform(icc_profile, "CMYK") if icc_profile else None
    return transform.apply(image) if transform else image.convert("RGB")


def compute_srgb_matrix(chromaticities: Sequence[float]) -> Array:
    """Return the 3x3 matrix from linear RGB to linear sRGB, with Bradford adaptation of the white point.

    `chromaticities` holds the CIE x and y of the source's red, green, blue and white.
    """
    source = compute_xyz_matrix(chromaticities)
    target = compute_xyz_matrix(BT709_CHROMATICITIES)
    cone_gains = (_BRADFORD @ target.sum(axis=1)) / (_BRADFORD @ source.sum(axis=1))
    adaptation = np.linalg.solve(_BRADFORD, cone_gains[:, None] * _BRADFORD)
    return np.linalg.solve(target, adaptation @ source).astype(np.float32)


def compute_xyz_matrix(chromaticities: Sequence[float]) -> Array:
    """Return the 3x3 matrix from linear RGB with these `chromaticities` to CIE XYZ, with white at Y = 1."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])


def _compute_linearization_table(transfer: int) -> Array:
    """Return the linear light of each 8-bit level, with reference white at 1 (ITU-R BT.2100, tables 4 and 5)."""
    signal = np.arange(256, dtype=np.float32) / 255
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593018)
        return nits / _REFERENCE_WHITE_NITS
    if transfer == HLG:
        upper_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper_segment) / _HLG_REFERENCE_WHITE
    return SRGB_TO_LINEAR


def _create_code_point_converter(rgb: RGB, color_space: ColorSpace) -> Callable[[RGB], RGB]:
    table = _compute_linearization_table(color_space.transfer)
    primaries = BT2020 if color_space.primaries == UNSPECIFIED else color_space.primaries
    matrix = compute_srgb_matrix(_WIDE_GAMUTS.get(primaries, BT709_CHROMATICITIES))

    def linearize(pixels: RGB) -> Array:
        return np.maximum(cv2.transform(cv2.LUT(pixels, table), matrix), 0)

    if color_space.transfer not in (PQ, HLG):
        return lambda strip: encode_srgb(linearize(strip))
    stride = max(1, max(rgb.shape) // 256)
    exposure = min(1.0, compute_exposure(linearize(rgb[::stride, ::stride])))
    return lambda strip: apply_tone_mapping(linearize(strip), exposure)


def _create_icc_converter(icc_profile: bytes) -> Callable[[RGB], RGB] | None:
    from PIL import Image

    transform = _build_icc_transform(icc_profile, "RGB")
    if transform is None:
        return None
    return lambda strip: np.asarray(transform.apply(Image.fromarray(strip)))


@lru_cache(maxsize=8)
def _build_icc_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from the Pillow mode `mode` to sRGB, or None if the profile is sRGB or unusable."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if "srgb" in ImageCms.getProfileDescription(source).casefold():
            return None
        # Without lcms's one-pixel cache, threads can share the transform.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:  # viewers also ignore a profile that does not match its image
        return None
