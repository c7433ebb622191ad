"""Caffe2's nets. tests/predictor/checking/cases_test.cc compares their results with those of Caffe2 itself."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import caffe2_lite
from caffe2_lite import Predictor, net_pb2
from nets import fills, native, net, op
from programs import CASES, c2l
from scripts.models.case_files import read_arrays

CAFFE2_CASES = sorted(
    path for name in ("caffe2", "caffe2_arguments") for path in (CASES / name).iterdir() if path.is_dir()
)


def nets_of(case: Path) -> list[net_pb2.NetDef]:
    return [net_pb2.NetDef.FromString((case / f"{name}_net.pb").read_bytes()) for name in ("init", "predict")]


def assert_matches(results: dict, case: Path) -> None:
    for name, expected in read_arrays(case, 0, "output").items():
        if expected.dtype.kind == "f":
            assert_allclose(results[name], expected, rtol=1e-3, atol=1e-5, strict=True, err_msg=name)
        else:
            np.testing.assert_array_equal(results[name], expected, strict=True, err_msg=name)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("case", CAFFE2_CASES, ids=lambda case: case.name)
def test_twice_on_one_predictor(case: Path, optimize: bool, device: str) -> None:
    predictor = Predictor(case, optimize=optimize, device=device)
    inputs = read_arrays(case, 0, "input")
    assert sorted(predictor.input_names) == sorted(inputs)
    for _ in range(2):
        assert_matches(predictor.run(inputs), case)


@pytest.mark.parametrize("are_weights_fed", [False, True])
@pytest.mark.parametrize("case", CAFFE2_CASES, ids=lambda case: case.name)
def test_in_a_workspace(case: Path, are_weights_fed: bool) -> None:
    """Nothing is known of fed weights, so every rule takes its general way."""
    init, predict = nets_of(case)
    workspace = caffe2_lite.Workspace()
    workspace.RunNetOnce(init)
    weights = {name: workspace.FetchBlob(name) for name in workspace.Blobs()} if are_weights_fed else {}
    for name, value in (weights | read_arrays(case, 0, "input")).items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(predict)
    assert_matches({name: workspace.FetchBlob(name) for name in predict.external_output}, case)


@pytest.mark.parametrize("name", ["lenet", "rnn_gru"])
def test_text_and_converted_nets(name: str) -> None:
    case = CASES / "caffe2" / name
    shutil.copytree(case, "text", ignore=shutil.ignore_patterns("*_net.pb"))
    c2l("convert", "text", "model.zip", "--to=zip")
    for model in ("text", "model.zip"):
        assert_matches(Predictor(model).run(read_arrays(case, 0, "input")), case)


def test_a_list_gives_a_list_and_a_parent_supplies_weights() -> None:
    case = CASES / "caffe2" / "alexnet_lrn_group"
    init, predict = nets_of(case)
    parent = caffe2_lite.Workspace()
    parent.RunNetOnce(init)
    predictor = Predictor.from_nets(net_pb2.NetDef(), predict, parent=parent)
    results = predictor.run(list(read_arrays(case, 0, "input").values()))
    assert_matches(dict(zip(predict.external_output, results, strict=True)), case)


def rewritten_types(case: str) -> list[str]:
    report = json.loads(c2l("inspect", CASES / "caffe2" / case, "--rewritten", "--json").stdout)
    return [entry["type"] for entry in report["operators"]]


def test_convolutions_get_the_rewrites_in_either_order() -> None:
    assert not {"SpatialBN", "Relu", "Sum", "Conv"} & set(rewritten_types("resnet_block"))
    assert not {"SpatialBN", "Relu", "Conv"} & set(rewritten_types("nhwc_conv_pool"))


@pytest.mark.parametrize("case", ["rnn_basic", "rnn_gru", "onnx_gru_linear_before_reset", "onnx_lstm_bidirectional"])
def test_the_usual_cells_get_the_native_operator(case: str) -> None:
    types = rewritten_types(case)
    assert "RecurrentNetwork" in types
    assert "Scan" not in types


def test_a_step_net_that_is_nearly_a_usual_cell_keeps_its_meaning() -> None:
    step = net(
        "",
        "",
        op("FC", "h w b", "g", axis=2),
        op("Sum", "g x_t", "g"),
        op("Sum", "g x_t", "g"),
        op("Relu", "g", "next"),
    )
    wiring = {"link_internal": ["x_t", "h", "next"], "link_external": ["x", "hs", "hs"], "link_offset": [0, 0, 1]}
    states = {"recurrent_states": ["hs"], "initial_recurrent_state_ids": [1]}
    aliases = {"alias_src": ["hs"], "alias_dst": ["y"], "alias_offset": [1]}
    layer = op("RecurrentNetwork", "x b w", "y scratch", step_net=step, **wiring, **states, **aliases)
    predictor = Predictor.from_nets(fills(w=np.eye(2), b=np.zeros(2)), net("x w b", "y", layer))
    assert predictor.run({"x": np.ones((3, 1, 2), np.float32)})["y"][:, 0, 0].tolist() == [2, 4, 6]


def test_a_dummy_says_nothing_of_what_is_fed() -> None:
    predict = net("a b", "y", op("Softmax", "b", "y"))
    predictor = Predictor.from_nets(fills(a=np.zeros((1, 1)), b=np.zeros((1, 1))), predict)
    assert_allclose(predictor.run({"b": np.ones((1, 2, 2), np.float32)})["y"], 0.25)


def zeros(name: str, *shape: int) -> net_pb2.OperatorDef:
    return op("ConstantFill", "", name, shape=list(shape))


def test_zeros_of_any_shape_say_nothing_of_what_is_fed() -> None:
    init = fills(w=np.arange(3))
    init.op.append(zeros("z", 1, 3))
    ops = [op("Relu", "x", "r"), op("Softmax", "z", "s"), op("Add", "z w", "a", broadcast=1, axis=1)]
    predictor = Predictor.from_nets(init, net("x z w", "r s a", *ops))
    results = predictor.run({"x": np.ones(1, np.float32), "z": np.zeros((2, 3, 3), np.float32)})
    assert_allclose(results["s"], np.full((2, 3, 3), 1 / 9), rtol=1e-6)
    assert results["a"][0].tolist() == [[0, 0, 0], [1, 1, 1], [2, 2, 2]]


def test_what_stands_in_for_a_weight_must_have_its_rank() -> None:
    nets = fills(w=np.ones((2, 2))), net("x w", "r y", op("Relu", "x", "r"), op("Softmax", "w", "y"))
    predictor = Predictor.from_nets(*nets)
    x = np.ones(1, np.float32)
    assert_allclose(predictor.run({"x": x, "w": np.ones((1, 4), np.float32)})["y"], 0.25)
    with pytest.raises(caffe2_lite.Error, match='"w" is given with rank 3 but must keep the rank 2'):
        predictor.run({"x": x, "w": np.ones((1, 2, 2), np.float32)})
    with pytest.raises(caffe2_lite.Error, match='"w" is given with rank 3 but must keep the rank 2'):
        caffe2_lite.export_onnx(nets, "out.onnx", inputs=["x:float32[1]", "w:float32[1,2,2]"])


@pytest.mark.parametrize(
    ("listed", "filled", "reader", "inputs"),
    [
        ("x z w b", [zeros("z", 1)], "Add", "x z?"),
        ("x z w b", [zeros("z", 1)], "Gather", "x z"),
        ("x z w b", [zeros("z", 2, 3)], "Sum", "x z?"),
        ("x z w b", [zeros("z", 0)], "Sum", "x z"),
        ("x z w b", [op("ConstantFill", "", "z", shape=[1], value=2.0)], "Add", "x"),
        ("x z w b", [zeros("x", 1, 1), zeros("z", 1, 1)], "Add", "x z"),
        ("x w b z", [zeros("x", 1, 1), zeros("z", 1, 1)], "Mul", "x z?"),
        ("w b x z", [zeros("x", 1, 3), zeros("z", 1, 3)], "Add", "x z?"),
    ],
)
def test_inputs_are_told_from_weights(listed: str, filled: list, reader: str, inputs: str) -> None:
    """A question mark stands for a default."""
    init = fills(w=np.ones((3, 3)), b=np.zeros(3))
    init.op.extend(filled)
    predictor = Predictor.from_nets(init, net(listed, "y", op("FC", "x w b", "h"), op(reader, "h z", "y")))
    assert [info.name + "?" * info.has_default for info in predictor.inputs] == inputs.split()


@pytest.mark.parametrize(
    ("first", "outputs", "message"),
    [
        (op("Scale", "w", "w", scale=2.0), "y", 'outer blob "w", which the next step reads'),
        (op("Relu", "x_t", "w"), "y w", 'outer blob "w", which the net after it reads'),
    ],
)
def test_a_step_may_not_change_an_outer_blob(first: net_pb2.OperatorDef, outputs: str, message: str) -> None:
    step = net("x_t h w", "", first, op("Add", "h w", "next"))
    wiring = {"link_internal": ["x_t", "h", "next"], "link_external": ["x", "hs", "hs"], "link_offset": [0, 0, 1]}
    states = {"recurrent_states": ["hs"], "initial_recurrent_state_ids": [1]}
    aliases = {"alias_src": ["hs"], "alias_dst": ["y"], "alias_offset": [1]}
    layer = op("RecurrentNetwork", "x first w", "y scratch", step_net=step, **wiring, **states, **aliases)
    with pytest.raises(caffe2_lite.Error, match=message):
        Predictor.from_nets(fills(w=np.ones(2)), net("x first w", outputs, layer))


def test_native_and_caffe2s_operators_mix() -> None:
    predictor = Predictor.from_nets(
        net("", ""), net("x", "", op("Softmax", "x", "a"), native("Softmax", "a", "b", axis=1))
    )
    results = predictor.run({"x": np.zeros((1, 2, 2), np.float32)}, ["a", "b"])
    assert (results["a"].max(), results["b"].max(), predictor.output_names) == (0.25, 0.5, ["b"])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (op("Gemm", "x x x", "y"), "Gemm.*not supported"),
        (op("Unsqueeze", "x", "y", axes=[0]), "Unsqueeze.*not supported"),
        (op("Transpose", "x", "y", perm=[1, 0]), 'argument "perm" is not supported'),
        (op("Conv", "x x", "y", kernel_shape=[1, 1]), "kernel"),
        (op("Conv", "x x", "y", kernel=1, auto_pad="SAME_UPPER"), "auto_pad"),
        (op("Conv", "x x", "y", kernel_h=1), '"kernel_w" is required'),
        (op("Conv", "x x", "y", kernel=1, pad=1, legacy_pad=2), "takes no pads"),
        (op("Conv", "x x", "y", kernel=1, order="CHWN"), "CHWN"),
        (op("MaxPool", "x", "y", kernel=1, legacy_pad=4), "legacy_pad is 4"),
        (op("MaxPool", "x", "y", kernel=1, ceil_mode=1), "ceil_mode"),
        (op("MaxPool", "x", "y indices", kernel=1), "no output 1"),
        (op("MaxPool", "x", "y", kernel=-(2**63), legacy_pad=2), "kernel is .* must not be negative"),
        (op("MaxPool", "x", "y", kernel=2, stride=-(2**63), legacy_pad=3), "stride is .* must not be negative"),
        (op("MaxPool", "x", "y", kernel=2, dilation=-1), "dilation is .* must not be negative"),
        (op("Clip", "x x x", "y"), "no input 1"),
        (op("Dropout", "x", "y mask", ratio=0.5), "is_test=1"),
        (op("SpatialBN", "x x x x x", "y", is_test=0), "is_test=1"),
        (op("Cast", "x", "y", to=11), "no element type 11"),
        (op("Add", "x x", "y", axis=1), "needs broadcast=1"),
        (op("Squeeze", "x", "y"), '"dims" is required'),
        (op("FC", "x x", "y"), "input 2 is required"),
        (op("InstanceNorm", "", "y", order="NHWC"), "input 0 is required"),
        (op("GivenTensorFill", "", "y", shape=[3], values=[1.0]), r"1 values but the shape is \[3\]"),
        (op("GivenTensorIntFill", "", "y", shape=[1], values=[2**40]), "int32 cannot hold"),
        (op("RecurrentNetwork", "x", "y", step_net=net("", "", op("Mystery", "a", "b"))), "Mystery"),
        (op("RecurrentNetwork", "x", "y", step_net=net("", ""), link_internal=["a"]), "equally long"),
        (
            op(
                "RecurrentNetwork",
                "x",
                "y",
                step_net=net("", ""),
                recurrent_states=["s"],
                initial_recurrent_state_ids=[-1],
            ),
            "required",
        ),
    ],
    ids=lambda value: getattr(value, "type", ""),
)
def test_what_is_not_known_is_named(bad: net_pb2.OperatorDef, message: str) -> None:
    with pytest.raises(caffe2_lite.Error, match=message) as error:
        Predictor.from_nets(net("", ""), net("x", "y", bad))
    assert f"Caffe2's {bad.type} (operator 0" in str(error.value)


def test_all_problems_are_listed_and_inspect_still_reads_the_nets() -> None:
    Path("init_net.pb").write_bytes(b"")
    Path("predict_net.pb").write_bytes(net("x", "z", op("First", "x", "y"), op("Second", "y", "z")).SerializeToString())
    assert "2 problems" in c2l("run", ".", status=1).stderr
    assert len(json.loads(c2l("inspect", ".", "--json").stdout)["unsupported"]) == 2


def test_every_operator_is_in_a_case_or_is_another_name_for_one() -> None:
    def types(proto: net_pb2.NetDef) -> set[str]:
        return {kind for entry in proto.op for kind in {entry.type}.union(*(types(arg.n) for arg in entry.arg))}

    covered = set().union(*(types(proto) for case in CAFFE2_CASES for proto in nets_of(case)))
    rest = set(c2l("ops", "--caffe2").stdout.split()) - covered
    aliases = {kind for kind in rest if kind.endswith(("1D", "2D", "3D")) or kind.startswith(("Depth", "Copy"))}
    assert rest - aliases == {"Alias", "EnsureCPUOutput", "GaussianFill", "UniformFill"}


def test_random_fills() -> None:
    normal, uniform = (
        op("GaussianFill", "", "a", shape=[9999], mean=5.0, std=2.0),
        op("UniformFill", "a", "b", min=3.0, max=4.0),
    )
    a, b = Predictor.from_nets(net("", ""), net("", "a b", normal, uniform)).run([])
    assert_allclose([a.mean(), a.std(), b.min(), b.max()], [5, 2, 3, 4], atol=0.2)
