"""What opsets 28 and 29 changed, and opsets that are newer than those."""

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

import caffe2_lite
from caffe2_lite import backend
from programs import c2l
from single_node import Node, floats, ints, noise
from text_models import parse

RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
NEWER = {
    "default": '["": 30]> ' + RELU,
    "ml": '["": 21, "ai.onnx.ml": 6]> g (float[2] x) => (float[2] y) { y = ai.onnx.ml.Binarizer(x) }',
    "function": """["": 21, "me": 1]> g (float[2] x) => (float[2] y) { y = me.F(x) }
        <domain: "me", opset_import: ["": 30]> F (a) => (b) { b = Relu(a) }""",
}
X = floats([-1, 1])
FLOAT6S = [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]


def model_with(imports):
    return onnx.parser.parse_model(f"<ir_version: 14, opset_import: {imports}")


def exported(model):
    onnx.save(model, "model.onnx")
    caffe2_lite.export_onnx("model.onnx", "exported.onnx")
    onnx.checker.check_model("exported.onnx", full_check=True)
    return onnx.load("exported.onnx")


@pytest.mark.parametrize("place", NEWER)
def test_a_newer_opset_needs_the_option(place):
    model = model_with(NEWER[place])
    for load in backend.prepare, backend.onnx_graph_to_caffe2_net:
        with pytest.raises(caffe2_lite.Error, match=r"opset \d+ of ai.onnx.*newer_opsets"):
            load(model)
        load(model, newer_opsets=True)
    assert backend.run_model(model, [X], newer_opsets=True)[0].tolist() == [0, 1]


def test_a_domain_that_no_node_uses_may_be_newer():
    assert backend.run_model(model_with('["": 29, "ai.onnx.ml": 6]> ' + RELU), [X])[0].tolist() == [0, 1]


def test_one_node_of_a_newer_opset():
    relu = helper.make_node("Relu", ["x"], ["y"])
    with pytest.raises(caffe2_lite.Error, match="newer_opsets"):
        backend.run_node(relu, [X], opset_version=30)
    assert backend.run_node(relu, [X], opset_version=30, newer_opsets=True)[0].tolist() == [0, 1]
    assert backend.run_node(helper.make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml"), [X])[0].tolist() == [0, 1]


def test_the_command_line_and_a_newer_opset():
    onnx.save(model_with(NEWER["default"]), "model.onnx")
    assert "--newer_opsets" in c2l("run", "model.onnx", "x=[-1,1]", status=1).stderr
    c2l("run", "model.onnx", "x=[-1,1]", "--newer_opsets")
    shown = c2l("inspect", "model.onnx").stdout
    assert "Relu" in shown
    assert "opset 30" in shown


@pytest.mark.parametrize(("opset", "alpha"), [(17, 25 / 46), (28, 25 / 46), (29, 0.54)])
def test_each_opset_keeps_its_hamming_window(opset, alpha):
    window = floats(alpha - (1 - alpha) * np.cos(2 * np.pi * np.arange(8) / 8))
    Node("HammingWindow", ints(8), opset=opset).gives(window, tolerance=1e-7)
    # Log1p makes the export take opset 29.
    model = parse("g (int64 n) => (float[N] y) { y = HammingWindow(n) }", opset)
    model.graph.node.append(helper.make_node("Log1p", ["y"], ["z"]))
    model.graph.output.append(helper.make_tensor_value_info("z", TensorProto.FLOAT, ["N"]))
    np.testing.assert_allclose(backend.run_model(exported(model), [ints(8)])[0], window, atol=1e-7)


@pytest.mark.parametrize("dtype", FLOAT6S)
def test_casts_of_float6(dtype):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    every = np.arange(64, dtype=np.uint8).view(dtype)
    Node("Cast", every, opset=28, to=TensorProto.FLOAT).gives(every.astype(np.float32), tolerance=0)
    x = floats([*np.arange(-40, 40, 1 / 64), np.inf, -np.inf, -0.0])
    assert Node("Cast", x, opset=28, to=kind).run()[0].tobytes() == x.astype(dtype).tobytes()
    other = FLOAT6S[dtype is FLOAT6S[0]]
    assert Node("BitCast", every.view(other), opset=28, to=kind).run()[0].tobytes() == every.tobytes()
    Node("QuantizeLinear", x, floats(2), opset=28, output_dtype=kind).gives((x / 2).astype(dtype), tolerance=0)
    Node("DequantizeLinear", every, floats(3), opset=28).gives(every.astype(np.float32) * 3, tolerance=0)


@pytest.mark.parametrize("dtype", FLOAT6S)
@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 61])
@pytest.mark.parametrize("raw", [False, True])
def test_float6_weights_in_every_kind_of_file(dtype, size, raw):
    codes = (63 - np.arange(size)).astype(np.uint8)
    weight = numpy_helper.from_array(codes.view(dtype), "w")
    if not raw:
        weight = TensorProto(name="w", data_type=weight.data_type, dims=[size], int32_data=codes.tolist())
    model = parse(f"g (float s) => (float[{size}] y) {{ y = DequantizeLinear(w, s) }}", 28)
    model.graph.initializer.append(weight)
    again = exported(model)
    assert numpy_helper.to_array(again.graph.initializer[0]).tobytes() == codes.tobytes()
    from_nets = caffe2_lite.Predictor.from_nets(*backend.onnx_graph_to_caffe2_net(model))
    for predictor in backend.prepare(model).predictor, backend.prepare(again).predictor, from_nets:
        assert predictor.run({"s": floats(1)})["y"].tolist() == codes.view(dtype).astype(float).tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float64])
