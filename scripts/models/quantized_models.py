"""Writes the quantised benchmark models as cases for scripts/benchmarks/race.py.

The expected outputs are those of ONNX Runtime with its optimisations off, which evaluates the graph as it is written.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

from scripts.models import bench_models
from scripts.models.case_files import Arrays, export_named, read_arrays, write_data_set
from scripts.models.real import embeddings
from scripts.models.real.sources import hub_file

# Writes a model to the given file, and returns its inputs.
Maker = Callable[[Path], Arrays]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: Arrays) -> None:
        self._batches = iter([feeds])

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def qdq(name: str, activations: QuantType, model: Path) -> Arrays:
    """A benchmark model in QDQ form, with int8 weights that have a scale for each channel."""
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder)
        bench_models.export(name, case)
        feeds = read_arrays(case, 0, "input")
        quantization.quant_pre_process(case / "model.onnx", case / "prepared.onnx", skip_symbolic_shape=True)
        quantization.quantize_static(
            case / "prepared.onnx", model, Calibration(feeds), per_channel=True, activation_type=activations
        )
    return feeds


def published_minilm(length: int, model: Path) -> Arrays:
    """Dynamically quantised: each product rounds its input with a scale that it finds as it runs."""
    shutil.copyfile(hub_file(embeddings.REPOSITORY, "onnx/model_quantized.onnx"), model)
    ids = np.random.default_rng(0).integers(1000, 30000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


SUITE: dict[str, Maker] = {
    "minilm_dynamic_128": partial(published_minilm, 128),
    "minilm_dynamic_16": partial(published_minilm, 16),
    "resnet50_qdq": partial(qdq, "resnet50", QuantType.QUInt8),
    "resnet50_qdq_signed": partial(qdq, "resnet50", QuantType.QInt8),
    "mobilenet_v2_qdq": partial(qdq, "mobilenet_v2", QuantType.QUInt8),
}


def evaluate_as_written(model: onnx.ModelProto, feeds: Arrays) -> Arrays:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return {info.name: array for info, array in zip(session.get_outputs(), session.run(None, feeds), strict=True)}


def export(name: str, case: Path) -> None:
    case.mkdir(parents=True, exist_ok=True)
    feeds = SUITE[name](case / "model.onnx")
    write_data_set(case, 0, feeds, evaluate_as_written(onnx.load(case / "model.onnx"), feeds))


if __name__ == "__main__":
    export_named(__doc__, list(SUITE), export)
