"""Weight-only int8 quantisation of the large matrices of an ONNX graph.

ONNX Runtime folds them back to float32 when it loads the graph. Activations are not quantised, since their scale would
make a frame's result depend on the other frames of its batch.
"""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from skygauge.core.arrays import Array

MIN_QUANTIZED_SIZE = 100_000


def quantize_matrix(matrix: Array) -> tuple[Array, Array]:
    """Return the int8 levels of a float32 matrix, and one scale per column."""
    scale = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / np.float32(127)
    return np.round(matrix / scale).astype(np.int8), scale


def quantize_matrices(content: bytes, matrices: Mapping[str, Array]) -> bytes:
    """Return the ONNX model `content` with `matrices` stored as int8, with one scale per output channel.

    Parameters
    ----------
    content : bytes
        A serialised model.
    matrices : mapping of str to ndarray
        The float32 weights (outputs, inputs) of linear layers, by parameter name. The graph holds their transposes
        under generated names, so they are matched by value.
    """
    model = onnx.load_from_string(content)
    names_by_value = {matrix.T.tobytes(): name for name, matrix in matrices.items()}
    initializers, nodes = [], []
    for initializer in model.graph.initializer:
        values = numpy_helper.to_array(initializer)
        if (name := names_by_value.get(values.tobytes())) is None:
            initializers.append(initializer)
            continue
        levels, scale = quantize_matrix(values)
        initializers += [
            numpy_helper.from_array(levels, f"{name}.int8"),
            numpy_helper.from_array(scale, f"{name}.scale"),
        ]
        nodes += [
            helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [initializer.name]),
        ]
    graph = model.graph
    graph.CopyFrom(helper.make_graph([*nodes, *graph.node], graph.name, graph.input, graph.output, initializers))
    return bytes(model.SerializeToString())


def read_quantized_matrices(content: bytes) -> dict[str, Array]:
    """Return the matrices that `quantize_matrices` stored, as float32 (outputs, inputs), by parameter name."""
    tensors = {tensor.name: tensor for tensor in onnx.load_from_string(content).graph.initializer}
    names = [name.removesuffix(".int8") for name in tensors if name.endswith(".int8")]
    return {
        name: (numpy_helper.to_array(tensors[f"{name}.int8"]) * numpy_helper.to_array(tensors[f"{name}.scale"])).T
        for name in names
    }
