"""A feed counts, or is refused."""

import pickle

import numpy as np
import pytest
from onnx import helper, numpy_helper

import caffe2_lite
from caffe2_lite import Error
from nets import fills, net, op
from text_models import assert_same, load, parse, ramp

LAYER = """g (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 0, 0, 0, 1, 0}, float[3] b = {1, 2, 3}> {
    h = MatMul(x, w)
    y = Add(h, b)
}"""


@pytest.mark.parametrize("shape", [(4, 1), (1, 2, 3), (3,)])
def test_an_inner_blob_must_have_a_shape_that_the_model_could_give_it(shape):
    with pytest.raises(Error, match=r'"h" is fed .*, but the model makes it float32\[N,3\]'):
        load(LAYER).run({"h": ramp(*shape)})


def test_an_inner_blob_may_have_any_size_that_is_free():
    predictor = load(LAYER)
    for rows in (1, 700):
        assert_same(predictor.run({"h": ramp(rows, 3), "x": ramp(2, 2)})["y"], ramp(rows, 3) + ramp(3))


def test_inner_blobs_must_agree_on_a_size_that_they_share():
    body = "a = Relu(x) \n b = Neg(x) \n c = Neg(z) \n s = Add(a, b) \n y = Add(s, c)"
    predictor = load(f"g (float[2, N] x, float[2, M] z) => (y) {{ {body} }}")
    assert predictor.run({"a": ramp(2, 3), "b": ramp(2, 3), "c": ramp(2, 1)})["y"].shape == (2, 3)
    with pytest.raises(Error, match=r'"b" is fed float32\[2,3\].* "a" is fed with "N" = 1'):
        predictor.run({"a": ramp(2, 1), "b": ramp(2, 3), "c": ramp(2, 1)})


def test_an_inner_blob_must_fit_the_inputs_that_are_still_read():
    predictor = load("g (float[N, 2] x) => (float[N, 2] y) { h = Neg(x) \n y = Add(x, h) }")
    assert_same(predictor.run({"x": ramp(3, 2), "h": ramp(3, 2)})["y"], 2 * ramp(3, 2))
    with pytest.raises(Error, match=r"with these inputs the model makes it float32\[3,2\]"):
        predictor.run({"x": ramp(3, 2), "h": ramp(1, 2)})


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("h = Slice(x, zero, four, one)", (1, 2)),  # It is 4 long for all but the shortest inputs.
        ("a = ReduceMax(x, one) \n h = Squeeze(a)", ()),  # It has another rank for a batch of one.
    ],
)
def test_what_depends_on_the_sizes_is_not_taken_for_fixed(nodes, shape):
    constants = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}"
    predictor = load(f"g (float[N, L] x) => (y) <{constants}> {{ {nodes} \n y = Neg(h) }}")
    assert predictor.run({"h": np.ones(shape, "f4")})["y"].shape == shape


def test_a_weight_of_another_shape_changes_what_the_model_implies():
    assert load(LAYER).run({"h": ramp(1, 5), "w": ramp(2, 5), "b": ramp(5)})["y"].tolist() == [[2, 4, 6, 8, 10]]


def test_a_scalar_may_come_as_a_list_of_one():
    predictor = load("g (float x) => (float y) { y = Neg(x) }")
    assert_same(predictor.run({"x": ramp(1)})["y"], np.array(-1, "f4"))
    with pytest.raises(Error, match=r"is float32\[2\] but the model takes float32\[\]"):
        predictor.run({"x": ramp(2)})


def test_a_caffe2_dummy_does_not_stand_in_for_a_forgotten_input():
    init = fills(data=np.zeros((1, 2)), w=ramp(1, 2), b=ramp(1))
    predictor = caffe2_lite.Predictor.from_nets(init, net("data w b", "y", op("FC", "data w b", "y")))
    assert predictor.run({"data": ramp(1, 2)})["y"].tolist() == [[6]]
    with pytest.raises(Error, match='"data" was not fed'):
        predictor.run({})
    with pytest.raises(Error, match='"data" is no weight'):
        predictor.replace_weights({"data": ramp(1, 2)})


def test_an_inner_blob_of_a_caffe2_net_must_have_its_rank():
    predict = net("data w b", "y", op("FC", "data w b", "h"), op("Softmax", "h", "y"))
    predictor = caffe2_lite.Predictor.from_nets(fills(w=ramp(2, 2), b=ramp(2)), predict)
    assert predictor.run({"h": np.zeros((1, 2), "f4")})["y"].tolist() == [[0.5, 0.5]]
    with pytest.raises(Error, match='"h" is given with rank 3 but must keep the rank 2'):
        predictor.run({"h": ramp(1, 2, 2)})


@pytest.mark.parametrize("name", ["w", "h"])
def test_only_inputs_refuses_weights_and_inner_blobs(name):
    predictor = caffe2_lite.Predictor(parse(LAYER).SerializeToString(), only_inputs=True)
    for each in (predictor, pickle.loads(pickle.dumps(predictor))):
        assert each.run({"x": ramp(2, 2)}, ["h"])["h"].tolist() == [[1, 2, 0], [3, 4, 0]]
        with pytest.raises(Error, match=f'"{name}" is a weight or an intermediate blob'):
            each.run({"x": ramp(2, 2), name: ramp(2, 3)})


@pytest.mark.parametrize("ir_version", [3, 4])
@pytest.mark.parametrize("form", ["pickle", "export", "head"])
def test_only_inputs_takes_an_input_with_a_default_unless_every_weight_had_to_be_one(ir_version, form):
    model = parse("g (float[2] x, float[2] b) => (float[2] y) { y = Add(x, b) }", opset=8)
    model.graph.initializer.append(numpy_helper.from_array(ramp(2), "b"))
    model = helper.make_model(model.graph, ir_version=ir_version, opset_imports=model.opset_import)
    predictor = caffe2_lite.Predictor(model.SerializeToString(), only_inputs=True)
    if form == "pickle":
        predictor = pickle.loads(pickle.dumps(predictor))
    elif form == "export":
        caffe2_lite.export_onnx(predictor, "model.onnx")
        predictor = caffe2_lite.Predictor("model.onnx", only_inputs=True)
    else:
        base = parse("g (float[2] x) => (float[2] h) { h = Relu(x) }").SerializeToString()
        predictor = caffe2_lite.Predictor(base, only_inputs=True).append(predictor, {"x": "h"})
    assert predictor.run({"x": ramp(2)})["y"].tolist() == [2, 4]
    feeds = {"x": ramp(2), "b": -ramp(2)}
    if ir_version == 4:
        assert predictor.run(feeds)["y"].tolist() == [0, 0]
    else:
        with pytest.raises(Error, match='"b" is a weight'):
            predictor.run(feeds)


def test_only_inputs_lets_a_stream_carry_its_state():
    graph = """g (float[T, 1, 1] x) => (y) <float[1, 1, 1] one = {1}> {
        y = RNN<hidden_size = 1, activations = ["Relu"]>(x, one, one)
    }"""
    stream = caffe2_lite.Stream(caffe2_lite.Predictor(parse(graph).SerializeToString(), only_inputs=True))
    assert [stream.run({"x": ramp(1, 1, 1)})["y"].item() for _ in range(3)] == [1, 2, 3]
