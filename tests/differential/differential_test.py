"""Random graphs, optimised and not, against unoptimised ONNX Runtime.

For a long run, set C2L_DIFFERENTIAL_GRAPHS to their number. A failure prints the graph and its seed.
"""

import contextlib
import os

import numpy as np
import onnx
import pytest
from random_graph import RandomGraph, UnsuitableError
from steps import STEPS

import caffe2_lite

GRAPHS = int(os.environ.get("C2L_DIFFERENTIAL_GRAPHS", "600"))
GRAPHS_PER_TEST = 50
TOLERANCE = 1e-4


def random_model(seed):
    graph = RandomGraph(seed)
    length = graph.between(1, 9)
    while len(graph.nodes) < length:
        with contextlib.suppress(UnsuitableError):
            graph.pick(*STEPS)(graph)
    return graph.finish()


def check(model, feeds, results, device):
    plain, tuned, threaded = (
        caffe2_lite.Predictor(model.SerializeToString(), device, threads=threads, optimize=optimize).run(feeds)
        for optimize, threads in ((False, 1), (True, 1), (True, 3))
    )
    for name, expected in results.items():
        atol = TOLERANCE * max(1, np.abs(expected).max()) if expected.dtype == np.float32 else 0
        np.testing.assert_allclose(plain[name], expected, 0, atol, err_msg=f"{name}, plain", strict=True)
        np.testing.assert_allclose(tuned[name], expected, 0, atol, err_msg=f"{name}, optimised", strict=True)
        np.testing.assert_array_equal(threaded[name], tuned[name], err_msg=f"{name}, on threads", strict=True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("first", range(0, GRAPHS, GRAPHS_PER_TEST))
def test_random_graphs_agree_with_onnx_runtime(first, device):
    for seed in range(first, first + GRAPHS_PER_TEST):
        model, feeds, results = random_model(seed)
        try:
            check(model, feeds, results, device)
        except (AssertionError, caffe2_lite.Error) as error:
            graph = onnx.helper.printable_graph(model.graph)
            pytest.fail(f"seed {seed}, opset {model.opset_import[0].version}: {error}\n{graph}", pytrace=False)
