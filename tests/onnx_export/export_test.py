"""Exported models, in onnx.checker and in ONNX Runtime without its optimisations. The conformance tests export too."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import caffe2_lite
from caffe2_lite import Predictor, export_onnx
from nets import fills, native, net, op
from programs import CASES, ROOT, c2l, save_model
from scripts.models.case_files import read_arrays

OUT = "out.onnx"
MODELS = sorted(
    data.parent for name in ("caffe2", "caffe2_arguments") for data in (CASES / name).glob("*/test_data_set_0")
)
LAYERS = """g (float[N, 2] x, float[N, 2] z) => (float[N, 2] y) <float[2] w = {2, -3}, float[2] v = {5, 7}> {
    product = Mul(x, w)
    positive = Relu(product)
    scaled = Mul(positive, v)
    y = Add(scaled, z)
}"""


def run_exported(inputs: dict) -> dict:
    onnx.checker.check_model(OUT, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(OUT, options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def assert_same_results(actual: dict, expected: dict) -> None:
    assert list(actual) == list(expected)
    for name, array in expected.items():
        if array.dtype.kind == "f":
            assert_allclose(actual[name], array, rtol=1e-3, atol=1e-5, strict=True, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], array, strict=True, err_msg=name)


def node_types() -> list[str]:
    return [node.op_type for node in onnx.load(OUT).graph.node]


def declared(role: str) -> list[str]:
    return [onnx.helper.printable_value_info(info) for info in getattr(onnx.load(OUT).graph, role)]


def random(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("case", MODELS, ids=lambda case: case.name)
def test_caffe2s_nets_give_its_results(case: Path) -> None:
    c2l("convert", case, OUT, "--to=onnx")
    inputs, expected = (read_arrays(case, 0, role) for role in ("input", "output"))
    assert_same_results(run_exported(inputs), expected)
    assert_same_results(Predictor(OUT).run(inputs), expected)


@pytest.mark.parametrize("case", sorted(CASES.glob("field/*/model.onnx")), ids=lambda path: path.parent.name)
def test_onnx_models_keep_their_results(case: Path) -> None:
    shutil.copytree(case.parent, "case")
    c2l("convert", "case", "case/model.onnx", "--to=onnx")
    onnx.checker.check_model("case/model.onnx", full_check=True)
    c2l("test", "case")


@pytest.mark.parametrize(
    ("case", "layers"),
    [
        ("rnn_basic", ["RNN", "RNN"]),
        ("rnn_gru", ["GRU"]),
        ("onnx_gru_linear_before_reset", ["GRU"]),
        ("onnx_lstm_bidirectional", ["LSTM", "LSTM"]),
        ("rnn_lstm_stacked", ["Scan"]),
    ],
)
def test_cells_collapse_to_layers(case: str, layers: list[str]) -> None:
    export_onnx(CASES / "caffe2" / case, OUT)
    assert [kind for kind in node_types() if kind in ("RNN", "GRU", "LSTM", "Scan")] == layers
    assert "EyeLike" not in node_types()


def test_a_layer_gets_its_own_weights_back() -> None:
    source = ROOT / "examples/digits/model.onnx"
    export_onnx(source, OUT)
    before, after = (next(n for n in onnx.load(path).graph.node if n.op_type == "LSTM") for path in (source, OUT))
    assert after.input[:4] == before.input[:4]
    assert declared("input") == ["%images[FLOAT, batchx8x8]"]


STEPS = {
    "own": ([native("Mul", "x_t h", "p"), native("Add", "p x_t", "q"), native("Sin", "q", "next")], 3, ""),
    "lstm": (
        [
            native("FC", "h w4", "r"),
            native("Scale", "x_t", "s", scale=2),
            native("LSTMUnit", "s r c p3", "next next_c", clip=0.9, g="ScaledTanh", g_alpha=2.0),
        ],
        12,
        "c",
    ),
    "gru": ([native("FC", "h w3", "r"), native("GRUUnit", "r x_t h", "next", f="HardSigmoid")], 9, ""),
    "reset": (
        [native("FC", "h w2", "r"), native("GRUReset", "x_t r h", "k"), native("GRUUnit", "x_t r h k", "next")],
        9,
        "",
    ),
    "no projection": ([native("FC", "h w3", "r"), native("GRUUnit", "x_t r h", "next")], 9, ""),
}


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("lengths", ["-", "lengths"])
@pytest.mark.parametrize("name", STEPS)
def test_a_step_net_built_by_hand(name: str, lengths: str, reverse: int) -> None:
    ops, width, cell = STEPS[name]
    step = net(f"x_t h {cell}", f"next {cell and 'next_c'}", *ops)
    layer = native("RecurrentNetwork", f"x {lengths} first", "y last", step_net=step, hidden_size=3, reverse=reverse)
    init = fills(w4=random(12, 3), w3=random(9, 3), w2=random(6, 3), p3=random(9), first=random(2, 3))
    inputs = {"x": random(4, 2, width)} | ({"lengths": np.array([4, 2])} if lengths != "-" else {})
    predictor = Predictor.from_nets(init, net("", "y last", layer))
    export_onnx(predictor, OUT, inputs=inputs)
    assert_same_results(run_exported(inputs), predictor.run(inputs))
    assert ("GRU" if name == "no projection" else "Scan") in node_types()


def test_a_cut_holds_only_what_lies_between() -> None:
    c2l("convert", save_model(LAYERS), OUT, "--to=onnx", "--feed=product", "--fetch=sca*")
    assert (declared("input"), declared("output")) == (["%product[FLOAT, Nx2]"], ["%scaled[FLOAT, Nx2]"])
    assert [weight.name for weight in onnx.load(OUT).graph.initializer] == ["v"]
    assert run_exported({"product": np.array([[-1, 2]], np.float32)})["scaled"].tolist() == [[0, 14]]


def test_a_weight_becomes_an_input_and_declarations_are_kept() -> None:
    export_onnx(save_model(LAYERS), OUT, inputs=["w", "x:float32[batch, 2]"], outputs=["positive:float32[batch,?]"])
    assert declared("input") == ["%x[FLOAT, batchx2]", "%w[FLOAT, 2]"]
    assert declared("output") == ["%positive[FLOAT, batchx?]"]
    assert run_exported({"x": np.ones((1, 2), np.float32), "w": np.float32([4, 5])})["positive"].tolist() == [[4, 5]]


def test_a_head_and_new_weights_are_exported() -> None:
    head = Predictor(save_model("g (float[N, 2] f) => (float[N, 2] y) { y = Neg(f) }", "head.onnx"))
    whole = Predictor(save_model(LAYERS)).append(head, {"f": "positive"})
    whole.replace_weights({"w": np.array([10, 20])})
    export_onnx(whole, OUT, outputs=["head/y"])
    assert run_exported({"x": np.ones((1, 2), np.float32)})["head/y"].tolist() == [[-10, -20]]


def test_names_written_many_times() -> None:
    ops = [op("Relu", "x", "x"), op("Scale", "x", "t", scale=2.0), op("Copy", "t", "before"), op("Sum", "t x", "t")]
    nets = (net("", ""), net("x", "t before x", *ops))
    export_onnx(nets, OUT, inputs=["x:float32[2]"])
    results = run_exported({"x": np.float32([-1, 1])})
    assert {name: value.tolist() for name, value in results.items()} == {"t": [0, 3], "before": [0, 2], "x_1": [0, 1]}
    export_onnx(nets, OUT, inputs=["x:float32[2]", "t"], outputs=["before", "t"])
    results = run_exported({"x": np.float32([-1, 1]), "t": np.float32([8, 9])})
    assert {name: value.tolist() for name, value in results.items()} == {"before": [0, 2], "t": [8, 9]}


def test_an_input_keeps_its_default() -> None:
    export_onnx(save_model("g (float[N] b) => (float[N] y) <float[1] b = {3}> { y = Neg(b) }"), OUT)
    assert run_exported({})["y"].tolist() == [-3]
    assert run_exported({"b": np.float32([1, 2])})["y"].tolist() == [-1, -2]


def test_caffe2s_inputs_are_implied_read_from_the_zoos_file_or_asked_for() -> None:
    for name in ("lenet", "recommender"):
        shutil.copytree(CASES / "caffe2" / name, name, ignore=shutil.ignore_patterns("test_data*"))
    c2l("convert", "lenet", OUT, "--to=onnx")
    assert (declared("input"), declared("output")) == (["%data[FLOAT, ?x?x?x?]"], ["%softmax[FLOAT, ?x10]"])
    Path("lenet/value_info.json").write_text(json.dumps({"data": [1, [2, 1, 16, 16]]}))
    c2l("convert", "lenet", OUT, "--to=onnx")
    assert (declared("input"), declared("output")) == (["%data[FLOAT, 2x1x16x16]"], ["%softmax[FLOAT, 2x10]"])
    assert 'input "dense" are not known' in c2l("convert", "recommender", OUT, "--to=onnx", status=1).stderr


@pytest.mark.parametrize("shape", [[1], [1, 2]])
def test_zeros_that_may_be_an_input_or_a_weight_become_a_default(shape: list[int]) -> None:
    init = net("", "", op("ConstantFill", "", "z", shape=shape))
    export_onnx((init, net("x z", "y", op("Add", "x z", "z"), op("Relu", "z", "y"))), OUT, inputs=["x:float32[1,2]"])
    x = np.float32([[1, 2]])
    assert run_exported({"x": x})["y"].tolist() == [[1, 2]]
    assert run_exported({"x": x, "z": np.full(shape, 5, np.float32)})["y"].tolist() == [[6, 7]]


def test_a_filled_blob_is_an_input_if_a_file_beside_the_nets_declares_it() -> None:
    Path("init_net.pb").write_bytes(fills(z=np.ones(2)).SerializeToString())
    Path("predict_net.pb").write_bytes(net("x z", "y", op("Add", "x z", "y")).SerializeToString())
    Path("value_info.json").write_text(json.dumps({"x": [1, [2]], "z": [1, [2]]}))
    c2l("convert", ".", OUT, "--to=onnx")
    assert run_exported({"x": np.float32([1, 2]), "z": np.float32([3, 4])})["y"].tolist() == [4, 6]


@pytest.mark.parametrize("outputs", [[], ["y*"]])
def test_blobs_that_hold_nothing_are_left_out(outputs: list[str]) -> None:
    nets = net("", ""), net("x", "y_mask y", op("Dropout", "x", "y y_mask", is_test=1))
    export_onnx(nets, OUT, inputs=["x:float32[2]"], outputs=outputs)
    assert list(run_exported({"x": np.float32([1, 2])})) == ["y"]


def test_restating_an_input_keeps_the_outputs_declarations() -> None:
    export_onnx(save_model(LAYERS), OUT, inputs=["x:float32[N,2]"])
    assert declared("output") == ["%y[FLOAT, Nx2]"]


def test_an_iteration_number_keeps_its_rank() -> None:
    source = save_model("""g (int64 n, bool c) => (int64[?, 1] y) {
        y = Loop(n, c) <body = b (int64[1] i, bool go) => (bool on, int64[1] item) {
            on = Identity(go)
            item = Identity(i)
        }>
    }""")
    export_onnx(source, OUT)
    inputs = {"n": np.array(3), "c": np.array(True)}
    assert run_exported(inputs)["y"].tolist() == Predictor(source).run(inputs)["y"].tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("domain", ["com.example", "ai.onnx.contrib"])
def test_custom_operators_keep_their_domain_version_and_attributes(domain: str) -> None:
    model = onnx.load(save_model(LAYERS))
    custom = model.graph.node[1]
    custom.op_type, custom.domain = "Mystery", domain
    custom.attribute.extend(onnx.helper.make_attribute(*pair) for pair in [("alpha", 3), ("tag", b"\xff\0")])
    model.opset_import.add(domain=domain, version=7)
    onnx.save(model, "model.onnx")
    c2l("convert", "model.onnx", OUT, "--to=onnx")
    onnx.checker.check_model(OUT)
    assert custom in onnx.load(OUT).graph.node
    assert {entry.domain: entry.version for entry in onnx.load(OUT).opset_import} == {"": 21, domain: 7}


@pytest.mark.parametrize("operator", [native("Shrink", "x", "y", lambd=1), native("LeakyRelu", "x", "y", alpha=2)])
def test_a_whole_number_for_a_float_is_written_as_a_float(operator) -> None:
    predictor = Predictor.from_nets(fills(), net("x", "y", operator))
    export_onnx(predictor, OUT, inputs=["x:float32[3]"])
    x = np.array([-3, 0.5, 2], np.float32)
    assert run_exported({"x": x})["y"].tolist() == {"Shrink": [-3, 0, 2], "LeakyRelu": [-6, 0.5, 2]}[operator.type]


@pytest.mark.parametrize(
    ("ops", "options", "message"),
    [
        ([native("Probit", "x", "y")], {"outputs": ["y:float32[2]"]}, 'Probit, which writes "y": ONNX has no such'),
        ([op("Mystery", "x", "y")], {}, "Mystery"),
        ([op("Mystery", "x", "y", "com.example")], {}, 'output "y" are not known'),
        ([op("Relu", "x", "y")], {"outputs": ["z"]}, 'no blob "z" to export'),
        (
            [op("Relu", "x", "y"), op("Relu", "x", "t")],
            {"inputs": ["x:float32[2]", "t"]},
            'no output needs the input "t"',
        ),
        ([op("Relu", "x", "y")], {"outputs": ["y:int32[2]"]}, r'"y" is declared as int32\[2\] but is float32\[2\]'),
        ([op("Relu", "x", "y")], {"outputs": ["y:float32[7]"]}, r'"y" is declared as float32\[7\] but is'),
        ([op("Relu", "x", "y")], {"outputs": ["y:float32[2,1]"]}, r'"y" is declared as float32\[2,1\] but is'),
        ([op("Relu", "x", "y")], {"inputs": ["x:real[2]"]}, 'no element type "real"'),
        ([op("Relu", "x", "y")], {"inputs": ["x:float32[2,,3]"]}, "must be a number, a name or"),
    ],
)
def test_a_refusal_names_the_culprit_and_writes_nothing(ops: list, options: dict, message: str) -> None:
    with pytest.raises(caffe2_lite.Error, match=message):
        export_onnx((net("", ""), net("x", "y", *ops)), OUT, **{"inputs": ["x:float32[2]"], **options})
    assert list(Path().iterdir()) == []
