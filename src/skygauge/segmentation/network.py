"""The sky network: an encoder, a decoder and frame-level heads."""

from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from skygauge.core.record import LIGHTS
from skygauge.segmentation.decoders import DECODERS
from skygauge.segmentation.heads import FrameHeads, HeadOutputs
from skygauge.training.layers import create_conv_block, normalize_rgb, upsample_by_factor
from skygauge.training.recipes import Recipe

PATCH_SIZE = 16  # DINOv2's 14-pixel kernel is resampled, so that the token grid is the decoder's 1/16 level
POSITION_GRID = 37  # the side of DINOv2's position embedding
TAP_WIDTH = 96


class SkyOutputs(NamedTuple):
    """The outputs of `SkyNetwork` for a batch."""

    logits: Tensor  # (batch, 2, rows, columns): sky, and cloud given sky
    light: Tensor  # (batch, 3) logits
    condition: Tensor  # (batch,) the U-Net's auxiliary logit; with other decoders, the mean cloud logit
    features: list[Tensor]  # the encoder's maps at 1/2 to 1/32 scale
    heads: HeadOutputs | None


class SkyNetwork(nn.Module):
    """Predicts P(sky), P(cloud | sky) and the light from a whole frame. The encoder is convolutional."""

    def __init__(self, recipe: Recipe, *, pretrained: bool = False) -> None:
        super().__init__()
        self.channels = self._create_encoder(recipe, pretrained=pretrained)
        self.bottleneck_dropout = nn.Dropout2d(recipe.bottleneck_dropout)
        self.decoder = DECODERS[recipe.decoder](self.channels, recipe.decoder_widths, recipe.decoder_dropout)
        self.light = nn.Sequential(
            nn.Dropout(recipe.head_dropout),
            nn.Linear(self.decoder.summary_width, 64),
            nn.ReLU(),
            nn.Linear(64, len(LIGHTS)),
        )
        self.heads = FrameHeads(self.decoder.summary_width, *self.channels[3:]) if recipe.frame_heads else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _create_encoder(self, recipe: Recipe, *, pretrained: bool) -> list[int]:
        """Create the encoder's modules, and return the widths of its five feature maps."""
        encoder: Any = timm.create_model(recipe.encoder, pretrained=pretrained, features_only=True)
        self.encoder = encoder
        return list(encoder.feature_info.channels())

    def encode_images(self, rgb: Tensor) -> list[Tensor]:
        """Return the five feature maps of uint8 images (batch, rows, columns, 3)."""
        return list(self.encoder(normalize_rgb(rgb)))

    def forward(self, rgb: Tensor) -> SkyOutputs:
        """Take uint8 images (batch, rows, columns, 3) whose sides are multiples of 32."""
        return self.decode_features(self.encode_images(rgb), rgb)

    def decode_features(self, features: list[Tensor], rgb: Tensor) -> SkyOutputs:
        """Return the outputs for the feature maps of the images `rgb`."""
        logits, condition, summary = self.decoder([*features[:-1], self.bottleneck_dropout(features[-1])], rgb)
        light = self.light(summary)
        heads = self.heads(features, summary, logits, light, rgb) if self.heads else None
        return SkyOutputs(logits, light, condition, features, heads)

    def freeze_stem(self) -> None:
        """Freeze the encoder's layers down to 1/4 scale."""
        last_module = self.encoder.get_submodule(self.encoder.feature_info.module_name(1))
        last_parameter = list(last_module.parameters())[-1]
        for parameter in self.encoder.parameters():
            parameter.requires_grad_(False)
            if parameter is last_parameter:
                break

    def average_dropout_passes(self, rgb: Tensor, pass_count: int) -> Tensor:
        """Return P(sky) and P(cloud | sky), averaged over `pass_count` passes of the decoder. The encoder runs once."""
        features = self.encode_images(rgb)
        return torch.stack([self.decode_features(features, rgb).logits.sigmoid() for _ in range(pass_count)]).mean(
            dim=0
        )


