"""`scripts/benchmark fast` times no wrong result, and divides the right times."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import onnx
import pytest

from scripts.benchmarks.engines import ONNX_RUNTIME, OPENVINO, OURS, OURS_FAST
from scripts.benchmarks.fast import Result, measure, speed_table
from scripts.models.case_files import write_data_set
from text_models import parse

OPTIONS = Namespace(avx2=False, max_error=2e-2, rounds=1, skip_failing_peers=True)


def case_off_by(error: float, case: Path) -> Path:
    x = np.array([1, 2, 3], np.float32)
    onnx.save(parse("square (float[3] x) => (float[3] y) { y = Mul(x, x) }"), case / "model.onnx")
    write_data_set(case, 0, {"x": x}, {"y": x * x / (1 + error)})
    return case


def test_only_fast_may_be_less_accurate_than_float32(tmp_path: Path) -> None:
    result = measure(case_off_by(1e-2, tmp_path), [OURS_FAST, ONNX_RUNTIME], 1, OPTIONS)
    assert list(result.seconds) == [OURS_FAST]
    assert result.errors == {OURS_FAST: pytest.approx(1e-2, rel=1e-3)}


@pytest.mark.parametrize("error", [3e-2, np.nan])
def test_a_wrong_result_of_ours_ends_the_benchmark(tmp_path: Path, error: float) -> None:
    with pytest.raises(ValueError, match="the relative error is"):
        measure(case_off_by(error, tmp_path), [OURS_FAST], 1, OPTIONS)


def test_a_ratio_is_to_the_fastest_rival_that_ran() -> None:
    suite = [
        Result("both", {OURS_FAST: [1], OURS: [2], ONNX_RUNTIME: [9], OPENVINO: [4]}, {}),
        Result("one", {OURS_FAST: [2], OURS: [4], ONNX_RUNTIME: [18]}, {}),
        Result("neither", {OURS_FAST: [1], OURS: [16]}, {}),
    ]
    assert speed_table({1: suite}, {"gain": [OURS], "ratio": [ONNX_RUNTIME, OPENVINO]}).splitlines()[2:] == [
        "| both | 1000 ms | 2.00 | 4.00 |",
        "| one | 2000 ms | 2.00 | 9.00 |",
        "| neither | 1000 ms | 16.00 | fails |",
        "| geometric mean |  | **4.00** | **6.00** |",
        "| worst |  | **2.00** | **4.00** |",
    ]
