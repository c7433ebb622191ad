"""caffe2_lite and ONNX Runtime behind one interface, each on one thread."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import onnx
import onnxruntime
from numpy.typing import NDArray

import caffe2_lite
from scripts.models.real.float16 import round_operands

Array = NDArray[Any]
Inputs = Mapping[str, Array]
Model = Callable[[Inputs], list[Any]]
Precision = Literal["exact", "fast"]


class Engine(ABC):
    """Loads each model once, so that one loaded model sees every input, and counts the CPU time spent."""

    def __init__(self, *, optimize: bool) -> None:
        self.optimize = optimize
        self.load_seconds = 0.0
        self.run_seconds = 0.0
        self._models: dict[tuple[Path, tuple[str, ...]], Model] = {}

    def run(self, path: Path, inputs: Inputs, fetch: tuple[str, ...] = ()) -> list[Any]:
        """Returns the blobs named in `fetch`, or else the model's outputs."""
        if (path, fetch) not in self._models:
            start = time.process_time()
            self._models[path, fetch] = self._load(path, fetch)
            self.load_seconds += time.process_time() - start
        start = time.process_time()
        outputs = self._models[path, fetch](inputs)
        self.run_seconds += time.process_time() - start
        return outputs

    @abstractmethod
    def _load(self, path: Path, fetch: tuple[str, ...]) -> Model: ...


class Caffe2Lite(Engine):
    def __init__(self, *, optimize: bool, precision: Precision = "exact") -> None:
        super().__init__(optimize=optimize)
        self.precision = precision

    def _load(self, path: Path, fetch: tuple[str, ...]) -> Model:
        predictor = caffe2_lite.Predictor(path, threads=1, optimize=self.optimize, precision=self.precision)
        return lambda inputs: list(predictor.run(inputs, fetch=list(fetch) or None).values())


class OnnxRuntime(Engine):
    def _load(self, path: Path, fetch: tuple[str, ...]) -> Model:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        if not self.optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(self._source(path, fetch), options)
        return lambda inputs: list(session.run(None, inputs))

    def _source(self, path: Path, fetch: tuple[str, ...]) -> Path | bytes:
        return bytes(_with_outputs(path, fetch).SerializeToString()) if fetch else path


class Float16(OnnxRuntime):
    """ONNX Runtime with its optimisations off, and the operands of the model's products rounded to float16."""

    def __init__(self) -> None:
        super().__init__(optimize=False)

    def _source(self, path: Path, fetch: tuple[str, ...]) -> Path | bytes:
        model = _with_outputs(path, fetch) if fetch else onnx.load(path)
        round_operands(model.graph)
        return bytes(model.SerializeToString())


def _with_outputs(path: Path, names: tuple[str, ...]) -> onnx.ModelProto:
    model = onnx.load(path)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model
