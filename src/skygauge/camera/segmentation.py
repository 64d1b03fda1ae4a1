"""Inference of the sky network, and conversions between its logits and label maps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from skygauge.core.arrays import RGB, Array, BoolMap, FloatMap, LabelMap, Size, get_image_size
from skygauge.core.record import LIGHTS, Light
from skygauge.media.resize import resize_image
from skygauge.models.loading import Model
from skygauge.models.preprocess import preprocess_image

MAX_LOGIT = 8.0  # packed logits saturate here
_CLOUD_CLIP_RANGE = 112, 143  # the packed values of the logits -1 and 1


@dataclass(frozen=True, eq=False)
class SkyMaps:
    """The network's outputs for one frame, on a grid that spans the whole frame."""

    rgb: RGB  # the network's input
    sky: FloatMap  # the logit of P(sky)
    cloud: FloatMap  # the logit of P(cloud | sky)
    light: Light
    features: tuple[Array, ...] = ()  # the encoder's feature maps, (channels, rows, columns)
    # The remaining outputs are optional heads.
    expected_error: float | None = None  # of the cloud cover
    is_unusable: bool = False  # the frame shows no scene, or the lens is obscured
    genus_logits: Array | None = None


def segment_images(model: Model, images: Sequence[RGB]) -> list[SkyMaps]:
    """Return the network's outputs for each image. Images with equal input shapes form one batch."""
    inputs = [preprocess_image(rgb, model.card.input["pixels"]) for rgb in images]
    indices_by_shape = defaultdict(list)
    for index, rgb in enumerate(inputs):
        indices_by_shape[rgb.shape].append(index)
    maps = {}
    for indices in indices_by_shape.values():
        batch = model.run("sky", rgb=np.stack([inputs[index] for index in indices]))
        for row, index in enumerate(indices):
            outputs = {name: values[row] for name, values in batch.items()}
            maps[index] = SkyMaps(
                rgb=inputs[index],
                sky=outputs["logits"][0],
                cloud=outputs["logits"][1],
                light=LIGHTS[outputs["light"].argmax()],
                features=tuple(outputs[name] for name in ("fine_features", "coarse_features") if name in outputs),
                expected_error=float(outputs["expected_error"]) if "expected_error" in outputs else None,
                is_unusable=bool(outputs.get("unusable", 0) > 0),
                genus_logits=outputs.get("genus"),
            )
    return [maps[index] for index in range(len(inputs))]


def convert_mask_to_logits(mask: BoolMap) -> FloatMap:
    """Return `MAX_LOGIT` where `mask` is true, and its negative elsewhere."""
    return np.where(mask, np.float32(MAX_LOGIT), np.float32(-MAX_LOGIT))


def apply_sigmoid(logits: FloatMap) -> FloatMap:
    """Return the probabilities of `logits`."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def pack_logits(sky: FloatMap, cloud: FloatMap) -> Array:
    """Quantise both logit maps into one uint8 array (rows, columns, 2), which is small and fast to resize."""
    scale = 127 / MAX_LOGIT
    return cv2.merge([cv2.addWeighted(logits, scale, logits, 0, 127.5, dtype=cv2.CV_8U) for logits in (sky, cloud)])


def unpack_logits(packed: Array) -> Array:
    """Return the sky and cloud logits (2, rows, columns) of an array from `pack_logits`."""
    return (np.moveaxis(packed, 2, 0) - np.float32(127.5)) * np.float32(MAX_LOGIT / 127)


def unpack_labels(packed: Array, size: Size) -> LabelMap:
    """Return the label map at `size`. The logits are interpolated before thresholding, which keeps edges smooth."""
    sky, cloud = cv2.split(packed)
    # Unclipped, interpolation would grow confident clouds into less confident gaps, and change the cover.
    cloud = cloud.clip(*_CLOUD_CLIP_RANGE)
    sky, cloud = (cv2.threshold(resize_image(plane, size), 127, 1, cv2.THRESH_BINARY)[1] for plane in (sky, cloud))
    return cv2.add(sky, cv2.bitwise_and(cloud, sky, cloud), sky)


def get_measurement_size(maps: SkyMaps, frame_size: Size) -> Size:
    """Return the grid on which pixels are counted: the network's, or the frame's if that is coarser."""
    return min(get_image_size(maps.sky), frame_size, key=lambda size: size[0] * size[1])
