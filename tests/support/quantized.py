"""Operands of quantised operators, and what a model of them becomes."""

import re
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

import caffe2_lite
from programs import c2l
from single_node import Array, Node, run_in_onnxruntime


def random_bytes(*shape: int, dtype: DTypeLike = np.uint8, seed: int = 0) -> Array:
    """Over the whole range of int8 or uint8."""
    return np.asarray(np.random.default_rng([seed, *shape]).integers(0, 256, shape), np.uint8).view(dtype)


def random_weights(*shape: int, dtype: DTypeLike = np.int8, seed: int = 0) -> Array:
    """Of 7 bits around the middle of the range, since without VNNI ONNX Runtime's sums saturate on larger ones."""
    return np.asarray(random_bytes(*shape, dtype=dtype, seed=seed) // 2 + (64 if dtype == np.uint8 else 0), dtype)


def parameters(scale: float, offset: int, dtype: DTypeLike) -> tuple[Array, Array]:
    """A scale, and a zero point that is `offset` from the middle of the range."""
    return np.array(scale, np.float32), np.array(offset + (128 if dtype == np.uint8 else 0), dtype)


def with_weights(node: Node, fed: int = 1) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The model in which all but the first `fed` inputs are weights, and its feeds."""
    names = list(node.feeds)
    return node._model(names[fed:]), {name: node.feeds[name] for name in names[:fed]}


def assert_same_bytes(actual: Array, expected: Array) -> None:
    """But for a few that lie so near a tie that the order of the arithmetic decides them."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    steps = np.abs(actual.astype(int) - expected)
    assert steps.max(initial=0) <= 1
    assert steps.sum() <= steps.size // 100


def check_bytes(node: Node) -> None:
    """Against ONNX Runtime, on the plain path, on the tuned one, and with weights."""
    (expected,) = run_in_onnxruntime(*with_weights(node))
    for (actual,) in node.run(optimize=False), node.run(), node.run(constants=list(node.feeds)[1:]):
        assert_same_bytes(actual, expected)


def rewritten_types(model: onnx.ModelProto) -> list[str]:
    """The operators of the predict net, as it runs."""
    onnx.save(model, "inspected.onnx")
    sections = c2l("inspect", "inspected.onnx", "--rewritten").stdout.split("\n\n")
    net = next(section for section in sections if section.startswith("Predict net"))
    return re.findall(r"^  \S.* = (\w+)\(", net, re.MULTILINE)


def exported(model: onnx.ModelProto) -> onnx.ModelProto:
    """Once it is seen to be valid, and to have only standard operators."""
    caffe2_lite.export_onnx(caffe2_lite.Predictor(model.SerializeToString()), "exported.onnx")
    result = onnx.load("exported.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert {node.domain for node in result.graph.node} <= {"", "ai.onnx"}
    return result
