"""The matte network and its training. camera/matte.py describes the method."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from skygauge.augmentation.matte_composites import Composite, CompositeGenerator
from skygauge.camera.matte import MATTE_PIXELS, MATTE_STRIDE, build_matte_input
from skygauge.camera.segmentation import MAX_LOGIT, pack_logits, segment_images
from skygauge.core.arrays import Array
from skygauge.core.progress import track_progress
from skygauge.datasets.credits import list_training_data
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import read_example
from skygauge.media.resize import resize_image
from skygauge.models.card import Card, write_card
from skygauge.models.loading import Model, load_model
from skygauge.training.export import export_onnx
from skygauge.training.fit import TrainingJob, fit_model, seed_everything
from skygauge.training.layers import create_conv_block
from skygauge.training.recipes import Recipe, TrainerConfig

MATTE_RECIPE = Recipe(name="matte", epochs=6, batch_size=16, learning_rate=5e-3, optimizer="muon", schedule="linear")
WIDTHS = (16, 24, 32, 32)
CROP_PX = 80  # of the network's input; the target has twice the resolution
CROP_STEP_PX = 120  # a composite gives one crop for each square of this side
CORRECT_PIXEL_WEIGHT = 2.0
MARGIN = 0.15  # how far beyond 0 and 1 the unclipped alpha of a pure pixel must lie


class MatteNetwork(nn.Module):
    """A U-Net from `build_matte_input` to the slopes in red, green and blue and the intercept of each 2x2 cell."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(8, WIDTHS[0], 4, 2, 1, bias=False), nn.BatchNorm2d(WIDTHS[0]), nn.ReLU())
        self.down = nn.ModuleList(
            nn.Sequential(nn.AvgPool2d(2), create_conv_block(fine, coarse, 3), create_conv_block(coarse, coarse, 3))
            for fine, coarse in pairwise(WIDTHS)
        )
        self.lateral = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.up = nn.ModuleList(create_conv_block(width, width, 3) for width in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], 4, 3, padding=1, padding_mode="replicate")

    def forward(self, inputs: Tensor) -> Tensor:
        """Map uint8 (batch, rows, columns, 7) to coefficients (batch, 4, rows / 2, columns / 2)."""
        rgb, sky_color, packed_logits = (inputs.permute(0, 3, 1, 2).float() / 255).split(3, dim=1)
        logits = (2 * packed_logits - 1) * MAX_LOGIT
        difference = (rgb - sky_color) / (sky_color.mean(dim=1, keepdim=True) + 0.1)
        distance = torch.log(difference.abs().mean(dim=1, keepdim=True) + 0.02) + 2
        features = [self.stem(torch.cat([4 * rgb - 2, torch.tanh(4 * difference), distance, logits / 4], dim=1))]
        for block in self.down:
            features.append(block(features[-1]))
        planes = features.pop()
        for lateral, block in zip(self.lateral[::-1], self.up[::-1], strict=True):
            planes = block(features.pop() + functional.interpolate(lateral(planes), scale_factor=2.0, mode="bilinear"))
        slopes, offset = self.head(planes).split(3, dim=1)
        mean = functional.avg_pool2d(rgb, 2)
        variance = functional.avg_pool2d(rgb * rgb, 2) - mean * mean
        deviation = (functional.avg_pool2d(variance.mean(dim=1, keepdim=True), 3, 1, 1).relu() + 0.03**2).sqrt()
        slopes = 0.3 * slopes / deviation
        center = 0.5 + 0.5 * offset + 0.5 * torch.tanh(functional.avg_pool2d(logits, 2) / 2)
        return torch.cat([slopes, center - (slopes * mean).sum(dim=1, keepdim=True)], dim=1)


def create_generator(samples: Sequence[Sample]) -> CompositeGenerator:
    """Return a generator of composites from those `samples` that have a label map."""
    examples = (read_example(sample) for sample in samples if sample.label)
    return CompositeGenerator([(item.frame.rgb, item.labels) for item in examples if item.labels is not None])


