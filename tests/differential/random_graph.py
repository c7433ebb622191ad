"""Grows a random ONNX graph one step at a time. ONNX Runtime computes each step, so the next can be made to fit."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from single_node import run_in_onnxruntime

MAX_ELEMENTS = 40_000
MAX_MAGNITUDE = 100


class UnsuitableError(Exception):
    """The step cannot be added to this graph."""


class RandomGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(11, 13, 17, 18, 21, 22)
        self.nodes = []
        self.values = {}
        self.feeds = []
        self.constants = []
        # The float32 values that later steps may read, the newest last.
        self.pool = []
        # The values that no rounding has touched, which alone may go through a step function.
        self.exact = set()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high, size=None):
        return self.rng.integers(low, high + 1, size).tolist()

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def shape(self, name):
        return list(self.values[name].shape)

    def given(self, array, fed=False):
        name = f"v{len(self.values)}"
        self.values[name] = np.asarray(array)
        self.exact.add(name)
        (self.feeds if fed else self.constants).append(name)
        return name

    def floats(self, shape, low=-1.0, high=1.0, fed=None):
        array = self.rng.uniform(low, high, shape).astype(np.float32)
        return self.given(array, self.chance(0.12) if fed is None else fed)

    def weights(self, shape, depth):
        bound = 1.5 / np.sqrt(max(depth, 1))
        return self.floats(shape, -bound, bound)

    def ints(self, values):
        return self.given(np.array(values, np.int64))

    def scalar(self, value):
        return self.given(np.float32(value))

    def new_input(self, rank):
        sizes = [self.pick(1, 2, 3, 4, 5, 7, 12, 13, 17, 20) for _ in range(rank)]
        while np.prod(sizes) > MAX_ELEMENTS / 8:
            sizes[0 if sizes[0] > 1 else int(np.argmax(sizes))] //= 2
        return self.floats(sizes, -2, 2, fed=True)

    def operand(self, min_rank=1, max_rank=5, exact=False):
        """Usually the newest value that suits, so that chains form."""
        suitable = [
            name
            for name in self.pool
            if min_rank <= self.values[name].ndim <= max_rank and (name in self.exact or not exact)
        ]
        if not suitable:
            self.pool.append(self.new_input(self.between(min_rank, max_rank)))
            return self.pool[-1]
        return suitable[-1] if self.chance(0.8) else self.pick(*suitable)

    def partner(self, name):
        """A value that broadcasts with this one."""
        shape = self.shape(name)
        twins = [other for other in self.pool if other != name and self.shape(other) == shape]
        if twins and self.chance(0.7):
            return self.pick(*twins)
        shape = [size if self.chance() else 1 for size in shape][self.between(0, len(shape)) :]
        return self.floats([2] * (self.chance(0.1) and len(shape) == self.values[name].ndim) + shape)

    def node(self, op, inputs, outputs=1, exact=False, **attributes):
        """Adds a node, and returns its first output. `exact` says that it does not round."""
        names = [f"v{len(self.values) + i}" for i in range(outputs)]
        node = helper.make_node(op, inputs, names, **{k: v for k, v in attributes.items() if v is not None})
        read = sorted(set(inputs) - {""})
        try:
            results = run_in_onnxruntime(
                self.model([node], read, [], names), {name: self.values[name] for name in read}
            )
        except Exception as error:
            raise UnsuitableError from error
        for result in results:
            tame = result.dtype != np.float32 or np.all(np.abs(result) < MAX_MAGNITUDE)
            if not (tame and 0 < result.size <= MAX_ELEMENTS and result.ndim <= 6):
                raise UnsuitableError
        self.nodes.append(node)
        self.values.update(zip(names, results, strict=True))
        self.pool += [name for name in reversed(names) if self.values[name].dtype == np.float32]
        if exact and self.exact.issuperset(read):
            self.exact.update(names)
        return names[0]

    def with_axes(self, op, x, axes, input_since, **attributes):
        if self.opset < input_since:
            return self.node(op, [x], axes=axes, **attributes)
        return self.node(op, [x, self.ints(axes)], **attributes)

    def model(self, nodes, inputs, constants, outputs, declare=list):
        def typed(name):
            array = self.values[name]
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), declare(array.shape)
            )

        graph = helper.make_graph(
            nodes,
            "random",
            [typed(name) for name in inputs],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(self.values[name], name) for name in constants],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def finish(self):
        """The model, its feeds and its results: what nothing reads, and now and then something that is read."""
        read = {name for node in self.nodes for name in node.input}
        outputs = [name for node in self.nodes for name in node.output if name not in read or self.chance(0.08)]
        feeds = {name: self.values[name] for name in self.feeds if name in read}
        declare = self.pick(list, list, lambda shape: [None] * len(shape), lambda _: None)
        model = self.model(self.nodes, feeds, [name for name in self.constants if name in read], outputs, declare)
        return model, feeds, {name: self.values[name] for name in outputs}
