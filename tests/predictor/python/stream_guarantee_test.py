"""A default Stream gives what the whole sequence would, or refuses. ONNX Runtime gives the whole, unoptimised."""

from itertools import pairwise

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import caffe2_lite
from caffe2_lite import Error, Stream
from single_node import noise, run_in_onnxruntime
from text_models import with_noise

STEPS = 12
X = noise(STEPS, 1, 3)
CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {9999999}, int64[1] back = {-1},
    int64[1] hundred = {100}, int64 first = {0}, int64 step = {1}, int64 final = {-1}"""
WEIGHTS = {
    "w": (1, 12, 3),
    "r": (1, 12, 3),
    "m": (3, 3),
    "point": (3, 3, 1),
    "pair": (3, 3, 2),
    "wide": (3, 3, 3),
    "table": (100, 1, 3),
    "start": (1, 3),
    "four": (4, 1, 3),
}
SAME = "{to} = Identity({of})"


def model(before: str = SAME, after: str = SAME, inputs: str = "float[T, 1, 3] x") -> bytes:
    """An LSTM between two parts, each of which makes `to` of `of`. All are [steps, 1, 3]."""
    layers = f"""{before.replace("{of}", "x").replace("{to}", "a").replace("$", "b_")}
        all, h = LSTM<hidden_size = 3>(a, w, r)
        b = Squeeze(all, one)
        {after.replace("{of}", "b").replace("{to}", "y").replace("$", "a_")}"""
    return with_noise(f"g ({inputs}) => (y) <{CONSTANTS}> {{ {layers} }}", WEIGHTS, opset=23)


def over_channels(node: str) -> str:
    return f"$c = Transpose<perm = [1, 2, 0]>({{of}}) \n $d = {node} \n {{to}} = Transpose<perm = [2, 0, 1]>($d)"


def whole(data: bytes, **feeds) -> np.ndarray:
    return run_in_onnxruntime(onnx.load_from_string(data), feeds)[0]


def chunks(data: bytes, ends, **feeds) -> list[np.ndarray]:
    stream = Stream(caffe2_lite.Predictor(data))
    return [stream.run({name: x[a:b] for name, x in feeds.items()})["y"] for a, b in pairwise(ends)]


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    "part",
    [
        "$p = MatMul({of}, m) \n {to} = Softmax($p)",
        over_channels("Conv($c, point)"),
        over_channels("Conv<strides = [2]>($c, pair)"),
        over_channels("AveragePool<kernel_shape = [2], strides = [2]>($c)"),
        "$s = Constant<value_floats = [2.0, 1.0, 1.0]>() \n {to} = Resize({of}, , $s)",
        # PyTorch's `y[..., :1] *= -1`, whose indices are too many to compute for a million steps.
        """$s = Shape({of}) \n $n = Gather($s, first) \n $r = Range(first, $n, step)
        $axes = Constant<value_ints = [1, 2, 3]>() \n $t = Unsqueeze($r, $axes) \n $o = Mul($t, zero)
        $i = Concat<axis = 3>($t, $o, $o) \n $p = Slice({of}, zero, one, back) \n $u = Neg($p)
        {to} = ScatterND({of}, $i, $u)""",
        "$s = Shape({of}) \n $f = Flatten<axis = 2>({of}) \n $p = Gemm($f, m) \n {to} = Reshape($p, $s)",
        "$two = Add(one, one) \n {to} = Slice({of}, zero, end, zero, $two)",
        "{to} = Scan({of}) <num_scan_inputs = 1, body = b ($row) => ($out) { $out = Neg($row) }>",
    ],
)
def test_what_takes_the_steps_one_by_one_is_streamed(part, place):
    data = model(**{place: part})
    assert_allclose(np.concatenate(chunks(data, [0, 2, 8, 12], x=X)), whole(data, x=X), atol=1e-5)


@pytest.mark.parametrize(
    "head",
    [
        "y = MatMul(h, m)",
        "$l = Gather(b, final) \n y = MatMul($l, m)",
        "y = Slice(b, back, end, zero)",
        "$n = Shape<end = 1>(b) \n $i = Sub($n, one) \n y = Gather(b, $i)",
    ],
)
def test_a_result_of_the_last_step_is_that_of_the_sequence_so_far(head):
    data = model(after=head)
    for result, end in zip(chunks(data, [0, 1, 8, 12], x=X), [1, 8, 12], strict=True):
        assert_allclose(result, whole(data, x=X[:end]), atol=1e-5)


@pytest.mark.parametrize("ends", [[0, 1, 2], [0, 6, 12]])
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    ("part", "culprit"),
    [
        (over_channels("Conv<pads = [2, 0]>($c, wide)"), "Conv.* reads earlier steps"),
        (over_channels("Conv<pads = [1, 1]>($c, wide)"), "Conv.* one by one"),
        (over_channels("MaxPool<kernel_shape = [2], pads = [1, 0]>($c)"), "MaxPool"),
        ("{to} = CumSum({of}, first)", "CumSum.* reads earlier steps"),
        ("{to} = Softmax<axis = 0>({of})", "Softmax"),
        ('$s = Constant<value_floats = [2.0, 1.0, 1.0]>() \n {to} = Resize<mode = "linear">({of}, , $s)', "Resize"),
        ("$mean = ReduceMean({of}, zero) \n {to} = Sub({of}, $mean)", "ReduceMean"),
        ("$l = Gather({of}, final) \n {to} = Sub({of}, $l)", "Sub"),
        ("$n = Shape<end = 1>({of}) \n $p = Slice(table, zero, $n) \n {to} = Add({of}, $p)", "Slice|Add"),
        ("$q, $s, $z = DynamicQuantizeLinear({of}) \n {to} = DequantizeLinear($q, $s, $z)", "DynamicQuantizeLinear"),
        ("{to} = Slice({of}, zero, hundred, zero)", "Slice"),
        (
            """$t = Transpose<perm = [1, 0, 2]>({of})
            $o = Attention<is_causal = 1, q_num_heads = 1, kv_num_heads = 1>($t, $t, $t)
            {to} = Transpose<perm = [1, 0, 2]>($o)""",
            "Attention",
        ),
        (
            """$last, {to} = Scan(start, {of}) <num_scan_inputs = 1,
            body = b ($sum, $row) => ($next, $out) { $next = Add($sum, $row) \n $out = Identity($next) }>""",
            "Scan.* reads earlier steps",
        ),
        (
            """{to} = Loop(step, , {of}) <body = b ($i, $go, $kept) => ($on, $next) {
            $on = Identity($go) \n $next = CumSum($kept, first) }>""",
            "Loop",
        ),
    ],
)
def test_what_looks_across_time_is_refused_by_name(part, culprit, place, ends):
    with pytest.raises(Error, match=culprit):
        chunks(model(**{place: part}), ends, x=X)


def test_a_chunk_that_cuts_a_window_is_refused_and_the_state_stays():
    data = model(over_channels("Conv<strides = [2]>($c, pair)"))
    stream = Stream(caffe2_lite.Predictor(data))
    first = stream.run({"x": X[:4]})["y"]
    with pytest.raises(Error, match="Conv"):
        stream.run({"x": X[4:7]})
    assert_allclose(np.concatenate([first, stream.run({"x": X[4:]})["y"]]), whole(data, x=X), atol=1e-5)


def test_a_sequence_that_is_pooled_to_one_step_is_refused():
    with pytest.raises(Error, match="ReduceMean"):
        chunks(model("{to} = ReduceMean({of}, zero)"), [0, 6], x=X)


def test_a_recurrence_across_the_steps_features_is_refused():
    after = """$t = Transpose<perm = [1, 0, 2]>({of}) \n $all = LSTM<hidden_size = 3>($t, w, r)
        {to} = Identity($all)"""
    with pytest.raises(Error, match="RecurrentNetwork"):
        chunks(model(after=after), [0, 6], x=X)


def test_so_is_one_that_runs_over_a_fixed_axis_beside_two_free_ones():
    graph = """g (float[5, B, T, 3] x) => (y) <int64[3] folded = {5, -1, 3}> {
        a = Reshape(x, folded) \n y = LSTM<hidden_size = 3>(a, w, r) }"""
    with pytest.raises(Error, match='cannot tell which axis of "x" is time'):
        Stream(caffe2_lite.Predictor(with_noise(graph, WEIGHTS))).run({"x": noise(5, 1, 4, 3)})


def test_the_part_that_cannot_be_streamed_can_be_run_whole():
    data = model(over_channels("Conv<pads = [1, 1]>($c, wide)"), "{to} = Softmax<axis = 0>({of})")
    predictor = caffe2_lite.Predictor(data)
    stream = Stream(predictor)
    parts = np.split(predictor.run({"x": X}, ["a"])["a"], 3)
    between = np.concatenate([stream.run({"a": part}, ["b"])["b"] for part in parts])
    assert_allclose(predictor.run({"b": between})["y"], whole(data, x=X), atol=1e-5)


@pytest.mark.parametrize("names", ["TT", "TU", "??"])
def test_two_inputs_share_their_time(names):
    inputs = f"float[{names[0]}, 1, 3] x, float[{names[1]}, 1, 3] z"
    feeds = {"x": X, "z": X[::-1].copy()}
    data = model("{to} = Add({of}, z)", inputs=inputs)
    assert_allclose(np.concatenate(chunks(data, [0, 1, 5, 12], **feeds)), whole(data, **feeds), atol=1e-5)
    with pytest.raises(Error, match="CumSum"):
        chunks(model("$sums = CumSum(z, first) \n {to} = Add({of}, $sums)", inputs=inputs), [0, 1], **feeds)


@pytest.mark.parametrize("names", ["TT", "TU", "??"])
@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("result", ["Add(b, seen)", "Identity(seen)"])
@pytest.mark.parametrize(
    ("part", "culprit"),
    [
        ("{to} = CumSum({of}, first)", "CumSum"),
        (over_channels("Conv<pads = [1, 1]>($c, wide)"), "Conv"),
    ],
)
def test_a_second_input_that_passes_the_recurrence_by_has_time_too(part, culprit, result, step, names):
    after = part.replace("{of}", "z").replace("{to}", "seen") + f"\n y = {result}"
    data = model(after=after, inputs=f"float[{names[0]}, 1, 3] x, float[{names[1]}, 1, 3] z")
    with pytest.raises(Error, match=culprit):
        chunks(data, [0, step], x=X, z=X)


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    ("part", "culprit"),
    [
        (over_channels("Conv<pads = [1, 1]>($c, wide)"), "Conv"),
        (
            "$p = Constant<value_ints = [0, 0, 2, 0, 0, 0]>() \n"
            + over_channels("Pad($c, $p) \n $e = Conv($d, wide)").replace("1]>($d)", "1]>($e)"),
            "Pad",
        ),
        ("$mean = ReduceMean({of}, zero) \n {to} = Sub({of}, $mean)", "ReduceMean"),
        ("$head = Slice({of}, zero, one, zero) \n {to} = Sub({of}, $head)", "Slice|Sub"),
        ("$low = Neg(end) \n {to} = Slice({of}, back, $low, zero, back)", "Slice"),
        (
            """$l = Slice({of}, back, end, zero) \n $rest = Slice({of}, zero, back, zero)
            {to} = Concat<axis = 0>($l, $rest)""",
            "Slice",
        ),
    ],
)
def test_a_fixed_length_excuses_no_window_over_time(part, culprit, place, length):
    with pytest.raises(Error, match=culprit):
        chunks(model(**{place: part}, inputs=f"float[{length}, 1, 3] x"), [0, length], x=X)


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize("place", ["before", "after"])
def test_nor_an_operator_that_hides_its_shapes(place, length):
    part = "$q = SequenceConstruct({of}) \n $x = SequenceAt($q, first) \n {to} = CumSum($x, first)"
    with pytest.raises(Error, match="SequenceConstruct"):
        chunks(model(**{place: part}, inputs=f"float[{length}, 1, 3] x"), [0, length], x=X)


def test_an_input_of_one_step_excuses_nothing_of_a_longer_one():
    def two_rates(before, lengths=(4, 1)):
        inputs = "float[{}, 1, 3] x, float[{}, 1, 3] v".format(*lengths)
        layers = f"a = {before} \n y = LSTM<hidden_size = 3>(a, w, r) \n slow = LSTM<hidden_size = 3>(v, w, r)"
        return with_noise(f"g ({inputs}) => (y, slow) {{ {layers} }}", WEIGHTS)

    stream = Stream(caffe2_lite.Predictor(two_rates("Relu(x)")))
    results = [stream.run({"x": X[4 * t : 4 * t + 4], "v": X[t : t + 1]})["y"] for t in range(3)]
    assert_allclose(np.concatenate(results), whole(two_rates("Relu(x)", "TU"), x=X, v=X[:3]), atol=1e-5)
    with pytest.raises(Error, match="Softmax"):
        Stream(caffe2_lite.Predictor(two_rates("Softmax<axis = 0>(x)"))).run({"x": X[:4], "v": X[:1]})


def test_a_blob_of_an_input_that_every_call_shares_can_be_fetched():
    after = "keys = Tanh(z) \n $k = Transpose(keys) \n $s = MatMul(b, $k) \n $p = Softmax($s) \n y = MatMul($p, keys)"
    data, z = model(after=after, inputs="float[T, 1, 3] x, float[S, 3] z"), noise(5, 3)
    stream = Stream(caffe2_lite.Predictor(data))
    results = [stream.run({"x": x, "z": z}, ["y", "keys"]) for x in np.split(X, 3)]
    assert_allclose(np.concatenate([each["y"] for each in results]), whole(data, x=X, z=z), atol=1e-5)
    assert_allclose(results[-1]["keys"], np.tanh(z), atol=1e-5)


@pytest.mark.parametrize("drop", ["Squeeze({of}, zero)", "Gather({of}, first)"])
def test_a_model_of_one_step_may_drop_the_axis(drop):
    after = f"$l = {drop} \n $p = Softmax($l) \n y = Unsqueeze($p, zero)"
    results = chunks(model(after=after, inputs="float[1, 1, 3] x"), range(STEPS + 1), x=X)
    assert_allclose(np.concatenate(results), whole(model(after="y = Softmax(b)"), x=X), atol=1e-5)


def test_a_model_of_one_step_may_be_fed_the_history_of_its_convolution():
    before = "$j = Concat<axis = 0>(past, x) \n" + over_channels("Conv($c, wide)").replace("{of}", "$j")
    stream = Stream(caffe2_lite.Predictor(model(before, inputs="float[1, 1, 3] x, float[2, 1, 3] past")))
    results = [stream.run({"x": X[t : t + 1], "past": X[t - 2 : t]})["y"] for t in range(2, STEPS)]
    assert_allclose(np.concatenate(results), whole(model(over_channels("Conv($c, wide)")), x=X), atol=1e-5)


@pytest.mark.parametrize("length", [1, 4])
def test_a_model_that_is_exported_for_one_length(length):
    flat = f"$s = Constant<value_ints = [{length}, -1]>() \n $f = Reshape({{of}}, $s) \n"
    part = flat + "{to} = Unsqueeze($f, one)"
    ends = range(0, STEPS + 1, length)
    fixed = f"float[{length}, 1, 3] x"
    assert_allclose(np.concatenate(chunks(model(part, part, fixed), ends, x=X)), whole(model(), x=X), atol=1e-5)
    with pytest.raises(Error, match="CumSum"):
        chunks(model(part, "{to} = CumSum({of}, first)", fixed), ends, x=X)


@pytest.mark.parametrize("length", ["4", "T"])
@pytest.mark.parametrize(
    ("part", "culprit"),
    [
        ("$p = CumSum({of}, first) \n {to} = Add($p, four)", "CumSum"),
        ("$p = Softmax<axis = 0>({of}) \n {to} = Add($p, four)", "Softmax"),
        ("{to} = Add({of}, four)", "Add"),
    ],
)
def test_a_length_that_is_built_into_an_operator_hides_nothing(part, culprit, length):
    with pytest.raises(Error, match=culprit):
        chunks(model(part, inputs=f"float[{length}, 1, 3] x"), [0, 4], x=X)


def test_a_chunk_that_is_shorter_than_a_stride_is_refused():
    before = """$c = Transpose<perm = [1, 2, 0]>({of}) \n $d = Conv<strides = [5]>($c, point)
        $t = Transpose<perm = [0, 2, 1]>($d) \n $s = Constant<value_ints = [-1, 1, 3]>() \n {to} = Reshape($t, $s)"""
    with pytest.raises(Error, match="Conv"):
        chunks(model(before, inputs="float[T, B, 3] x"), [0, 1], x=X)


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize(
    ("part", "declared", "shape"),
    [
        ("{to} = Add({of}, z)", "float[B, 3] z", (1, 3)),
        ("{to} = Add({of}, z)", "float[?, ?] z", (1, 3)),
        (
            "$k = Transpose(z) \n $s = MatMul({of}, $k) \n $p = Softmax($s) \n {to} = MatMul($p, z)",
            "float[S, 3] z",
            (4, 3),
        ),
    ],
)
def test_the_free_axis_of_an_input_that_every_call_shares_is_not_time(part, declared, shape, step):
    data, z = model(part, inputs=f"float[T, 1, 3] x, {declared}"), noise(*shape)
    stream = Stream(caffe2_lite.Predictor(data))
    results = [stream.run({"x": x, "z": z})["y"] for x in np.split(X, STEPS // step)]
    assert_allclose(np.concatenate(results), whole(data, x=X, z=z), atol=1e-5)


FIRST_STATE = (
    "g (float[T, 1, 3] x, float[1, 1, 3] s) => (y) {{ h = Neg(s) \n {} \n y = LSTM<hidden_size = 3>(a, w, r, , , h) }}"
)


def test_a_first_state_is_refused_once_the_stream_has_its_own():
    data = with_noise(FIRST_STATE.format("a = Relu(x)"), WEIGHTS)
    stream, state = Stream(caffe2_lite.Predictor(data)), noise(1, 1, 3)
    for _ in range(2):
        first = stream.run({"x": X[:5], "s": state})["y"]
        with pytest.raises(Error, match='"s" only gives a recurrence its first state'):
            stream.run({"x": X[5:], "s": state})
        rest = stream.run({"x": X[5:]})["y"]
        assert_allclose(np.concatenate([first, rest]), whole(data, x=X, s=state), atol=1e-5)
        stream.reset()


def test_an_input_that_gives_the_first_state_and_more_is_fed_every_time():
    data = with_noise(FIRST_STATE.format("a = Add(x, s)"), WEIGHTS)
    stream, state = Stream(caffe2_lite.Predictor(data)), noise(1, 1, 3)
    results = [stream.run({"x": part, "s": state})["y"] for part in np.split(X, 3)]
    assert_allclose(np.concatenate(results), whole(data, x=X, s=state), atol=1e-5)


def recurrence(kind="RNN", units=4, width=3, attributes="", shows_state=False, seed=0) -> Stream:
    rows = {"RNN": 1, "GRU": 3}[kind] * units
    state, feed = (f", float[1, 1, {units}] h", ", , , h") if shows_state else ("", "")
    node = f"y, hn = {kind}<hidden_size = {units} {attributes}>(x, w, r{feed})"
    graph = f"g (float[T, 1, {width}] x{state}) => (y, hn) {{ {node} }}"
    data = with_noise(graph, {"w": (1, rows, width), "r": (1, rows, units)}, seed=seed)
    return Stream(caffe2_lite.Predictor(data), {"hn": "h"} if shows_state else None)


@pytest.mark.parametrize("shows_state", [False, True])
@pytest.mark.parametrize(
    "other", [{"kind": "GRU"}, {"units": 6}, {"width": 5}, {"attributes": ', activations = ["Relu"]'}]
)
def test_the_state_of_another_architecture_is_refused(other, shows_state):
    source = recurrence(shows_state=shows_state)
    source.run({"x": X})
    source.save("state.zip")
    target = recurrence(shows_state=shows_state, **other)
    with pytest.raises(Error, match=r"another architecture|\[batch,6\]|float32\[1,1,6\]"):
        target.restore("state.zip")
    assert target.state == {}

    retrained = recurrence(shows_state=shows_state, seed=1)
    retrained.restore("state.zip")
    assert_allclose(*(next(iter(stream.state.values())) for stream in (retrained, source)))
