"""Simulates float16 products with float32 sums, as a GPU's tensor cores compute them, in an ordinary ONNX graph."""

import itertools
from collections.abc import Iterator

import onnx
from onnx import TensorProto, helper

# How many of an operator's first inputs it multiplies. A recurrent operator's own state is out of reach of a Cast.
OPERANDS = {"MatMul": 2, "Gemm": 2, "Conv": 2, "ConvTranspose": 2, "RNN": 3, "GRU": 3, "LSTM": 3}


def round_operands(graph: onnx.GraphProto) -> None:
    """Passes the operands of every product through Cast to float16 and back, in subgraphs too."""
    _round_operands(graph, (f"float16/{number}" for number in itertools.count()))


def _round_operands(graph: onnx.GraphProto, new_names: Iterator[str]) -> None:
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _round_operands(attribute.g, new_names)
        for index in range(OPERANDS.get(node.op_type, 0)):
            for to in (TensorProto.FLOAT16, TensorProto.FLOAT):
                nodes.append(helper.make_node("Cast", [node.input[index]], [next(new_names)], to=to))
                node.input[index] = nodes[-1].output[0]
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
