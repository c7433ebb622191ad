"""The ten benchmark models, against PyTorch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

import bench_models
from case_files import read_array
from real_models.engines import Array, Engine, Inputs
from real_models.sources import exports
from real_models.trial import Result, Trial


def _read(case: Path, role: str) -> list[Array]:
    return [read_array(path) for path in sorted((case / "test_data_set_0").glob(f"{role}_*.pb"))]


def _run(model: Path, inputs: Inputs, engine: Engine) -> Result:
    return Result(engine.run(model, inputs))


def suite(folder: Path) -> Iterator[Trial]:
    for name in bench_models.SUITE:
        case = folder / name
        if not _read(case, "output"):
            bench_models.export(name, case)
        inputs = {f"x{i}": array for i, array in enumerate(_read(case, "input"))}
        expected = Result(_read(case, "output"))
        yield Trial(f"{name}, torchscript", partial(_run, case / "model.onnx", inputs), expected)

        examples = {key: torch.tensor(array) for key, array in inputs.items()}
        for exporter, model in exports(case, bench_models.build(name)[0], examples, exporters=["dynamo"]):
            yield Trial(f"{name}, {exporter}", partial(_run, model, inputs), expected)
