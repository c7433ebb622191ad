"""Control codes in a model, a file or a file's name are shown as escapes, and data keeps them."""

import json
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from programs import BIN, HANG_SECONDS, c2l

CODES = "\x1b[2J\r\x07\x7f\x9b\u202e\u2066"
SHOWN = r"\x1b[2J\x0d\x07\u007f\u009b\u202e\u2066"
MODEL = f"model{CODES}"


def save(path: str, second: str = "Identity") -> None:
    nodes = [
        helper.make_node("StringNormalizer", ["x"], [f"blob{CODES}"], name=f"node{CODES}"),
        helper.make_node(second, [f"blob{CODES}"], [f"y{CODES}"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.STRING, [f"n{CODES}"]) for name in ("x", f"y{CODES}"))
    model = helper.make_model(helper.make_graph(nodes, f"net{CODES}", [x], [y]), ir_version=8)
    model.opset_import[0].version = 17
    helper.set_model_props(model, {f"key{CODES}": f"value{CODES}"})
    Path(path).write_bytes(model.SerializeToString().replace(b"node\x1b", b"nod\xff\x1b"))


@pytest.fixture(autouse=True)
def _files(_work_in_an_empty_folder: None) -> None:
    save(MODEL)
    save("unknown", f"Op{CODES}")
    np.save("x.npy", np.array([CODES + "é"]))
    Path("lines.csv").write_text(CODES[-4:])


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", MODEL, "x.npy", "--v=1"],
        ["run", MODEL, "lines.csv"],
        ["run", MODEL, "x.npy", f"--out={CODES}"],
        ["run", MODEL, "x.npy", "--format=json"],
        ["run", MODEL, "x.npy", "--fetch=blob"],
        ["run", MODEL, "x=[[[1]]]"],
        ["run", MODEL, f"--{CODES}"],
        ["run", "unknown", "x.npy"],
        ["inspect", MODEL, "--rewritten"],
        ["inspect", "unknown"],
        ["inspect", "unknown", "--json"],
        ["inspect", "unknown", "--dot=predict"],
        ["convert", MODEL, f"out{CODES}", "--to=text"],
        ["bench", MODEL, "x.npy", "--runs=1"],
        ["compare", MODEL, "x.npy"],
        ["test", CODES],
        ["shell", MODEL, "--commands=feed x.npy; run; blobs; stats; nets; nets predict; fetch; fetch blob"],
    ],
    ids=ascii,
)
def test_nothing_is_printed_raw(arguments: list[str]) -> None:
    result = subprocess.run([BIN / "c2l", *arguments], capture_output=True, timeout=HANG_SECONDS, check=False)
    text = (result.stdout + result.stderr).decode()
    assert "u202e" in text
    assert {c for c in text if unicodedata.category(c) in {"Cc", "Cf"}} == {"\n"}


def test_data_keeps_its_codes() -> None:
    result = json.loads(c2l("run", MODEL, "x.npy", "--format=json").stdout)
    assert (result["name"], result["data"]) == (f"y{CODES}", [CODES + "é"])
    assert json.loads(c2l("inspect", MODEL, "--json").stdout)["outputs"][0]["name"] == f"y{CODES}"
    c2l("run", MODEL, "x.npy", "--out=out")
    assert np.load("out/output_0.npy").tolist() == [CODES + "é"]


def test_the_shell_reads_a_name_as_it_is_shown() -> None:
    shown = c2l("shell", MODEL, f"--commands=feed x.npy; fetch 'blob{SHOWN}'").stdout
    assert f'"blob{SHOWN}": string[1] = ["{SHOWN}é"]' in shown
