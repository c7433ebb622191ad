"""Convolutions with fed weights, which unfold their input a block of windows at a time."""

from typing import Any

import numpy as np
import pytest

from single_node import Array, Node, assert_close, floats, noise

# Each has several blocks, which begin and end inside a line of the output.
WINDOWS = [
    ((2, 6, 3001), (4, 3, 31), {"group": 2, "pads": [7, 30]}),
    ((1, 16, 61, 47), (7, 16, 3, 5), {"pads": [1, 0, 2, 3], "dilations": [2, 1]}),
    ((3, 8, 70, 75), (8, 4, 5, 3), {"group": 2, "strides": [1, 2], "pads": [0, 4, 0, 0]}),
    ((1, 5, 13, 14, 15), (6, 5, 3, 3, 3), {"pads": [1, 0, 1, 2, 1, 0]}),
    ((1, 200, 111, 233), (9, 200, 1, 1), {}),
]


def assert_same_on_any_threads(node: Node) -> None:
    for optimize in True, False:
        assert len({node.run(optimize, threads=threads)[0].tobytes() for threads in (1, 2, 5)}) == 1


def some_bytes(*shape: int) -> Array:
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize(("x", "w", "window"), WINDOWS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_floats(op: str, x: tuple[int, ...], w: tuple[int, ...], window: dict[str, Any]) -> None:
    bias = noise(w[0])
    if op == "ConvTranspose":
        w = (x[1], w[0] // window.get("group", 1), *w[2:])
    inputs = noise(*x), noise(*w), bias
    node = Node(op, *inputs, opset=22, **window)
    [expected] = node.onnxruntime()
    node.gives(expected, tolerance=2e-4)
    assert_same_on_any_threads(node)
    Node(op, *(a.astype(float) for a in inputs), **window).gives(expected.astype(float), tolerance=2e-4)


@pytest.mark.parametrize(("x", "w", "window"), WINDOWS)
def test_integers(x: tuple[int, ...], w: tuple[int, ...], window: dict[str, Any]) -> None:
    image, filters = some_bytes(*x), some_bytes(*w)
    [sums] = Node("Conv", image - floats(100), filters - floats(120), opset=22, **window).onnxruntime()
    node = Node("ConvInteger", image, filters, np.array(100, np.uint8), np.array(120, np.uint8), **window)
    node.gives(sums.astype(np.int32))
    assert_same_on_any_threads(node)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 2), (2, 3), (3, 1)])
def test_deform_conv(group: int, offset_group: int) -> None:
    x, w = noise(2, 24, 40, 45), noise(6, 24 // group, 3, 3)
    offset, mask = noise(2, offset_group * 18, 38, 43), noise(2, offset_group * 9, 38, 43)
    node = Node("DeformConv", x, w, offset, noise(6), mask, opset=22, group=group, offset_group=offset_group)
    node.matches_onnxruntime(tolerance=2e-4)
    assert_same_on_any_threads(node)


@pytest.mark.parametrize("optimize", [True, False])
def test_the_memory_is_bounded(optimize: bool) -> None:
    """Unfolded whole, each input would take 36 MB as bytes and 144 MB as floats."""
    x, w = np.ones((1, 4, 214, 214), np.float32), np.ones((4, 4, 15, 15), np.float32)
    a, b, one, zero = x.astype(np.uint8), w.astype(np.uint8), floats(1), np.array(0, np.uint8)
    for node, largest in [
        (Node("Conv", x, w), 900),
        (Node("Conv", x.astype(float), w.astype(float)), 900),
        (Node("ConvTranspose", x, w), 900),
        (Node("DeformConv", x, w, np.zeros((1, 450, 200, 200), np.float32)), 900),
        (Node("ConvInteger", a, b), 900),
        (Node("QLinearConv", a, one, zero, b, one, zero, floats(10), zero), 90),
    ]:
        [y] = node.run(optimize, threads=2, limits={"memory": 24 << 20})
        assert_close(y.max(), y.dtype.type(largest))


def test_a_transposed_convolution_with_constant_weights_is_bounded_too() -> None:
    node = Node("ConvTranspose", noise(2, 4, 214, 214), noise(4, 4, 15, 15), noise(4), opset=22)
    [y] = node.run(constants=["x1", "x2"], threads=2, limits={"memory": 24 << 20})
    assert_close(y, node.onnxruntime()[0], rtol=2e-4, atol=2e-4)
