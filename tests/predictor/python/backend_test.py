import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

from caffe2_lite import Error, Predictor, backend
from programs import CASES
from text_models import assert_same, parse, ramp

MODEL = "g (float[2] w, float[2] x) => (float[2] y, float[2] z) <float[2] w = {10, 20}> { y = Sub(w, x) z = Neg(x) }"


def test_inputs_bind_by_position_or_by_name() -> None:
    model, x = backend.prepare(parse(MODEL), threads=1), ramp(2)
    for inputs in (x, [x], {"x": x}):
        outputs = model.run(inputs)
        assert outputs[0].tolist() == [9, 18]
        assert outputs["z"] is outputs[1]  # type: ignore[call-overload]
    assert model.run([3 * x, x])[0].tolist() == [2, 4]
    with pytest.raises(Error, match="takes 2 inputs but was given 3"):
        model.run([x, x, x])


def test_zip_archives() -> None:
    case = CASES / "zip" / "mlp_stored"
    x, y = (
        numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{role}_0.pb")) for role in ("input", "output")
    )
    with (case / "model.zip").open("rb") as file:
        for source in (case / "model.zip", file):
            np.testing.assert_allclose(backend.prepare_zip_archive(source).run([x])[0], y, rtol=1e-5)


def test_run_node_skips_what_is_left_out() -> None:
    clip, x, top = make_node("Clip", ["x", "", "top"], ["y"]), ramp(3), np.float32(2)
    for inputs in ([x, top], {"top": top, "x": x}):
        assert backend.run_node(clip, inputs)[0].tolist() == [1, 2, 2]
    with pytest.raises(Error, match="takes 2 inputs but was given 1"):
        backend.run_node(clip, [x])
    with pytest.raises(Error, match="'top'"):
        backend.run_node(clip, {"x": x})
    assert_same(backend.run_node(make_node("Mul", ["x", "x"], ["y"]), [x, x])[0], x * x)


def test_run_node_follows_the_opset() -> None:
    softmax, x = make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), np.float32)
    assert_same(backend.run_node(softmax, x)[0], x + 0.5)
    assert_same(backend.run_node(softmax, x, opset_version=11)[0], x + 0.25)


def test_the_two_nets_are_the_model() -> None:
    init_net, predict_net = backend.onnx_graph_to_caffe2_net(parse(MODEL))
    assert [op.type for op in init_net.op] == ["GivenTensorFill"]
    assert [op.type for op in predict_net.op] == ["Sub", "Negative"]
    assert Predictor.from_nets(init_net, predict_net).run({"x": ramp(2)})["y"].tolist() == [9, 18]


def test_devices() -> None:
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
