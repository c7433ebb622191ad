import pickle
from pathlib import Path

import numpy as np
import pytest

import caffe2_lite
from nets import net, op
from programs import plugin_path, save_model

AFFINE = 'g (float[N] x) => (float[N] y) <float[1] w = {2}, string[1] s = {"a"}> { m = Mul(x, w) \n y = Neg(m) }'
X = {"x": np.array([1, 2], "f4")}


def again(predictor):
    return pickle.loads(pickle.dumps(predictor))


def test_needs_no_file_and_has_the_new_weights_and_the_head():
    predictor = caffe2_lite.Predictor(save_model(AFFINE))
    predictor.replace_weights({"w": np.array([5], "f4")})
    head = caffe2_lite.Predictor(save_model("h (float[N] y) => (float[N] z) { z = Add(y, y) }", "head.onnx"))
    stored = pickle.dumps(predictor.append(head))
    for path in Path().glob("*.onnx"):
        path.unlink()
    copy = pickle.loads(stored)
    assert {name: y.tolist() for name, y in copy.run(X, ["z", "m"]).items()} == {"z": [-10, -20], "m": [5, 10]}
    assert copy.inputs[0].shape == ("N",)


def test_keeps_the_options():
    limits = {"memory": 10_000, "time": 7.5, "nesting": 3, "function_bytes": 9, "rank": 4, "inflated_bytes": 5}
    options = {"device": "cpu", "threads": 3, "optimize": False, "tf32": True, "limits": limits}
    options |= {"map_weights": True, "newer_opsets": True, "only_inputs": True}
    copy = again(caffe2_lite.Predictor(save_model(AFFINE), plugins=[plugin_path("batch_matmul_v2")], **options))
    assert copy.__getstate__()["options"] == options | {"plugins": [str(plugin_path("batch_matmul_v2"))]}
    with pytest.raises(caffe2_lite.Error, match="memory limit"):
        copy.run({"x": np.zeros(10_000, "f4")})


def test_keeps_weights_that_were_drawn_at_random():
    init = net("", "", op("GaussianFill", "", "w", shape=[2]))
    predictor = caffe2_lite.Predictor.from_nets(init, net("x w", "y", op("Mul", "x w", "y")))
    np.testing.assert_array_equal(again(predictor).run([X["x"]]), predictor.run([X["x"]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format version 3, but this release reads up to 2"),
        ({"init_net": b"\xff"}, "not a NetDef"),
        ({"tensors": {}}, 'tensor "0" is missing'),
        ({"tensors": {"0": b"12"}}, "has 2 bytes but needs 4"),
        ({"options": None}, 'entry "options" is missing or of the wrong type'),
    ],
)
def test_a_damaged_state_is_an_error(change, message):
    state = caffe2_lite.Predictor(save_model(AFFINE)).__getstate__()
    with pytest.raises(caffe2_lite.Error, match=f"cannot unpickle.*{message}"):
        caffe2_lite.Predictor.__new__(caffe2_lite.Predictor).__setstate__(state | change)
