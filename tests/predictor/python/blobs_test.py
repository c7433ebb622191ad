"""Parts of a model, heads and new weights, through the Python package."""

import numpy as np
import pytest

import caffe2_lite
from text_models import assert_same, load, ramp

MODEL = """g (float[2] x) => (float[2] y) <float[2] w = {2, -3}> {
    layer_product = Mul(x, w)
    layer_relu = Relu(layer_product)
    y = Neg(layer_relu)
}"""


def lists(results: dict) -> list:
    return [(name, value.tolist()) for name, value in results.items()]


def test_globs_keep_the_order_of_the_net():
    predictor = load(MODEL)
    assert predictor.blob_names == ["w", "x", "layer_product", "layer_relu", "y"]
    assert list(predictor.run({"x": ramp(2)}, ["y", "*"])) == ["y", "w", "x", "layer_product", "layer_relu"]


@pytest.mark.parametrize("until", [1, -2, np.int64(1), "layer_relu"])
def test_until(until):
    assert lists(load(MODEL).run({"x": ramp(2)}, until=until)) == [("layer_relu", [2, 0])]


@pytest.mark.parametrize("until", [1.0, True, [1]])
def test_until_is_a_number_or_a_name(until):
    with pytest.raises(TypeError, match="until"):
        load(MODEL).run({"x": ramp(2)}, until=until)


def test_a_middle_blob_is_converted_as_an_input_is():
    assert_same(load(MODEL).run({"layer_product": np.array([1.5, -1])})["y"], np.array([-1.5, 0], np.float32))


def test_replaced_weights_are_copied():
    predictor = load(MODEL)
    workspace = predictor.create_workspace()
    new = ramp(2)
    predictor.replace_weights({"w": new})
    new[:] = 0
    assert lists(predictor.run({"x": ramp(2)})) == [("y", [-1, -4])]
    assert workspace.FetchBlob("w").tolist() == [2, -3]
    with pytest.raises(caffe2_lite.Error, match=r"float32\[3\] but the weight is float32\[2\]"):
        predictor.replace_weights({"w": ramp(3)})


def test_append():
    head = load("g (float[2] f) => (float total) { total = ReduceSum<keepdims = 0>(f) }")
    whole = load(MODEL).append(head, {"f": "layer_product"})
    assert lists(whole.run({"x": ramp(2)})) == [("total", -4)]
