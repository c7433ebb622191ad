"""c2l run."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from programs import CASES, c2l, save_model
from scripts.models.case_files import read_array

A = np.array([5, 1, 4], "f4")
B = np.array([1, 3, 2], "f4")
RESULT = "y: float32[3] = [4, 0, 2]\nnegated: float32[3] = [-1, -3, -2]\n"


@pytest.fixture(autouse=True)
def _model_and_inputs() -> None:
    save_model("""g (float[n] a, float[n] b) => (float[n] y, float[n] negated) {
        difference = Sub(a, b)
        y = Relu(difference)
        negated = Neg(b)
    }""")
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.savez("both.npz", b=B, a=A)
    onnx.save_tensor(numpy_helper.from_array(B, "b"), "named.pb")


@pytest.mark.parametrize(
    "arguments",
    [
        "b=b.npy a=a.npy",
        "both.npz",
        "named.pb a=both.npz",
        "both.npz --nooptimize",
        "both.npz --threads=3 --device=cpu",
    ],
)
def test_prints_the_outputs_in_the_models_order(arguments: str) -> None:
    output = c2l("run", "model.onnx", *arguments.split())
    assert (output.stdout, output.stderr) == (RESULT, "")


@pytest.mark.parametrize("file", ["x.npy", "x.npz"])
def test_bare_file_feeds_the_only_input_and_long_results_are_cut(file: str) -> None:
    save_model("g (int64[100] x, int64 k) => (int64[100] y) <int64 k = {2}> { y = Mul(x, k) }")
    np.save("x.npy", np.arange(100))
    np.savez("x.npz", np.arange(100))
    assert c2l("run", "model.onnx", file).stdout == "y: int64[100] = [0, 2, 4, ..., 194, 196, 198]\n"


def test_writes_files_in_fetch_order() -> None:
    output = c2l("run", "model.onnx", "both.npz", "--fetch=y,difference", "--out=new/folder")
    assert output.stdout.splitlines() == [
        "y: float32[3] -> new/folder/output_0.npy",
        "difference: float32[3] -> new/folder/output_1.npy",
    ]
    np.testing.assert_array_equal(np.load("new/folder/output_0.npy"), np.maximum(A - B, 0))
    np.testing.assert_array_equal(np.load("new/folder/output_1.npy"), A - B)


def test_feeds_a_middle_blob() -> None:
    assert c2l("run", "model.onnx", "difference=b.npy", "--fetch=y").stdout == "y: float32[3] = [1, 3, 2]\n"


def test_names_and_paths_may_hold_separators() -> None:
    save_model(
        'g (float[3] "x=1", float[3] x) => (float[3] "p,q") { p = Neg(x) "p,q" = Sub("x=1", x) "../q" = Abs(p) }'
    )
    Path("a.npy").rename("k=v.npy")
    output = c2l("run", "model.onnx", "x=1=k=v.npy", "x=b.npy", "--fetch=../q,p,q,p")
    assert output.stdout.splitlines() == [
        "../q: float32[3] = [1, 3, 2]",
        "p,q: float32[3] = [4, -2, 2]",
        "p: float32[3] = [-1, -3, -2]",
    ]


def test_bare_path_may_hold_an_equals_sign() -> None:
    Path("both.npz").rename("a=1.npz")
    assert c2l("run", "model.onnx", "a=1.npz").stdout == RESULT


def test_odd_names_survive_and_are_not_used_as_paths() -> None:
    case = CASES / "untidy" / "odd_blob_names"
    data = case / "test_data_set_0"
    c2l("run", case, f"données d'entrée:0={data / 'input_0.pb'}", "--out=out", "--format=pb")
    (written,) = Path("out").iterdir()
    assert onnx.load_tensor(written).name == "out put/scores:0"
    np.testing.assert_allclose(read_array(written), read_array(data / "output_0.pb"), rtol=1e-4)


def test_failed_write_leaves_earlier_results_alone() -> None:
    save_model("g (float[3] a) => (float[3] y, bfloat16[3] z) { y = Neg(a) z = Cast<to = 16>(a) }")
    Path("out").mkdir()
    Path("out/output_0.npy").write_text("earlier")
    assert '"z"' in c2l("run", "model.onnx", "a.npy", "--out=out", status=1).stderr
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"output_0.npy": "earlier"}


@pytest.mark.parametrize(
    ("arguments", "culprits"),
    [
        ("a=a.npy", ['"b"']),
        ("a.npy", ["NAME=a.npy", '"a", "b"']),
        ("both.npz typo=a.npy", ['"typo"']),
        ("both.npz named.pb", ['"b" is given twice']),
        ("a=absent.npy b=b.npy", ['"absent.npy"']),
        ("a=wide.npy b=b.npy", ['"a"', "float64", "float32"]),
        ("both.npz --fetch=typo", ['"typo"']),
        ("both.npz --device=abacus", ["abacus"]),
        ("both.npz --out=a.npy", ['"a.npy"']),
    ],
)
def test_bad_request_names_the_culprit(arguments: str, culprits: list[str]) -> None:
    np.save("wide.npy", np.array([0.1, 0.2, 1e300]))
    output = c2l("run", "model.onnx", *arguments.split(), status=1)
    assert all(culprit in output.stderr for culprit in culprits), output.stderr
    assert not output.stdout


def test_v_logs_the_rewrites() -> None:
    data = CASES / "zip" / "mlp_stored"
    arguments: list[str | Path] = ["run", data / "model.zip", data / "test_data_set_0" / "input_0.pb", "--v=1"]
    assert " applied to " in c2l(*arguments).stderr
    assert " applied to " not in c2l(*arguments, "--nooptimize").stderr
