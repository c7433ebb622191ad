"""Builds an ONNX graph whose weights are random, layer by layer."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper


class Graph:
    """A method adds nodes and returns the name of their result. Weights are initializers, and other constants nodes."""

    def __init__(self, seed: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(seed)

    def node(self, kind: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: object) -> Sequence[str]:
        domain, _, op_type = kind.rpartition("::")
        node = helper.make_node(op_type, inputs, outputs, domain=domain)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return outputs

    def op(self, kind: str, *inputs: str, name: str = "", **attributes: object) -> str:
        return self.node(kind, inputs, [name or f"{kind.lower()}_{len(self.nodes)}"], **attributes)[0]

    def constant(self, value: ArrayLike, dtype: type = np.int64) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def weight(self, name: str, shape: Sequence[int], deviation: float, mean: float = 0) -> str:
        values = self._random.normal(mean, deviation, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def reshape(self, x: str, *shape: int, name: str = "") -> str:
        return self.op("Reshape", x, self.constant(shape), name=name)

    def slice(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.op("Slice", x, *(self.constant([value]) for value in (start, end, axis, step)))

    def zeros(self, *shape: int) -> str:
        return self.op("ConstantOfShape", self.constant(shape))

    def conv(
        self, name: str, x: str, inputs: int, outputs: int, kernel: Sequence[int], *, stride: int = 1, bias: bool
    ) -> str:
        deviation = math.sqrt((1 if bias else 2) / (inputs * math.prod(kernel)))
        weights = [self.weight(f"{name}.weight", [outputs, inputs, *kernel], deviation)]
        weights += [self.weight(f"{name}.bias", [outputs], 0.1)] if bias else []
        pads = [size // 2 for size in kernel] * 2
        return self.op("Conv", x, *weights, name=name, kernel_shape=kernel, pads=pads, strides=[stride] * len(kernel))

    def batch_norm(self, name: str, x: str, channels: int, epsilon: float) -> str:
        means = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        weights = [self.weight(f"{name}.{part}", [channels], 0.05, mean) for part, mean in means.items()]
        return self.op("BatchNormalization", x, *weights, name=name, epsilon=epsilon)

    def norm_relu(self, x: str, channels: int, epsilon: float) -> str:
        return self.op("Relu", self.batch_norm(f"{x}.bn", x, channels, epsilon), name=f"{x}.relu")

    def affine(self, x: str, weight: str, bias: str) -> str:
        return self.op("Add", self.op("MatMul", x, self.op("Transpose", weight)), bias)

    def linear(self, name: str, x: str, inputs: int, outputs: int) -> str:
        weight = self.weight(f"{name}.weight", [outputs, inputs], math.sqrt(1 / inputs))
        return self.affine(x, weight, self.weight(f"{name}.bias", [outputs], 0.1))

    def layer_norm(self, name: str, x: str, channels: int) -> str:
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.constant(2, np.float32)), axes=[-1])
        normal = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, self.constant(1e-5, np.float32))))
        scaled = self.op("Mul", normal, self.weight(f"{name}.weight", [channels], 0.05, 1))
        return self.op("Add", scaled, self.weight(f"{name}.bias", [channels], 0.05), name=name)
