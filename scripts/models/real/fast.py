"""Judges precision="fast" on a trial, and shows beside it what float16 makes of the same trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scripts.benchmarks.measures import relative_error_in_norm
from scripts.benchmarks.report import markdown
from scripts.models.real.engines import Caffe2Lite, Engine, Float16
from scripts.models.real.trial import Result, Trial

LIMIT = 3e-3


@dataclass(frozen=True)
class Outcome:
    error: float  # In the 2-norm, of the tensor for which it is largest.
    answer: str


@dataclass(frozen=True)
class Verdict:
    name: str
    limit: float
    answer: str  # The reference's.
    fast: Outcome
    float16: Outcome

    @property
    def passed(self) -> bool:
        return self.fast.error < self.limit and self.fast.answer == self.answer

    def lines(self) -> list[str]:
        lines = [f"expected: {self.answer}"] if self.answer else []
        for mode, outcome in (("fast", self.fast), ("float16", self.float16)):
            difference = "" if outcome.answer == self.answer else f", but answers {outcome.answer}"
            lines.append(f"{mode}: relative error {outcome.error:.1e}{difference}")
        return lines


def _attempt(trial: Trial, engine: Engine, expected: Result) -> Outcome:
    actual = trial.task(engine)
    error = replace(trial, measure=relative_error_in_norm).error(actual.tensors, expected.tensors)
    return Outcome(error, actual.answer)


def judge_fast(trial: Trial) -> Verdict:
    """A trial whose tolerance in float32 is already above LIMIT keeps that tolerance."""
    expected = trial.reference()
    fast = _attempt(trial, Caffe2Lite(optimize=True, precision="fast"), expected)
    return Verdict(trial.name, max(LIMIT, trial.tolerance), expected.answer, fast, _attempt(trial, Float16(), expected))


def verdict_table(verdicts: Sequence[Verdict]) -> str:
    def row(verdict: Verdict) -> list[str]:
        cells = [verdict.name + ("" if verdict.limit == LIMIT else f" (limit {verdict.limit:.0e})")]
        for outcome in (verdict.fast, verdict.float16):
            answer = "differs" if outcome.answer != verdict.answer else "the same" if verdict.answer else ""
            cells += [f"{outcome.error:.1e}", answer]
        return [*cells, "passes" if verdict.passed else "**misses**"]

    header = ["model", 'error of "fast"', "its answer", "error of float16", "its answer", '"fast"']
    return markdown(header, map(row, verdicts))
