"""Recurrent layers with precision="fast". The expected values are those of ONNX Runtime."""

from itertools import pairwise

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

import caffe2_lite
from text_models import parse

SIZE = 8
CELLS = pytest.mark.parametrize(
    ("kind", "attributes"), [("LSTM", ""), ("GRU", ""), ("GRU", ", linear_before_reset = 1"), ("RNN", "")]
)


def layer(kind: str, attributes: str, hidden: int) -> bytes:
    """The gate that keeps the state is nearly open, so that errors have time to add up."""
    model = parse(f"""g (float[T, B, {SIZE}] x) => (float[T, 1, B, {hidden}] y) {{
        y = {kind}<hidden_size = {hidden} {attributes}>(x, w, r, b)
    }}""")
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    random = np.random.default_rng(1)
    bias = np.zeros((2, gates, hidden))
    if kind != "RNN":
        bias[0, 2 if kind == "LSTM" else 0] = 3
    weights = {
        "w": random.normal(scale=SIZE**-0.5, size=(1, gates * hidden, SIZE)),
        "r": random.normal(scale=0.5 * hidden**-0.5, size=(1, gates * hidden, hidden)),
        "b": bias.reshape(1, -1),
    }
    model.graph.initializer.extend(numpy_helper.from_array(v.astype(np.float32), name) for name, v in weights.items())
    return model.SerializeToString()


def sequence(steps: int, batch: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(steps, batch, SIZE)).astype(np.float32)


def fast(model: bytes, threads: int = 1) -> caffe2_lite.Predictor:
    return caffe2_lite.Predictor(model, precision="fast", threads=threads)


@CELLS
def test_the_error_does_not_grow_with_the_length(kind, attributes):
    model = layer(kind, attributes, 100)
    feeds = {"x": sequence(3000, 1)}
    expected = onnxruntime.InferenceSession(model).run(None, feeds)[0]
    error = fast(model).run(feeds)["y"] - expected
    for start in range(0, 3000, 500):
        part = slice(start, start + 500)
        assert np.linalg.norm(error[part]) < 3e-4 * np.linalg.norm(expected[part])


@CELLS
@pytest.mark.parametrize("hidden", [70, 270])
def test_neither_threads_nor_other_samples_nor_chunks_change_a_bit(kind, attributes, hidden):
    model = layer(kind, attributes, hidden)
    x = sequence(20, 13)
    whole = fast(model).run({"x": x})["y"]
    for threads in (1, 2, 3):
        predictor = fast(model, threads)
        assert_array_equal(predictor.run({"x": x})["y"], whole)
        assert_array_equal(predictor.run({"x": x[:, 4:5]})["y"], whole[:, :, 4:5])
        stream = caffe2_lite.Stream(predictor)
        chunks = [stream.run({"x": x[start:end, :2]})["y"] for start, end in pairwise([0, 1, 8, 9, 20])]
        assert_array_equal(np.concatenate(chunks), whole[:, :, :2])