def train_matte(
    samples: Sequence[Sample],
    output_directory: Path,
    *,
    recipe: Recipe = MATTE_RECIPE,
    composite_count: int = 1200,
    credits: dict[str, dict[str, str]] | None = None,
) -> Card:
    """Train the matte network on composites of the `train` rows, and write a model directory."""
    seed_everything(recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    sky_model = load_model(None, "sky")
    generator = create_generator([sample for sample in samples if sample.split == "train"])
    crops = []
    for _ in track_progress(range(composite_count), "Compositing"):
        # In small composites the real photos keep their detail, which teaches what to leave unchanged.
        is_small = rng.random() < 0.55
        width = 2 * MATTE_STRIDE * int(rng.integers(16, 28) if is_small else rng.integers(28, 64))
        size = width, 2 * int(width * rng.uniform(0.28, 0.38))
        composite = generator.create_composite(size, rng, own_sky_probability=0.75 if is_small else 0.1)
        crops += _extract_crops(composite, sky_model, rng)
    validation = crops[: max(1, len(crops) // 30)]
    training = crops[len(validation) :]

    def draw_crop(index: int) -> list[Array]:
        crop_rng = np.random.default_rng([recipe.seed, index])
        step = crop_rng.choice([1, -1])
        return [np.ascontiguousarray(array[:, ::step]) for array in training[crop_rng.integers(len(training))]]

    network = MatteNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    job = TrainingJob(
        task="matte",
        network=network,
        objective=_compute_loss,
        draw=draw_crop,
        count=len(training),
        validation=validation,
        data_identity=f"{sky_model.identity} {composite_count} {[sample.image.name for sample in samples]}",
    )
    fit_model(job, recipe, TrainerConfig(), output_directory)
    example = torch.from_numpy(validation[0][0][None])
    path = output_directory / "matte.onnx"
    export_onnx(network, example, path, inputs="inputs", outputs=["coefficients"], free_axes=(0, 1, 2))
    card = Card(
        name="matte",
        kind="matte",
        input={"pixels": MATTE_PIXELS, "multiple_of": MATTE_STRIDE, "type": "uint8 RGB, sky colour and sky logit"},
        classes=["not sky", "sky"],
        recipe=asdict(recipe) | {"composite_count": composite_count},
        training_data=list_training_data(samples, credits or {}),
    )
    return write_card(output_directory, card, [path.name])


def _extract_crops(composite: Composite, sky_model: Model, rng: Generator) -> list[tuple[Array, ...]]:
    """Return crops of (network input, image, alpha, weight), most of them on edges and on the sky network's errors."""
    [maps] = segment_images(sky_model, [composite.rgb])
    height, width = (side // 2 for side in composite.alpha.shape)
    packed_logits = cv2.extractChannel(pack_logits(maps.sky + np.float32(rng.normal(0, 0.5)), maps.cloud), 0)
    inputs = build_matte_input(composite.rgb, packed_logits, (width, height))
    grid = width // 8, height // 8
    alpha = resize_image(composite.alpha, grid) / 255
    coarse_error = np.abs(alpha - (resize_image(packed_logits, grid) > 127))
    density = (0.03 + 0.03 * alpha + np.minimum(coarse_error, 0.2)).ravel()
    crops = []
    for cell in rng.choice(density.size, 2 + width * height // CROP_STEP_PX**2, p=density / density.sum()):
        center = 8 * np.array(divmod(cell, grid[0])) + rng.integers(-20, 21, 2)
        top, left = np.clip(center - CROP_PX // 2, 0, (height - CROP_PX, width - CROP_PX))
        window = np.s_[2 * top : 2 * (top + CROP_PX), 2 * left : 2 * (left + CROP_PX)]
        targets = (array[window].copy() for array in (composite.rgb, composite.alpha, composite.is_known))
        crops.append((inputs[top : top + CROP_PX, left : left + CROP_PX].copy(), *targets))
    return crops


def _compute_loss(network: MatteNetwork, batch: list[Tensor]) -> dict[str, Tensor]:
    """Return the L1 error of alpha, as a hinge loss with `MARGIN` at pure pixels."""
    inputs, rgb, alpha, is_known = batch
    alpha = alpha / 255
    slopes, intercept = functional.interpolate(network(inputs), scale_factor=4.0, mode="bilinear").split(3, dim=1)
    predicted = (slopes * (rgb.permute(0, 3, 1, 2) / 255)).sum(dim=1) + intercept[:, 0]
    lower = torch.where(alpha > 0.99, 1 + MARGIN, torch.where(alpha < 0.01, -1e4, alpha))
    upper = torch.where(alpha < 0.01, -MARGIN, torch.where(alpha > 0.99, 1e4, alpha))
    loss = (predicted - predicted.detach().clamp(lower, upper)).abs()
    # Corrupting a pixel that the sky network already has right is worse than missing a refinement.
    coarse_alpha = functional.interpolate(inputs[:, None, ..., 6] / 255, scale_factor=2.0)[:, 0]
    weight = torch.where((coarse_alpha - alpha).abs() < 0.4, CORRECT_PIXEL_WEIGHT, 1.0) * is_known
    return {"loss": (loss * weight).mean()}