def test_the_mean_of_a_scatter_does_not_overflow(dtype):
    limits = np.finfo(dtype) if dtype is np.float64 else np.iinfo(dtype)
    data = np.array([limits.max, limits.min, 5], dtype)
    Node("ScatterElements", data, ints([0, 1, 0]), data[[0, 1, 0]], opset=29, reduction="mean").gives(data, tolerance=0)


def test_an_integer_mean_is_rounded_down():
    node = Node(
        "ScatterND", ints([[-1, 1], [7, 7]]), ints([[0], [-2]]), ints([[0, 0], [0, 1]]), opset=29, reduction="mean"
    )
    node.gives(ints([[-1, 0], [7, 7]]))


def test_a_zero_remainder_has_the_sign_of_the_divisor():
    (y,) = Node("Mod", floats([0, -0.0, 4, -4]), floats([-2, 2, -2, 2]), opset=28).results()
    assert np.signbit(y).tolist() == [True, False, True, False]


@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_matmul_with_groups_of_every_size(transposed):
    x, w, bias = noise(300, 33), noise(5, 33, 19), noise(5, 19)
    groups = np.random.default_rng(0).choice(5, [300, 2], p=[0.9, 0, 0.005, 0.045, 0.05])
    expected = np.einsum("mk,mskn->msn", x, w[groups]) + bias[groups]
    stored = np.ascontiguousarray(w.swapaxes(1, 2)) if transposed else w
    Node("GroupedMatMul", x, stored, groups, bias, opset=29, transB=transposed).gives(expected)
    Node("GroupedMatMul", x, stored, groups - 1, opset=29, transB=transposed).fails("group_indices holds -1")


@pytest.mark.parametrize("op", ["GeGLU", "SwiGLU"])
def test_gated_activations(op):
    Node(op, noise(3, 1111), noise(3, 1111, seed=1), opset=29).matches_reference()
    Node(op, noise(3, 4), noise(4), opset=29).fails(r"A has shape \[3,4\] but B has \[4\]")


@pytest.mark.parametrize(("x_type", "scale_type"), [(np.float16, np.float32), (np.float32, np.float16)])
def test_rms_normalization_has_the_type_of_its_scale(x_type, scale_type):
    x, scale = noise(2, 8, dtype=x_type), noise(8, dtype=scale_type)
    expected = x / np.sqrt((x.astype(float) ** 2).mean(1, keepdims=True) + 1e-5) * scale
    Node("RMSNormalization", x, scale).gives(expected.astype(scale_type), tolerance=1e-3)


def test_log_cumsum_exp_keeps_small_terms():
    x = np.array([[0, -50, -60], [-np.inf, -1000, 1000]])
    np.testing.assert_allclose(Node("LogCumSumExp", x, opset=29, axis=1).results()[0], np.logaddexp.accumulate(x, 1))
