"""The flags that say how a model is loaded reach every command."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from programs import c2l, save_model, words_by_line

COMMANDS = [
    ["run", "model.onnx", "--random"],
    ["bench", "model.onnx", "--runs=1"],
    ["compare", "model.onnx"],
    ["compare", "model.onnx", "--against=model.onnx"],
    ["shell", "model.onnx", "--commands=load model.onnx; feed --random; run"],
    ["inspect", "model.onnx", "--rewritten"],
    ["convert", "model.onnx", "out", "--to=zip"],
    ["convert", "model.onnx", "out", "--to=onnx"],
    ["test", "."],
]


@pytest.fixture
def model() -> onnx.ModelProto:
    return onnx.load(save_model("g (float[1] x) => (float[1] y) <float[1] w = {2}> { y = Add(x, w) }"))


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_newer_opset_needs_its_flag(model: onnx.ModelProto, command: list[str]) -> None:
    model.opset_import[0].version = 99
    onnx.save(model, "model.onnx")
    Path("test_data_set_0").mkdir()
    for name, value in ("input", 1), ("output", 3):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([value])), f"test_data_set_0/{name}_0.pb")
    assert "99" in c2l(*command, status=1).stderr
    c2l(*command, "--newer_opsets", "--map_weights")


def test_inspect_shows_the_metadata(model: onnx.ModelProto) -> None:
    props = {"names": "{0: 'cat',\n 1: 'dog'}", "stride": "32"}
    onnx.helper.set_model_props(model, props)
    onnx.save(model, "model.onnx")
    assert ["stride", '"32"'] in words_by_line(c2l("inspect", "model.onnx").stdout)
    assert json.loads(c2l("inspect", "model.onnx", "--json").stdout)["metadata"] == props
