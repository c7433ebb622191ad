"""Models of one ONNX node, run on the plain kernels and on the tuned ones."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import caffe2_lite

ML = "ai.onnx.ml"


def strings(values: object) -> Any:
    return np.array(values, dtype=object)


def node_model(
    op_type: str,
    inputs: list[Any],
    outputs: int = 1,
    *,
    domain: str = "",
    opset: int | None = None,
    fed: int | None = None,
    **attributes: Any,
) -> onnx.ModelProto:
    """The first `fed` inputs are those of the graph, and the others are weights. None is an input left out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    present = [(name, value) for name, value in zip(names, inputs, strict=True) if name]
    fed = len(present) if fed is None else fed
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [helper.make_value_info(name, _type_of(value)) for name, value in present[:fed]],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in present[fed:]],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, opset or (1 if domain else 26))])


def run_outputs(op_type: str, inputs: list[Any], outputs: int, **options: Any) -> list[Any]:
    """The node's results, which must be the same with fed and with constant operands, plain or tuned."""
    present = {f"x{i}": value for i, value in enumerate(inputs) if value is not None}
    results = []
    for fed, optimize, threads in [(len(present), False, 1), (len(present), True, 2), (1, True, 2)]:
        model = node_model(op_type, inputs, outputs, fed=fed, **options).SerializeToString()
        predictor = caffe2_lite.Predictor(model, optimize=optimize, threads=threads)
        results.append(list(predictor.run(dict(list(present.items())[:fed])).values()))
    for others in results[1:]:
        for actual, expected in zip(others, results[0], strict=True):
            assert_same(actual, expected, rtol=1e-5)
    return results[0]


def run(op_type: str, *inputs: Any, **options: Any) -> Any:
    return run_outputs(op_type, list(inputs), 1, **options)[0]


def assert_same(actual: Any, expected: Any, rtol: float = 0, atol: float = 0) -> None:
    """The same type, shape and values. Only floats have a tolerance, and NaN matches NaN."""
    if not isinstance(expected, np.ndarray | np.generic):
        assert actual == expected
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" in expected.dtype.name:
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)
    else:
        assert actual.tolist() == expected.tolist()


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        kinds = {int: onnx.TensorProto.INT64, float: onnx.TensorProto.FLOAT, str: onnx.TensorProto.STRING}
        return helper.make_map_type_proto(kinds[type(key)], helper.make_tensor_type_proto(kinds[type(item)], []))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
