import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest

from caffe2_lite import Error, Predictor
from programs import BUILD
from text_models import assert_same, load, parse, ramp

MODEL = """g (float[batch,2] x, float[2] w) => (float[batch,?] z, float[batch,2] a) <float[2] w = {10, 20}> {
  hidden = Add(x, w)
  z = Neg(hidden)
  a = Abs(z)
}"""


def test_loads_a_path_or_bytes() -> None:
    content = parse(MODEL).SerializeToString()
    Path("model.onnx").write_bytes(content)
    for model in ("model.onnx", Path("model.onnx"), ".", content, bytearray(content), memoryview(content)):
        assert Predictor(model, device="cpu", threads=1).run({"x": ramp(1, 2)})["a"].tolist() == [[11, 22]]


def test_outputs_come_in_the_order_asked_for() -> None:
    predictor = load(MODEL)
    assert list(predictor.run({"x": ramp(1, 2)})) == ["z", "a"]
    outputs = predictor.run(MappingProxyType({"x": ramp(1, 2)}), fetch=("w", "hidden"))
    assert [(name, value.tolist()) for name, value in outputs.items()] == [("w", [10, 20]), ("hidden", [[11, 22]])]


def test_any_blob_can_be_fed_for_one_call() -> None:
    predictor = load(MODEL)
    assert predictor.run({"x": ramp(1, 2), "w": ramp(2)})["a"].tolist() == [[2, 4]]
    assert predictor.run({"hidden": ramp(1, 2)})["z"].tolist() == [[-1, -2]]
    assert predictor.run({"x": ramp(1, 2)})["a"].tolist() == [[11, 22]]


def test_declarations() -> None:
    predictor = load(MODEL)
    assert (predictor.input_names, predictor.output_names) == (["x", "w"], ["z", "a"])
    x, w = predictor.inputs
    assert (x.name, x.kind, x.dtype, x.shape, x.has_default) == ("x", "tensor", np.dtype("f4"), ("batch", 2), False)
    assert w.has_default
    assert predictor.outputs[0].shape == ("batch", None)
    assert repr(x) == '<"x" float32[batch,2]>'
    (maps,) = load("g (optional(seq(map(int64, float))) x) => (bool y) { y = OptionalHasElement(x) }").inputs
    assert (maps.kind, maps.key_dtype, maps.dtype, maps.is_optional) == (
        "sequence",
        np.dtype("i8"),
        np.dtype("f4"),
        True,
    )


def test_errors_name_the_culprit() -> None:
    with pytest.raises(Error, match=r"absent\.onnx"):
        Predictor("absent.onnx")
    with pytest.raises(Error, match="buffer"):
        Predictor(b"\xff\xff")
    with pytest.raises(Error, match="tpu"):
        Predictor(parse(MODEL).SerializeToString(), device="tpu")
    with pytest.raises(Error, match='no blob "image" to feed'):
        load(MODEL).run({"image": ramp(1, 2)})
    with pytest.raises(Error, match='"x" was not fed'):
        load(MODEL).run({})


def test_a_message_may_quote_bytes_that_are_not_utf8() -> None:
    with pytest.raises(Error, match=r"N\\xffg"):
        Predictor(parse(MODEL).SerializeToString().replace(b"Neg", b"N\xffg"))


def test_arguments_of_the_wrong_python_type() -> None:
    with pytest.raises(TypeError, match="path or bytes"):
        Predictor(3)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="dict"):
        load(MODEL).run(ramp(1, 2))  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="str"):
        load(MODEL).run({0: ramp(1, 2)})  # type: ignore[dict-item]
    with pytest.raises(TypeError, match="list of names"):
        load(MODEL).run({"x": ramp(1, 2)}, fetch="z")


def test_threads_share_a_predictor() -> None:
    predictor = load(MODEL)

    def check(batch: int) -> None:
        x = ramp(batch % 40, 2)
        assert_same(predictor.run({"x": x})["a"], x + np.array([10, 20], np.float32))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(1000)))


def test_the_package_needs_only_numpy_until_asked_for_more() -> None:
    code = """if True:
        import sys, numpy, caffe2_lite
        caffe2_lite.Workspace().FeedBlob("x", numpy.ones(1, bool))
        assert not {"onnx", "ml_dtypes", "google.protobuf"} & set(sys.modules)
        import caffe2_lite.backend"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": str(BUILD / "python")})


def test_a_call_appends_its_operators_times() -> None:
    times = []
    predictor = load(MODEL, optimize=False)
    assert predictor.run({"x": ramp(1, 2)}, profile=times)["a"].tolist() == [[11, 22]]
    predictor.run({"x": ramp(1, 2)}, ["hidden"], profile=times)
    assert [time.type for time in times] == ["Add", "Negative", "Abs", "Add"]


def test_model_info() -> None:
    model = parse(MODEL)
    model.producer_name, model.producer_version, model.domain, model.model_version = "maker", "2.1", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    assert Predictor(model.SerializeToString()).model_info == {
        "producer_name": "maker",
        "producer_version": "2.1",
        "domain": "org.example",
        "model_version": 7,
        "ir_version": 10,
        "doc_string": "of the model",
        "graph_name": "g",
        "graph_doc_string": "of the graph",
        "dimension_denotations": {"x": ["DATA_BATCH", ""]},
        "operator_types": {"Add", "Negative", "Abs"},
        "random_operators": [],
    }
