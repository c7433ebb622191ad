"""A trial puts a model to its real use, and compares what caffe2_lite makes of it with a reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import onnx

import caffe2_lite
from scripts.models.real.engines import Array, Caffe2Lite, Engine, Inputs, OnnxRuntime


@dataclass(frozen=True)
class Result:
    tensors: Sequence[Array]  # These must be close to the reference's.
    answer: str = ""  # What a user would read, such as a transcript. It must equal the reference's.


def relative_error(actual: Array, expected: Array) -> float:
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


@dataclass(frozen=True)
class Trial:
    name: str
    task: Callable[[Engine], Result]
    expected: Result | None = None  # By default, the task's result in ONNX Runtime with its optimisations off.
    tolerance: float = 1e-4
    measure: Callable[[Array, Array], float] = relative_error
    is_timed: bool = True  # False if the task does not call the engine that it is given.

    def reference(self) -> Result:
        return self.expected or self.task(OnnxRuntime(optimize=False))

    def error(self, actual: Sequence[Array], expected: Sequence[Array]) -> float:
        """The largest of any tensor. It is infinite if a shape or type differs."""
        if [(x.shape, x.dtype) for x in actual] != [(x.shape, x.dtype) for x in expected]:
            return np.inf
        return float(np.max([self.measure(a, e) for a, e in zip(actual, expected, strict=True)]))


def run_once(model: Path, inputs: Inputs, engine: Engine) -> Result:
    """The task of a trial that only compares the model's outputs."""
    return Result(engine.run(model, inputs))


def with_the_same_roundings(model: Path, inputs: Inputs, last: str | None, engine: Engine) -> Result:
    """Computes each activation that is quantised from the reference's quantised ones, up to `last` or the output."""
    graph = onnx.load(model).graph
    last = last or graph.output[0].name
    nodes = takewhile(lambda node: last not in node.output, graph.node)
    quantisers = [node for node in nodes if node.op_type in ("DynamicQuantizeLinear", "DynamicQuantizeLSTM")]
    if not isinstance(engine, OnnxRuntime):
        rounded = tuple(node.output[0] for node in quantisers)
        inputs = {**inputs, **dict(zip(rounded, OnnxRuntime(optimize=False).run(model, inputs, rounded), strict=True))}
    return Result(engine.run(model, inputs, tuple(dict.fromkeys([*(node.input[0] for node in quantisers), last]))))


def judge(trial: Trial) -> tuple[bool, list[str]]:
    """Returns whether the trial passes with rewrites on and off, and lines that say what was found."""
    expected = trial.reference()
    passed = True
    lines = [f"expected: {expected.answer}"] if expected.answer else []
    for mode, optimize in (("rewrites on", True), ("rewrites off", False)):
        try:
            actual = trial.task(Caffe2Lite(optimize=optimize))
        except caffe2_lite.Error as refusal:
            passed = False
            lines.append(f"{mode}: {refusal}")
            continue
        error = trial.error(actual.tensors, expected.tensors)
        same_answer = actual.answer == expected.answer
        passed &= same_answer and error < trial.tolerance
        lines.append(f"{mode}: relative error {error:.1e}" + ("" if same_answer else f", but answers {actual.answer}"))
    return passed, lines


def time_against_onnxruntime(trial: Trial) -> list[str]:
    """Does the task twice in each engine at its defaults. The second time, every shape has been seen before."""
    lines = []
    for engine in (Caffe2Lite(optimize=True), OnnxRuntime(optimize=True)):
        trial.task(engine)
        first = engine.run_seconds
        trial.task(engine)
        times = {"load": engine.load_seconds, "first": first, "again": engine.run_seconds - first}
        lines.append(f"{type(engine).__name__}: " + ", ".join(f"{key} {1e3 * s:.1f} ms" for key, s in times.items()))
    return lines
