"""Counts the arithmetic in a model's GEMMs and convolutions, by the textbook algorithms: 2 FLOP a multiply-add."""

from math import prod
from pathlib import Path

import onnx

from scripts.benchmarks.engines import Feeds

PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "RNN", "GRU", "LSTM"}
Shapes = dict[str, tuple[int, ...]]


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
        case _:  # A recurrent operator multiplies by all of W and R for each step of each sample.
            return prod(shapes[node.input[0]][:2]) * (prod(shapes[node.input[1]]) + prod(shapes[node.input[2]]))


def count_flops(model: Path, feeds: Feeds) -> int:
    import caffe2_lite  # Not at the top, since the other engines' processes import this module too.

    products = [node for node in onnx.load(model, load_external_data=False).graph.node if node.op_type in PRODUCTS]
    names = sorted({name for node in products for name in (*node.input[:3], node.output[0]) if name})
    blobs = caffe2_lite.Predictor(model, threads=1).run(feeds, fetch=names) if names else {}
    shapes = {name: blob.shape for name, blob in blobs.items()}
    return 2 * sum(multiply_adds(node, shapes) for node in products)
