"""ONNX's backend suites, run through caffe2_lite.backend and judged by the suite's own comparison.

The installed onnx package makes the current suite. The published one is that of onnx 1.22, and the old one that of
1.12, whose models have older opsets. known_failures.txt lists the cases that fail, and they must.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.runner import Runner

import caffe2_lite.backend
from scripts.models.onnx_cases import OLD, PUBLISHED, current_suite

SUITES = {"current": current_suite(), "published": PUBLISHED, "old": OLD}
SIZES = {"current": 2251, "published": 1905, "old": 1072}
KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
DEFAULT_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}
# A case that draws random numbers can pass by luck, but not this often.
RUNS_OF_A_KNOWN_FAILURE = 10
# What follows the name of a case that fails only in that way.
WITHOUT_REWRITES = " without rewrites"
ON_CUDA = " on CUDA"
# The cases that pass and that export refuses, with what it says.
NOT_EXPORTED = {"test_if_opt$": "Optional.*no type", "tf_half_pixel_for_nn$": "Resize.*tf_half_pixel_for_nn"}

CASES = {
    f"{suite}/{kind}/{model.parent.name}": model.parent
    for suite, root in SUITES.items()
    for kind in KINDS
    for model in sorted((root / kind).glob("*/model.onnx"))
}


def read_known_failures() -> dict[str, str]:
    """A line of prose gives the reason for the indented cases that follow it."""
    reasons = {}
    reason = ""
    for line in Path(__file__).with_name("known_failures.txt").read_text().splitlines():
        if line.startswith(" "):
            reasons[line.strip()] = reason
        elif line and not line.startswith("#"):
            reason = line
    return reasons


KNOWN_FAILURES = read_known_failures()


def is_repeated(name: str) -> bool:
    """Whether the current suite has this published case byte for byte, and with its tolerance."""
    suite, _, rest = name.partition("/")
    twin = CASES.get(f"current/{rest}")
    if suite != "published" or twin is None or tolerance_of(twin) != tolerance_of(CASES[name]):
        return False
    files = [CASES[name] / "model.onnx", *CASES[name].glob("*/*.pb")]
    return all(
        (copy := twin / file.relative_to(CASES[name])).exists() and copy.read_bytes() == file.read_bytes()
        for file in files
    )


def tolerance_of(case: Path) -> dict[str, float]:
    settings = case / "data.json"
    return DEFAULT_TOLERANCE | (json.loads(settings.read_text()) if settings.exists() else {})


DISTINCT = [name for name in CASES if not is_repeated(name)]


def cases_of(*prefixes: str, mode: str = "") -> list[Any]:
    def marks(name: str) -> list[pytest.MarkDecorator]:
        reason = KNOWN_FAILURES.get(name) or KNOWN_FAILURES.get(name + mode)
        if reason is None:
            return []
        return [pytest.mark.xfail(reason=reason, strict=True, raises=(AssertionError, caffe2_lite.Error))]

    return [pytest.param(name, marks=marks(name)) for name in DISTINCT if name.startswith(prefixes)]


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder() -> None:
    """These thousands of tests write nothing, so they need no folder each."""


def read_value(path: Path, declared: onnx.TypeProto) -> Any:
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_values(data_set: Path, role: str, infos: list[onnx.ValueInfoProto]) -> list[Any]:
    count = len(list(data_set.glob(f"{role}_*.pb")))
    return [read_value(data_set / f"{role}_{index}.pb", infos[index].type) for index in range(count)]


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [info for info in graph.input if info.name not in weights]


def freeze_inputs(graph: onnx.GraphProto, inputs: list[Any]) -> list[Any]:
    """Turns every input but the first into an initializer if it is a tensor, and returns the values that are left."""
    left = inputs[:1]
    for info, value in zip(fed_inputs(graph)[1:], inputs[1:], strict=True):
        if isinstance(value, np.ndarray):
            graph.initializer.append(numpy_helper.from_array(value, info.name))
            graph.input.remove(info)
        else:
            left.append(value)
    return left


def assert_similar(expected: Any, actual: Any, tolerance: dict[str, float]) -> None:
    """The suite's comparison is kept for tensors. It would miss a sequence that is too short."""
    if isinstance(expected, list):
        assert isinstance(actual, list)
        assert len(actual) == len(expected)
        for expected_element, actual_element in zip(expected, actual, strict=True):
            assert_similar(expected_element, actual_element, tolerance)
    elif expected is None:
        assert actual is None
    else:
        assert isinstance(actual, np.ndarray)
        Runner.assert_similar_outputs([expected], [actual], tolerance["rtol"], tolerance["atol"])


