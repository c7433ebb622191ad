"""c2l inspect."""

import hashlib
import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from programs import CASES, c2l, save_model, words_by_line

MODEL = """g (float[batch, 2] x, float[3] bias) => (float[batch, 3] y)
    <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[3] bias = {1, 2, 3}> {
    hidden = Gemm<transB = 1>(x, w, bias)
    [squash] y = LeakyRelu<alpha = 0.25>(hidden)
}"""


def test_lists_inputs_outputs_operators_and_weights() -> None:
    lines = words_by_line(c2l("inspect", save_model(MODEL)).stdout)
    for line in [
        "x float32[batch,2]",
        "bias float32[3] has a default",
        "y float32[batch,3]",
        "Predict net: 2 operators",
        "1 y = LeakyRelu(hidden) alpha=0.25 # squash",
        "Weights: 2 tensors, 9 elements, 36 B",
        "24 B float32[3,2] w",
    ]:
        assert line.split() in lines


def test_rewritten_shows_what_runs() -> None:
    model = save_model("""g (float[2, 3] x) => (float[2, 3] y) {
        there = Transpose<perm = [1, 0]>(x)
        back = Transpose<perm = [1, 0]>(there)
        y = Abs(back)
    }""")
    assert "there = Transpose(x)" in c2l("inspect", model).stdout
    assert "1 operator after rewrites\n  y = Abs(x)" in c2l("inspect", model, "--rewritten").stdout


def test_lstm_is_an_fc_and_a_recurrent_network_with_a_step_net() -> None:
    text = c2l("inspect", CASES / "zip" / "lstm_stored" / "model.zip").stdout
    operators = " ".join(f"{len(margin)}:{kind}" for margin, kind in re.findall(r"^( +).*? = (\w+)\(", text, re.M))
    assert re.search(r"2:FC .*2:RecurrentNetwork 10:FC .*10:LSTMUnit", operators), text
    assert "LSTM(" not in text


def inspected(*arguments) -> dict:
    return json.loads(c2l("inspect", *arguments, "--json").stdout)


def names(entries: list[dict]) -> list[str]:
    return [entry["name"] for entry in entries]


def test_json_has_the_counts_the_hash_and_the_operators() -> None:
    model = save_model(MODEL)
    report = inspected(model, "--dims=batch=1000")
    assert report["files"][0]["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert (report["parameters"], report["parameter_bytes"], report["flops"]) == (9, 36, 2 * 1000 * 2 * 3)
    assert 1000 * 3 * 4 <= report["planned_bytes"] <= 3 * 1000 * 3 * 4
    assert report["inputs"][0]["shape"] == ["batch", 2]
    squash = report["operators"][1]
    assert (squash["number"], squash["name"], squash["arguments"]) == (1, "squash", {"alpha": 0.25})
    assert squash["outputs"] == [{"name": "y", "dtype": "float32", "shape": [1000, 3]}]


@pytest.mark.parametrize(
    ("inputs", "node", "multiplications"),
    [
        ("float[2, 4, 7, 7] x, float[6, 2, 3, 3] w", "Conv<group = 2>(x, w)", 2 * 6 * 5 * 5 * 2 * 9),
        ("float[1, 4, 7] x, float[4, 6, 3] w", "ConvTranspose<strides = [2]>(x, w)", 4 * 7 * 6 * 3),
        ("float[5, 2, 3] x, float[3, 7] w", "MatMul(x, w)", 5 * 2 * 3 * 7),
        ("float[3, 2] x, float[3, 7] w", "Gemm<transA = 1>(x, w)", 2 * 3 * 7),
        ("float[5, 2, 3] x, float[5, 3, 7] w", 'Einsum<equation = "bij,bjk->bik">(x, w)', 5 * 2 * 3 * 7),
        ("float[9, 2, 3] x, float[1, 20, 3] w, float[1, 20, 5] r", "LSTM<hidden_size = 5>(x, w, r)", 9 * 2 * 20 * 8),
        ("float[5] x", "Relu(x)", 0),
    ],
)
def test_flops_are_two_for_each_multiplication_of_a_product(inputs: str, node: str, multiplications: int) -> None:
    assert inspected(save_model(f"g ({inputs}) => (float[] y) {{ y = {node} }}"))["flops"] == 2 * multiplications


def test_selects_by_name_result_and_type() -> None:
    model = save_model(MODEL)
    for flag in ("--select=squ*", "--select=y", "--type=Leaky*"):
        assert names(inspected(model, flag)["operators"]) == ["squash"]
    assert ["writes", "float32[1,3]", "hidden"] in words_by_line(c2l("inspect", model, "--type=FC").stdout)
    assert 'Did you mean "squash"' in c2l("inspect", model, "--select=sqash", status=1).stderr
    assert "no operator has both" in c2l("inspect", model, "--select=squash", "--type=FC", status=1).stderr


def test_shows_a_blobs_producer_and_consumers() -> None:
    model = save_model(MODEL)
    (hidden,) = inspected(model, "--blob=hidden")["blobs"]
    assert ([op["type"] for op in hidden["producers"]], names(hidden["consumers"])) == (["FC"], ["squash"])
    assert "read by predict 0" in c2l("inspect", model, "--blob=w").stdout


def test_dumps_a_weight_raw_and_folded_and_shows_the_rewrite() -> None:
    model = save_model("""g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] s = {10, 100}> {
        product = Gemm<transB = 1>(x, w)
        y = Mul(product, s)
    }""")
    assert inspected(model, "--weight=w")["data"] == [1, 2, 3, 4]
    c2l("inspect", model, "--weight=w", "--rewritten", "--out=folded")
    assert np.load("folded/output_0.npy").tolist() == [[10, 20], [300, 400]]
    assert any("Mul" in rewrite["removed"] for rewrite in inspected(model, "--rewritten")["rewrites"])


def test_reads_a_model_with_unknown_operators() -> None:
    model = onnx.load(save_model(MODEL))
    model.graph.node[1].op_type, model.graph.node[1].domain = "Mystery", "com.example"
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, "model.onnx")
    report = inspected("model.onnx")
    assert [(op["type"], op["domain"]) for op in report["operators"]][1] == ("Mystery", "com.example")
    assert "Mystery" in report["unsupported"][0]
    assert (report["flops"], report["uncounted_operators"], report["planned_bytes"]) == (12, 1, None)
    assert "Not supported" in c2l("inspect", "model.onnx").stdout
    assert inspected("model.onnx", "--weight=bias")["data"] == [1, 2, 3]
    assert "Mystery" in c2l("inspect", "model.onnx", "--rewritten", status=1).stderr


@pytest.mark.parametrize("flags", [["--dot=predict"], ["--dot=predict", "--rewritten"], ["--dot=init"]])
def test_graphviz_draws_odd_names_as_they_are(flags: list[str]) -> None:
    odd = 'a"b\\N <&amp;> {é}'
    model = onnx.load(save_model("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { v = Neg(w) y = Add(x, v) }"))
    model.graph.node[0].output[0] = model.graph.node[1].input[1] = odd
    onnx.save(model, "model.onnx")
    picture = c2l("inspect", "model.onnx", *flags).stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=picture, capture_output=True, text=True, check=True).stdout
    assert any(odd in (text.text or "") for text in ElementTree.fromstring(svg).iter())
