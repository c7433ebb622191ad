"""Counts the arithmetic in a model's products, as the textbook algorithms do it: two operations for a multiply-add."""

from math import prod
from pathlib import Path

import onnx
from onnx import shape_inference

from engines import Feeds

Shapes = dict[str, list[int]]


def infer_shapes(model: onnx.ModelProto, feeds: Feeds) -> Shapes:
    """The shapes that follow, whole, from those of the feeds."""
    for value in model.graph.input:
        if value.name in feeds:
            for dim, size in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True):
                dim.dim_value = size
    graph = shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            shapes[value.name] = [dim.dim_value for dim in tensor.shape.dim]
    return shapes


def multiply_adds(node: onnx.NodeProto, shapes: Shapes) -> int:
    match node.op_type:
        case "Conv":
            return prod(shapes[node.output[0]]) * prod(shapes[node.input[1]][1:])
        case "ConvTranspose":
            return prod(shapes[node.input[0]]) * prod(shapes[node.input[1]][1:])
        case "MatMul":
            return prod(shapes[node.output[0]]) * shapes[node.input[0]][-1]
        case "Gemm":
            return shapes[node.output[0]][0] * prod(shapes[node.input[1]])
        case "RNN" | "GRU" | "LSTM":
            return prod(shapes[node.input[0]][:2]) * (prod(shapes[node.input[1]]) + prod(shapes[node.input[2]]))
        case _:
            return 0


def count_flops(model_file: Path, feeds: Feeds) -> int | None:
    """None if a shape is not known, or if the model is quantised."""
    model = onnx.load(model_file)
    if any(node.op_type.endswith("QuantizeLinear") for node in model.graph.node):
        return None
    shapes = infer_shapes(model, feeds)
    try:
        return 2 * sum(multiply_adds(node, shapes) for node in model.graph.node)
    except KeyError:
        return None
