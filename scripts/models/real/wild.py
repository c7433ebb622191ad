"""Models as people ship them, against ONNX Runtime with its optimisations off."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scripts.benchmarks.measures import relative_error_in_norm
from scripts.models import wild_models
from scripts.models.case_files import read_arrays
from scripts.models.real.trial import Result, Trial, run_once, with_the_same_roundings


def suite(folder: Path) -> Iterator[Trial]:
    for name, model in wild_models.SUITE.items():
        case = folder / "wild" / name
        if not (case / "tolerance.txt").exists():
            wild_models.export(wild_models.SUITE, name, case)
        task = partial(run_once, case / "model.onnx", read_arrays(case, 0, "input"))
        expected = Result(list(read_arrays(case, 0, "output").values()))
        yield Trial(name, task, expected, model.tolerance, relative_error_in_norm)
    kokoro = folder / "wild" / "kokoro_int8"
    inputs = read_arrays(kokoro, 0, "input")
    durations = partial(with_the_same_roundings, kokoro / "model.onnx", inputs, "/encoder/Div_output_0")
    yield Trial("kokoro_int8, durations with the same roundings", durations)
