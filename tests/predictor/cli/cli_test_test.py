"""c2l test."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from programs import CASES, c2l, save_model
from scripts.models.case_files import write_data_set

FIVE, THREE = np.array([5], "f4"), np.array([3], "f4")


def write_case(folder: str, difference: float = 2) -> Path:
    model = "g (float[1] a, float[1] b) => (float[1] d, float[1] s) { d = Sub(a, b) s = Add(a, b) }"
    case = save_model(model, f"{folder}/model.onnx").parent
    write_data_set(case, 0, {"a": FIVE, "b": THREE}, {"d": np.array([difference], "f4"), "s": FIVE + THREE})
    return case


def test_reports_each_case_and_goes_on_after_a_failure() -> None:
    write_case("all/bad", difference=2.5)
    write_case("all/deeper/good")
    write_case("alone")
    output = c2l("test", "all", "alone", status=1)
    assert output.stdout.splitlines() == [
        "[1/3] all/bad ... FAILED",
        "[2/3] all/deeper/good ... ok",
        "[3/3] alone ... ok",
        "",
        "Failed:",
        "  all/bad",
        "",
        "2 of 3 cases passed",
    ]
    assert 'test_data_set_0: output "d": 1 of 1 elements differ' in output.stderr
    assert "got 2, expected 2.5" in output.stderr


def test_matches_by_name_and_else_by_position() -> None:
    case = write_case("case")
    write_data_set(case, 1, {"b": THREE, "a": FIVE}, {"s": FIVE + THREE, "d": FIVE - THREE})
    write_data_set(case, 2, {"": FIVE, "other": THREE}, {"": FIVE - THREE, "other": FIVE + THREE})
    assert "1 of 1 case passed" in c2l("test", case).stdout


def test_data_sets_run_in_numeric_order() -> None:
    case = write_case("case")
    for number in (10, 9):
        write_data_set(case, number, {"a": FIVE, "b": THREE}, {"d": FIVE})
    assert "test_data_set_9:" in c2l("test", case, status=1).stderr


@pytest.mark.parametrize(
    ("expected", "data_json", "flags", "status"),
    [
        (2.001, None, "", 0),
        (2.003, None, "", 1),
        (2.001, None, "--rtol=1e-4", 1),
        (2.1, None, "--atol=0.2", 0),
        (2.1, '{"rtol": 0.1}', "", 0),
        (2.1, '{"atol": 0.2}', "--rtol=0", 0),
        (2.1, '{"rtol": 0.1}', "--rtol=1e-3", 1),
        (2, '{"rtol": "loose"}', "", 1),
    ],
)
def test_flags_override_data_json(expected: float, data_json: str | None, flags: str, status: int) -> None:
    case = write_case("case", expected)
    if data_json:
        (case / "data.json").write_text(data_json)
    assert f"{1 - status} of 1 case passed" in c2l("test", case, *flags.split(), status=status).stdout


def test_checking_nothing_is_a_failure() -> None:
    Path("empty").mkdir()
    assert "no case in empty" in c2l("test", write_case("good"), "empty", status=1).stderr

    case = write_case("case")
    for path in list(case.glob("*/output_*.pb")):
        path.unlink()
    assert "no output_0.pb" in c2l("test", case, status=1).stderr

    shutil.rmtree(case / "test_data_set_0")
    assert "no test_data_set_0" in c2l("test", case, status=1).stderr


def test_surplus_file_is_named() -> None:
    case = write_case("case")
    write_data_set(case, 0, {"p": FIVE, "q": THREE, "r": THREE}, {})
    assert "no input for input_2.pb" in c2l("test", case, status=1).stderr


@pytest.mark.parametrize(("form", "out"), [("nets", "case"), ("text", "case/model"), ("zip", "case/model.zip")])
@pytest.mark.parametrize(
    "model",
    [
        "zip/lstm_stored/model.zip",
        "zip/cnn_directory/model",
        "untidy/external_in_subgraph/model.onnx",
        "untidy/odd_blob_names/model.onnx",
        "field/initializer_overridden_then_default/model.onnx",
    ],
)
def test_converted_model_passes_the_same_case(model: str, form: str, out: str) -> None:
    for data_set in (CASES / model).parent.glob("test_data_set_*"):
        shutil.copytree(data_set, Path("case") / data_set.name)
    c2l("convert", CASES / model, out, f"--to={form}")
    assert "1 of 1 case passed" in c2l("test", "case").stdout
