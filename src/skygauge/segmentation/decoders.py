"""The decoders, which turn an encoder's five maps into logits of sky and of cloud at the input's size."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skygauge.training.layers import create_conv_block, upsample_by_factor

OUTPUTS = 2  # sky, and cloud given sky
CELL = 4  # the side, in pixels, of the colour decoder's finest cells
SKY_MARGIN = 0.6  # subtracted from the sky logit in inference: false sky biases the cover more than missed sky

# From log RGB to brightness and two opponent colours, scaled so that skies have similar variance in each.
_OPPONENTS, _OPPONENT_OFFSETS = ((0.5, 0.7, 0.3), (4.0, 0.0, -4.0), (-4.0, 8.0, -4.0)), (-7.0, 0.5, 0.0)
_IDENTITY = np.eye(4 * OUTPUTS)[:, :, None, None]
_BLACK_LEVEL = 12  # of 255; stops the logarithm from amplifying the noise of dark frames
_NOISE_LEVEL = 0.04  # contrast below this is not normalised


class Decoded(NamedTuple):
    """The outputs of a decoder."""

    logits: Tensor  # (batch, 2, rows, columns)
    condition: Tensor  # (batch,) a logit for 0 clear, 0.5 partial, 1 overcast
    summary: Tensor  # (batch, summary_width), pooled features for the frame-level heads


def _compute_mean_cloud_logit(logits: Tensor) -> Tensor:
    return logits[:, 1, ::8, ::8].mean(dim=(1, 2))


def _pool_globally(*features: Tensor) -> Tensor:
    return torch.cat([planes.mean(dim=(2, 3)) for planes in features], dim=1)


class Colors(NamedTuple):
    """Colour features. Pretrained encoders ignore the faint tints of thin cloud and distant hills."""

    pixels: Tensor  # (batch, 3, rows, columns)
    cells: Tensor  # each cell's mean
    spread: Tensor  # the deviation in and local_mean each cell
    features: Tensor  # each cell's mean, its difference from the frame's, and its log_variance


def compute_colors(rgb: Tensor) -> Colors:
    """Return the colours of uint8 images (batch, rows, columns, 3), in float32 also under autocast."""
    with torch.autocast(rgb.device.type, enabled=False):
        levels = torch.log(rgb.permute(0, 3, 1, 2).contiguous().float() + _BLACK_LEVEL)
        mixed = levels.new_tensor(_OPPONENTS) @ levels.flatten(2)  # three times faster than a convolution
        pixels = mixed.view_as(levels) + levels.new_tensor(_OPPONENT_OFFSETS).view(1, 3, 1, 1)
    cells, squares = (functional.avg_pool2d(part, CELL) for part in (pixels, pixels * pixels))
    local_mean, local_square = (
        functional.avg_pool2d(part, 3, 1, 1, count_include_pad=False) for part in (cells, squares)
    )
    spread = ((local_square - local_mean * local_mean).relu() + _NOISE_LEVEL**2).sqrt()
    log_variance = 0.5 * torch.log((squares - cells * cells).relu() + 1e-4) + 3
    features = torch.cat([cells, 2 * (cells - cells.mean(dim=(2, 3), keepdim=True)), log_variance], dim=1)
    return Colors(pixels, cells, spread, features.contiguous(memory_format=torch.channels_last))


def apply_color_coefficients(coefficients: Tensor, colors: Colors) -> Tensor:
    """Return logits at full size from each cell's logits and colour slopes, interpolated as in a guided filter."""
    logits, *slopes = coefficients.contiguous().split(OUTPUTS, dim=1)
    slopes = [slope / spread for slope, spread in zip(slopes, colors.spread.split(1, dim=1), strict=True)]
    for slope, mean in zip(slopes, colors.cells.split(1, dim=1), strict=True):
        logits = logits - slope * mean
    with torch.autocast(logits.device.type, enabled=False):  # large terms cancel here, which needs float32
        # An identity convolution: ONNX Runtime upsamples a convolution's output in half the time.
        affine = functional.conv2d(torch.cat([logits, *slopes], dim=1), logits.new_tensor(_IDENTITY))
    logits, *slopes = upsample_by_factor(affine, CELL).split(OUTPUTS, dim=1)
    for slope, color in zip(slopes, colors.pixels.split(1, dim=1), strict=True):
        logits = logits + slope * color
    return logits


