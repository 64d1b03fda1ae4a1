"""Training of the class head on frozen descriptors."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from skygauge.core.arrays import Array
from skygauge.core.errors import InputError
from skygauge.core.metrics import compute_classification_report, compute_confusion_matrix
from skygauge.core.record import CONDITIONS
from skygauge.core.splits import SPLITS
from skygauge.training.fit import TrainingJob, fit_model
from skygauge.training.losses import compute_class_loss
from skygauge.training.recipes import Recipe, TrainerConfig

MIN_BATCHES_PER_EPOCH = 100


@dataclass(frozen=True)
class LabelledDescriptors:
    """float32 descriptors (n, 16), with each one's index into `CONDITIONS` and its split."""

    descriptors: Array
    classes: Array
    splits: Array

    def list_pairs(self, split: str) -> list[tuple[Array, int]]:
        """Return the descriptor and the class of each row in `split`."""
        rows = np.flatnonzero(self.splits == split)
        return [(self.descriptors[row], int(self.classes[row])) for row in rows]


def fit_head(
    head: nn.Module,
    data: LabelledDescriptors,
    recipe: Recipe,
    trainer_config: TrainerConfig,
    output_directory: Path,
    data_identity: str,
) -> dict[str, Any]:
    """Train `head` in place, and return its classification report for each split that has rows.

    Raises `InputError` if `data` has no `train` rows.
    """
    train_pairs = data.list_pairs("train")
    if not train_pairs:
        raise InputError("The class head needs `train` rows with sky and a condition or a cloud mask, and got none.")
    job = TrainingJob(
        task="head",
        network=head,
        objective=_compute_head_loss,
        draw=lambda index: train_pairs[np.random.default_rng([recipe.seed, index]).integers(len(train_pairs))],
        count=max(len(train_pairs), MIN_BATCHES_PER_EPOCH * recipe.batch_size),
        validation=data.list_pairs("val") or train_pairs,
        data_identity=data_identity,
    )
    fit_model(job, recipe, replace(trainer_config, workers=0), output_directory)
    with torch.inference_mode():
        predicted = head(torch.from_numpy(data.descriptors)).argmax(dim=1).numpy()
    reports = {}
    for split in SPLITS:
        if (rows := data.splits == split).any():
            matrix = compute_confusion_matrix(data.classes[rows], predicted[rows], len(CONDITIONS))
            reports[split] = compute_classification_report(matrix, CONDITIONS)
    return reports


def _compute_head_loss(head: nn.Module, batch: list[Tensor]) -> dict[str, Tensor]:
    descriptors, classes = batch
    return {"loss": compute_class_loss(head(descriptors), classes)}


def replace_head_weights(content: bytes, head: nn.Module) -> bytes:
    """Return the serialised ONNX descriptor network `content` with the weights of `head` as its class head."""
    model = onnx.load_from_string(content)
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    for name, weights in head.state_dict(prefix="head.").items():
        initializers[name].CopyFrom(onnx.numpy_helper.from_array(weights.numpy(), name))
    return bytes(model.SerializeToString())
