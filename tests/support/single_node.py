"""Running one ONNX node in this engine, and in the two implementations that give expected values."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import caffe2_lite

Array: TypeAlias = NDArray[Any]


def noise(*shape: int, dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def ints(values: object) -> Array:
    return np.array(values, np.int64)


def floats(values: object) -> Array:
    return np.array(values, np.float32)


def strings(values: object) -> Array:
    return np.array(values, object)


def assert_close(actual: Any, expected: Any, rtol: float = 0, atol: float = 0) -> None:
    """The same type, shape and values. Only floats have a tolerance, and NaN matches NaN."""
    if not isinstance(expected, np.ndarray | np.generic):
        assert actual == expected
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" in expected.dtype.name:
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)
    else:
        assert actual.tolist() == expected.tolist()


def run_in_onnxruntime(model: onnx.ModelProto, feeds: dict[str, Any]) -> list[Array]:
    """With its optimisations off. It does not log, since an error is raised too."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds))


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        kinds = {int: onnx.TensorProto.INT64, float: onnx.TensorProto.FLOAT, str: onnx.TensorProto.STRING}
        return helper.make_map_type_proto(kinds[type(key)], helper.make_tensor_type_proto(kinds[type(item)], []))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


class Node:
    """A node with its inputs. An input or an attribute that is None is left out."""

    def __init__(
        self, op: str, *inputs: Any, opset: int = 24, domain_opset: int = 1, outputs: int = 1, **attributes: object
    ) -> None:
        domain, _, op_type = op.rpartition("::")
        names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        self._feeds = {name: value for name, value in zip(names, inputs, strict=True) if value is not None}
        self._node = helper.make_node(op_type, names, [f"y{i}" for i in range(outputs)], domain=domain)
        self._node.attribute.extend(
            helper.make_attribute(name, value) for name, value in attributes.items() if value is not None
        )
        self._opsets = [helper.make_opsetid("", opset)] + (
            [helper.make_opsetid(domain, domain_opset)] if domain else []
        )

    @property
    def feeds(self) -> dict[str, Any]:
        return self._feeds

    def _model(self, constants: Sequence[str] = ()) -> onnx.ModelProto:
        inputs = [
            helper.make_value_info(name, _type_of(value))
            for name, value in self._feeds.items()
            if name not in constants
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self._node.output]
        weights = [numpy_helper.from_array(np.asarray(self._feeds[name]), name) for name in constants]
        graph = helper.make_graph([self._node], "test", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=self._opsets, ir_version=10)

    def load(
        self, optimize: bool = True, constants: Sequence[str] = (), threads: int = 3, **options: Any
    ) -> caffe2_lite.Predictor:
        return caffe2_lite.Predictor(
            self._model(constants).SerializeToString(), threads=threads, optimize=optimize, **options
        )

    def run(
        self, optimize: bool = True, constants: Sequence[str] = (), threads: int = 3, **options: Any
    ) -> list[Array]:
        predictor = self.load(optimize, constants, threads, **options)
        return list(predictor.run({name: x for name, x in self._feeds.items() if name not in constants}).values())

    def _run_tuned(self) -> list[list[Array]]:
        return [self.run(), self.run(constants=list(self._feeds)[1:])]

    def results(self) -> list[Any]:
        """What the plain kernels give, once the tuned ones are seen to agree."""
        plain = self.run(optimize=False)
        for tuned in self._run_tuned():
            for result, wanted in zip(tuned, plain, strict=True):
                assert_close(result, wanted, rtol=1e-5)
        return plain

    def onnxruntime(self) -> list[Array]:
        return run_in_onnxruntime(self._model(), self._feeds)

    def reference(self) -> list[Array]:
        return [np.asarray(value) for value in ReferenceEvaluator(self._model()).run(None, self._feeds)]

    def gives(self, *expected: Array, tolerance: float = 2e-5) -> None:
        """Checks the plain kernels, the tuned ones, and the tuned ones with all inputs but the first as weights."""
        for results in self.run(optimize=False), *self._run_tuned():
            for result, wanted in zip(results, expected, strict=True):
                if wanted.dtype.kind in "fV":
                    assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
                    np.testing.assert_allclose(result.astype(float), wanted.astype(float), tolerance, tolerance)
                else:
                    np.testing.assert_array_equal(result, wanted, strict=True)

    def matches_onnxruntime(self, tolerance: float = 2e-5) -> None:
        self.gives(*self.onnxruntime(), tolerance=tolerance)

    def matches_reference(self, tolerance: float = 2e-5) -> None:
        self.gives(*self.reference(), tolerance=tolerance)

    def fails(self, message: str) -> None:
        with pytest.raises(caffe2_lite.Error, match=message):
            self.run()


def run(op: str, *inputs: Any, **options: Any) -> Any:
    """The result of a node that has one."""
    return Node(op, *inputs, **options).results()[0]
