"""The ten benchmark models, against PyTorch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from scripts.models import bench_models
from scripts.models.case_files import read_arrays
from scripts.models.real.sources import exports
from scripts.models.real.trial import Result, Trial, run_once


def suite(folder: Path) -> Iterator[Trial]:
    for name in bench_models.SUITE:
        case = folder / name
        if not read_arrays(case, 0, "output"):
            bench_models.export(name, case)
        inputs = read_arrays(case, 0, "input")
        expected = Result(list(read_arrays(case, 0, "output").values()))
        yield Trial(f"{name}, torchscript", partial(run_once, case / "model.onnx", inputs), expected)

        examples = {key: torch.tensor(array) for key, array in inputs.items()}
        for exporter, model in exports(case, bench_models.build(name)[0], examples, exporters=["dynamo"]):
            yield Trial(f"{name}, {exporter}", partial(run_once, model, inputs), expected)
