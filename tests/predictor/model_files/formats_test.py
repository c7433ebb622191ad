"""What one release wrote, every later one must read. So the samples are never made again."""

import json
import pickle
import re
import shutil

import numpy as np
import pytest

import caffe2_lite
from programs import CASES, ROOT, c2l, fetched, save_model

SAMPLES = ROOT / "tests/data/formats/v1"
DIGITS = ROOT / "examples/digits/model.onnx"


@pytest.mark.parametrize("name", sorted(path.name for path in (SAMPLES / "field_nets").iterdir()))
def test_converted_nets_give_the_outputs_of_their_models(name):
    shutil.copytree(SAMPLES / "field_nets" / name, name)
    for data_set in (CASES / "field" / name).glob("test_data_set_*"):
        shutil.copytree(data_set, f"{name}/{data_set.name}")
    assert "1 of 1 case passed" in c2l("test", name).stdout


def test_no_native_operator_is_gone_or_has_lost_an_operand():
    now = {line.split()[0]: line for line in c2l("ops", "--native").stdout.splitlines()}
    for old in (SAMPLES / "native_operators.txt").read_text().splitlines():
        # Each list may have gained optional operands at its end.
        assert re.fullmatch(re.escape(old).replace(r"\)", r"(, \w+\?)*\)"), now[old.split()[0]])


def test_a_pickle():
    predictor = pickle.loads((SAMPLES / "predictor.pickle").read_bytes())
    # y = relu(x * ramp + bias), where ramp is 0, 1, ..., 255 and bias is an input that defaults to -2.
    assert predictor.run({"x": np.array([[2]])})["y"].tolist() == [[max(2 * i - 2, 0) for i in range(256)]]


def test_the_inner_state_of_an_lstm():
    """The stream has seen the first three rows of the image."""
    predictor = caffe2_lite.Predictor(DIGITS)
    image = np.eye(8, dtype="f4")[None]
    stream = caffe2_lite.Stream(predictor)
    stream.restore(SAMPLES / "lstm_stream.zip")
    rest = stream.run({"/0/Div_output_0": image[:, 3:]})["probabilities"]
    np.testing.assert_allclose(rest, predictor.run({"images": 16 * image})["probabilities"], atol=1e-5)


def test_a_workspace_with_a_sequence_and_a_map():
    lines = c2l("shell", f"--commands=restore '{SAMPLES}/containers.zip'; fetch z --format=json").stdout
    assert json.loads(lines) == json.loads((SAMPLES / "containers.json").read_text())


def test_a_tensor_as_json():
    model = save_model("g (float[2, 2] x) => (float[2, 2] y) { y = Neg(x) }")
    assert fetched(model, f"x={SAMPLES}/tensor.json") == {"y": [[-1, -2], [-3, 0.5]]}


def has_keys_of(old, new):
    if isinstance(old, dict):
        return all(key in new and has_keys_of(value, new[key]) for key, value in old.items())
    return not (old and isinstance(old, list)) or has_keys_of(old[0], new[0])


def test_inspect_keeps_the_keys_of_its_json():
    old = json.loads((SAMPLES / "inspect.json").read_text())
    assert has_keys_of(old, json.loads(c2l("inspect", SAMPLES / "nets.zip", "--json").stdout))


def test_a_pickle_with_the_options_of_version_2():
    predictor = pickle.loads((SAMPLES.with_name("v2") / "predictor.pickle").read_bytes())
    assert predictor.run({"x": np.array([1, 2])})["y"].tolist() == [3, 8]  # y = x * [3, 4]
    assert predictor.metadata == {"unit": "metre"}
    with pytest.raises(caffe2_lite.Error, match="only_inputs"):
        predictor.run({"x": np.array([1, 2]), "w": np.array([0, 0])})


def test_a_stream_that_names_its_architecture():
    """It has seen the first three rows of the image. The description of the model must never change."""
    predictor = caffe2_lite.Predictor(DIGITS)
    image = np.eye(8, dtype="f4")[None]
    stream = caffe2_lite.Stream(predictor)
    stream.restore(SAMPLES.with_name("v2") / "lstm_stream.zip")
    rest = stream.run({"/0/Div_output_0": image[:, 3:]})["probabilities"]
    np.testing.assert_allclose(rest, predictor.run({"images": 16 * image})["probabilities"], atol=1e-5)
