"""Sequences, maps and optionals in files, against what the onnx package reads and writes."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from programs import c2l, save_model
from scripts.models.onnx_cases import current_suite
from text_models import assert_same, ramp

ERASE = "g (seq(float[N]) x) => (seq(float[N]) y) { y = SequenceErase(x) }"


def save_sequence(path: str, name: str, *sizes: int) -> None:
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(numpy_helper.from_list([ramp(size) for size in sizes], name).SerializeToString())


def test_sequences() -> None:
    model = save_model(ERASE)
    save_sequence("x.pb", "", 1, 2, 3)
    assert c2l("run", model, "x.pb").stdout == "y: a sequence of 2\n  float32[1] = [1]\n  float32[2] = [1, 2]\n"
    assert c2l("run", model, "x=x.pb", "--out=out").stdout == "y: a sequence of 2 -> out/output_0.pb\n"
    written = onnx.SequenceProto.FromString(Path("out/output_0.pb").read_bytes())
    assert written.name == "y"
    assert_same(numpy_helper.to_list(written), [ramp(1), ramp(2)])
    c2l("run", model, "x.pb", "--out=out", "--format=json")
    assert json.loads(Path("out/output_0.json").read_text())["elements"][1] == {
        "dtype": "float32",
        "shape": [2],
        "data": [1, 2],
    }
    assert "npy cannot hold" in c2l("run", model, "x.pb", "--out=out", "--format=npy", status=1).stderr


def test_a_sequence_names_its_input() -> None:
    model = save_model("g (int64 i, seq(float[N]) x) => (float[N] y) { y = SequenceAt(x, i) }")
    save_sequence("a.pb", "x", 1, 2)
    onnx.save_tensor(numpy_helper.from_array(np.array(1), "i"), "b.pb")
    assert c2l("run", model, "a.pb", "b.pb").stdout == "y: float32[2] = [1, 2]\n"
    assert "not an ONNX SequenceProto" in c2l("run", model, "x=b.pb", "b.pb", status=1).stderr


@pytest.mark.parametrize("value", [None, ramp(2)])
def test_optionals(value: np.ndarray | None) -> None:
    model = save_model("g (optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }")
    Path("x.pb").write_bytes(numpy_helper.from_optional(value).SerializeToString())
    c2l("run", model, "x.pb", "--out=out", "--format=pb")
    assert_same(numpy_helper.to_optional(onnx.OptionalProto.FromString(Path("out/output_0.pb").read_bytes())), value)


@pytest.mark.parametrize(("key_type", "keys"), [("string", ["b", "a"]), ("int64", [7, -1])])
def test_maps(key_type: str, keys: list[str] | list[int]) -> None:
    model = save_model(f"g (map({key_type}, float) x) => (map({key_type}, float) y) {{ y = Identity(x) }}")
    values = numpy_helper.from_list([np.array(0.5, np.float32), np.array(2, np.float32)])
    given = onnx.MapProto(key_type=getattr(onnx.TensorProto, key_type.upper()), values=values)
    given.keys.extend(key for key in keys if isinstance(key, int))
    given.string_keys.extend(key.encode() for key in keys if isinstance(key, str))
    Path("x.pb").write_bytes(given.SerializeToString())
    c2l("run", model, "x.pb", "--out=out")
    written = onnx.MapProto.FromString(Path("out/output_0.pb").read_bytes())
    assert numpy_helper.to_dict(written) == numpy_helper.to_dict(given)
    c2l("run", model, "x.pb", "--out=out", "--format=json")
    document = json.loads(Path("out/output_0.json").read_text())
    assert (document["keys"]["data"], document["values"]["data"]) == (keys, [0.5, 2])


def test_the_suites_cases_pass() -> None:
    c2l(
        "test",
        *(case for word in ("sequence", "optional", "_opt", "_seq") for case in current_suite().glob(f"node/*{word}*")),
    )


@pytest.mark.parametrize(
    ("sizes", "message"),
    [((1,), "got a sequence of 2, expected a sequence of 1"), ((1, 3), "element 1: got float32[2]")],
)
def test_a_wrong_sequence_fails(sizes: tuple[int, ...], message: str) -> None:
    save_model(ERASE)
    save_sequence("test_data_set_0/input_0.pb", "x", 1, 2, 3)
    save_sequence("test_data_set_0/output_0.pb", "y", *sizes)
    assert message in c2l("test", ".", status=1).stderr
