"""EXIF orientations, 1 to 8, applied to arrays and sizes."""

from collections.abc import Sequence

import cv2

from skygauge.core.arrays import Array, Size

# Whether to transpose, then to flip left-right, then to flip top-bottom.
_OPERATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def apply_orientation(image: Array, orientation: int) -> Array:
    """Return the upright version of `image`, of shape (rows, columns) or (rows, columns, channels)."""
    transpose, flip_x, flip_y = _OPERATIONS[orientation]
    if transpose:
        image = cv2.transpose(image)
    if flip_x and flip_y:
        return cv2.flip(image, -1)
    if flip_x or flip_y:
        return cv2.flip(image, 1 if flip_x else 0)
    return image


def get_upright_size(size: Size, orientation: int) -> Size:
    """Return the width and height that an image of `size` has after `apply_orientation`."""
    return (size[1], size[0]) if _OPERATIONS[orientation][0] else size


def convert_display_matrix(matrix: Sequence[float]) -> int:
    """Return the orientation nearest to a video's row-major 3x3 display matrix, which may include a reflection."""
    # The matrix maps the stored point (p, q) to (a p + c q, b p + d q): libavutil/display.h.
    a, b, _, c, d = matrix[:5]
    operations = (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
    return next(orientation for orientation, candidate in _OPERATIONS.items() if candidate == operations)
