"""Layers that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalize_rgb(rgb: Tensor) -> Tensor:
    """Return uint8 images (batch, rows, columns, 3) as floats (batch, 3, rows, columns), with ImageNet's statistics."""
    mean, deviation = (
        torch.tensor(values, device=rgb.device).view(1, 3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_DEVIATION)
    )
    return (rgb.permute(0, 3, 1, 2).float() - 255 * mean) * (1 / (255 * deviation))


def create_conv_block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    """Return a convolution with batch normalisation and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def upsample_by_factor(planes: Tensor, factor: float = 2.0) -> Tensor:
    """Return `planes` interpolated bilinearly to `factor` times their height and width."""
    return functional.interpolate(planes, scale_factor=factor, mode="bilinear")
