"""Element types that the specification allows and ONNX's own cases leave out."""

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import make_node

from caffe2_lite.backend import run_node
from text_models import assert_same


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"])
def test_every_float8_is_classified(name: str) -> None:
    x = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))
    wide = x.astype(np.float32)
    assert_same(run_node(make_node("IsNaN", ["x"], ["y"]), x)[0], np.isnan(wide))
    assert_same(run_node(make_node("IsInf", ["x"], ["y"], detect_negative=0), x)[0], np.isposinf(wide))


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 1.0), (1.0, 2.0), (2.5, 0.0), (0.5, 0.5)])
def test_gemm_scales_integers(alpha: float, beta: float, dtype: type) -> None:
    a, c = np.arange(6).reshape(2, 3).astype(dtype), np.array([1, 2]).astype(dtype)
    y = run_node(make_node("Gemm", ["a", "b", "c"], ["y"], alpha=alpha, beta=beta), [a, a.T, c])[0]
    assert_same(y, (alpha * (a @ a.T) + beta * c).astype(dtype))


def test_nonzero_of_complex_numbers() -> None:
    x = np.array([0, 1j, -0.0, 2], np.complex64)
    assert_same(run_node(make_node("NonZero", ["x"], ["y"]), x)[0], np.array(x.nonzero()))
