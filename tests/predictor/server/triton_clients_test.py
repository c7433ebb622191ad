"""Triton's own clients, unchanged. The expected values are NumPy's, or unoptimised ONNX Runtime's."""

import csv
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose, assert_array_equal
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from programs import HANG_SECONDS, ROOT
from serving import add_model, adder

DIGITS = ROOT / "examples/digits/model.onnx"
PERF_ANALYZER = ROOT / "build/perf_analyzer"

INTEGERS = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
FLOATS = {"float16": np.float16, "float": np.float32, "double": np.float64}


def extremes(dtype):
    info = np.finfo(dtype)
    return np.array([info.min, info.max, info.smallest_subnormal, -0.0, 0.1, np.nan, np.inf, -np.inf], dtype)


VALUES = {
    **{name: np.array([np.iinfo(name).min, np.iinfo(name).max, 0, 1], name) for name in INTEGERS},
    **{name: extremes(dtype) for name, dtype in FLOATS.items()},
    "bool": np.array([True, False]),
    "string": np.array([b"", 'é"\\\n😀'.encode(), b"a\0b", b"NaN"], object),
}


def tensor(name, value, binary=True, datatype=None):
    made = triton.InferInput(name, value.shape, datatype or np_to_triton_dtype(value.dtype))
    return made.set_data_from_numpy(value, binary_data=binary)


def client_of(server):
    return triton.InferenceServerClient(server.address, network_timeout=HANG_SECONDS)


def test_health_metadata_and_configuration(serve):
    add_model("plus one", adder(1), version=7)
    client = client_of(serve())

    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("plus one")
    assert client.is_model_ready("plus one", "7")
    assert not client.is_model_ready("plus one", "1")
    assert not client.is_model_ready("other")
    assert {"binary_tensor_data", "sequence", "statistics"} <= set(client.get_server_metadata()["extensions"])
    assert client.get_model_metadata("plus one") == {
        "name": "plus one",
        "versions": ["7"],
        "platform": "caffe2_lite",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, -1]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, -1]}],
    }
    config = client.get_model_config("plus one", "7")
    assert (config["max_batch_size"], config["input"][0]["data_type"], config["input"][0]["dims"]) == (
        32,
        "TYPE_FP32",
        [-1],
    )
    assert client.get_model_repository_index() == [{"name": "plus one", "version": "7", "state": "READY"}]


@pytest.mark.parametrize("binary_in", [False, True])
def test_every_element_type_comes_back_bit_for_bit(serve, binary_in):
    for name in VALUES:
        add_model(name, f"g ({name}[N, 2] x) => ({name}[N, 2] y) {{ y = Identity(x) }}")
    client = client_of(serve())

    for name, values in VALUES.items():
        for x in values.reshape(-1, 2), values[:0].reshape(0, 2):
            for binary_out in False, True:
                outputs = [triton.InferRequestedOutput("y", binary_data=binary_out)]
                y = client.infer(name, [tensor("x", x, binary_in)], outputs=outputs).as_numpy("y")
                assert y.shape == x.shape
                if name == "string":
                    assert [text if binary_out else text.encode() for text in y.flat] == list(x.flat)
                elif x.size > 0:
                    assert (y.dtype, y.tobytes()) == (x.dtype, x.tobytes())


def test_bfloat16_and_bytes_that_are_no_text(serve):
    add_model("m", "g (bfloat16[N] x, string[N] s) => (bfloat16[N] y, string[N] t) { y = Neg(x) t = Identity(s) }")
    client = client_of(serve())
    x = np.array([1.5, -3e38], ml_dtypes.bfloat16).astype(np.float32)
    inputs = [tensor("x", x, datatype="BF16"), tensor("s", np.array([b"\xff\xfe", b"\0"], object))]

    result = client.infer("m", inputs)
    assert_array_equal(result.as_numpy("y"), -x)
    assert result.as_numpy("t").tolist() == [b"\xff\xfe", b"\0"]
    with pytest.raises(InferenceServerException, match=r"\[400\] .* not UTF-8.*binary_data"):
        client.infer("m", inputs, outputs=[triton.InferRequestedOutput("t", binary_data=False)])


