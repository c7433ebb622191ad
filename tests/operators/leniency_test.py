"""What the specification rules out, but ONNX Runtime takes and exporters rely on."""

from typing import Any

import numpy as np
import pytest

from single_node import Node, floats, noise
from text_models import load


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 2, 0, 4), (2, 2, 3, 4)],
        [(2, 2, 3, 4), (0, 9, 0, 1)],
        [(5, 1, 0, 4), (40, 2, 3, 4), (1, 1, 0, 1), (40, 2, 1, 4)],
        [(1, 2, 0, 4), (3, 2, 0, 4)],
    ],
)
def test_concat_skips_an_input_without_length(shapes: list[tuple[int, ...]]) -> None:
    parts = [noise(*shape) for shape in shapes]
    expected = np.concatenate([part for part in parts if part.shape[2]] or parts[:1], axis=2)
    Node("Concat", *parts, axis=2).gives(expected, tolerance=0)


def test_concat_does_not_make_up_the_elements_of_an_empty_input() -> None:
    Node("Concat", noise(0, 5), noise(2, 3), axis=1).fails("must match")
    Node("Concat", noise(0), noise(2, 3), axis=0).fails("must match")


def test_concat_skips_an_empty_input_after_rewrites() -> None:
    predictor = load("""g (float[L, A, H, P, D] caches, float[B, H, N, D] new, float[C, H, P, D] old)
            => (float[B, H, T, D] y, float[B, T, H, D] z) <int64 one = {1}> {
        past = Gather(caches, one)
        y = Concat<axis = 2>(past, new)
        first = Transpose<perm = [0, 2, 1, 3]>(new)
        none = Transpose<perm = [0, 2, 1, 3]>(old)
        z = Concat<axis = 1>(none, first)
    }""")
    new = noise(3, 2, 5, 4)
    results = predictor.run({"caches": noise(2, 1, 2, 0, 4), "new": new, "old": noise(7, 2, 0, 4)})
    np.testing.assert_array_equal(results["y"], new, strict=True)
    np.testing.assert_array_equal(results["z"], new.transpose(0, 2, 1, 3), strict=True)


@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 2], "strides": [3, 2]},
        {"kernel_shape": [4, 14], "strides": [3, 5], "auto_pad": "VALID"},
        {"kernel_shape": [5, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]},
        {"kernel_shape": [3, 2], "strides": [3, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "strides": [2, 2], "dilations": [2, 1]},
        {"kernel_shape": [3, 2]},
    ],
)
def test_a_pools_window_may_exceed_its_input(window: dict[str, Any]) -> None:
    x = noise(2, 20, 2, 12)
    for op in "AveragePool", "LpPool", "MaxPool":
        Node(op, x, opset=22, **window).matches_onnxruntime()
    Node("AveragePool", x, opset=22, count_include_pad=1, **window).matches_onnxruntime()
    Node("MaxPool", (x * 20).astype(np.int8), opset=22, **window).matches_onnxruntime()
    Node("MaxPool", x, opset=22, outputs=2, **window).matches_onnxruntime()


def test_a_window_two_strides_too_large_is_an_error() -> None:
    Node("MaxPool", noise(1, 1, 2), kernel_shape=[8], strides=[3]).fails("the window spans 8")
    Node("Conv", noise(1, 1, 2), noise(1, 1, 3), strides=[3]).fails("the window spans 3")


def test_feature_vectorizer_takes_any_rank() -> None:
    x, y = noise(3, 2, 1, 3), noise(3, 1, 1)
    node = Node("ai.onnx.ml::FeatureVectorizer", x, y, inputdimensions=[5, 2])
    node.gives(np.hstack([x.reshape(3, 6)[:, :5], y[:, 0], np.zeros((3, 1), np.float32)]))
    Node("ai.onnx.ml::FeatureVectorizer", floats(2), noise(2), inputdimensions=[1, 1]).gives(floats([[2, noise(2)[0]]]))
