"""Array type aliases and label values. Row 0 is the top of the image."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs return arrays of a union of dtypes, so the dtype is documented instead of declared.
type Array = NDArray[Any]
type RGB = Array  # uint8, (rows, columns, 3), sRGB
type LabelMap = Array  # uint8, (rows, columns), with the label values below
type FloatMap = Array  # float, (rows, columns)
type BoolMap = Array  # bool, (rows, columns)
type Size = tuple[int, int]  # width and height, in pixels

NOT_SKY = 0
CLEAR = 1
CLOUD = 2
# These three occur in labelled data sets only.
THIN_CLOUD = 3
UNSPECIFIED_SKY = 4
UNLABELLED = 255


def get_image_size(image: Array) -> Size:
    """Return the width and height of `image`."""
    return image.shape[1], image.shape[0]
