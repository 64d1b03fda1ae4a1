import pytest
import torch
from torch.nn import functional

from skygauge.training.muon import Muon, orthogonalize_matrix


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_orthogonalize_matrix_matches_svd(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize_matrix(matrix) - left @ right, 2) < 0.05


def test_muon_fits_ill_conditioned_linear_map():
    torch.manual_seed(0)
    true, layer = torch.nn.Linear(12, 8), torch.nn.Linear(12, 8)
    inputs = torch.randn(256, 12) * torch.logspace(-1.5, 0, 12)
    optimizer = Muon(layer.parameters(), lr=0.05, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 300)
    for _ in range(300):
        optimizer.zero_grad()
        functional.mse_loss(layer(inputs), true(inputs).detach()).backward()
        optimizer.step()
        schedule.step()
    assert torch.allclose(layer.weight, true.weight, atol=0.01)
    assert torch.allclose(layer.bias, true.bias, atol=0.01)
