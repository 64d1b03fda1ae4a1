"""Muon (Jordan et al. 2024): Nesterov momentum with orthogonalised updates.

The implementations of PyTorch and timm iterate in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
ADAM_STEP = 0.2  # the typical RMS of Adam's update; with the same RMS, both can use one learning rate
# The composition of these odd polynomials maps all but the smallest singular values to about 1.
_POLYNOMIALS = (
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return an approximation of U V' for the matrix U S V', by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for linear, cubic, quintic in _POLYNOMIALS:
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def is_channel_matrix(parameter: Tensor) -> bool:
    """Return whether `parameter` mixes channels. Biases, depthwise filters and heads with few outputs do not."""
    return parameter.ndim > 1 and len(parameter) >= 8 and parameter.shape[1] > 1


class Muon(torch.optim.AdamW):
    """Muon for the parameters that mix channels, and AdamW for the others and for groups with "adam_only"."""

    def step(self, closure: Any = None) -> Any:
        """Update all parameters that have a gradient."""
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None and is_channel_matrix(parameter) and not group.get("adam_only"):
                        self._update_parameter(parameter, group["lr"], group["weight_decay"])
        super().step()  # type: ignore[no-untyped-call]
        return loss

    def _update_parameter(self, parameter: Tensor, rate: float, decay: float) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(parameter))  # AdamW restores by `step`
        gradient, parameter.grad = parameter.grad, None  # so that AdamW skips it
        assert gradient is not None
        nesterov_momentum = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
        update = orthogonalize_matrix(nesterov_momentum).reshape(parameter.shape)
        parameter.mul_(1 - rate * decay).add_(update, alpha=-rate * ADAM_STEP * max(nesterov_momentum.shape) ** 0.5)
