"""Very large graphs load and give the right answer. scripts/benchmarks/graph_size.py times them."""

import itertools
from collections.abc import Callable

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from caffe2_lite import Predictor

SIZE = 40_000
X = np.ones(1, np.float32)
NAMES = [f"v{i}" for i in range(SIZE)]


def graph_of(nodes: list[onnx.NodeProto], outputs: list[str], **weights: np.ndarray) -> onnx.GraphProto:
    return helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, X.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )


def model_of(graph: onnx.GraphProto) -> bytes:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()


def many_outputs() -> onnx.GraphProto:
    return graph_of([helper.make_node("Identity", ["x"], [name]) for name in NAMES], NAMES)


def one_of_many_parts() -> onnx.GraphProto:
    nodes = [
        helper.make_node("Tile", ["x", "size"], ["long"]),
        helper.make_node("Split", ["long"], NAMES, num_outputs=SIZE),
    ]
    return graph_of(nodes, NAMES[-1:], size=np.array([SIZE]))


def many_values_between_plans() -> onnx.GraphProto:
    nodes = [helper.make_node("NonZero", [a], [b]) for a, b in zip(["x", *NAMES], NAMES, strict=False)]
    sizes = [helper.make_node("Size", [name], [f"{name}/size"]) for name in NAMES]
    return graph_of([*nodes, *sizes, helper.make_node("Max", [size.output[0] for size in sizes], ["y"])], ["y"])


@pytest.mark.parametrize(
    ("make", "expected"), [(many_outputs, [1] * SIZE), (one_of_many_parts, [1]), (many_values_between_plans, [1])]
)
def test_many_blobs(make: Callable[[], onnx.GraphProto], expected: list[int]) -> None:
    outputs = Predictor(model_of(make()), threads=1).run({"x": X})
    assert [y.item() for y in outputs.values()] == expected


def test_a_long_chain_of_factors_after_a_layer_does_not_overflow_the_stack() -> None:
    names = [f"v{i}" for i in range(100_000)]
    nodes = [helper.make_node("MatMul", ["x", "w"], names[:1])]
    nodes += [helper.make_node("Mul", [a, "factor"], [b]) for a, b in itertools.pairwise(names)]
    graph = graph_of(nodes, names[-1:], w=np.array([[2, 3]], np.float32), factor=np.array(-1, np.float32))
    assert Predictor(model_of(graph)).run({"x": X})[names[-1]].tolist() == [-2, -3]
