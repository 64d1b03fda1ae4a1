import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from skygauge.training import losses


def test_compute_tempered_cross_entropy_reduces_gradient_of_mislabelled_image():
    logits, ones = torch.full((2, 4, 4), 4.0, requires_grad=True), torch.ones(2, 4, 4)
    targets = torch.stack([ones[0], 0 * ones[0]])
    [plain] = torch.autograd.grad(functional.binary_cross_entropy_with_logits(logits, targets), logits)
    [tempered] = torch.autograd.grad(losses.compute_tempered_cross_entropy(logits, targets, ones, 0.5), logits)
    assert (tempered / plain)[:, 0, 0].tolist() == pytest.approx([0.5 / 0.518, 0.5 / 4.518], abs=1e-3)


def test_compute_soft_iou_loss_matches_formula():
    predicted, true = torch.zeros(2, 1, 10, 10)
    predicted[:, :6], true[:, 2:8] = 1, 1
    loss = losses.compute_soft_iou_loss(60 * predicted - 30, true, torch.ones_like(true))
    assert loss == pytest.approx(1 - (40 + 3) / (80 + 3))


def test_losses_match_libraries_and_formulas():
    torch.manual_seed(0)
    logits, targets, ones = torch.randn(50), torch.randint(2, (50,)).float(), torch.ones(50)
    assert losses.compute_weighted_cross_entropy(logits, targets, ones) == pytest.approx(
        functional.binary_cross_entropy_with_logits(logits, targets)
    )
    assert losses.compute_focal_loss(logits, targets, ones) == pytest.approx(
        sigmoid_focal_loss(logits, targets, 0.5, 2, "mean")
    )
    assert losses.compute_dice_loss(torch.zeros(2), torch.tensor([1.0, 0]), ones[:2]) == pytest.approx(
        1 - 1 / 1.5, abs=1e-5
    )
    assert losses.compute_nt_xent_loss(torch.eye(3), torch.eye(3), 0.5) == pytest.approx(
        -np.log(np.e**2 / (np.e**2 + 4))
    )


def test_compute_hard_negative_loss_uses_nearest_opposite_view():
    angles = torch.deg2rad(torch.tensor([0.0, 60, 120, 1]))  # a clear sky, two overcasts and a partial one
    views, kinds = torch.stack([angles.cos(), angles.sin()], dim=1), torch.tensor([0, 2, 2, 1])
    assert losses.compute_hard_negative_loss(views, kinds == 0, kinds == 2) == pytest.approx(
        losses.HARD_NEGATIVE_WEIGHT * (0.5 + 0.5) / 3
    )
    assert losses.compute_hard_negative_loss(views, kinds == 5, kinds == 5) == 0
