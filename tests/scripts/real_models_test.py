"""The judge of scripts/check_models notices each way in which a result can be wrong."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from scripts.models.real.engines import Engine, Float16
from scripts.models.real.fast import judge_fast
from scripts.models.real.trial import Result, Trial, judge
from text_models import parse, ramp

SQUARES = np.array([1, 4, 9], np.float32)


@pytest.fixture
def model(tmp_path: Path) -> Path:
    onnx.save(parse("square (float[3] x) => (float[3] y) { y = Mul(x, x) }"), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    ("expected", "passes"),
    [
        (None, True),
        (Result([SQUARES + 1e-4], "9"), True),
        (Result([SQUARES + 1e-2], "9"), False),
        (Result([SQUARES * np.nan], "9"), False),
        (Result([SQUARES[None]], "9"), False),
        (Result([SQUARES.astype(np.float64)], "9"), False),
        (Result([SQUARES, SQUARES], "9"), False),
        (Result([SQUARES], "8"), False),
    ],
)
def test_tensors_and_answer_must_both_agree(model: Path, expected: Result | None, passes: bool) -> None:
    def square(engine: Engine) -> Result:
        [y] = engine.run(model, {"x": ramp(3)})
        return Result([y], f"{y.max():.0f}")

    assert judge(Trial("square", square, expected))[0] == passes


def test_a_refusal_fails_with_its_message(model: Path) -> None:
    passed, lines = judge(Trial("square", lambda engine: Result(engine.run(model, {"z": SQUARES})), Result([SQUARES])))
    assert not passed
    assert [line.partition(":")[0] for line in lines if '"z"' in line] == ["rewrites on", "rewrites off"]


@pytest.mark.parametrize(
    ("expected", "passes"),
    [
        (Result([SQUARES * 1.002], "9"), True),
        (Result([SQUARES * 1.004], "9"), False),
        (Result([SQUARES * np.nan], "9"), False),
        (Result([SQUARES[None]], "9"), False),
        (Result([SQUARES], "8"), False),
    ],
)
def test_fast_has_a_wider_limit_but_needs_the_same_answer(model: Path, expected: Result, passes: bool) -> None:
    trial = Trial("square", lambda engine: Result(engine.run(model, {"x": ramp(3)}), "9"), expected)
    assert judge_fast(trial).passed == passes


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, x)",
        """yes = Constant<value = bool {1}>()
           y = If(yes) <then_branch = a () => (float[8, 8] p) { p = Gemm(x, x) },
                        else_branch = b () => (float[8, 8] q) { q = Identity(x) }>""",
    ],
)
def test_float16_rounds_the_operands_of_products_but_not_their_sums(tmp_path: Path, body: str) -> None:
    onnx.save(parse(f"square (float[8, 8] x) => (float[8, 8] y) {{ {body} }}"), tmp_path / "model.onnx")
    x = np.random.default_rng(0).uniform(1, 2, (8, 8)).astype(np.float32)
    rounded = x.astype(np.float16).astype(np.float64)
    np.testing.assert_allclose(Float16().run(tmp_path / "model.onnx", {"x": x})[0], rounded @ rounded, rtol=1e-6)
