"""Operators that draw random numbers. With a seed they draw what NumPy's RandomState does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.random import RandomState
from onnx import TensorProto

import caffe2_lite
from programs import c2l, save_model
from single_node import Node, floats, noise


def test_seeded_fills() -> None:
    normal = RandomState(7).normal(1, 2, (3, 201))
    Node("RandomNormal", shape=[3, 201], mean=1.0, scale=2.0, seed=7.0, dtype=TensorProto.DOUBLE).gives(normal)
    uniform = RandomState(1).uniform(-1, 3, 5)
    Node("RandomUniformLike", noise(5, dtype=np.float16), low=-1.0, high=3.0, seed=1.0).gives(
        uniform.astype(np.float16)
    )
    Node("RandomNormalLike", np.zeros(0, bool), dtype=TensorProto.FLOAT).gives(noise(0))
    Node("RandomNormalLike", np.zeros(2, bool)).fails("X is bool")


WALK = """g (int64 n, double[N] x) => (double[S, N] steps, double[N] twice) <bool yes = {1}> {
    steps = Loop(n, yes) <body = b (int64 i, bool go) => (bool again, double[N] step) {
        again = Identity(go)
        step = RandomNormalLike<seed = 4.0>(x)
    }>
    twice = Add(x, x)
    aside = RandomUniformLike<seed = 4.0>(x)
}"""


@pytest.mark.parametrize("optimize", [True, False])
def test_a_seed_starts_a_sequence_that_steps_and_calls_go_through(optimize: bool) -> None:
    for _ in range(2):
        predictor = caffe2_lite.Predictor(save_model(WALK), optimize=optimize)
        normal, uniform = RandomState(4), RandomState(4)
        for n, size, fetch in (
            (3, 5, None),
            (1, 40001, ["steps"]),
            (2, 5, ["steps", "aside"]),
            (2, 1, ["aside", "steps"]),
        ):
            results = predictor.run({"n": np.array(n), "x": np.zeros(size)}, fetch=fetch)
            np.testing.assert_allclose(results["steps"], normal.normal(size=(n, size)), rtol=1e-12)
            if "aside" in results:
                np.testing.assert_array_equal(results["aside"], uniform.uniform(size=size))
            predictor.trim_memory()


@pytest.mark.parametrize(
    "node",
    [
        Node("RandomNormal", shape=[64], seed=1.0),
        Node("RandomUniform", shape=[64], seed=1.0),
        Node("Bernoulli", np.full(64, 0.5), seed=1.0),
        Node("Multinomial", np.zeros((1, 9)), sample_size=64, seed=1.0),
        Node("Dropout", np.ones(64), floats(0.5), np.array(True), seed=1),
    ],
)
def test_concurrent_calls_share_out_the_sequence(node: Node) -> None:
    def draws(callers: int) -> list[bytes]:
        predictor = node.load()
        with ThreadPoolExecutor(callers) as pool:
            return list(pool.map(lambda _: predictor.run(node.feeds)["y0"].tobytes(), range(200)))

    alone = draws(1)
    assert len(set(alone)) == 200
    assert sorted(draws(4)) == sorted(alone)


def test_compare_repeats_the_draws_of_a_seeded_model() -> None:
    graph = "g (float[50] x) => (float[50] y) { r = RandomNormalLike<seed = 1.0>(x)  y = Add(r, x) }"
    assert "No difference" in c2l("compare", save_model(graph)).stdout


def test_fractional_seeds_differ() -> None:
    first, second = (Node("RandomUniform", shape=[8], seed=seed).run()[0] for seed in (0.25, 0.5))
    assert (first != second).all()


def test_without_a_seed_each_run_differs_even_on_constants() -> None:
    graph = "g () => (float[4] y) <float[4] w = {0, 0, 0, 0}> { r = RandomNormalLike(w)  y = Add(r, w) }"
    predictor = caffe2_lite.Predictor(save_model(graph))
    assert len({predictor.run({})["y"].tobytes() for _ in range(3)}) == 3


def test_bernoulli_follows_its_probabilities() -> None:
    [draws] = Node("Bernoulli", np.tile(floats([0, 0.2, 1]), (20000, 1)), seed=3.0, dtype=TensorProto.BOOL).run()
    np.testing.assert_allclose(draws.mean(axis=0), [0, 0.2, 1], rtol=0.05)


def test_multinomial_follows_its_distribution() -> None:
    logits = floats([[1000, -np.inf, 1000 + np.log(3)], [0, 0, -np.inf]])
    [draws] = Node("Multinomial", logits, sample_size=20000, seed=3.0).run()
    assert draws.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / row.size for row in draws]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], [0.5, 0.5, 0]], rtol=0.05)
    Node("Multinomial", floats([[0, np.nan]])).fails("row 0")


def test_dropout_learns_its_mode_when_it_runs() -> None:
    x, kept = noise(300, dtype=np.float64), RandomState(5).uniform(size=300) >= 0.25
    Node("Dropout", x, floats(0.25), np.array(True), outputs=2, seed=5).gives(x * kept / 0.75, kept)
    Node("Dropout", x, None, np.array(False), outputs=2).gives(x, np.ones(300, bool))
    Node("Dropout", x, floats(1), np.array(True)).fails("ratio is 1")


def test_old_dropout_trains_if_it_says_so() -> None:
    x = noise(300)
    y, mask = Node("Dropout", x, outputs=2, opset=6, is_test=0).run()
    assert set(mask) == {0, 1}
    np.testing.assert_array_equal(y, 2 * x * mask, strict=True)
