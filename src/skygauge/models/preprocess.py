"""The preprocessing of camera frames, for training and inference. The networks normalise their own input."""

import math

from skygauge.core.arrays import RGB, Size, get_image_size
from skygauge.media.resize import resize_image

STRIDE = 32  # the encoders halve an image five times
MAX_ASPECT = 4  # longer strips are squeezed, so that the short side keeps some rows


def compute_input_size(size: Size, pixels: int) -> Size:
    """Return a size near the area `pixels` and the aspect ratio of `size`, in multiples of `STRIDE`."""
    aspect = min(max(size[0] / size[1], 1 / MAX_ASPECT), MAX_ASPECT)
    rows = max(1, round(math.sqrt(pixels / aspect) / STRIDE))
    columns = max(1, round(pixels / (rows * STRIDE**2)))
    return columns * STRIDE, rows * STRIDE


def preprocess_image(rgb: RGB, pixels: int) -> RGB:
    """Resize the whole image to the network's input size."""
    return resize_image(rgb, compute_input_size(get_image_size(rgb), pixels))
