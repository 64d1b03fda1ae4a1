"""The descriptor network and its class head."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from skygauge.camera.descriptor import DESCRIPTOR_LENGTH
from skygauge.core.arrays import Array
from skygauge.core.record import CONDITIONS
from skygauge.training.layers import normalize_rgb
from skygauge.training.recipes import Recipe

NETWORK_FILE = "descriptor.onnx"
POOLED_HIDDEN_WIDTH = 256


def create_class_head(dropout: float) -> nn.Sequential:
    """Return the published 16-8-4-3 perceptron from a descriptor to the logits of `CONDITIONS`."""
    first, second = nn.Linear(DESCRIPTOR_LENGTH, 8), nn.Linear(8, 4)
    for layer in (first, second):
        nn.init.constant_(layer.bias, 0.3)  # with so few units, none may start inactive
    return nn.Sequential(first, nn.ReLU(), nn.Dropout(dropout), second, nn.ReLU(), nn.Linear(4, len(CONDITIONS)))


class DescriptorNetwork(nn.Module):
    """An optional image encoder, a projection to the descriptor, and the class head.

    The attribute names are the keys of checkpoints, and `head` prefixes the head's ONNX initializers.

    Parameters
    ----------
    recipe : Recipe
        With an `encoder`, the inputs are uint8 crops (batch, rows, columns, 3); without one, pooled features.
    train_inputs : ndarray, shape (n, ...)
        Training inputs, from which pooled features are standardised.
    head_dropout : float
        The class head's dropout rate.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, recipe: Recipe, train_inputs: Array, head_dropout: float) -> None:
        super().__init__()
        self.has_encoder = bool(recipe.encoder)
        if self.has_encoder:
            self.encoder = timm.create_model(recipe.encoder, pretrained=recipe.pretrained, num_classes=0)
            input_width = hidden_width = int(self.encoder.num_features)  # type: ignore[arg-type]
        else:
            self.register_buffer("mean", torch.from_numpy(train_inputs.mean(axis=0)))
            self.register_buffer("deviation", torch.from_numpy(train_inputs.std(axis=0) + 0.01))
            input_width = train_inputs.shape[1]
            hidden_width = POOLED_HIDDEN_WIDTH
        self.projection = nn.Sequential(
            nn.Dropout(recipe.head_dropout),
            nn.Linear(input_width, hidden_width),
            nn.ReLU(),
            nn.Linear(hidden_width, DESCRIPTOR_LENGTH),
        )
        self.probe = nn.Linear(DESCRIPTOR_LENGTH, len(CONDITIONS))  # for the supervised term of the contrastive loss
        self.head = create_class_head(head_dropout)

    def project(self, view: Tensor) -> Tensor:
        """Return the descriptors (batch, 16) before normalisation."""
        features = self.encoder(normalize_rgb(view)) if self.has_encoder else (view - self.mean) / self.deviation
        return self.projection(features)  # type: ignore[no-any-return]

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit descriptors (batch, 16) and the head's logits (batch, 3)."""
        descriptor = functional.normalize(self.project(view), dim=1)
        return descriptor, self.head(descriptor)