def exported(path: Path) -> onnx.ModelProto:
    with tempfile.NamedTemporaryFile() as file:
        caffe2_lite.export_onnx(path, file.name)
        model = onnx.load(file.name)
    onnx.checker.check_model(model, full_check=True)
    return model


def check(name: str, *, freeze: bool = False, optimize: bool = True, device: str = "CPU", export: bool = False) -> None:
    case = CASES[name]
    tolerance = tolerance_of(case)
    data_sets = sorted(case.glob("test_data_set_*"))
    if not data_sets:
        pytest.fail("the case has no data")
    for data_set in data_sets * (RUNS_OF_A_KNOWN_FAILURE if name in KNOWN_FAILURES else 1):
        model = onnx.load(case / "model.onnx")
        inputs = read_values(data_set, "input", fed_inputs(model.graph))
        expected = read_values(data_set, "output", list(model.graph.output))
        if freeze:
            inputs = freeze_inputs(model.graph, inputs)
        if export:
            model = exported(case / "model.onnx")
        assert_similar(
            expected, list(caffe2_lite.backend.run_model(model, inputs, device, optimize=optimize)), tolerance
        )


@pytest.mark.parametrize("case", cases_of("current"))
def test_as_published(case: str) -> None:
    check(case)


@pytest.mark.parametrize("case", cases_of("current", "published/pytorch"))
def test_with_initializers(case: str) -> None:
    """The suite feeds weights as inputs, so only this exercises folding and packing."""
    check(case, freeze=True)


@pytest.mark.parametrize("case", cases_of("current", "published/pytorch", mode=WITHOUT_REWRITES))
def test_without_rewrites(case: str) -> None:
    check(case, optimize=False)


@pytest.mark.parametrize("case", cases_of("published", "old"))
def test_older_opsets(case: str) -> None:
    check(case)


@pytest.mark.parametrize("case", [name for name in DISTINCT if name not in KNOWN_FAILURES])
def test_after_export(case: str) -> None:
    refusals = [message for pattern, message in NOT_EXPORTED.items() if re.search(pattern, case)]
    if not refusals:
        check(case, export=True)
        return
    with pytest.raises(caffe2_lite.Error, match=refusals[0]):
        exported(CASES[case] / "model.onnx")


@pytest.mark.gpu
@pytest.mark.parametrize("freeze", [False, True])
def test_cuda_passes_what_the_cpu_passes(freeze: bool) -> None:
    failures = {}
    for name in DISTINCT - KNOWN_FAILURES.keys():
        try:
            check(name, freeze=freeze, device="CUDA")
        except (AssertionError, caffe2_lite.Error) as error:
            failures[name] = str(error)
    expected = {name.removesuffix(ON_CUDA) for name in KNOWN_FAILURES if name.endswith(ON_CUDA)}
    assert failures.keys() == expected, failures


@pytest.mark.parametrize("suite", SUITES)
def test_the_suite_is_complete(suite: str) -> None:
    assert sum(name.startswith(suite) for name in CASES) == SIZES[suite], "scripts/test installs the suites"


def test_every_known_failure_is_a_case_and_has_a_reason() -> None:
    assert {name.split()[0] for name in KNOWN_FAILURES} - set(DISTINCT) == set()
    assert all(KNOWN_FAILURES.values())
