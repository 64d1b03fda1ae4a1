"""The GOES-19 study's CNN, and a small U-Net, and their training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skygauge.core.errors import UsageError
from skygauge.goes.scenes import INVALID
from skygauge.goes.study.patch_dataset import PatchConfig, PatchList, read_pixels
from skygauge.goes.windows import normalize_temperatures
from skygauge.segmentation.decoders import UnetDecoder
from skygauge.training.export import export_onnx
from skygauge.training.fit import TrainingJob, fit_model, seed_everything
from skygauge.training.layers import create_conv_block
from skygauge.training.losses import compute_weighted_cross_entropy
from skygauge.training.recipes import Recipe, TrainerConfig

FILTER_COUNTS = (32, 64, 128)


class PatchCnn(nn.Module):
    """Three convolutions with max pooling, global average pooling, and two dense layers.

    The average is a sliding window and the dense layers are 1x1 convolutions, so the input may be a patch or a scene.
    """

    def __init__(self, config: PatchConfig, class_count: int, dropout: float) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        side = config.size
        for inputs, outputs in zip((1, *FILTER_COUNTS), FILTER_COUNTS, strict=False):
            layers += [nn.Conv2d(inputs, outputs, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
            side = (side - 2) // 2
        layers += [
            nn.AvgPool2d(side, config.stride // 8),
            nn.Conv2d(FILTER_COUNTS[-1], 64, 1),
            nn.ReLU(),
            nn.Dropout(dropout),
        ]
        self.layers = nn.Sequential(*layers, nn.Conv2d(64, class_count - 1, 1)).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, scene: Tensor) -> Tensor:
        """Return logits (batch, classes, rows, columns). Clear has 0, so two classes equal the study's sigmoid."""
        logits = self.layers(scene)
        return torch.cat([0 * logits[:, :1], logits], dim=1)


class SmallUnet(nn.Module):
    """A three-level U-Net that predicts a cloud logit per pixel."""

    def __init__(self, widths: tuple[int, ...], dropout: float) -> None:
        super().__init__()
        channels = (16, 32, 48)
        self.stages = nn.ModuleList(
            nn.Sequential(create_conv_block(inputs, outputs, 3), nn.MaxPool2d(2))
            for inputs, outputs in zip((1, *channels), channels, strict=False)
        )
        self.decoder = UnetDecoder(channels, widths, dropout, 8)
        self.decoder.condition.requires_grad_(False)
        self.head = nn.Sequential(create_conv_block(9, 8, 3), nn.Conv2d(8, 1, 1))  # with the pixel's own temperature

    def forward(self, scene: Tensor) -> Tensor:
        """Take (batch, 1, rows, columns) with sides that are multiples of 8, and return logits of that shape."""
        features = [scene]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return self.head(torch.cat([self.decoder(features[1:]).logits, scene], dim=1))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class PatchDataset:
    """Patches that are read from a study's directory on access, as (input, pixel labels, class)."""

    directory: Path
    patches: PatchList
    config: PatchConfig

    def __len__(self) -> int:
        return len(self.patches.labels)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        match = self.patches.matches[self.patches.scene_indices[index]]
        top, left = (int(self.patches.table[index][axis]) * self.config.stride for axis in ("row", "column"))
        window = (slice(top, top + self.config.size), slice(left, left + self.config.size))
        kelvin, mask = read_pixels(self.directory, match, window)
        pixel_labels = np.where(np.isnan(kelvin), np.uint8(INVALID), mask)
        return normalize_temperatures(kelvin)[None], pixel_labels, int(self.patches.labels[index])


def _compute_patch_loss(network: nn.Module, batch: list[Tensor]) -> dict[str, Tensor]:
    inputs, _, labels = batch
    return {"loss": functional.cross_entropy(network(inputs).flatten(1), labels)}


def _compute_pixel_loss(network: nn.Module, batch: list[Tensor]) -> dict[str, Tensor]:
    inputs, labels, _ = batch
    loss = compute_weighted_cross_entropy(network(inputs)[:, 0], (labels == 1).float(), (labels != INVALID).float())
    return {"loss": loss}


def fit_network(
    train: PatchDataset,
    validation: PatchDataset,
    class_count: int,
    recipe: Recipe,
    trainer_config: TrainerConfig,
    output_directory: Path,
    fingerprint: str,
) -> list[str]:
    """Train the recipe's network, write goes.onnx into `output_directory`, and return a summary of the layers."""
    is_unet = recipe.name == "unet"
    if is_unet and train.config.size % 8:
        raise UsageError(f"size must be a multiple of 8 for the U-Net, got {train.config.size}.")
    if not len(validation):
        raise UsageError("The validation scenes have no patch, which early stopping needs.")
    seed_everything(recipe.seed)
    network = (
        SmallUnet(recipe.decoder_widths, recipe.decoder_dropout)
        if is_unet
        else PatchCnn(train.config, class_count, recipe.head_dropout)
    )
    labels = train.patches.labels
    # Storm classes are rare, so they are oversampled.
    cumulative_weights = np.cumsum(np.bincount(labels)[labels] ** (-0.5 if class_count > 2 else 0.0))

    def sample_patch(index: int) -> Any:
        position = np.random.default_rng([recipe.seed, index]).random() * cumulative_weights[-1]
        return train[int(np.searchsorted(cumulative_weights, position))]

    job = TrainingJob(
        task="goes",
        network=network,
        objective=_compute_pixel_loss if is_unet else _compute_patch_loss,
        draw=sample_patch,
        count=len(train),
        validation=validation,
        data_identity=fingerprint,
    )
    fit_model(job, recipe, trainer_config, output_directory)
    example = torch.from_numpy(train[0][0])[None]
    export_onnx(
        network, example, output_directory / "goes.onnx", inputs="scene", outputs=["logits"], free_axes=(0, 2, 3)
    )
    return [*str(network).splitlines(), f"{sum(parameter.numel() for parameter in network.parameters())} parameters"]
