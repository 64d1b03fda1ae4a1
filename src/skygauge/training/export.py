"""Conversion between PyTorch modules and the files of a model directory."""

import io
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from skygauge.core.errors import SkygaugeError
from skygauge.core.files import atomic_write_path
from skygauge.models.loading import Model
from skygauge.models.runtime import create_session
from skygauge.training.quantization import (
    MIN_QUANTIZED_SIZE,
    quantize_matrices,
    quantize_matrix,
    read_quantized_matrices,
)

TOLERANCE = 2e-3  # of an output's largest value


def export_onnx(
    network: nn.Module,
    example: Tensor,
    path: Path,
    *,
    inputs: str,
    outputs: Sequence[str],
    free_axes: Sequence[int] = (0,),
    quantized: Mapping[str, Tensor] | None = None,
) -> None:
    """Write `network` as ONNX, after checking on `example` that ONNX Runtime reproduces PyTorch's outputs.

    `inputs` and `outputs` are the graph's names, and `free_axes` the input's dynamic axes. `quantized` are the weights
    to store as int8, from `round_large_matrices`.

    Raises
    ------
    SkygaugeError
        If an output differs by more than `TOLERANCE`, or is not finite.
    """
    network.eval()
    with torch.inference_mode():
        expected = network(example)
    expected = [expected] if isinstance(expected, Tensor) else list(expected)
    axes = {inputs: {axis: f"{inputs}{axis}" for axis in free_axes}}
    axes |= {
        name: {axis: f"{name}{axis}" for axis in range(value.ndim)}
        for name, value in zip(outputs, expected, strict=True)
    }
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter, because the newer one writes the exporting machine's paths into the file.
        torch.onnx.export(
            network,
            (example,),
            content,  # type: ignore[arg-type]
            input_names=[inputs],
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    model = content.getvalue()
    if quantized:
        model = quantize_matrices(model, {name: matrix.detach().numpy() for name, matrix in quantized.items()})
    actual = create_session(model).run(None, {inputs: example.numpy()})
    for name, expected_values, actual_values in zip(outputs, expected, actual, strict=True):
        difference = np.abs(expected_values.numpy() - actual_values).max()
        tolerance = TOLERANCE * max(1.0, float(expected_values.abs().max()))
        if not difference <= tolerance:
            raise SkygaugeError(
                f"The ONNX output {name} differs from PyTorch's by {difference:.3g}, expected at most {tolerance:.3g}. "
                "The training may have diverged."
            )
    with atomic_write_path(path) as partial:
        partial.write_bytes(model)


def round_large_matrices(module: nn.Module, prefix: str) -> dict[str, Tensor]:
    """Round the large linear layers of `module` to int8 levels in place, and return them by `prefix` and name."""
    matrices: dict[str, Tensor] = {}
    for name, layer in module.named_modules(prefix=prefix):
        if isinstance(layer, nn.Linear) and layer.weight.numel() >= MIN_QUANTIZED_SIZE:
            levels, scale = quantize_matrix(layer.weight.detach().numpy().T)
            layer.weight.data.copy_(torch.from_numpy((levels * scale).T))
            matrices[f"{name}.weight"] = layer.weight
    return matrices


def save_weights(network: nn.Module, path: Path, *, omit: Collection[str] = ()) -> None:
    """Write the state of `network` as safetensors, except for the keys in `omit`."""
    state = {name: value.contiguous() for name, value in network.state_dict().items() if name not in omit}
    with atomic_write_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(state))


def load_weights(network: nn.Module, model: Model, name: str) -> None:
    """Load the safetensors file `name` of `model`, and any int8 matrices of the ONNX file with the same stem."""
    matrices = read_quantized_matrices(model.read(f"{Path(name).stem}.onnx"))
    state = {key: torch.from_numpy(matrix) for key, matrix in matrices.items()}
    network.load_state_dict(state | safetensors.torch.load(model.read(name)))


def copy_model_files(model: Model, names: Sequence[str], output_directory: Path) -> list[str]:
    """Copy the files of `names` that `model` has to `output_directory`, and return their names."""
    present = [name for name in names if name in model.card.checksums]
    for name in present:
        with atomic_write_path(output_directory / name) as partial:
            partial.write_bytes(model.read(name))
    return present
