"""Shows how the time to import and to plan grows with the number of nodes, on graphs of several forms.

The input has a free dimension. So loading imports and rewrites the graph, and the first call plans it. The time of a
second call is taken off the first. Linear growth is a ratio equal to that of the sizes.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from caffe2_lite import Predictor
from scripts.benchmarks.report import add_page_options, duration, markdown, publish
from scripts.benchmarks.turns import median_ratio

CHANNELS = 4
X = np.ones((1, CHANNELS, 2, 2), np.float32)


class Graph:
    """Builds a model from "x" to `outputs`, by default the last node's output."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self.outputs: list[str] = []
        self.random = np.random.default_rng(0)

    def node(self, kind: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name]))
        self.nodes[-1].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        return name

    def constant(self, value: ArrayLike) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.uniform(0.01, 0.02, shape).astype(np.float32))

    def serialized(self) -> bytes:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *X.shape[1:]])
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs or self.nodes[-1].output[:1]]
        graph = helper.make_graph(self.nodes, "g", [x], outputs, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return bytes(model.SerializeToString())


Form = Callable[[Graph, int], object]


def repeated(block: Callable[[Graph, str], str]) -> Form:
    def form(graph: Graph, size: int) -> None:
        x = "x"
        while len(graph.nodes) < size:
            x = block(graph, x)

    return form


def elementwise(graph: Graph, x: str) -> str:
    return graph.node("Tanh", graph.node("Add", x, graph.weight(1)))


def residual_block(graph: Graph, x: str) -> str:
    y = x
    for _ in range(2):
        y = graph.node("Conv", y, graph.weight(CHANNELS, CHANNELS, 3, 3), pads=[1] * 4)
        y = graph.node("Relu", graph.node("BatchNormalization", y, *(graph.weight(CHANNELS) for _ in range(4))))
    return graph.node("Add", x, y)


def attention_block(graph: Graph, x: str) -> str:
    q, k, v = (graph.node("Add", graph.node("MatMul", x, graph.weight(2, 2)), graph.weight(2)) for _ in range(3))
    scores = graph.node("MatMul", q, graph.node("Transpose", k, perm=[0, 1, 3, 2]))
    y = graph.node("MatMul", graph.node("Softmax", scores), v)
    return graph.node("LayerNormalization", graph.node("Add", x, y), graph.weight(2))


def shape_arithmetic(graph: Graph, x: str) -> str:
    batch = graph.node("Gather", graph.node("Shape", x), graph.constant(0))
    shape = graph.node("Concat", graph.node("Unsqueeze", batch, graph.constant([0])), graph.constant([-1, 2]), axis=0)
    return graph.node("Neg", graph.node("Reshape", x, shape))


def data_dependent_size(graph: Graph, x: str) -> str:
    is_positive = graph.node(
        "Greater", graph.node("ReduceMax", x, graph.constant([1, 2, 3]), keepdims=0), graph.weight()
    )
    return graph.node("Compress", x, is_positive, axis=0)


def selection(graph: Graph, x: str) -> str:
    return graph.node("Neg", graph.node("Gather", x, graph.constant([0])))


def branches(layer: Callable[[Graph], str]) -> Form:
    return lambda graph, size: graph.node("Concat", *(layer(graph) for _ in range(size - 1)), axis=1)


def many_outputs(graph: Graph, size: int) -> None:
    graph.outputs = [graph.node("Identity", "x") for _ in range(size)]


def one_of_many_parts(graph: Graph, size: int) -> None:
    graph.node("Split", graph.node("Tile", "x", graph.constant([size, 1, 1, 1])), num_outputs=size)
    graph.nodes[-1].output.extend(f"part{i}" for i in range(1, size))


def values_kept_between_plans(graph: Graph, size: int) -> None:
    values = [graph.node("ReduceMax", "x")]
    for _ in range(size // 2):
        values.append(graph.node("NonZero", values[-1]))
    graph.node("Max", *(graph.node("Size", value) for value in values))


FORMS: dict[str, Form] = {
    "a chain": repeated(elementwise),
    "parallel sums": branches(lambda graph: graph.node("Add", "x", graph.weight(1))),
    "parallel convolutions": branches(lambda graph: graph.node("Conv", "x", graph.weight(1, CHANNELS, 1, 1))),
    "parallel MatMuls": branches(lambda graph: graph.node("MatMul", "x", graph.weight(2, 2))),
    "residual convolutions": repeated(residual_block),
    "attention blocks": repeated(attention_block),
    "shape arithmetic": repeated(shape_arithmetic),
    "selections": repeated(selection),
    "data-dependent sizes": repeated(data_dependent_size),
    "many outputs": many_outputs,
    "one of many parts": one_of_many_parts,
    "values kept between Plans": values_kept_between_plans,
}


def build(form: Form, size: int) -> bytes:
    graph = Graph()
    form(graph, size)
    return graph.serialized()


def seconds_to_import_and_plan(model: bytes) -> tuple[float, float]:
    stamps = [time.perf_counter()]
    predictor = Predictor(model, threads=1)
    for _ in range(2):
        stamps.append(time.perf_counter())
        predictor.run({"x": X})
    loading, first, second = np.diff([*stamps, time.perf_counter()])
    return loading, first - second


def row(name: str, sizes: list[int], rounds: int) -> list[str]:
    models = [build(FORMS[name], size) for size in sizes]
    seconds = np.array([[seconds_to_import_and_plan(model) for model in models] for _ in range(rounds)])
    cells = [name]
    for small, large in seconds.T.tolist():
        medians = [statistics.median(figures) for figures in (small, large)]
        if min(medians) > 0:
            cells += [*map(duration, medians), f"{median_ratio(large, small):.1f}"]
        else:  # The planning time is a difference, which noise can exceed.
            cells += ["too short to measure", "", ""]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("forms", nargs="*", default=list(FORMS), metavar="FORM", help=", ".join(FORMS))
    parser.add_argument("--sizes", type=int, nargs=2, default=[5_000, 50_000], metavar="NODES")
    parser.add_argument("--rounds", type=int, default=3)
    add_page_options(parser, "graph_size")
    options = parser.parse_args()
    small, large = (f"{size:,}" for size in options.sizes)
    header = ["graph", f"import {small} nodes", large, "ratio", f"plan {small} nodes", large, "ratio"]
    publish(markdown(header, [row(name, options.sizes, options.rounds) for name in options.forms]), options)


if __name__ == "__main__":
    main()
