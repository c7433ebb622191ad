"""Scan, against running sums in NumPy."""

import numpy as np
import pytest

from caffe2_lite import Error, Predictor
from text_models import assert_same, load, ramp

BODY = "body = body (float[] s, float[] item) => (float[] next, float[] out) { next = Add(s, item) out = Neg(next) }"


def running_sum(attributes: str = "") -> Predictor:
    return load(f"""g (float[] s0, float[] x) => (float[] s, float[] y) {{
      s, y = Scan(s0, x) <num_scan_inputs = 1, {attributes} {BODY}>
    }}""")


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 4)])
@pytest.mark.parametrize(("in_reversed", "out_reversed"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize(("in_axis", "out_axis"), [(0, 0), (1, 0), (0, 2), (-1, -2)])
def test_axes_and_directions(
    in_axis: int, out_axis: int, in_reversed: int, out_reversed: int, shape: tuple[int, ...]
) -> None:
    predictor = running_sum(f"""scan_input_axes = [{in_axis}], scan_input_directions = [{in_reversed}],
                                scan_output_axes = [{out_axis}], scan_output_directions = [{out_reversed}],""")
    x = ramp(*shape)
    items = np.moveaxis(x, in_axis, 0)[:: -1 if in_reversed else 1]
    s0 = ramp(*items.shape[1:])
    sums = s0 + items.cumsum(0)
    expected = [s0 + items.sum(0), np.moveaxis(-sums[:: -1 if out_reversed else 1], 0, out_axis)]
    assert_same(list(predictor.run({"s0": s0, "x": x}).values()), expected)


def test_no_iterations_fall_back_on_the_declaration_when_sizes_depend_on_data() -> None:
    predictor = load("""g (float[N,3] x) => (int64[] y) {
      y = Scan(x) <num_scan_inputs = 1, body = body (float[3] item) => (int64[1,K] out) { out = NonZero(item) }>
    }""")
    assert_same(predictor.run({"x": ramp(0, 3)})["y"], np.zeros((0, 1, 0), np.int64))


@pytest.mark.parametrize("direction", [0, 1])
def test_opset_8_has_a_batch_with_lengths(direction: int) -> None:
    predictor = load(
        f"""g (int64[3] lengths, float[3,2] s0, float[3,4,2] x) => (float[3,2] s, float[3,4,2] y) {{
          s, y = Scan(lengths, s0, x) <num_scan_inputs = 1, directions = [{direction}], {BODY}>
        }}""",
        opset=8,
    )
    lengths, s0, x = np.array([4, 0, 2]), ramp(3, 2), ramp(3, 4, 2)
    s, y = s0.copy(), np.zeros_like(x)
    for entry, length in enumerate(lengths):
        items = x[entry, :length][:: -1 if direction else 1]
        s[entry] += items.sum(0)
        y[entry, :length] = -(s0[entry] + items.cumsum(0))
    assert_same(list(predictor.run({"lengths": lengths, "s0": s0, "x": x}).values()), [s, y])
    with pytest.raises(Error, match=r"the length is 5 but must be in \[0, 4\]"):
        predictor.run({"lengths": np.array([1, 5, 1]), "s0": s0, "x": x})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("scan_input_axes = [0, 1],", "must have length 1"),
        ("scan_output_directions = [2],", "only 0 and 1"),
        ("scan_input_axes = [2],", "axis"),
        ("scan_output_axes = [-3],", "axis"),
    ],
)
def test_bad_attributes(attributes: str, message: str) -> None:
    with pytest.raises(Error, match=message):
        running_sum(attributes).run({"s0": ramp(2), "x": ramp(3, 2)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Scan(a, b) <num_scan_inputs = 2", "scan input 1 has length 3 but the first has 2"),
        ("Scan(a, b) <num_scan_inputs = 3", "num_scan_inputs is 3"),
        ("Scan(a) <num_scan_inputs = 1", "there are 1 inputs but the body takes 2"),
    ],
)
def test_operands_that_do_not_fit(call: str, message: str) -> None:
    with pytest.raises(Error, match=message):
        load(f"g (float[2] a, float[3] b) => (float[] y) {{ y = {call}, {BODY}> }}").run({"a": ramp(2), "b": ramp(3)})
