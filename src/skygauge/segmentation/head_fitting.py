"""A last training stage for the genus and unusable heads, on cached features of the frozen network.

Their samples are a few per cent of each batch, so the joint training leaves these heads underfitted.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from skygauge.augmentation.non_scenes import sample_non_scene
from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.sampling import draw_sample, sample_genus_photo, sample_obscured_frame
from skygauge.core.arrays import Size
from skygauge.core.progress import track_progress
from skygauge.datasets.index import GENERA
from skygauge.models.preprocess import compute_input_size
from skygauge.segmentation.heads import pool_head_features
from skygauge.segmentation.network import SkyNetwork

ASPECTS = ((4, 3), (16, 9), (1, 1), (4, 3), (3, 4))
EPOCHS = 30
BATCH_SIZE = 128


def fit_frame_heads(network: SkyNetwork, pool: SamplePool, pixels: int, sample_count: int, seed: int) -> None:
    """Train the unusable head, and the genus head if `pool` has genus labels, each on `sample_count` samples."""
    assert network.heads is not None
    rng = np.random.default_rng(seed)
    sizes = [compute_input_size(ASPECTS[index % len(ASPECTS)], pixels) for index in range(sample_count)]

    samples = (_draw_balanced_sample(pool, size, rng) for size in track_progress(sizes, "Fitting the unusable head"))
    _, features, is_unusable, _ = extract_head_features(network, samples)
    fit_unusable_head(network.heads.unusable, features, is_unusable)
    if pool.has("genus"):
        samples = (sample_genus_photo(pool, size, rng) for size in track_progress(sizes, "Fitting the genus head"))
        features, _, _, genera = extract_head_features(network, samples)
        fit_genus_head(network.heads.genus, features, genera)


def _draw_balanced_sample(pool: SamplePool, size: Size, rng: Generator) -> TrainingSample:
    choice = rng.random()
    if choice < 0.2:
        return sample_non_scene(size, rng)
    return sample_obscured_frame(pool, size, rng) if choice < 0.35 else draw_sample(pool, size, rng)


@torch.no_grad()
def extract_head_features(network: SkyNetwork, samples: Iterable[TrainingSample]) -> list[Tensor]:
    """Return the genus features, the frame features, `is_unusable` and the genus index (or -1) of all `samples`."""
    network.eval()
    rows = []
    for sample in samples:
        rgb = torch.from_numpy(sample.rgb)[None]
        features = network.encode_images(rgb)
        decoded = network.decoder(features, rgb)
        labels = float(sample.is_unusable), GENERA.index(sample.genus) if sample.genus else -1
        pooled = pool_head_features(features, decoded.summary, decoded.logits)
        rows.append((*pooled, *(torch.tensor([label]) for label in labels)))
    return [torch.cat(column) for column in zip(*rows, strict=True)]


def fit_unusable_head(head: nn.Module, features: Tensor, is_unusable: Tensor) -> None:
    """Train `head` in place on frame features."""

    def compute_loss(indices: Tensor) -> Tensor:
        logits = head(functional.dropout(features[indices], 0.1))[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, is_unusable[indices])

    _minimize_loss(head, compute_loss, len(features), learning_rate=3e-3, weight_decay=0.1)


def fit_genus_head(head: nn.Module, features: Tensor, genera: Tensor) -> None:
    """Train `head` in place on genus features. The labels are noisy, so the weight decay is strong."""

    def compute_loss(indices: Tensor) -> Tensor:
        return functional.cross_entropy(head(features[indices]), genera[indices], label_smoothing=0.1)

    _minimize_loss(head, compute_loss, len(features), learning_rate=1e-3, weight_decay=3.0)


def _minimize_loss(
    head: nn.Module, compute_loss: Callable[[Tensor], Tensor], count: int, *, learning_rate: float, weight_decay: float
) -> None:
    step_count = EPOCHS * count // BATCH_SIZE + 1
    matrices = [parameter for parameter in head.parameters() if parameter.ndim > 1]
    optimizer = torch.optim.AdamW(matrices, learning_rate, weight_decay=weight_decay)
    optimizer.add_param_group({"params": [value for value in head.parameters() if value.ndim == 1], "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    head.train()
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_loss(torch.randint(count, (BATCH_SIZE,))).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()
    head.eval()
