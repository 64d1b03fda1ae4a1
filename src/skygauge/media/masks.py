"""Region-of-interest mask files, in which white is included."""

import numpy as np

from skygauge.core.arrays import BoolMap, Size, get_image_size
from skygauge.core.errors import InputError
from skygauge.core.files import PathLike
from skygauge.media.photos import read_photo

SHAPE_TOLERANCE = 0.02  # of the aspect ratio; allows for rounding when a mask was drawn on a smaller copy


def read_mask(path: PathLike) -> BoolMap:
    """Return where the image `path` is white and opaque, or raise `InputError`."""
    try:
        rgb = read_photo(path).rgb
    except InputError as error:
        raise InputError(f"The mask {path} cannot be used. {error}") from error
    if rgb.max() == 1:  # a boolean array, saved without scaling
        return np.asarray(rgb[..., 0] > 0)
    return np.asarray(rgb.sum(axis=2, dtype=np.uint16) > 3 * 128)


def check_mask_fits(mask: BoolMap, size: Size) -> None:
    """Raise `InputError` unless `mask` has the aspect ratio of a frame of `size` (width, height)."""
    width, height = get_image_size(mask)
    if abs(width * size[1] / (height * size[0]) - 1) > SHAPE_TOLERANCE:
        raise InputError(f"The mask is {width}x{height} and the frame is {size[0]}x{size[1]}: their shapes differ.")
