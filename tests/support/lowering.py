"""Checks of an operator that the importer takes apart, and whose parts depend on what the model declares."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

import caffe2_lite
from programs import c2l
from single_node import Array, Node, assert_close, run_in_onnxruntime


def int32s(values: object) -> Array:
    return np.array(values, np.int32)


def assert_all_close(actual: Sequence[Array], expected: Sequence[Array], tolerance: float) -> None:
    for result, wanted in zip(actual, expected, strict=True):
        assert_close(result, wanted, tolerance, tolerance)


def run_exported(predictor: caffe2_lite.Predictor, feeds: dict[str, Any]) -> list[Array]:
    """What ONNX Runtime makes of the export, which must be standard ONNX."""
    caffe2_lite.export_onnx(predictor, "exported.onnx")
    model = onnx.load("exported.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    return run_in_onnxruntime(model, feeds)


def steps_of(predictor: caffe2_lite.Predictor, feeds: Mapping[str, Any]) -> list[str]:
    """The types of the operators that a call runs."""
    return [step.type for step in predictor.profile(feeds)]


def rewritten_types(model: onnx.ModelProto) -> list[str]:
    """The types of the operators that the rewrites leave."""
    onnx.save(model, path := Path("inspected.onnx"))
    listing = c2l("inspect", path, "--rewritten").stdout.partition("after rewrites")[2].partition("\n\n")[0]
    return re.findall(r" = (\w+)\(", listing)


def vendor_model(graph: str, **weights: Array) -> onnx.ModelProto:
    """From ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


class LoweredNode(Node):
    def _model(self, constants: Sequence[str] = ()) -> onnx.ModelProto:
        model = super()._model(constants)
        if self._node.op_type == "MultiHeadAttention":  # ONNX Runtime cannot infer the type of its scores.
            for output in model.graph.output:
                output.CopyFrom(helper.make_value_info(output.name, model.graph.input[0].type))
                output.type.tensor_type.ClearField("shape")
        return model

    def _less_declared(self) -> list[onnx.ModelProto]:
        """The model with only the ranks of its inputs, and with only their types."""
        with_ranks, with_types = self._model(), self._model()
        for info in with_ranks.graph.input:
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
        for info in with_types.graph.input:
            info.type.tensor_type.ClearField("shape")
        return [with_ranks, with_types]

    def agrees(self, expected: Sequence[Array] | None = None, tolerance: float = 2e-5) -> None:
        """With `expected`, or else with ONNX Runtime: however little is declared, and also once it is exported."""
        expected = self.onnxruntime() if expected is None else expected
        self.gives(*expected, tolerance=tolerance)
        for model in self._less_declared():
            results = caffe2_lite.Predictor(model.SerializeToString()).run(self.feeds)
            assert_all_close(list(results.values()), expected, tolerance)
        model = self._model()
        for output in model.graph.output:
            output.ClearField("type")
        exported = run_exported(caffe2_lite.Predictor(model.SerializeToString()), self.feeds)
        assert_all_close(exported, expected, tolerance)

    def agrees_on_the_gpu(self, tolerance: float = 2e-5) -> None:
        expected = self.onnxruntime()
        for constants in (), list(self.feeds)[1:]:
            assert_all_close(self.run(constants=constants, device="cuda"), expected, tolerance)