class VitSkyNetwork(SkyNetwork):
    """A sky network on DINOv2. Tokens give the features from 1/8 scale on, and a convolutional stem the finer ones."""

    def _create_encoder(self, recipe: Recipe, *, pretrained: bool) -> list[int]:
        self.encoder = timm.create_model(
            recipe.encoder,
            pretrained=pretrained,
            patch_size=PATCH_SIZE,
            img_size=PATCH_SIZE * POSITION_GRID,
            drop_path_rate=recipe.drop_path,
        )
        width = self.encoder.embed_dim
        self.taps = nn.ModuleList(nn.Sequential(nn.LayerNorm(width), nn.Linear(width, TAP_WIDTH)) for _ in range(4))
        self.stem = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
            for inputs, outputs in ((3, 16), (16, 32), (32, 48))
        )
        self.shallow = create_conv_block(2 * TAP_WIDTH, 48, 1)
        return [16, 32, 96, 4 * TAP_WIDTH, width]

    def encode_tokens(self, rgb: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the five feature maps, and the last block's normalised tokens as a map at 1/16 scale."""
        image = normalize_rgb(rgb)
        patches = self.encoder.patch_embed.proj(image)
        batch_size, _, row_count, column_count = patches.shape
        positions = self.encoder.pos_embed[:, 1:].transpose(1, 2).reshape(1, -1, POSITION_GRID, POSITION_GRID)
        patches = patches + functional.interpolate(positions, size=(row_count, column_count), mode="bilinear")
        class_token = (self.encoder.cls_token + self.encoder.pos_embed[:, :1]).expand(batch_size, -1, -1)
        tokens = torch.cat([class_token, patches.flatten(2).transpose(1, 2)], dim=1)

        def reshape_to_grid(values: Tensor) -> Tensor:
            return values[:, 1:].transpose(1, 2).reshape(batch_size, values.shape[2], row_count, column_count)

        taps = []
        blocks_per_tap = len(self.encoder.blocks) // len(self.taps)
        for index, tap in enumerate(self.taps):
            for block_index in range(index * blocks_per_tap, (index + 1) * blocks_per_tap):
                tokens = self.encoder.blocks[block_index](tokens)
            taps.append(reshape_to_grid(tap(tokens)))
        final_tokens = reshape_to_grid(self.encoder.norm(tokens))
        half = self.stem[0](image)
        quarter = self.stem[1](half)
        eighth = torch.cat([self.stem[2](quarter), upsample_by_factor(self.shallow(torch.cat(taps[:2], dim=1)))], dim=1)
        return [half, quarter, eighth, torch.cat(taps, dim=1), functional.avg_pool2d(final_tokens, 2)], final_tokens

    def encode_images(self, rgb: Tensor) -> list[Tensor]:
        """Return the five feature maps of uint8 images (batch, rows, columns, 3)."""
        return self.encode_tokens(rgb)[0]

    def freeze_stem(self) -> None:
        """Freeze the patch embedding."""
        self.encoder.patch_embed.requires_grad_(False)


def create_network(recipe: Recipe, *, pretrained: bool = False) -> SkyNetwork:
    """Return the network of `recipe`. If `pretrained`, timm downloads the encoder's weights."""
    network_class = VitSkyNetwork if recipe.encoder.startswith("vit_") else SkyNetwork
    return network_class(recipe, pretrained=pretrained)


class ExportedSkyNetwork(nn.Module):
    """A sky network with a flat tuple of outputs, which are those of sky.onnx."""

    def __init__(self, network: SkyNetwork) -> None:
        super().__init__()
        self.network = network
        self.output_names = ["logits", "light", "condition", "fine_features", "coarse_features"]
        if network.heads:
            self.output_names += ["expected_error", "unusable", "genus"]

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs in the order of `output_names`."""
        logits, light, condition, features, heads = self.network(rgb)
        outputs = logits, light, condition, features[2], features[3]
        return (*outputs, heads.expected_error, heads.unusable, heads.genus) if heads else outputs