class _Pyramid(nn.Module):
    """A feature pyramid whose width decreases with resolution, so that all levels have a similar cost."""

    def __init__(self, coarse_first: Sequence[int], widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.top = create_conv_block(coarse_first[0], widths[0], 1)
        # Whether grey is cloud depends on the rest of the frame, which exceeds the encoder's receptive field.
        self.context = nn.Sequential(nn.Linear(widths[0], widths[0]), nn.ReLU(), nn.Linear(widths[0], widths[0]))
        self.top_mix = create_conv_block(widths[0], widths[0], 3)
        self.laterals = nn.ModuleList(
            nn.Conv2d(input_width, output_width, 1)
            for input_width, output_width in zip(coarse_first[1:], widths, strict=False)
        )
        self.mixes = nn.ModuleList(create_conv_block(wide, narrow, 3) for wide, narrow in pairwise(widths))
        self.dropout = nn.Dropout2d(dropout)

    def _decode_top(self, coarsest: Tensor) -> Tensor:
        planes = self.top(coarsest)
        return self.top_mix(planes + self.context(planes.mean(dim=(2, 3)))[:, :, None, None])  # type: ignore[no-any-return]

    def _merge_level(self, level: int, planes: Tensor, finer: Tensor) -> Tensor:
        return upsample_by_factor(planes) + self.laterals[level](finer)  # type: ignore[no-any-return]


class SlimDecoder(_Pyramid):
    """The pyramid up to half the input's size. No recipe uses it; it loads models that were stored with it."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], dropout: float) -> None:
        super().__init__(channels[::-1], widths, dropout)
        self.head = nn.Conv2d(widths[-1], 4 * OUTPUTS, 3, padding=1)
        self.summary_width = channels[2] + channels[-1]

    def forward(self, features: list[Tensor], _rgb: Tensor) -> Decoded:
        """Decode the encoder's maps."""
        planes = self._decode_top(features[-1])
        for level, mix in enumerate(self.mixes):
            planes = self.dropout(mix(self._merge_level(level, planes, features[-2 - level])))
        logits = functional.pixel_shuffle(self.head(self._merge_level(-1, planes, features[0]).relu()), 2)
        return Decoded(logits, _compute_mean_cloud_logit(logits), _pool_globally(features[2], features[-1]))


class ColorDecoder(_Pyramid):
    """The pyramid up to a quarter of the input's size, with colour features as further inputs.

    Attention pools reference colours, such as the bluest region, into a context vector. Each cell predicts an affine
    function from colour to logits, so that edges follow the image at full resolution.
    """

    COLORS = 9  # channels of Colors.features
    SAMPLES = 4  # attention maps
    CONTEXT = 128

    def __init__(self, channels: Sequence[int], widths: Sequence[int], dropout: float) -> None:
        super().__init__([channels[4], *(count + self.COLORS for count in channels[3:0:-1])], widths, dropout)
        self.attention = nn.Conv2d(widths[1], self.SAMPLES, 1)
        self.references = nn.Sequential(nn.Linear(self.SAMPLES * (widths[1] + self.COLORS), self.CONTEXT), nn.ReLU())
        self.shifts = nn.ModuleList(nn.Linear(self.CONTEXT, width) for width in widths[1:3])
        self.head = nn.Conv2d(widths[-1], 4 * OUTPUTS, 3, padding=1)
        self.summary_width = self.CONTEXT + channels[2]

    def forward(self, features: list[Tensor], rgb: Tensor) -> Decoded:
        """Decode the encoder's maps of these uint8 images."""
        fine = (colors := compute_colors(rgb)).features
        coarse = functional.avg_pool2d(middle := functional.avg_pool2d(fine, 2), 2)
        planes = self.mixes[0](
            self._merge_level(0, self._decode_top(features[4]), torch.cat([features[3], coarse], dim=1))
        )
        attention = self.attention(planes).flatten(2).softmax(dim=2)
        context = self.references(
            (attention @ torch.cat([planes, coarse], dim=1).flatten(2).transpose(1, 2)).flatten(1)
        )
        for level, cells in ((1, middle), (2, fine)):
            planes = self._merge_level(level, self.dropout(planes), torch.cat([features[3 - level], cells], dim=1))
            planes = self.mixes[level](planes + self.shifts[level - 1](context)[:, :, None, None])
        coefficients = 2 * self.head(planes)
        if not self.training:
            coefficients = coefficients - coefficients.new_tensor([SKY_MARGIN, *[0] * 7]).view(1, -1, 1, 1)
        logits = apply_color_coefficients(coefficients, colors)
        return Decoded(
            logits, _compute_mean_cloud_logit(logits), torch.cat([context, _pool_globally(features[2])], dim=1)
        )


class UnetDecoder(nn.Module):
    """The published decoder: bilinear upsampling, skip connections and two convolutions a level."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int], dropout: float, outputs: int = OUTPUTS) -> None:
        super().__init__()
        skips = [*reversed(channels[:-1]), 0]
        self.levels = nn.ModuleList(
            nn.Sequential(
                create_conv_block(below + skip, width, 3), create_conv_block(width, width, 3), nn.Dropout2d(dropout)
            )
            for below, skip, width in zip([channels[-1], *widths], skips, widths, strict=False)
        )
        self.head = nn.Conv2d(widths[-1], outputs, 1)
        self.condition = nn.Sequential(nn.Conv2d(widths[-1], 16, 3, stride=4), nn.ReLU(), nn.Conv2d(16, 1, 1))
        self.summary_width = channels[2] + channels[-1]

    def forward(self, features: list[Tensor], _rgb: Tensor | None = None) -> Decoded:
        """Decode the encoder's maps."""
        planes, skips = features[-1], features[:-1]
        for level in self.levels:
            planes = upsample_by_factor(planes)
            planes = level(torch.cat([planes, skips.pop()], dim=1) if skips else planes)
        return Decoded(
            self.head(planes), self.condition(planes).mean(dim=(1, 2, 3)), _pool_globally(features[2], features[-1])
        )


DECODERS = {"color": ColorDecoder, "slim": SlimDecoder, "unet": UnetDecoder}
