"""config.pbtxt: each setting is honoured or named."""

import os
from pathlib import Path

import numpy as np
import pytest

from serving import add_model, adder

TYPICAL = """# Kept for Triton, déjà vu.
name: "m"
platform: "onnxruntime_onnx"
max_batch_size: 4
input [ { name: "x", data_type: TYPE_FP32, dims: [ 3 ], format: FORMAT_NONE, allow_ragged_batch: false } ]
output [ { name: "y" data_type: TYPE_FP32 dims: [ -1 ] } ]
instance_group [ { count: 1 kind: KIND_CPU } ]
dynamic_batching { preferred_batch_size: [ 2, 4 ] max_queue_delay_microseconds: 900000000 preserve_ordering: false }
optimization { execution_accelerators { cpu_execution_accelerator: [ { name: "openvino" } ] } }
response_cache { enable: true }
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
parameters { key: "execution_mode" value: { string_value: "1" } }
parameters { key: "precision" value: { string_value: "fast" } }
"""

REFUSED = {
    "ensemble_scheduling { step [] }": 'no field named "ensemble_scheduling"',
    "max_batch_sise: 4": 'no field named "max_batch_sise"',
    "\n\ninput [ {": "line 3",
    'name: "other"': 'name is "other"',
    'backend: "python"': 'backend: "python" is not supported',
    'platform: "tensorrt_plan"': 'platform: "tensorrt_plan" is not supported',
    "model_transaction_policy { decoupled: true }": "decoupled is not supported",
    'input { name: "x" allow_ragged_batch: true }': "allow_ragged_batch is not supported",
    'input { name: "z" }': 'has the input "z"',
    'output { name: "z" }': 'has the output "z"',
    'input { name: "x" data_type: TYPE_INT32 }': '"x" int32[-1,-1] but the model has float32[N,W]',
    'input { name: "x" dims: [ 3 ] }': '"x" float32[3] but the model has',
    'input { name: "x" optional: true }': "optional but the model needs it",
    'input { name: "x" dims: [ 6 ] reshape { shape: [ 2, 2 ] } }': "cannot reshape [6] to [2,2]",
    'default_model_filename: "../../other/1/model.onnx"': "must be a file's name",
    'output { name: "y" label_filename: "missing.txt" }': "missing.txt",
    "version_policy { specific { versions: 4 } }": "lists version 4",
    'parameters { key: "precision" value { string_value: "half" } }': '"half"',
    'sequence_batching { state { input_name: "h" output_name: "y" } }': 'sequence_batching.state: there is no blob "h"',
    "instance_group { kind: KIND_GPU }": 'the device "cuda" is not available',
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_typical_file(serve, encoding, newline):
    add_model("m", adder(1))
    Path("models/m/config.pbtxt").write_text(TYPICAL, encoding, newline=newline)
    server = serve()

    assert server.infer("m", {"x": np.zeros((1, 3), np.float32)})["y"].tolist() == [[1, 1, 1]]
    assert (
        server.refusal("m", {"x": np.zeros((5, 3), np.float32)})
        == '400 the input "x" has 5 rows but max_batch_size is 4'
    )
    assert server.refusal("m", {"x": np.zeros((1, 2), np.float32)}).endswith("but the model takes [-1,3]")
    config = server.get("/v2/models/m/config")
    assert (config["max_batch_size"], config["input"][0]["dims"], config["instance_group"][0]["count"]) == (4, [3], 1)
    assert config["parameters"]["precision"]["string_value"] == "fast"
    assert config["ignored_settings"] == [
        "parameters.execution_mode",
        "dynamic_batching.max_queue_delay_microseconds",
        "dynamic_batching.preferred_batch_size",
        "optimization.execution_accelerators.cpu_execution_accelerator",
        "response_cache.enable",
    ]
    assert f"have no effect: {', '.join(config['ignored_settings'])}\n" in server.log


def test_what_cannot_be_honoured_stops_that_model_and_is_named(serve):
    add_model("good", adder(1))
    for number, config in enumerate(REFUSED):
        add_model(f"m{number}", adder(1), config=config)
    server = serve(env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})

    for number, message in enumerate(REFUSED.values()):
        [(state, reason)] = server.index(f"m{number}").values()
        assert state == "UNAVAILABLE"
        assert message in reason
        assert '"/' not in reason
    assert server.ask("/v2/health/ready")[0] == 200


def test_reshape_and_the_choice_of_outputs(serve):
    graph = """g (float[N, 2, W] x, float[N] scale, float[1] shift) => (float[N] y, float[N, 2, W] secret)
        <float[1] shift = {100}, int64[2] axes = {1, 2}> {
        secret = Neg(x)
        sum = ReduceSum<keepdims = 0>(x, axes)
        scaled = Mul(sum, scale)
        y = Add(scaled, shift)
    }"""
    config = """max_batch_size: 8
        input [ { name: "x" dims: [ -1, 1, 2 ] reshape { shape: [ 2, -1 ] } },
                { name: "scale" dims: 1 reshape { shape: [] } } ]
        output [ { name: "y" dims: 1 reshape {} }, { name: "sum" } ]"""
    add_model("m", graph, config=config)
    server = serve()
    inputs = {"x": np.ones((2, 3, 1, 2), np.float32), "scale": np.array([[1], [2]], np.float32)}

    assert {name: value.tolist() for name, value in server.infer("m", inputs).items()} == {
        "y": [[106], [112]],
        "sum": [6, 6],
    }
    assert server.infer("m", inputs | {"shift": np.zeros(1, np.float32)})["y"].tolist() == [[6], [12]]
    assert server.refusal("m", inputs, ["secret"]).startswith('400 the model has no output "secret"')
    assert [port["shape"] for port in server.get("/v2/models/m")["inputs"]] == [[-1, -1, 1, 2], [-1, 1]]
    assert "has 1 rows" in server.refusal("m", inputs | {"x": inputs["x"][:1]})


def test_a_scalar_is_a_list_of_one_as_in_triton(serve):
    graph = "g (int64 x) => (int64 y) { y = Neg(x) }"
    add_model("bare", graph)
    add_model("listed", graph, config='input { name: "x" dims: 1 } output { name: "y" dims: 1 }')
    server = serve()
    for name, y in ("bare", -3), ("listed", [-3]):
        assert server.get(f"/v2/models/{name}")["inputs"][0]["shape"] == [1]
        assert server.infer(name, {"x": np.array([3])})["y"].tolist() == y


def test_dims_without_max_batch_size_have_no_batch_axis(serve):
    add_model("m", adder(1), config='input { name: "x" dims: [ -1, 3 ] }')
    config = serve().get("/v2/models/m/config")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (0, [-1, 3])
