"""Small models for the Python package, written in ONNX's text syntax."""

from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

import caffe2_lite

# Counts up to n, which may take for ever.
COUNTING = """g (int64 n) => (int64 y) <int64 zero = {0}, int64 one = {1}> {
    y = Loop(n, , zero) <body = b (int64 i, bool go, int64 count) => (bool on, int64 next) {
        on = Identity(go)
        next = Add(count, one)
    }>
}"""


def parse(graph: str, opset: int = 21) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}')


def load(graph: str, opset: int = 21, optimize: bool = True) -> caffe2_lite.Predictor:
    return caffe2_lite.Predictor(parse(graph, opset).SerializeToString(), optimize=optimize)


def with_noise(graph: str, shapes: dict[str, tuple[int, ...]], opset: int = 21, seed: int = 0) -> bytes:
    """The model, with random weights of these names."""
    model = parse(graph, opset)
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.5, shape).astype("f4"), name))
    return model.SerializeToString()


def ramp(*shape: int) -> NDArray[np.float32]:
    """1, 2, 3, ... in this shape."""
    return np.arange(1, np.prod(shape, dtype=int) + 1, dtype=np.float32).reshape(shape)


def assert_same(actual: Any, expected: Any) -> None:
    """Kinds, element types, shapes and values must all be equal."""
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_same(actual_element, expected_element)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected
