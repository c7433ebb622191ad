"""The options precision and keep_exact reach every way to run a model."""

import pickle

import numpy as np
import onnx
import pytest

from caffe2_lite import Error, Predictor, Stream, Workspace, backend
from rounded_models import TWO_LAYERS, needs_int16, normal, with_weights

X = {"x": normal(24, 256)}


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def fast(path, *keep_exact):
    return Predictor(path, precision="fast", keep_exact=keep_exact)


def expect_kept_by(path, names, inputs=X):
    """Each of the names alone gives the exact bits, which the model does not give otherwise."""
    exact = Predictor(path).run(inputs)
    assert not same(fast(path).run(inputs), exact)
    for name in names:
        assert same(fast(path, name).run(inputs), exact), name


def test_bad_options_are_named():
    path = with_weights()
    with pytest.raises(Error, match='precision is "half" but must be exact or fast'):
        Predictor(path, precision="half")
    with pytest.raises(TypeError, match="keep_exact"):
        Predictor(path, keep_exact=[1])
    for pattern, message in ("frist", r'no layer "frist"\s+Did you mean "first"'), ("z*", "like"), ("w", '"w"'):
        with pytest.raises(Error, match=f"keep_exact: .*{message}") as raised:
            fast(path, "second", pattern)
        assert raised.value.code == "invalid_input"


@needs_int16
def test_only_the_named_layer_is_exact():
    path = with_weights()
    exact = Predictor(path).run(X, ["hidden", "y"])
    for name in "first", "product", "bias", "sum", "relu", "hidden", "fi*":
        result = fast(path, name).run(X, ["hidden", "y"])
        assert np.array_equal(result["hidden"], exact["hidden"]), name
        assert not np.array_equal(result["y"], exact["y"]), name
    predictor = Predictor(path, precision="fast", keep_exact="second")
    assert not np.array_equal(predictor.run(X, ["hidden"])["hidden"], exact["hidden"])
    assert np.array_equal(predictor.run({"hidden": exact["hidden"]})["y"], exact["y"])
    expect_kept_by(path, ["*"])


@needs_int16
def test_a_layer_stays_exact_in_a_call_that_ends_before_its_name():
    path = with_weights()
    exact = Predictor(path).run(X, until="first")
    assert not same(fast(path).run(X, until="first"), exact)
    assert same(fast(path, "relu").run(X, until="first"), exact)


@needs_int16
def test_any_part_of_an_activation_that_is_spelt_out():
    graph = """g (float[24, 256] x) => (float[24, 256] y) {
        a = MatMul(x, w)
        half = Constant<value_float = 0.5>()
        halved = Mul(a, half)
        scaled = Div(a, half)
        gate = Sigmoid(scaled)
        y = Mul(halved, gate)
    }"""
    expect_kept_by(with_weights(graph), ["halved", "scaled", "gate", "y"])


@needs_int16
def test_a_convolution_with_its_normalisation():
    graph = """g (float[1, 128, 12, 12] x) => (float[1, 256, 12, 12] y) {
        [conv] a = Conv(x, filters)
        variance = Abs(b)
        [norm] n = BatchNormalization(a, b, b, b, variance)
        y = Relu(n)
    }"""
    path = with_weights(graph, filters=(256, 128, 1, 1))
    expect_kept_by(path, ["conv", "a", "norm", "n", "y"], {"x": normal(1, 128, 12, 12)})


@needs_int16
@pytest.mark.parametrize("label", ["", "[cell]"])
@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_a_recurrent_node_is_one_layer(kind, gates, label):
    graph = f"""g (float[3, 8, 256] x) => (float[3, 2, 8, 128] y, float[2, 8, 128] last) {{
        {label} y, last = {kind}<hidden_size = 128, direction = "bidirectional">(x, W, R)
    }}"""
    path = with_weights(graph, W=(2, gates * 128, 256), R=(2, gates * 128, 128))
    expect_kept_by(path, ["y", "last", "y/*/r_t"] + (["cell"] if label else []), {"x": normal(3, 8, 256)})