def test_a_request_mixes_json_with_binary_and_chooses_its_outputs(serve):
    add_model(
        "m",
        """g (float[3] a, float[3] b, float[3] c) => (float[3] p, float[3] q, float[3] r) {
            p = Sub(a, b)
            q = Div(b, c)
            r = Neg(c)
        }""",
    )
    client = client_of(serve())
    a, b, c = np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    outputs = [
        triton.InferRequestedOutput("r"),
        triton.InferRequestedOutput("p", binary_data=False),
        triton.InferRequestedOutput("q"),
    ]

    for count in 1, 2, 3:
        result = client.infer(
            "m",
            [tensor("c", c), tensor("a", a, binary=False), tensor("b", b)],
            outputs=outputs[:count],
            request_id='"7"',
        )
        response = result.get_response()
        assert (response["id"], response["model_name"], response["model_version"]) == ('"7"', "m", "1")
        assert [output["name"] for output in response["outputs"]] == ["r", "p", "q"][:count]
        for name, expected in [("r", -c), ("p", a - b), ("q", b / c)][:count]:
            assert_allclose(result.as_numpy(name), expected, rtol=1e-6)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_one_file_is_served_under_its_folders_name(serve, compression):
    images = np.random.default_rng(0).random((300, 8, 8), np.float32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(DIGITS, options)

    result = client_of(serve(path=DIGITS)).infer(
        "digits",
        [tensor("images", images)],
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert_allclose(result.as_numpy(session.get_outputs()[0].name), session.run(None, {"images": images})[0], atol=1e-4)


def test_classification_gives_the_largest_with_their_labels(serve):
    add_model(
        "m",
        adder(0),
        config='max_batch_size: 4 output { name: "y" data_type: TYPE_FP32 dims: 4 label_filename: "labels.txt" }',
    )
    Path("models/m/labels.txt").write_text("ant\r\nbee\r\ncat\r\n", encoding="utf-8-sig")
    x = np.array([[1, 5.5, np.nan, 4], [7, 7, -1, -2]], np.float32)

    result = client_of(serve()).infer("m", [tensor("x", x)], outputs=[triton.InferRequestedOutput("y", class_count=3)])
    assert result.as_numpy("y").tolist() == [[b"5.5:1:bee", b"4:3", b"1:0:ant"], [b"7:0:ant", b"7:1:bee", b"-1:2:cat"]]


def test_statistics_and_metrics_count_what_was_done(serve):
    name = 'a"b\\c'
    add_model(name, adder(1))
    server = serve()
    client = client_of(server)
    for rows in 1, 3, 3:
        client.infer(name, [tensor("x", np.zeros((rows, 2), np.float32))])
    with pytest.raises(InferenceServerException, match=r'\[400\] the input "x" is FP64 but the model takes FP32'):
        client.infer(name, [tensor("x", np.zeros((1, 2)))])

    [stats] = client.get_inference_statistics(name)["model_stats"]
    assert client.get_inference_statistics()["model_stats"] == [stats]
    assert (stats["inference_count"], stats["execution_count"]) == (7, 3)
    assert [stats["inference_stats"][key]["count"] for key in ("success", "fail", "queue", "compute_infer")] == [
        3,
        1,
        3,
        3,
    ]
    assert {batch["batch_size"]: batch["compute_infer"]["count"] for batch in stats["batch_stats"]} == {1: 1, 3: 2}

    samples = [sample for family in text_string_to_metric_families(server.get("/metrics")) for sample in family.samples]
    ours = {
        (sample.name.removesuffix("_total"), sample.labels.get("reason")): sample.value
        for sample in samples
        if sample.labels.get("model") == name
    }
    assert ours["nv_inference_request_success", None] == ours["nv_inference_exec_count", None] == 3
    assert ours["nv_inference_count", None] == 7
    assert ours["nv_inference_request_failure", "OTHER"] == 1
    assert ours["nv_inference_request_duration_us", None] == stats["inference_stats"]["success"]["ns"] // 1000


def test_load_and_unload_need_a_flag(serve):
    add_model("m", adder(1))
    client = client_of(serve())
    for action in client.unload_model, client.load_model:
        with pytest.raises(InferenceServerException, match=r"\[403\] .*--model_control"):
            action("m")
    assert client.is_model_ready("m")


def test_load_and_unload(serve):
    add_model("m", adder(1))
    client = client_of(serve("--model_control", "--poll=0"))
    x = [tensor("x", np.zeros((1, 1), np.float32))]

    client.unload_model("m")
    assert client.get_model_repository_index() == [
        {"name": "m", "version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}
    ]
    with pytest.raises(InferenceServerException, match=r"\[404\] .*not loaded"):
        client.infer("m", x)
    add_model("m", adder(2), version=2)
    add_model("new", adder(3))
    client.load_model("m")
    client.load_model("new")
    assert [client.infer(name, x).as_numpy("y").item() for name in ("m", "new")] == [2, 3]
    with pytest.raises(InferenceServerException, match=r"\[400\] .*no configuration and no files"):
        client.load_model("m", config="{}", files={"file:1/model.onnx": b"x"})


def test_sequences(serve):
    state = 'sequence_batching { state { input_name: "sum" output_name: "next" } }'
    add_model(
        "m",
        "g (int32[1] x, int32[1] sum) => (int32[1] y, int32[1] next) { next = Add(x, sum) y = Neg(next) }",
        config=state,
    )
    client = client_of(serve())

    def step(identity, value, **marks):
        return (
            client.infer("m", [tensor("x", np.array([value], np.int32))], sequence_id=identity, **marks)
            .as_numpy("y")
            .item()
        )

    identities = [(1 << 64) - 1, 42, "42"]
    assert [step(identity, 10**i, sequence_start=True) for i, identity in enumerate(identities)] == [-1, -10, -100]
    assert [step(identity, 1, sequence_end=True) for identity in identities] == [-2, -11, -101]
    with pytest.raises(InferenceServerException, match=r"\[400\] the sequence 42 is not open"):
        step(42, 1)


@pytest.mark.skipif(not PERF_ANALYZER.exists(), reason="scripts/test installs it, on x86-64")
def test_perf_analyzer(serve):
    server = serve(path=DIGITS)
    # Counted windows and a loose stability, so that the outcome does not depend on the machine's speed.
    subprocess.run(
        [PERF_ANALYZER / "bin/perf_analyzer", "-m", "digits", "-u", server.address, "-b", "2", "-f", "report.csv",
         "--concurrency-range=4", "--measurement-mode=count_windows", "--stability-percentage=100000"],
        env=os.environ | {"LD_LIBRARY_PATH": str(PERF_ANALYZER / "nvidia/cuda_runtime/lib")},
        check=True,
        timeout=HANG_SECONDS,
    )  # fmt: skip

    [row] = csv.DictReader(Path("report.csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert "Server Compute Infer" in row
    assert (
        server.metric("nv_inference_count", "digits") == 2 * server.metric("nv_inference_request_success", "digits") > 0
    )
    assert server.metric("nv_inference_request_failure", "digits") == 0
