"""A LogSoftmax that is spelt out. ONNX's own cases have the form that is fused."""

import numpy as np
import pytest

from single_node import noise, run_in_onnxruntime
from text_models import load, parse


@pytest.mark.parametrize(
    ("max_axes", "sum_axes", "keep"), [("1", "1", 1), ("0", "1", 1), ("1", "1", 0), ("0,1", "0,1", 1)]
)
def test_other_reductions_are_computed_as_written(max_axes, sum_axes, keep):
    graph = f"""g (float[4,4] x) => (float[4,4] y) {{
        axes = Constant<value_ints = [{sum_axes}]>()
        top = ReduceMax<axes = [{max_axes}]>(x)
        shifted = Sub(x, top)
        powers = Exp(shifted)
        total = ReduceSum<keepdims = {keep}>(powers, axes)
        log = Log(total)
        y = Sub(shifted, log)
    }}"""
    feeds = {"x": noise(4, 4)}
    np.testing.assert_allclose(
        load(graph, 17).run(feeds)["y"], run_in_onnxruntime(parse(graph, 17), feeds)[0], atol=1e-5
    )
