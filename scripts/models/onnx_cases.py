"""Where ONNX's backend suites lie, each as KIND/CASE in the layout that `c2l test` takes.

The onnx package no longer ships its node cases, but only the code that makes them. Run as a program, this writes them
into build/, unless they are there. The package seeds NumPy before each, so their results are the same every time.
"""

import json
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

FOLDER = Path(__file__).resolve().parents[2] / "build" / "onnx_cases"
CURRENT = FOLDER / onnx.__version__
# The last release that shipped them all, which need_onnx_cases in common.sh unpacks.
PUBLISHED = FOLDER / "1.22.0"
# Debian's libonnx-testdata, of onnx 1.12.
OLD = Path("/usr/share/libonnx-testdata/data")


def to_message(
    value: Any,  # noqa: ANN401
    info: onnx.ValueInfoProto,
) -> onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto:
    if isinstance(value, onnx.TensorProto):
        return value
    if info.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, info.name)
    if info.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, info.name)
    return numpy_helper.from_array(value, info.name)


def write_case(case: TestCase, folder: Path) -> None:
    assert case.model is not None
    assert case.data_sets is not None
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir()
        for role, values, infos in (("input", inputs, graph.input), ("output", outputs, graph.output)):
            for index, value in enumerate(values):
                (data_set / f"{role}_{index}.pb").write_bytes(to_message(value, infos[index]).SerializeToString())


def current_suite() -> Path:
    """The suite of the installed onnx package. It appears whole or not at all."""
    if CURRENT.exists():
        return CURRENT
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as temporary, warnings.catch_warnings(action="ignore"):
        suite = Path(temporary) / "suite"
        shutil.copytree(Path(onnx.__file__).parent / "backend" / "test" / "data" / "simple", suite / "simple")
        for case in collect_testcases():
            write_case(case, suite / "node" / case.name)
        suite.rename(CURRENT)
    return CURRENT


if __name__ == "__main__":
    print(current_suite())
