"""What a user sees of a model is the same with and without rewrites."""

import numpy as np
import pytest

from caffe2_lite import Error
from text_models import load, ramp

CONV = "<float[2,2,1,1] w = {1, 2, 3, 4}> { a = Conv(x, w) %s }"


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("declared", ["float[1,2,3,4] x, float[1,2,7,8] z", "float[?,?,?,?] x, float[?,?,?,?] z"])
@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Add(a, z)", r"^Add .* shapes \[1,2,3,4\] and \[1,2,7,8\] do not broadcast"),
        ("y = Concat<axis = 1>(a, z)", r"^Concat .* \[1,2,7,8\] but must match \[1,2,3,4\] except along axis 1"),
    ],
)
def test_a_shape_error_has_the_models_own_node_and_layout(
    node: str, message: str, declared: str, optimize: bool
) -> None:
    graph = f"g ({declared}) => (float[] y) {CONV % node}"
    with pytest.raises(Error, match=message):
        load(graph, optimize=optimize).run({"x": ramp(1, 2, 3, 4), "z": ramp(1, 2, 7, 8)})


def test_a_huge_scale_does_not_overflow_the_weights() -> None:
    graph = """g (float[1,2] x) => (float[1,1] y) <float[2,1] w = {10, 20}, float scale = {1e38}> {
      product = MatMul(x, w)
      y = Mul(product, scale)
    }"""
    np.testing.assert_allclose(load(graph).run({"x": np.array([[1e-5, 0]], np.float32)})["y"], [[1e34]], rtol=1e-6)


@pytest.mark.parametrize("factor", [1e-25, 1e20])
@pytest.mark.parametrize(
    "scores",
    [
        "q = Mul(x, f) t = Transpose(x) k = Mul(t, f) s = MatMul(q, k)",
        "u = Mul(x, f) q = Expand(u, size) t = Transpose(q) s = MatMul(q, t)",
    ],
)
def test_the_factors_of_an_attention_are_not_multiplied_out_of_range(scores: str, factor: float) -> None:
    graph = f"""g (float[2,2] x, float[2,2] v) => (float[2,2] y) <float f = {{{factor}}}, int64[2] size = {{2, 2}}> {{
      {scores}
      w = Softmax(s)
      y = MatMul(w, v)
    }}"""
    identity = np.eye(2, dtype=np.float32)
    y = load(graph).run({"x": identity / np.float32(factor), "v": identity})["y"]
    np.testing.assert_allclose(y, np.exp(identity) / (1 + np.e), rtol=1e-5)


@pytest.mark.parametrize("optimize", [False, True])
def test_an_empty_batch_of_huge_images_needs_no_memory(optimize: bool) -> None:
    predictor = load("g (float[] x, float[] w) => (float[] y) { y = Conv(x, w) }", optimize=optimize)
    x = np.empty((0, 2, 1000002, 1000002), np.float32)
    assert predictor.run({"x": x, "w": ramp(3, 2, 3, 3)})["y"].shape == (0, 3, 1000000, 1000000)
