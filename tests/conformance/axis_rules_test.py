"""Every axis rule, held against the node cases: where it proves positions independent, each alone gives its part."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import caffe2_lite
from caffe2_lite._native import why_rows_mix
from scripts.models.onnx_cases import current_suite

# Their results are random, so parts cannot be compared.
RANDOM = {"Bernoulli", "Dropout", "RandomUniformLike", "RandomNormalLike"}


def to_front(axis: int, rank: int) -> list[int]:
    return [axis, *(other for other in range(rank) if other != axis)]


def variants(case: Path) -> Iterator[tuple[caffe2_lite.Predictor, dict[str, np.ndarray]]]:
    """The model with an axis of some inputs in front, and the rest as weights. Each output comes by each axis."""
    model = onnx.load(case / "model.onnx")
    graph = model.graph
    if len(graph.node) > 1 or graph.node[0].op_type in RANDOM:
        return
    if not all(info.type.HasField("tensor_type") for info in [*graph.input, *graph.output]):
        return
    files = [case / f"test_data_set_0/input_{i}.pb" for i in range(len(graph.input))]
    arrays = {
        info.name: numpy_helper.to_array(onnx.load_tensor(file)) for info, file in zip(graph.input, files, strict=True)
    }
    turned = [
        helper.make_node("Transpose", [info.name], [f"{info.name}/{axis}"], perm=to_front(axis, rank))
        for info in graph.output
        for rank in [len(info.type.tensor_type.shape.dim)]
        for axis in range(rank)
    ]
    for name, array in arrays.items():
        for axis in (axis for axis, size in enumerate(array.shape) if 1 < size <= 16):
            alike = tuple(key for key, other in arrays.items() if other.shape[axis : axis + 1] == (array.shape[axis],))
            for fed in {(name,), alike} if name == alike[0] else [(name,)]:
                orders = {key: to_front(axis, arrays[key].ndim) for key in fed}
                nodes = [
                    helper.make_node("Transpose", [f"{key}/rows"], [key], perm=np.argsort(orders[key])) for key in fed
                ]
                inputs = [helper.make_empty_tensor_value_info(f"{key}/rows") for key in fed]
                outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in turned]
                weights = [numpy_helper.from_array(value, key) for key, value in arrays.items() if key not in fed]
                whole = helper.make_graph([*nodes, *graph.node, *turned], "rows", inputs, outputs, weights)
                data = helper.make_model(whole, opset_imports=model.opset_import).SerializeToString()
                try:
                    predictor = caffe2_lite.Predictor(data, threads=1, optimize=False)
                except caffe2_lite.Error:  # The other tests know which cases fail.
                    return
                yield predictor, {f"{key}/rows": arrays[key].transpose(orders[key]) for key in fed}


def test_positions_that_are_proved_independent_are_so():
    proved = set()
    for case in sorted((current_suite() / "node").iterdir()):
        for predictor, feeds in variants(case):
            rows = len(next(iter(feeds.values())))
            for output in predictor.output_names:
                if why_rows_mix(predictor, feeds, [output], [rows]) is not None:
                    continue
                alone = [predictor.run({key: x[[row]] for key, x in feeds.items()}, [output]) for row in range(rows)]
                parts, whole = np.concatenate([each[output] for each in alone]), predictor.run(feeds, [output])[output]
                if "float" in whole.dtype.name:
                    np.testing.assert_allclose(
                        parts.astype(float), whole.astype(float), 1e-3, 1e-5, err_msg=f"{case.name} {output}"
                    )
                else:
                    np.testing.assert_array_equal(parts, whole, f"{case.name} {output}", strict=True)
                proved.add(case.name)
    assert len(proved) > 600
