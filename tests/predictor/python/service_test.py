"""What a service needs: whose fault an error is, a blob's shape, a profile, a warm-up, and saving."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import caffe2_lite
from caffe2_lite import Predictor
from text_models import COUNTING, load, parse, ramp

SUM = """g (float[batch, 2] a, float[batch, 2] b) => (float[batch, 2] y) <float[2] w = {10, 20}> {
    sum = Add(a, b)
    y = Mul(sum, w)
}"""
LOOK_UP = "g (int64[N] i) => (float[N] y) <float[2] table = {1, 2}> { y = Gather(table, i) }"
FILL = "g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }"


def code_of(action):
    with pytest.raises(caffe2_lite.Error) as caught:
        action()
    return caught.value.code


def is_set():
    event = threading.Event()
    event.set()
    return event


@pytest.mark.parametrize(
    ("code", "action"),
    [
        ("invalid_input", lambda: load(SUM).run({"a": ramp(1, 2)})),
        ("invalid_input", lambda: load(SUM).run({"a": ramp(1, 2), "b": ramp(1, 3)})),
        ("invalid_input", lambda: load(SUM).run({"a": ramp(1, 2), "b": ramp(1, 2)}, ["nothing"])),
        ("invalid_input", lambda: load(LOOK_UP).run({"i": np.array([2])})),
        ("invalid_input", lambda: Predictor(parse(SUM).SerializeToString(), threads=-1)),
        ("invalid_input", lambda: Predictor(parse(SUM).SerializeToString(), "tpu")),
        ("invalid_model", lambda: Predictor(b"no model")),
        ("invalid_model", lambda: Predictor("missing.onnx")),
        ("invalid_model", lambda: load("g (float[2] a, float[3] b) => (float[2] y) { y = Add(a, b) }")),
        ("invalid_model", lambda: load("g (float[2] a) => (float[2] y) { y = Add(a) }")),
        ("invalid_model", lambda: load("g (float[2] a) => (float[2] y) { b = Add(a) y = Frobnicate(b) }")),
        ("unsupported", lambda: load("g (float[2] a) => (float[2] y) { b = Frobnicate(a) y = Frobnicate(b) }")),
        ("unsupported", lambda: load("g (float[2] a) => (float[2] y) { y = Relu<shiny = 1>(a) }")),
        ("unsupported", lambda: load(SUM, opset=999)),
        ("unsupported", lambda: load("g (string[N] a) => (string[N] y) { y = Sqrt(a) }").run({"a": np.array(["x"])})),
        ("unsupported", lambda: Predictor(parse(SUM).SerializeToString(), "cuda:99")),
        (
            "resource",
            lambda: Predictor(parse(FILL).SerializeToString(), limits={"memory": 1e6}).run({"n": np.array([10**6])}),
        ),
        ("resource", lambda: load(FILL).run({"n": np.array([10**15])})),
        ("deadline", lambda: load(COUNTING).run({"n": 10**12}, timeout=0.01)),
        ("deadline", lambda: Predictor(parse(COUNTING).SerializeToString(), limits={"time": 1}).run({"n": 10**12})),
        ("cancelled", lambda: load(COUNTING).run({"n": 10**12}, cancel=is_set())),
    ],
)
def test_an_error_says_whose_fault_it_is(code, action):
    assert code_of(action) == code


def test_a_call_that_is_cancelled_on_the_way_says_so():
    event = threading.Event()
    threading.Timer(0.05, event.set).start()
    assert code_of(lambda: load(COUNTING).run({"n": 10**12}, cancel=event)) == "cancelled"


def test_an_error_keeps_its_code_through_a_subnet_and_a_pickle():
    predictor = load("""g (int64[1] n, bool c) => (float[N] y) {
        y = If(c) <then_branch = a () => (float p) { p = ConstantOfShape(n) },
                   else_branch = b () => (float q) { q = ConstantOfShape(n) }>
    }""")
    with pytest.raises(caffe2_lite.Error) as caught:
        predictor.run({"n": np.array([10**15]), "c": True})
    assert pickle.loads(pickle.dumps(caught.value)).code == "resource"


def test_inputs_that_disagree_on_a_dimension_are_both_named():
    with pytest.raises(caffe2_lite.Error, match='"a" and "b" disagree on the dimension "batch": 2 and 3'):
        load(SUM).run({"a": ramp(2, 2), "b": ramp(3, 2)})
    assert load(SUM).run({"a": ramp(2, 2), "b": ramp(1, 2)})["y"].tolist() == [[20, 80], [40, 120]]


def test_any_blob_has_a_type_and_a_shape():
    predictor = load(SUM)
    infos = [predictor.blob_info(name) for name in ("a", "w", "sum")]
    assert [(info.dtype, info.shape) for info in infos] == [("f4", ("batch", 2)), ("f4", (2,)), ("f4", ("batch", 2))]
    with pytest.raises(caffe2_lite.Error, match='no blob "summ"'):
        predictor.blob_info("summ")


def test_a_profile_has_the_operators_that_ran():
    inputs = {"a": ramp(1, 2), "b": ramp(1, 2)}
    assert [(entry.type, entry.name) for entry in load(SUM).profile(inputs)] == [("ElementwiseChain", "y")]
    profile = load(SUM).profile(inputs, ["sum", "y"])
    assert [(entry.type, entry.name) for entry in profile] == [("Add", "sum"), ("Mul", "y")]
    assert all(entry.seconds >= 0 for entry in profile)
    assert [entry.type for entry in load(SUM).profile(inputs, ["sum"])] == ["Add"]


def test_a_warm_up_runs_with_the_given_sizes():
    predictor = load("g (float[N] x) => (float[2, 2] y) <int64[2] shape = {2, 2}> { y = Reshape(x, shape) }")
    predictor.warm_up({"N": 4})
    with pytest.raises(caffe2_lite.Error, match=r"cannot reshape \[1\]"):
        predictor.warm_up()
    with pytest.raises(caffe2_lite.Error, match='no input has a dimension named "M"'):
        predictor.warm_up({"M": 4})


def test_a_saved_predictor_has_its_new_weights_and_its_metadata():
    model = parse(SUM)
    model.metadata_props.add(key="labels", value="cat,dog")
    predictor = Predictor(model.SerializeToString())
    predictor.replace_weights({"w": np.array([2, 3], "f4")})
    predictor.save(Path("saved/model.zip"))
    again = Predictor("saved/model.zip")
    assert again.run({"a": ramp(1, 2), "b": ramp(1, 2)})["y"].tolist() == [[4, 12]]
    assert again.metadata == {"labels": "cat,dog"}
    assert [info.shape for info in again.inputs] == [("batch", 2), ("batch", 2)]
