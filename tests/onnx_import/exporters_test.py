"""What exporters write though the specification does not allow it, and the feeds that stand in for weights."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import caffe2_lite
from caffe2_lite import backend
from programs import c2l
from single_node import Node, floats, ints, noise, run_in_onnxruntime
from text_models import COUNTING, load, parse, ramp

IMAGE = noise(2, 3, 6, 7)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Crop", {"border": [1, 2, 3, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [3, 5]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.3}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.3}),
        ("ThresholdedRelu", {"alpha": 0.5}),
    ],
)
def test_experimental_operators(op, attributes):
    Node(op, IMAGE, opset=8, **attributes).matches_onnxruntime()


def test_dynamic_slice():
    Node("DynamicSlice", IMAGE, ints([1, -4]), ints([9, -1]), ints([1, 3]), opset=9).gives(IMAGE[:, 1:, :, -4:-1])


def test_experimental_fills():
    Node("ConstantFill", ints([2, 3]), opset=8, input_as_shape=1, extra_shape=[2]).gives(np.zeros([2, 3, 2], "f"))
    Node("ConstantFill", IMAGE, opset=8, value=7.0, dtype=TensorProto.INT64).gives(np.full(IMAGE.shape, 7))
    Node("ConstantFill", opset=8, value=1.5, shape=[2]).gives(floats([1.5, 1.5]))
    Node("GivenTensorFill", opset=8, values=[1.0, 2.0], shape=[2, 1]).gives(floats([[1], [2]]))


def test_a_crop_must_fit():
    Node("Crop", IMAGE, opset=8, border=[1, 2, 0, 0], scale=[5, 5]).fails("out of range")
    Node("Crop", IMAGE, opset=8, border=[4, 0, 4, 0]).fails("Pad")
    Node("Crop", IMAGE, opset=8, border=[1, 2]).fails("border is")


@pytest.mark.parametrize("trips", ["n", '""'])
def test_a_loop_without_cond_heeds_a_break(trips):
    model = parse(f"""g (int64 n, float x) => (float y, float[N] all) {{
        y, all = Loop({trips}, "", x) <body = b (int64 i, bool go, float a) => (bool on, float twice, float seen) {{
            limit = Constant<value = float {{10}}>()
            twice = Add(a, a)
            seen = Identity(a)
            on = Less(twice, limit)
        }}>
    }}""")
    onnx.save(model, "model.onnx")
    caffe2_lite.export_onnx("model.onnx", "exported.onnx")
    feeds = {"n": ints(100), "x": floats(1)}
    for results in (backend.run_model(model, feeds), run_in_onnxruntime(onnx.load("exported.onnx"), feeds)):
        assert [result.tolist() for result in results] == [16, [1, 2, 4, 8]]


def test_a_loop_that_cannot_end_is_refused():
    with pytest.raises(caffe2_lite.Error, match="never ends"):
        load(COUNTING.replace("Loop(n,", 'Loop("",')).run({"n": ints(1)})


SCALARS = {
    "Clip": (IMAGE, floats(-1), floats(1)),
    "CumSum": (IMAGE, ints(1)),
    "DequantizeLinear": (np.arange(6, dtype=np.uint8), floats(2), np.array(1, np.uint8)),
    "DFT": (noise(2, 8, 1), ints(4), ints(1)),
    "Dropout": (IMAGE, floats(0.5), np.array(False)),
    "HannWindow": (ints(5),),
    "MatMulInteger": (np.ones([2, 3], "B"), np.ones([3, 2], "B"), np.array(3, "B"), np.array(2, "B")),
    "OneHot": (ints([0, 2]), ints(3), floats([0, 1])),
    "Pad": (IMAGE, ints([0, 0, 1, 1] * 2), floats(3)),
    "QLinearMatMul": (*(np.ones([2, 2], "B"), floats(2), np.array(0, "B")) * 2, floats(1), np.array(3, "B")),
    "QuantizeLinear": (IMAGE, floats(0.1), np.array(100, np.uint8)),
    "Range": (ints(1), ints(7), ints(2)),
    "STFT": (noise(1, 16, 1), ints(4), None, ints(8)),
    "Trilu": (IMAGE, ints(1)),
}


@pytest.mark.parametrize("op", SCALARS)
def test_a_scalar_may_be_a_list_of_one(op):
    lists = (x.reshape(1) if x is not None and x.ndim == 0 else x for x in SCALARS[op])
    Node(op, *lists).gives(*Node(op, *SCALARS[op]).onnxruntime())


DROPOUT = """g (float[N] x) => (float[N] y, bool[N] mask) <float ratio = {0.5}, bool training = {0}> {
    y, mask = Dropout(x, ratio, training)
}"""
RESIZE = "g (float[8] x) => (float[N] y) <float[1] scales = {2}> { y = Resize(x, scales) }"


def predictors(graph, opset):
    yield load(graph, opset)
    yield load(graph, opset, optimize=False)
    yield caffe2_lite.Predictor.from_nets(*backend.onnx_graph_to_caffe2_net(parse(graph, opset)))


def test_a_feed_turns_dropout_on():
    x, on = {"x": np.ones(1000, "f")}, {"training": np.array(True)}
    for predictor in predictors(DROPOUT, 17):
        assert [set(result.tolist()) for result in predictor.run(x).values()] == [{1}, {True}]
        assert set(predictor.run(x | on)["y"].tolist()) == {0, 2}
        predictor.replace_weights(on)
        assert set(predictor.run(x)["y"].tolist()) == {0, 2}


def test_a_feed_makes_an_old_resize_shrink():
    expected = Node("Resize", ramp(8), floats([0.6]), opset=10).onnxruntime()[0]
    for predictor in predictors(RESIZE, 10):
        assert predictor.run({"x": ramp(8)})["y"].tolist() == ramp(8).repeat(2).tolist()
        assert predictor.run({"x": ramp(8), "scales": floats([0.6])})["y"].tolist() == expected.tolist()


def test_what_a_weight_turns_off_does_not_run():
    def operators(graph, opset):
        onnx.save(parse(graph, opset), "model.onnx")
        shown = c2l("inspect", "model.onnx", "--rewritten").stdout
        return re.findall(r" = (\w+)[(<]", shown.partition("after rewrites")[2].partition("\n\n")[0])

    assert operators(DROPOUT, 17) == ["Shape", "Expand"]
    assert operators(RESIZE, 10) == ["Resize"]
