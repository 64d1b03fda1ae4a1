"""Loss functions. Pixel targets are premultiplied by their weights, and a weight of 0 marks an unlabelled pixel."""

import torch
from torch import Tensor
from torch.nn import functional

FOCAL_ALPHA, FOCAL_GAMMA = 0.5, 2.0  # as published
EPSILON = 1e-6
HARD_NEGATIVE_WEIGHT = 8.0  # relative to the cross-entropy of the condition


def _compute_pixel_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return weights * functional.softplus(logits) - targets * logits


def compute_weighted_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return binary cross-entropy, averaged over the pixels that have a label."""
    return _compute_pixel_cross_entropy(logits, targets, weights).sum() / weights.sum().clamp(min=1)


def compute_tempered_cross_entropy(
    logits: Tensor, targets: Tensor, weights: Tensor, scale: float, *, area_exponent: float = 1.0
) -> Tensor:
    """Return `scale * log1p(loss / scale)` of each image's binary cross-entropy, averaged over images.

    Without the logarithm, the few mislabelled images contribute half of the gradient. An image's weight is its labelled
    pixel count to the power `area_exponent`.
    """
    labelled = weights.sum(dim=(1, 2))
    image_losses = _compute_pixel_cross_entropy(logits, targets, weights).sum(dim=(1, 2)) / labelled.clamp(min=1)
    return compute_weighted_mean(scale * torch.log1p(image_losses / scale), labelled**area_exponent)


def compute_soft_iou_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return 1 - IoU, averaged over images, so that a small sky or a false one counts as much as a large one."""
    probability, smoothing = logits.sigmoid(), 0.03 * logits[0].numel()
    intersection = (probability * targets).sum(dim=(1, 2))
    return (
        1 - (intersection + smoothing) / ((probability * weights + targets).sum(dim=(1, 2)) - intersection + smoothing)
    ).mean()


def compute_focal_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return the focal loss, averaged over labelled pixels. A soft label mixes the terms of both classes."""
    probability = logits.sigmoid()
    positive_term = (1 - probability) ** FOCAL_GAMMA * functional.softplus(-logits)
    negative_term = probability**FOCAL_GAMMA * functional.softplus(logits)
    return (
        FOCAL_ALPHA * (targets * positive_term + (weights - targets) * negative_term).sum() / weights.sum().clamp(min=1)
    )


def compute_dice_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return 1 - 2 sum(pg) / (sum(p^2) + sum(g^2)) over the labelled pixels of a batch, or 0 if it has none."""
    probability = logits.sigmoid()
    squares = (weights * probability**2).sum() + (targets**2 / weights.clamp(min=EPSILON)).sum()
    return (1 - 2 * (probability * targets).sum() / (squares + EPSILON)) * (weights.sum() > 0)


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean of `values`. Weights that sum to less than 1 scale it towards 0."""
    return (values * weights).sum() / weights.sum().clamp(min=1)


def compute_class_loss(logits: Tensor, classes: Tensor, *, label_smoothing: float = 0.0) -> Tensor:
    """Return cross-entropy over the rows whose class is known, that is, not -1."""
    total = functional.cross_entropy(logits, classes, ignore_index=-1, reduction="sum", label_smoothing=label_smoothing)
    return total / (classes >= 0).sum().clamp(min=1)


def compute_nt_xent_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Return the NT-Xent loss for two views of each image, by dot products. All other views are negatives."""
    views = torch.cat([first, second])
    is_diagonal = torch.eye(len(views), dtype=torch.bool, device=views.device)
    similarity = (views @ views.T / temperature).masked_fill(is_diagonal, -torch.inf)
    return functional.cross_entropy(similarity, torch.arange(len(views), device=views.device).roll(len(first)))


def compute_hard_negative_loss(views: Tensor, clear: Tensor, overcast: Tensor) -> Tensor:
    """Return the mean cosine similarity of each clear view to its nearest overcast view, and the reverse."""
    similarity = (views @ views.T).relu() * (clear[:, None] & overcast)
    return (
        HARD_NEGATIVE_WEIGHT
        * (similarity.amax(dim=0) + similarity.amax(dim=1)).sum()
        / (clear | overcast).sum().clamp(min=1)
    )
