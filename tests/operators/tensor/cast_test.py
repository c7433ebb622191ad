"""Cast and BitCast on the small types and on strings. ml_dtypes is the reference for the small floats."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from caffe2_lite import Error
from single_node import assert_close, run, strings

FLOAT8S = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on NaN and overflow.


def cast(x: Any, to: Any, op_type: str = "Cast", **attributes: Any) -> Any:
    return run(op_type, x, opset=26, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)), **attributes)


@pytest.mark.parametrize("dtype", [*FLOAT8S, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn])
def test_every_small_float_is_read_exactly(dtype: Any) -> None:
    x = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    assert_close(cast(x, np.float64), x.astype(np.float64))


@pytest.mark.parametrize("dtype", [*FLOAT8S, ml_dtypes.float4_e2m1fn])
def test_small_floats_round_to_even_and_saturate(dtype: Any) -> None:
    x = EVERY_HALF.astype(np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_close(cast(x, dtype, saturate=0), x.astype(dtype))
    assert_close(cast(x, dtype), np.clip(x, -largest, largest).astype(dtype))


def test_a_double_is_rounded_to_float8_only_once() -> None:
    assert cast(np.array([1.0625, 1.0625 + 2**-40]), ml_dtypes.float8_e4m3fn).tolist() == [1, 1.125]


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 4]), ("down", [1, 1, 1, 2]), ("nearest", [1, 1, 2, 2])]
)
def test_powers_of_two_follow_the_round_mode(mode: str, expected: list[int]) -> None:
    assert cast(np.array([1, 1.25, 1.5, 2.5]), ml_dtypes.float8_e8m0fnu, round_mode=mode).tolist() == expected


def test_powers_of_two_out_of_range() -> None:
    x = np.array([0, 1e-60, 1e60, np.inf, np.nan])
    assert cast(x, ml_dtypes.float8_e8m0fnu).view(np.uint8).tolist() == [0, 0, 254, 254, 255]
    assert cast(x, ml_dtypes.float8_e8m0fnu, saturate=0).view(np.uint8).tolist() == [255] * 5


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2])
def test_small_integers_round_and_wrap(dtype: Any) -> None:
    x = np.arange(-40, 40) / 2
    expected = np.rint(x).astype(np.int64).astype(dtype)
    assert_close(cast(x, dtype), expected)
    assert_close(cast(np.rint(x).astype(np.int64), dtype), expected)
    assert_close(cast(expected, np.int16), expected.astype(np.int16))


def test_numbers_become_strings() -> None:
    x = np.array([0.1, -2, 1e6, 1e-7, 3e20, np.inf, -np.inf, np.nan], np.float32)
    assert cast(x, object).tolist() == ["0.1", "-2", "1000000", "1e-07", "3e+20", "INF", "-INF", "NaN"]
    assert cast(np.array([2**64 - 1], np.uint64), object).tolist() == [str(2**64 - 1)]
    doubles = np.random.default_rng(0).integers(0, 2**62, 1000).view(np.float64)
    assert [float(text) for text in cast(doubles, object)] == doubles.tolist()


def test_strings_become_numbers() -> None:
    texts = ["1E3", " +.5 ", "-iNf", "+INF", "nan", "1e60", "1e-60"]
    assert_close(cast(strings(texts), np.float32), np.array([float(text) for text in texts], np.float32))
    assert cast(strings([str(2**62 + 1), "-100.5", "1e2"]), np.int64).tolist() == [2**62 + 1, -100, 100]
    assert cast(strings([str(2**64 - 1)]), np.uint64).tolist() == [2**64 - 1]
    assert cast(strings(["0", "0.5"]), np.bool_).tolist() == [False, True]


@pytest.mark.parametrize("text", ["", " ", "one", "1.5x", "+-1", "1,5"])
def test_a_string_that_is_no_number_is_refused(text: str) -> None:
    with pytest.raises(Error, match="cannot be read as a number"):
        cast(strings([text]), np.float32)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float4_e2m1fn])
def test_bit_cast_keeps_four_bits(dtype: Any) -> None:
    x = np.arange(16).astype(ml_dtypes.uint4)
    y = cast(x, dtype, "BitCast")
    assert_close(y, x.view(dtype))
    assert_close(cast(y, ml_dtypes.uint4, "BitCast"), x)


def test_bit_cast_needs_equal_widths() -> None:
    with pytest.raises(Error, match="int4 has 4 bits but int8 has 8"):
        cast(np.zeros(2, ml_dtypes.int4), np.int8, "BitCast")
