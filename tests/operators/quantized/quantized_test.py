"""The quantised operators against their formulas in NumPy."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from caffe2_lite import Error
from single_node import Node, assert_close, run

SIGNS = [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.uint8), (np.int8, np.int8)]
Shape = tuple[int, ...]


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


def integers(rng: np.random.Generator, shape: Shape, dtype: Any) -> Any:
    limits = ml_dtypes.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(rng: np.random.Generator, shape: Shape) -> Any:
    return rng.uniform(0.01, 0.03, shape).astype(np.float32)


def saturated(values: Any, zero_point: Any) -> Any:
    limits = ml_dtypes.iinfo(zero_point.dtype)
    return np.clip(np.rint(values) + zero_point.astype(np.int64), limits.min, limits.max).astype(zero_point.dtype)


def beside(parameter: Any, shape: Shape, axis: int, block: int) -> Any:
    """A parameter laid out so that it broadcasts to its tensor."""
    if block:
        return np.repeat(parameter, block, axis).take(range(shape[axis]), axis)
    return np.moveaxis(parameter.reshape((-1,) + (1,) * (len(shape) - 1)), 0, axis) if parameter.ndim else parameter


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint2])
@pytest.mark.parametrize(
    ("shape", "parameters", "axis", "block"),
    [
        ((), (), 1, 0),
        ((70001,), (), 1, 0),
        ((3, 5, 7), (5,), 1, 0),
        ((300, 301), (300,), 0, 0),
        ((300, 301), (301,), -1, 0),
        ((4, 70, 9), (4, 3, 9), 1, 32),
        ((130, 700), (130, 44), -1, 16),
        ((5, 3), (1, 3), 0, 8),
        ((0, 3), (3,), 1, 0),
        ((2, 0), (2, 0), 1, 4),
    ],
)
def test_quantize_and_dequantize(
    rng: np.random.Generator, dtype: Any, shape: Shape, parameters: Shape, axis: int, block: int
) -> None:
    x = np.asarray(rng.normal(size=shape), np.float32)
    scale, zero_point = scales(rng, parameters), integers(rng, parameters, dtype)
    wide_scale, wide_zero_point = (beside(p, shape, axis, block) for p in (scale, zero_point))
    y = run("QuantizeLinear", x, scale, zero_point, axis=axis, block_size=block)
    assert_close(y, saturated(x / wide_scale, wide_zero_point))
    back = run("DequantizeLinear", y, scale, zero_point, axis=axis, block_size=block)
    assert_close(back, (y.astype(np.float32) - wide_zero_point.astype(np.float32)) * wide_scale)


def test_ties_round_to_even_before_the_zero_point_is_added() -> None:
    x = np.array([0.5, 1.5, -0.5, 1e30, -np.inf, np.nan], np.float32)
    assert run("QuantizeLinear", x, np.float32(1), np.int8(1)).tolist() == [1, 3, 1, 127, -128, -128]


@pytest.mark.parametrize(
    ("options", "precision"),
    [({}, np.float16), ({"precision": TensorProto.DOUBLE}, np.float64), ({"opset": 21}, np.float32)],
)
def test_the_precision_of_the_division(rng: np.random.Generator, options: dict[str, int], precision: Any) -> None:
    x, scale, zero_point = rng.normal(size=999).astype(np.float16), np.float16(0.0013), np.int16(0)
    expected = saturated(x.astype(precision) / precision(scale), zero_point)
    assert_close(run("QuantizeLinear", x, scale, zero_point, **options), expected)


def test_a_power_of_two_scale_and_an_output_dtype() -> None:
    scale = np.array(0.25, ml_dtypes.float8_e8m0fnu)
    y = run("QuantizeLinear", np.array([1, -1e3], np.float32), scale, output_dtype=TensorProto.FLOAT8E4M3FN)
    assert_close(run("DequantizeLinear", y, scale, output_dtype=TensorProto.FLOAT16), np.array([1, -112], np.float16))


@pytest.mark.parametrize("size", [1, 17, 70001])
def test_dynamic_quantize(rng: np.random.Generator, size: int) -> None:
    x = rng.normal(0.5, size=size).astype(np.float32)
    scale = np.float32((x.max(initial=0) - x.min(initial=0)) / np.float32(255))
    zero_point = saturated(-x.min(initial=0) / scale, np.uint8(0))
    expected = [saturated(x / scale, zero_point), scale, zero_point]
    for actual, wanted in zip(Node("DynamicQuantizeLinear", x, outputs=3).results(), expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("size", [0, 3])
def test_dynamic_quantize_of_zeros(size: int) -> None:
    y, scale, zero_point = Node("DynamicQuantizeLinear", np.zeros(size, np.float32), outputs=3).results()
    assert (y.tolist(), scale, zero_point) == ([0] * size, 1, 0)


# The shapes of A, B and their parameters.
PRODUCTS = [
    ((1, 1), (1, 1), (), ()),
    ((7, 33), (33, 17), (7,), (17,)),
    ((101, 130), (130, 97), (1,), (97,)),
    ((3, 5, 9), (9, 40), (), (1, 40)),
    ((3, 5, 9), (9, 40), (3, 5, 1), ()),
    ((2, 1, 40, 65), (3, 65, 70), (2, 1, 40, 1), (3, 1, 70)),
    ((3, 4, 9), (3, 9, 2), (3, 1, 1), (2,)),
    ((9,), (2, 9, 5), (), ()),
    ((2, 5, 9), (9,), (), ()),
    ((4, 0), (0, 3), (), ()),
    ((0, 4), (4, 3), (), (3,)),
]


def per_row(parameter: Any) -> Any:
    return parameter[:, None] if parameter.ndim == 1 else parameter


@pytest.mark.parametrize("dtypes", SIGNS)
@pytest.mark.parametrize("shapes", PRODUCTS)
def test_matrix_products(rng: np.random.Generator, dtypes: Any, shapes: list[Shape]) -> None:
    a, b, a_zero, b_zero = (integers(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes * 2, strict=True))
    sums = (a.astype(np.int32) - per_row(a_zero)) @ (b.astype(np.int32) - b_zero)
    assert_close(run("MatMulInteger", a, b, a_zero, b_zero), sums)
    assert_close(run("MatMulInteger", a, b), a.astype(np.int32) @ b.astype(np.int32))

    a_scale, b_scale, y_scale, y_zero = scales(rng, shapes[2]), scales(rng, shapes[3]), np.float32(0.3), dtypes[0](9)
    expected = saturated(sums.astype(np.float32) * (per_row(a_scale) * b_scale / y_scale), y_zero)
    assert_close(run("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero), expected)


def test_extreme_products_are_exact_and_wrap() -> None:
    a, b = np.full((1, 40001), 255, np.uint8), np.full((40001, 1), -128, np.int8)
    assert run("MatMulInteger", a, b, None, np.int8(127)).tolist() == [[-255 * 255 * 40001 + 2**32]]


def test_a_product_of_float8(rng: np.random.Generator) -> None:
    float8 = ml_dtypes.float8_e4m3fn
    a, b = (rng.integers(-4, 5, shape).astype(float8) for shape in [(2, 3, 5), (5, 4)])
    a_zero, zero, half = np.array([0, 1, 2], float8), np.array(0, float8), np.float32(0.5)
    expected = (a.astype(np.float32) - per_row(a_zero).astype(np.float32)) @ b.astype(np.float32) * half
    assert_close(run("QLinearMatMul", a, half, a_zero, b, half, zero, half, zero), expected.astype(float8))


@pytest.mark.parametrize("dtypes", SIGNS)
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 4, 9, 8), (6, 2, 3, 2), {"group": 2, "pads": [1, 2, 0, 1], "strides": [1, 2]}),
        ((1, 48, 40, 40), (48, 1, 3, 3), {"group": 48, "pads": [1, 1, 1, 1]}),
        ((1, 33, 15, 15), (100, 33, 1, 1), {}),
        ((1, 3, 20), (5, 3, 3), {"dilations": [2], "pads": [3, 3]}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 2, 2), {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_convolutions(
    rng: np.random.Generator, dtypes: Any, x_shape: Shape, w_shape: Shape, attributes: dict[str, Any]
) -> None:
    channels = w_shape[:1]
    x, x_zero = integers(rng, x_shape, dtypes[0]), integers(rng, (), dtypes[0])
    w, w_zero = integers(rng, w_shape, dtypes[1]), integers(rng, channels, dtypes[1])
    centered = [x.astype(np.float64) - x_zero, w.astype(np.float64) - beside(w_zero, w_shape, 0, 0)]
    sums = Node("Conv", *centered, **attributes).reference()[0].astype(np.int32)
    assert_close(run("ConvInteger", x, w, x_zero, w_zero, **attributes), sums)

    x_scale, w_scale, y_scale, y_zero = scales(rng, ()), scales(rng, channels), np.float32(0.3), dtypes[0](9)
    bias = rng.integers(-9999, 9999, channels, np.int32)
    shifted = (sums + beside(bias, x_shape, 1, 0)).astype(np.float32)
    expected = saturated(shifted * beside(x_scale * w_scale / y_scale, x_shape, 1, 0), y_zero)
    inputs = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias]
    assert_close(run("QLinearConv", *inputs, **attributes), expected)


def float32s(*shape: int) -> Any:
    return np.ones(shape, np.float32)


def int8s(*shape: int) -> Any:
    return np.ones(shape, np.int8)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        (
            "QuantizeLinear",
            [float32s(2, 3), float32s(2)],
            {},
            r"scale has shape \[2\] but axis=1 of \[2,3\] need \[3\]",
        ),
        ("QuantizeLinear", [float32s(2, 5), float32s(2, 2)], {"block_size": 2}, r"need \[2,3\]"),
        ("QuantizeLinear", [float32s(2, 3), float32s(3), int8s(2)], {}, r"zero point has shape \[2\]"),
        (
            "QuantizeLinear",
            [float32s(2), float32s(), int8s()],
            {"output_dtype": 2},
            "is uint8 but the zero point is int8",
        ),
        ("DequantizeLinear", [int8s(2), float32s(), np.uint8(0)], {}, "zero_point"),
        ("DequantizeLinear", [int8s(2), float32s(2)], {}, "axis"),
        ("MatMulInteger", [int8s(2, 3), int8s(3, 4), int8s(3)], {}, r"a_zero_point has shape \[3\]"),
        ("MatMulInteger", [int8s(2, 3), int8s(2, 4)], {}, "A has 3 columns but B has 2 rows"),
        ("ConvInteger", [int8s(1, 2, 3), int8s(4, 2, 1), int8s(2)], {}, "x_zero_point"),
        ("ConvInteger", [int8s(1, 2, 3), int8s(4, 2, 1), None, int8s(2)], {}, r"must be a scalar or \[4\]"),
    ],
)
def test_refusals(op_type: str, inputs: list[Any], attributes: dict[str, Any], message: str) -> None:
    with pytest.raises(Error, match=message):
        run(op_type, *inputs, **attributes)


@pytest.mark.parametrize("groups", [1, 20])
def test_a_bias_at_the_limits_of_int32_does_not_wrap(groups: int) -> None:
    random = np.random.default_rng(0)
    x = random.integers(100, 256, (1, 20, 5, 5), np.uint8)
    limit = np.iinfo(np.int32)
    bias = np.resize(np.array([limit.max, limit.min, limit.max - 1000, 1 << 30, 7], np.int32), 20)
    w = (np.sign(bias)[:, None, None, None] * random.integers(50, 128, (20, 20 // groups, 3, 3))).astype(np.int8)
    x_scale, w_scale, y_scale = np.float32(0.02), np.float32(1e-7), np.float32(0.05)
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype(float), (3, 3), axis=(1, 2))
    sums = np.einsum("gchwij,gmcij->gmhw", windows.reshape(groups, -1, 3, 3, 3, 3), w.reshape(groups, -1, *w.shape[1:]))
    expected = np.rint((sums.reshape(1, 20, 3, 3) + bias[:, None, None]) * (x_scale * w_scale / y_scale)) + 128
    parameters = (x_scale, np.uint8(0), w, w_scale, np.int8(0), y_scale, np.uint8(128), bias)
    Node("QLinearConv", x, *map(np.asarray, parameters), group=groups).gives(expected.astype(np.uint8))
