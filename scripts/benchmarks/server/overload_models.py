"""The small models that the overload calls beside MiniLM, their answers by NumPy, and their new versions."""

import shutil
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser

from scripts.benchmarks.engines import Array
from scripts.models.case_files import Arrays

WIDTH = 256
# Enough that a version which is never freed would show in the memory.
TABLE_ROWS = 4096
# Enough that a response outgrows the sockets' buffers.
REPEATS = 1024
KEPT_VERSIONS = 8

TABLE = np.random.default_rng(0).standard_normal([TABLE_ROWS, WIDTH], np.float32)

# The answers of these two are multiplied by their version.
LOOKUP = f"""g (int64[B] rows) => (float[B, {WIDTH}] y) {{
    found = Gather(table, rows)
    y = Mul(found, version)
}}"""
TOTAL = f"""g (float[{WIDTH}] x, float[{WIDTH}] before) => (float[{WIDTH}] y, float[{WIDTH}] after) {{
    after = Add(before, x)
    y = Mul(after, version)
}}"""
TOTAL_CONFIG = f"""sequence_batching {{
    state {{ input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: [{WIDTH}] }}
}}"""
REPEAT = f"""g (float[{WIDTH}] x) => (float[{REPEATS}, {WIDTH}] y) <int64[2] shape = {{{REPEATS}, {WIDTH}}}> {{
    y = Expand(x, shape)
}}"""


def looked_up(rows: Array, version: int) -> Arrays:
    return {"y": TABLE[rows] * version}


def totalled(steps: Array, version: int) -> Arrays:
    return {"y": steps.sum(0) * version}


def repeated(x: Array) -> Arrays:
    return {"y": np.tile(x, [REPEATS, 1])}


def _serialize(graph: str, **weights: Array) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return bytes(model.SerializeToString())


class Publisher:
    """Writes the models into a repository, in place as cp would. Every third version of lookup and total is broken."""

    def __init__(self, repository: Path) -> None:
        self._repository = repository
        self._newest = 0
        self.good: list[int] = []
        self.broken: list[int] = []
        self._write("repeat", 1, _serialize(REPEAT))
        self.add_version()
        (repository / "total/config.pbtxt").write_text(TOTAL_CONFIG)

    def add_version(self) -> None:
        self._newest += 1
        number = self._newest
        version = np.array(number, np.float32)
        is_broken = number % 3 == 0
        (self.broken if is_broken else self.good).append(number)
        for name, graph, weights in (("lookup", LOOKUP, {"table": TABLE}), ("total", TOTAL, {})):
            model = _serialize(graph, version=version, **weights)
            if is_broken:
                model = model[: len(model) // 2] if number % 2 else model.replace(b"\x03Mul", b"\x03Odd", 1)
            self._write(name, number, model)
            if number > KEPT_VERSIONS:
                shutil.rmtree(self._repository / name / str(number - KEPT_VERSIONS))

    def _write(self, name: str, number: int, model: bytes) -> None:
        folder = self._repository / name / str(number)
        folder.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(model)
