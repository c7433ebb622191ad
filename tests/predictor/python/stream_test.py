"""Streams. The expected values are those of ONNX Runtime, without its optimisations, on the whole sequence."""

import copy
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

import caffe2_lite
from caffe2_lite import Stream
from text_models import parse

STEPS, BATCH, WIDTH = 100, 2, 12
CHUNKS = list(pairwise([0, 1, 8, 8, 9, 40, 43, 99, 100]))
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
X = np.random.default_rng(0).normal(size=(STEPS, BATCH, WIDTH)).astype(np.float32)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def with_weights(graph: str, kind: str, directions: int = 1) -> bytes:
    """Adds w0, r0 and b0, the same for a second layer, and a first state."""
    model = parse(graph)
    random = np.random.default_rng(1)
    rows = GATES[kind] * WIDTH
    shapes = {"w": (directions, rows, WIDTH), "r": (directions, rows, WIDTH), "b": (directions, 2 * rows)}
    named = {f"{name}{layer}": shape for name, shape in shapes.items() for layer in range(2)}
    for name, shape in (named | {"first": (1, BATCH, WIDTH)}).items():
        if any(name in node.input for node in model.graph.node):
            values = random.normal(scale=0.3, size=shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model.SerializeToString()


def two_layers(kind: str, attributes: str = "") -> bytes:
    """It shows no state. The second layer begins with one that is not zero."""
    return with_weights(
        f"""g (float[T, B, {WIDTH}] x) => (float[T, 1, B, {WIDTH}] y) <int64[1] axes = {{1}}> {{
            below = {kind}<hidden_size = {WIDTH} {attributes}>(x, w0, r0, b0)
            between = Squeeze(below, axes)
            y = {kind}<hidden_size = {WIDTH} {attributes}>(between, w1, r1, b1, , first)
        }}""",
        kind,
    )


def whole(model: bytes, **feeds) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(["y"], {"x": X, **feeds})[0]


def chunked(stream: Stream, chunks=CHUNKS) -> np.ndarray:
    return np.concatenate([stream.run({"x": X[start:end]})["y"] for start, end in chunks])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("kind", "attributes"), [("LSTM", ""), ("GRU", ""), ("GRU", ", linear_before_reset = 1"), ("RNN", "")]
)
def test_uneven_chunks_equal_the_whole_when_the_model_hides_its_state(kind, attributes, optimize, device):
    model = two_layers(kind, attributes)
    stream = Stream(caffe2_lite.Predictor(model, device=device, optimize=optimize))
    for _ in range(2):
        assert_allclose(chunked(stream), whole(model), atol=2e-5)
        stream.reset()
        assert stream.state == {}


@pytest.mark.parametrize("device", DEVICES)
def test_uneven_chunks_equal_the_whole_when_the_model_shows_its_state(device):
    state = f"float[1, B, {WIDTH}]"
    model = with_weights(
        f"""g (float[T, B, {WIDTH}] x, {state} h, {state} c) => (float[T, 1, B, {WIDTH}] y, {state} hn, {state} cn) {{
            y, hn, cn = LSTM<hidden_size = {WIDTH}>(x, w0, r0, b0, , h, c)
        }}""",
        "LSTM",
    )
    zeros = np.zeros((1, BATCH, WIDTH), np.float32)
    stream = Stream(caffe2_lite.Predictor(model, device=device), carry={"hn": "h", "cn": "c"})
    assert_allclose(chunked(stream), whole(model, h=zeros, c=zeros), atol=2e-5)
    assert list(stream.run({"x": X})) == ["y"]


@pytest.mark.parametrize("device", DEVICES)
def test_state_is_saved_copied_and_set(device):
    model = two_layers("LSTM")
    stream = Stream(caffe2_lite.Predictor(model, device=device))
    chunked(stream, [(0, 30)])
    stream.save("state")
    restored, assigned = (Stream(caffe2_lite.Predictor(model, device=device)) for _ in range(2))
    restored.restore("state")
    assigned.state = stream.state
    for each in (copy.copy(stream), restored, assigned, stream):
        assert_allclose(chunked(each, [(30, 100)]), whole(model)[30:], atol=2e-5)


def test_streams_of_one_predictor_run_side_by_side():
    model = two_layers("LSTM")
    predictor = caffe2_lite.Predictor(model)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(chunked, [Stream(predictor) for _ in range(8)]):
            assert_allclose(result, whole(model), atol=2e-5)


def test_state_never_shares_memory_with_the_callers_arrays():
    model = parse("g (float[2] x, float[2] last) => (float[2] y, float[2] now) { y = Neg(last) now = Identity(x) }")
    stream = Stream(caffe2_lite.Predictor(model.SerializeToString()), {"now": "last"})
    x = np.array([1, 2], np.float32)
    stream.run({"x": x}, fetch=["now"])["now"][:] = 0
    stream.state["last"][:] = 0
    x[:] = 0
    assert stream.run({"x": x})["y"].tolist() == [-1, -2]


@pytest.mark.parametrize(("direction", "directions"), [("reverse", 1), ("bidirectional", 2)])
def test_a_sequence_that_is_read_backwards_cannot_be_streamed(direction, directions):
    graph = f"""g (float[T, B, {WIDTH}] x) => (float[T, D, B, {WIDTH}] y) {{
        y = LSTM<hidden_size = {WIDTH}, direction = "{direction}">(x, w0, r0)
    }}"""
    with pytest.raises(caffe2_lite.Error, match="reads its sequence backwards"):
        Stream(caffe2_lite.Predictor(with_weights(graph, "LSTM", directions)))


def test_another_models_state_is_refused():
    stream = Stream(caffe2_lite.Predictor(two_layers("LSTM")))
    stream.run({"x": X})
    stream.save("state")
    with pytest.raises(caffe2_lite.Error, match="carries no state"):
        Stream(caffe2_lite.Predictor(two_layers("GRU"))).restore("state")
    with pytest.raises(caffe2_lite.Error, match="RecurrentNetwork"):
        stream.run({"x": X[:, :1]})
