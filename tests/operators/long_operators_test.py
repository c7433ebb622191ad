"""One large operator stops at a deadline. Alone in its model, it would otherwise run to its end and give a result."""

from collections.abc import Callable

import numpy as np
import pytest

import caffe2_lite
from single_node import Array, Node, floats, ints, noise, strings

SIZE = 1 << 24


def zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


NODES: dict[str, Callable[[], Node]] = {
    "RandomNormal": lambda: Node("RandomNormal", shape=[SIZE], seed=1.0),
    "RandomUniformLike": lambda: Node("RandomUniformLike", zeros(SIZE)),
    "Bernoulli": lambda: Node("Bernoulli", zeros(SIZE)),
    "Multinomial": lambda: Node("Multinomial", zeros(1, SIZE)),
    "Dropout": lambda: Node("Dropout", zeros(SIZE), floats(0.5), np.array(True), seed=1),
    "CumSum": lambda: Node("CumSum", zeros(4 * SIZE), ints(0)),
    "Det": lambda: Node("Det", noise(1500, 1500)),
    "TopK": lambda: Node("TopK", noise(1 << 21), ints([1 << 21]), outputs=2),
    "Unique": lambda: Node("Unique", noise(1 << 23)),
    "DFT": lambda: Node("DFT", zeros(1, 1 << 21, 1)),
    "DFT of a prime length": lambda: Node("DFT", zeros(1, 200_003, 1)),
    "GlobalLpPool": lambda: Node("GlobalLpPool", noise(1, 1, 1 << 23), p=3),
    "AveragePool of one long line": lambda: Node("AveragePool", zeros(1, 1, 200_000), kernel_shape=[20_000]),
    "MaxPool of one long line": lambda: Node("MaxPool", zeros(1, 1, 200_000), kernel_shape=[20_000]),
    "Mod": lambda: Node("Mod", noise(1 << 22) * 1e30, floats(1e-30), fmod=1),
    "Conv": lambda: Node("Conv", zeros(1, 16, 512, 512), zeros(16, 16, 7, 7)),
    "ConvTranspose": lambda: Node("ConvTranspose", zeros(1, 16, 512, 512), zeros(16, 16, 7, 7)),
    "ConvInteger": lambda: Node("ConvInteger", np.ones((1, 16, 512, 512), np.uint8), np.ones((64, 16, 9, 9), np.uint8)),
    "AffineGrid": lambda: Node("AffineGrid", zeros(1, 2, 3), ints([1, 1, 7000, 7000])),
    "RoiAlign": lambda: Node("RoiAlign", zeros(1, 64, 200, 200), floats([[0, 0, 200, 200]] * 999), ints([0] * 999)),
    "NonZero": lambda: Node("NonZero", np.ones((1 << 12, 1 << 12), bool)),
    "Pad": lambda: Node("Pad", zeros(9), ints([SIZE, SIZE]), mode="reflect"),
    "Resize": lambda: Node("Resize", zeros(9), None, None, ints([1 << 22]), mode="cubic"),
    "StringSplit": lambda: Node("StringSplit", strings(["ab " * (1 << 21)])),
    "TfIdfVectorizer": lambda: Node(
        "TfIdfVectorizer",
        np.zeros(6000, np.int64),
        mode="TF",
        min_gram_length=2,
        max_gram_length=2,
        max_skip_count=6000,
        ngram_counts=[0, 0],
        ngram_indexes=[0],
        pool_int64s=[0, 1],
    ),
}


@pytest.mark.parametrize("name", NODES)
def test_it_is_interrupted(name: str) -> None:
    node = NODES[name]()
    predictor = node.load(threads=1)
    with pytest.raises(caffe2_lite.Interrupted):
        predictor.run(node.feeds, timeout=0.02)


@pytest.mark.parametrize("length", [1 << 20, 3 * 5 * 7 * 23 * 256, 3**12, 262_147])
def test_a_long_transform_is_right(length: int) -> None:
    x = noise(1, length, 2, dtype=np.float64)
    spectrum = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    Node("DFT", x).gives(np.stack([spectrum.real, spectrum.imag], -1), tolerance=1e-9)


@pytest.mark.parametrize("n", [47, 48, 49, 400])
def test_a_large_determinant_is_right(n: int) -> None:
    x = noise(2, n, n, dtype=np.float64) * np.sqrt(np.e / n)
    np.testing.assert_allclose(Node("Det", x).run()[0], np.linalg.det(x), rtol=1e-9)
    x[:, :, 3] = 0
    assert Node("Det", x).run()[0].tolist() == [0, 0]


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("shape", [(70_001, 1), (3, 40_001), (25_000, 3)])
def test_a_long_cumulative_sum_is_right(shape: tuple[int, int], exclusive: int) -> None:
    x = (noise(*shape) * 9).astype(np.int64)
    Node("CumSum", x, ints(0), exclusive=exclusive).gives(x.cumsum(0) - exclusive * x)
    Node("CumSum", x, ints(0), exclusive=exclusive, reverse=1).gives(x[::-1].cumsum(0)[::-1] - exclusive * x)


def test_a_pool_of_one_long_line_is_right() -> None:
    x = noise(1, 3, 9001)
    windows = np.lib.stride_tricks.sliding_window_view(x, 2000, axis=2)[:, :, ::3]
    Node("MaxPool", x, kernel_shape=[2000], strides=[3]).gives(windows.max(-1))
