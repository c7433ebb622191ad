"""What a model says about itself survives every form that it takes."""

import pickle

import onnx
import pytest

import caffe2_lite
from programs import ROOT, c2l, save_model

PROPS = {"character": 'a\nb\n"ç"', "stride": "32", "": ""}
FIELDS = {
    "doc_string": "Reads",
    "domain": "org.example",
    "model_version": 7,
    "producer_name": "p",
    "producer_version": "1",
}


def save_described(graph, path, props):
    model = onnx.load(save_model(graph, path))
    model.MergeFrom(onnx.ModelProto(**FIELDS))
    model.graph.doc_string = "One line"
    onnx.helper.set_model_props(model, props)
    onnx.helper.set_metadata_props(model.graph, {"signature": "x -> y"})
    for value in (*model.graph.input, *model.graph.output):
        onnx.helper.set_metadata_props(value, {"unit": value.name})
        value.doc_string = "Pixels"
        value.type.denotation = "IMAGE"
        value.type.tensor_type.shape.dim[0].denotation = "DATA_CHANNEL"
    onnx.save(model, path)
    return path


@pytest.fixture
def source():
    return save_described("g (float[2] x) => (float[2] y) { h = Relu(x) y = Neg(h) }", "source.onnx", PROPS)


def assert_model_is_described(path):
    model = onnx.load(path)
    assert {entry.key: entry.value for entry in model.metadata_props} == PROPS
    assert {name: getattr(model, name) for name in FIELDS} == FIELDS
    assert model.graph.doc_string == "One line"


def assert_value_is_described(value):
    assert [(entry.key, entry.value) for entry in value.metadata_props] == [("unit", value.name)]
    assert (value.doc_string, value.type.denotation) == ("Pixels", "IMAGE")
    assert value.type.tensor_type.shape.dim[0].denotation == "DATA_CHANNEL"


def assert_is_described(path):
    assert_model_is_described(path)
    graph = onnx.load(path).graph
    assert graph.name == "g"
    assert [(entry.key, entry.value) for entry in graph.metadata_props] == [("signature", "x -> y")]
    for value in (*graph.input, *graph.output):
        if value.name != "h":
            assert_value_is_described(value)


@pytest.mark.parametrize("forms", [["nets", "zip"], ["text", "nets"], ["zip", "text"], ["onnx"]])
def test_conversions(source, forms):
    for form in forms:
        c2l("convert", source, form, f"--to={form}")
        source = form
        assert caffe2_lite.Predictor(source).metadata == PROPS
    c2l("convert", source, "last.onnx", "--to=onnx")
    assert_is_described("last.onnx")


def test_a_cut(source):
    c2l("convert", source, "cut.onnx", "--to=onnx", "--feed=h")
    assert_is_described("cut.onnx")


def test_a_pickle(source):
    caffe2_lite.export_onnx(pickle.loads(pickle.dumps(caffe2_lite.Predictor(source))), "last.onnx")
    assert_is_described("last.onnx")


def test_a_saved_workspace(source):
    c2l("shell", source, "--commands=save saved.zip")
    c2l("convert", "saved.zip", "last.onnx", "--to=onnx")
    assert_is_described("last.onnx")


def test_a_head_adds_its_keys(source):
    props = {"stride": "32", "character": "xyz", "names": "cat"}
    head = save_described("g (float[2] y) => (float[2] z) { z = Abs(y) }", "head.onnx", props)
    joined = caffe2_lite.Predictor(source).append(caffe2_lite.Predictor(head))
    assert joined.metadata == PROPS | {"head/character": "xyz", "names": "cat"}
    caffe2_lite.export_onnx(joined, "joined.onnx")
    assert_value_is_described(onnx.load("joined.onnx").graph.output[0])


@pytest.mark.parametrize("name", ["nets", "text_nets"])
def test_the_samples_of_format_two(name):
    c2l("convert", ROOT / "tests/data/formats/v2" / name, "last.onnx", "--to=onnx")
    assert_model_is_described("last.onnx")


def test_the_sample_that_describes_its_inputs_and_outputs():
    c2l("convert", ROOT / "tests/data/formats/v2/described_nets", "last.onnx", "--to=onnx")
    assert_is_described("last.onnx")