@needs_int16
@pytest.mark.parametrize(
    "node",
    [
        """If(yes) <then_branch = t () => (float[24, 256] z) { [inner] z = MatMul(x, w) },
                    else_branch = e () => (float[24, 256] u) { u = Neg(x) }>""",
        """Loop(two, yes, x) <body = l (int64 i, bool go, float[24, 256] h) => (bool on, float[24, 256] z) {
            on = Identity(go) [inner] z = MatMul(h, w) }>""",
        """Scan(x, rows) <num_scan_inputs = 1, body = s (float[24, 256] h, float[256] r) => (float[24, 256] z) {
            moved = Add(h, r) [inner] z = MatMul(moved, w) }>""",
    ],
    ids=["If", "Loop", "Scan"],
)
def test_a_subnet_by_its_own_names_or_by_its_operator(node):
    graph = f"""g (float[24, 256] x, bool yes) => (float[24, 256] y) <int64 two = {{2}}> {{ [outer] y = {node} }}"""
    expect_kept_by(with_weights(graph, rows=(2, 256)), ["inner", "z", "outer", "y"], X | {"yes": np.array(True)})


def test_products_of_weights_are_exact():
    graph = """g (float[256, 256] x, bool yes) => (float[256, 256] y, float[256, 256] z) {
        [constant] square = MatMul(w, v)
        y = Add(x, square)
        z = If(yes) <then_branch = t () => (float[256, 256] p) { p = MatMul(v, w) },
                     else_branch = e () => (float[256, 256] q) { q = Neg(x) }>
    }"""
    path, inputs = with_weights(graph), {"x": normal(256, 256), "yes": np.array(True)}
    for feeds in inputs, inputs | {"w": normal(256, 256, seed=9)}:
        fetch = ["y"] if "w" in feeds else ["y", "z"]
        assert same(fast(path).run(feeds, fetch), Predictor(path).run(feeds, fetch))
    fast(path, "constant")


@needs_int16
def test_pickles_new_weights_and_the_backend_keep_the_options():
    path = with_weights()
    expected = fast(path, "first").run(X)
    assert not same(expected, fast(path).run(X))
    assert not same(expected, Predictor(path).run(X))
    assert same(pickle.loads(pickle.dumps(fast(path, "first"))).run(X), expected)
    assert np.array_equal(backend.run_model(path, X, precision="fast", keep_exact=["first"])[0], expected["y"])
    predictor = fast(path, "first")
    predictor.replace_weights({t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer})
    assert same(predictor.run(X), expected)


@needs_int16
def test_a_stream_has_the_options_of_its_predictor():
    path = with_weights("""g (float[24, 256] x, float[24, 256] h) => (float[24, 256] y, float[24, 256] next) {
        sum = Add(x, h) next = MatMul(sum, w) y = Neg(next)
    }""")
    exact, rounded, kept = (Stream(p, {"next": "h"}).run(X) for p in (Predictor(path), fast(path), fast(path, "next")))
    assert same(kept, exact)
    assert not same(rounded, exact)


@needs_int16
def test_a_head_has_the_precision_of_the_model_and_its_own_exact_layers():
    path = with_weights()
    first = fast(path, "second").run(X)["y"]
    for kept in (), ("first",), ("hidden", "second"):
        joined = fast(path, "second").append(Predictor(path, keep_exact=kept), {"x": "y"})
        expected = fast(path, *kept).run({"x": first})["y"]
        for predictor in joined, pickle.loads(pickle.dumps(joined)):
            assert np.array_equal(predictor.run(X)["head/y"], expected), kept


@needs_int16
def test_a_workspace():
    init_net, predict_net = backend.onnx_graph_to_caffe2_net(onnx.load(with_weights(TWO_LAYERS)))

    def hidden(**options):
        workspace = Workspace(**options)
        workspace.RunNetOnce(init_net)
        workspace.FeedBlob("x", X["x"])
        workspace.RunNetOnce(predict_net)
        return workspace.FetchBlob("hidden")

    assert not np.array_equal(hidden(precision="fast"), hidden())
    assert np.array_equal(hidden(precision="fast", keep_exact="first"), hidden())
