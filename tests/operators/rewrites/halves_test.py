"""Halves stay in float32 between operators. The expected values are NumPy's, in float64 and rounded once."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import caffe2_lite
from nets import native, net
from programs import c2l
from single_node import assert_close, noise
from text_models import parse

X = np.array([[300, -700, 0.1, 1001]], np.float16)
WIDE = X.astype(float)


@pytest.fixture(params=[True, False])
def optimize(request) -> bool:
    return request.param


def model(body: str, half: str = "float16", inputs: str = "", **weights) -> onnx.ModelProto:
    result = parse(f"g ({inputs or f'{half}[N, 4] x'}) => (y) {{ {body} }}")
    result.graph.initializer.extend(numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return result


def run(body: str, optimize: bool, fetch=("y",), **weights):
    predictor = caffe2_lite.Predictor(model(body, **weights).SerializeToString(), optimize=optimize)
    return predictor.run({"x": X}, fetch)


@pytest.mark.parametrize(
    "between",
    [
        "b = Identity(a)",
        "t = Transpose(a) \n b = Transpose(t)",
        "l, r = Split<axis = 1, num_outputs = 2>(a) \n b = Concat<axis = 1>(l, r)",
        "s = Shape(a) \n f = Flatten(a) \n b = Reshape(f, s)",
        "c = Greater(a, x) \n d = Abs(x) \n e = Mul(d, d) \n b = Where(c, a, e)",
        "b = Cast<to = 10>(a)",
        "b = CastLike(a, x)",
        "b = Dropout(a)",
    ],
)
def test_a_square_beyond_float16_comes_back(between, optimize):
    assert_close(run(f"a = Mul(x, x) \n {between} \n y = Sqrt(b)", optimize)["y"], np.abs(X))


def test_bfloat16_keeps_what_it_could_not_hold(optimize):
    x = np.array([[1, 2, 3, 4]], ml_dtypes.bfloat16)
    data = model("a = Add(x, big) \n y = Sub(a, big)", "bfloat16", big=np.array(4096, ml_dtypes.bfloat16))
    assert_close(caffe2_lite.Predictor(data.SerializeToString(), optimize=optimize).run({"x": x})["y"], x)


def test_a_fetched_blob_is_rounded_and_changes_nothing_after_it(optimize):
    results = run("a = Mul(x, x) \n y = Sqrt(a)", optimize, ["a", "y"])
    with np.errstate(over="ignore"):
        assert_close(results["a"], (WIDE * WIDE).astype(np.float16))
    assert_close(results["y"], np.abs(X))


def test_a_cast_that_narrows_rounds_and_one_that_widens_does_not(optimize):
    body = "a = Div(x, three) \n wide = Cast<to = 1>(a) \n narrow = Cast<to = 10>(wide) \n y = Cast<to = 1>(narrow)"
    results = run(body, optimize, ["wide", "y"], three=np.float16(3))
    assert_close(results["wide"], (WIDE / 3).astype(np.float32))
    assert_close(results["y"], (WIDE / 3).astype(np.float16).astype(np.float32))


def test_what_needs_the_bits_gets_them(optimize):
    body = "a = Div(x, three) \n y = Cast<to = 8>(a)"
    texts = run(body, optimize, three=np.float16(3))["y"]
    assert_close(texts.astype(np.float32), (WIDE / 3).astype(np.float16).astype(np.float32))


def test_inside_and_after_a_subnet(optimize):
    body = """l = Loop(once, , x) <body = b (int64 i, bool go, float16[N, 4] v) => (bool on, float16[N, 4] out) {
            on = Identity(go) \n s = Mul(v, v) \n out = Sqrt(s)
        }> \n a = Mul(l, l) \n y = Sqrt(a)"""
    assert_close(run(body, optimize, once=np.int64(1))["y"], np.abs(X))


def test_after_a_sequence(optimize):
    body = "s = SplitToSequence(x) \n e = SequenceAt(s, first) \n a = Mul(e, e) \n y = Sqrt(a)"
    assert_close(run(body, optimize, first=np.int64(0))["y"], np.abs(X))


# Each gives `u`, which is `x` under a type that only running tells.
HIDDEN = [
    "u = If(yes) <then_branch = t () => (l) { l = Identity(x) }, else_branch = e () => (r) { r = Neg(x) }>",
    "u = Loop(once, , x) <body = b (i, go, v) => (on, out) { on = Identity(go) \n out = Identity(v) }>",
    "o = Optional(x) \n u = OptionalGetElement(o)",
    "none = SequenceEmpty<dtype = 10>() \n s = SequenceInsert(none, x) \n u = ConcatFromSequence<axis = 0>(s)",
]
CONTROLS = {"yes": np.True_, "once": np.int64(1)}


@pytest.mark.parametrize("hidden", HIDDEN)
def test_a_spelt_out_layer_norm_after_a_type_is_lost(hidden, optimize):
    body = f"""{hidden} \n m = ReduceMean(u, last) \n d = Sub(u, m) \n sq = Pow(d, two) \n var = ReduceMean(sq, last)
        root = Sqrt(var) \n y = Div(d, root)"""
    results = run(body, optimize, ["y", "d"], last=[-1], two=np.float16(2), **CONTROLS)
    assert_close(results["y"], ((WIDE - WIDE.mean()) / WIDE.std()).astype(np.float16))
    assert_close(results["d"], (WIDE - WIDE.mean()).astype(np.float16))


@pytest.mark.parametrize("hidden", HIDDEN)
def test_a_subnet_that_captures_a_half_of_unknown_type(hidden, optimize):
    body = f"""{hidden} \n y = If(yes) <then_branch = t () => (root) {{ sq = Mul(u, u) \n root = Sqrt(sq) }},
        else_branch = e () => (same) {{ same = Identity(u) }}>"""
    assert_close(run(body, optimize, **CONTROLS)["y"], np.abs(X))


@pytest.mark.parametrize(
    "made",
    [
        """u = If(yes) <then_branch = t () => (l) { l = Cast<to = 10>(x) },
            else_branch = e () => (r) { r = Cast<to = 10>(x) }>""",
        """none = SequenceEmpty<dtype = 10>()
        all = Loop(once, , none) <body = b (i, go, some) => (on, more) {
            on = Identity(go) \n half = Cast<to = 10>(x) \n more = SequenceInsert(some, half) }>
        u = ConcatFromSequence<axis = 0>(all)""",
    ],
)
def test_halves_that_a_subnet_makes(made, optimize):
    data = model(f"{made} \n a = Mul(u, u) \n y = Sqrt(a)", "float", **CONTROLS).SerializeToString()
    assert_close(caffe2_lite.Predictor(data, optimize=optimize).run({"x": X.astype(np.float32)})["y"], np.abs(X))


@pytest.mark.parametrize(("number", "dtype"), [(1, np.float32), (7, np.int64), (11, np.float64)])
def test_another_type_that_follows_from_halves_is_not_rounded(number, dtype, optimize):
    body = f"""u = If(yes) <then_branch = t () => (l) {{ l = Cast<to = {number}>(x) }},
        else_branch = e () => (r) {{ r = Cast<to = {number}>(x) }}> \n a = Mul(u, u) \n y = Transpose(a)"""
    assert_close(run(body, optimize, **CONTROLS)["y"], (X.astype(dtype) ** 2).T)


@pytest.mark.parametrize(
    ("declared", "take", "fed"),
    [("seq(float16[N, 4])", "SequenceAt(x, first)", [X]), ("optional(float16[N, 4])", "OptionalGetElement(x)", X)],
)
def test_an_input_that_holds_halves(declared, take, fed, optimize):
    data = model(f"u = {take} \n a = Mul(u, u) \n y = Sqrt(a)", inputs=f"{declared} x", first=np.int64(0))
    assert_close(caffe2_lite.Predictor(data.SerializeToString(), optimize=optimize).run({"x": fed})["y"], np.abs(X))


def test_where_nothing_declares_a_type(optimize):
    squares = net("x", "y", native("Mul", "x x", "a"), native("Sqrt", "a", "y"))
    predictor = caffe2_lite.Predictor.from_nets(net("", ""), squares, optimize=optimize)
    workspace = caffe2_lite.Workspace(optimize=optimize)
    workspace.FeedBlob("x", X)
    workspace.CreateNet(squares)
    for x in (X, WIDE, X):
        workspace.FeedBlob("x", x)
        workspace.RunNet("net")
        assert_close(workspace.FetchBlob("y"), np.abs(x))
        assert_close(predictor.run({"x": x})["y"], np.abs(x))


def test_a_recurrent_state_is_not_rounded_between_steps(optimize):
    steps = 3000  # In float16, 2048 + 1 is 2048.
    body = 'all, y = RNN<hidden_size = 1, activations = ["Relu"]>(x, one, one)'
    data = model(body, inputs="float16[T, 1, 1] x", one=np.ones((1, 1, 1), np.float16))
    predictor = caffe2_lite.Predictor(data.SerializeToString(), optimize=optimize)
    assert_close(predictor.run({"x": np.ones((steps, 1, 1), np.float16)})["y"], np.full((1, 1, 1), steps, np.float16))


def test_nor_between_the_calls_of_a_stream(optimize):
    body = 'all, y = RNN<hidden_size = 1, activations = ["Relu"]>(x, one, one)'
    data = model(body, inputs="float16[T, 1, 1] x", one=np.ones((1, 1, 1), np.float16))
    stream = caffe2_lite.Stream(caffe2_lite.Predictor(data.SerializeToString(), optimize=optimize))
    results = [stream.run({"x": np.full((1, 1, 1), x, np.float16)})["y"] for x in (2048, 1, 1, 1, 1)]
    assert_close(results[-1], np.full((1, 1, 1), 2052, np.float16))


def test_arithmetic_on_weights(optimize):
    body = "t = Identity(w) \n s = Mul(t, t) \n a = Mul(x, x) \n y = Div(a, s)"
    assert_close(run(body, optimize, w=X)["y"], np.ones_like(X))


def test_arithmetic_on_weights_that_an_argument_makes_halves(optimize):
    body = "t = DequantizeLinear<output_dtype = 10>(q, scale) \n s = Mul(t, t) \n a = Mul(x, x) \n y = Div(a, s)"
    data = model(body, q=np.full(4, 100, np.int8), scale=np.float32(4))
    data.opset_import[0].version = 23
    y = caffe2_lite.Predictor(data.SerializeToString(), optimize=optimize).run({"x": X})["y"]
    assert_close(y, (WIDE**2 / 400**2).astype(np.float16))


def test_in_a_body_that_declares_no_types(optimize):
    body = "y = Scan(x) <num_scan_inputs = 1, body = b (v) => (out) { s = Mul(v, v) \n out = Sqrt(s) }>"
    assert_close(run(body, optimize)["y"], np.abs(X))


def test_a_float16_model_is_rewritten_as_its_float32_twin_is():
    body = """p = MatMul(x, w) \n q = Add(p, b) \n m = ReduceMean(q, last) \n d = Sub(q, m) \n s = Pow(d, two)
        v = ReduceMean(s, last) \n e = Add(v, eps) \n r = Sqrt(e) \n n = Div(d, r) \n y = Mul(n, b)"""
    weights = {"w": noise(4, 8), "b": noise(8), "two": np.array(2), "eps": np.array(1e-3)}
    kept = {}
    for name, dtype in (("float16", np.float16), ("float", np.float32)):
        onnx.save(model(body, name, last=[-1], **{key: w.astype(dtype) for key, w in weights.items()}), "model.onnx")
        shown = c2l("inspect", "model.onnx", "--rewritten").stdout
        kept[name] = {kind: shown.count(f"= {kind}(") for kind in ("PackedFC", "LayerNormalization", "Pow")}
    assert kept["float16"] == kept["float"] == {"PackedFC": 1, "LayerNormalization": 1, "Pow": 0}


def test_arithmetic_on_a_weight_that_was_cast_like_a_half_is_rounded_once(optimize):
    """300 * 300 is past float16's range."""
    body = "h = CastLike(c, w) square = Mul(h, h) root = Sqrt(square) y = Add(x, root)"
    y = run(body, optimize, c=np.float32(300), w=np.float16(1))["y"]
    np.testing.assert_array_equal(y, (WIDE + 300).astype(np.float16), strict=True)
