"""Normalisations, the less common activations, and the operators of training."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from single_node import Array, Node, floats, ints, noise


def standardized(x: Array, axis: int | tuple[int, ...]) -> Array:
    x = x.astype(np.float64)
    return np.asarray((x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5))


def test_activations_far_from_zero() -> None:
    x = np.concatenate([np.linspace(-30, 30, 101), [-1e4, 1e4, np.nan]]).astype(np.float32)
    below = np.minimum(x, 0)
    Node("Mish", x).gives(x * np.tanh(np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))))
    Node("Celu", x, alpha=2.0).gives(np.where(x > 0, x, 2 * np.expm1(below / 2)))
    Node("Celu", x[:101], alpha=-8.0).gives(np.where(x > 0, x, -8 * np.expm1(np.maximum(below, -30) / -8))[:101])
    Node("Selu", x, opset=1).gives(1.0507 * np.where(x > 0, x, 1.6732 * np.expm1(below)), tolerance=2e-6)


def test_shrink_of_integers() -> None:
    Node("Shrink", np.array([-128, -2, 2, 3], np.int8), lambd=2.0, bias=1.0).gives(np.array([-127, 0, 0, 2], np.int8))


@pytest.mark.parametrize("shape", [(2, 6), (1, 6, 1), (3, 6, 17), (2, 6, 5, 7), (1, 6, 3, 100, 70)])
def test_group_and_instance_normalization(shape: tuple[int, ...]) -> None:
    x, scale, bias = noise(*shape), noise(6), noise(6, seed=1)

    def expected(groups: int, scale: Array, bias: Array) -> Array:
        y = standardized(x.reshape(shape[0], groups, -1), 2).reshape(shape[0], len(scale), -1)
        return np.asarray(y * scale[:, None] + bias[:, None], np.float32).reshape(shape)

    Node("GroupNormalization", x, scale, bias, num_groups=2, opset=21).gives(expected(2, scale, bias))
    Node("GroupNormalization", x, scale[:2], bias[:2], num_groups=2, opset=18).gives(expected(2, scale[:2], bias[:2]))
    Node("InstanceNormalization", x, scale, bias).gives(expected(6, scale, bias), tolerance=1e-4)


def test_a_large_mean_does_not_cancel_the_variance() -> None:
    x = noise(1, 1, 1000, 1000) + 1000
    expected = standardized(x, (2, 3)).astype(np.float32)
    Node("InstanceNormalization", x, floats([1]), floats([0])).gives(expected, tolerance=1e-4)


def test_normalizations_of_nothing_and_of_the_wrong_shape() -> None:
    for x in noise(0, 2, 3), noise(1, 2, 0):
        Node("InstanceNormalization", x, noise(2), noise(2)).gives(x)
        Node("LRN", x, size=3).gives(x)
        Node("LpNormalization", x).gives(x)
        Node("RMSNormalization", x, noise(x.shape[-1])).gives(x)
    Node("GroupNormalization", noise(1, 3, 2), noise(3), noise(3), num_groups=2).fails("do not divide")
    Node("InstanceNormalization", noise(1, 3, 2), noise(2), noise(2)).fails("scale has shape")


@pytest.mark.parametrize("scale_shape", [(1037,), (3, 1), ()])
def test_rms_normalization(scale_shape: tuple[int, ...]) -> None:
    Node("RMSNormalization", noise(2, 3, 1037), noise(*scale_shape)).matches_reference()


def test_layer_normalization_gives_statistics_in_the_stash_type() -> None:
    x = noise(3, 8)
    statistics = x.mean(1, keepdims=True), 1 / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    Node("LayerNormalization", x, np.ones(8, np.float32), outputs=3, stash_type=TensorProto.BFLOAT16).gives(
        standardized(x, 1).astype(np.float32), *(value.astype(ml_dtypes.bfloat16) for value in statistics)
    )


@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_lrn(size: int) -> None:
    x = noise(2, 6, 3)
    squares = np.stack([(x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] ** 2).sum(1) for c in range(6)], 1)
    Node("LRN", x, size=size, alpha=0.5, beta=0.6, bias=2.0).gives(x / (2 + 0.5 / size * squares) ** 0.6)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_keeps_zeros(p: int) -> None:
    Node("LpNormalization", noise(2, 5, 3) * floats([1, 0, 1]), p=p, axis=1, opset=21).matches_onnxruntime()


@pytest.mark.parametrize("opset", [9, 15])
def test_batch_normalization_in_training(opset: int) -> None:
    x, scale, bias, mean, var = noise(4, 3, 5), *(noise(3, seed=i) for i in range(4))
    y = (standardized(x, (0, 2)) * scale[:, None] + bias[:, None]).astype(np.float32)
    expected = [y, 0.75 * mean + 0.25 * x.mean((0, 2)), 0.75 * var + 0.25 * x.var((0, 2))]
    inputs = x, scale, bias, mean, var
    if opset < 14:
        node = Node("BatchNormalization", *inputs, opset=opset, outputs=5, momentum=0.75)
        node.gives(*expected, x.mean((0, 2)), x.var((0, 2)))
    else:
        Node("BatchNormalization", *inputs, opset=opset, outputs=3, momentum=0.75, training_mode=1).gives(*expected)


def test_loss_checks_its_targets() -> None:
    x = floats([[-1, -2], [-3, -4]])
    Node("NegativeLogLikelihoodLoss", x, np.array([1, -100], np.int32), ignore_index=-100).gives(floats(2))
    Node("NegativeLogLikelihoodLoss", x[:0], ints([]), reduction="sum").gives(floats(0))
    Node("SoftmaxCrossEntropyLoss", x, ints([0, 2])).fails("target 2 is out of range")
    Node("SoftmaxCrossEntropyLoss", x, ints([0])).fails("target has shape")


@pytest.mark.parametrize(
    ("op", "states", "attributes"),
    [
        ("Adagrad", 1, {"decay_factor": 0.5}),
        ("Adam", 2, {"norm_coefficient_post": 0.1}),
        ("Momentum", 1, {"alpha": 0.9, "beta": 0.5, "mode": "nesterov"}),
    ],
)
def test_optimizers_after_the_first_step(op: str, states: int, attributes: dict[str, Any]) -> None:
    op = f"ai.onnx.preview.training::{op}"
    inputs = [floats(0.1), ints(3), *(abs(noise(5, seed=i)) for i in range(2 + states))]
    node = Node(op, *inputs, outputs=1 + states, norm_coefficient=0.1, **attributes)
    node.gives(*map(floats, node.reference()))
    Node(op, *inputs[:-1], outputs=1 + states, **attributes).fails("each weight has")
    Node(op, *inputs[:-1], noise(4), outputs=1 + states, **attributes).fails("like its weight")


@pytest.mark.parametrize("length", [1, 7, 768, 1001])
@pytest.mark.parametrize("value", [7.3, -1e-3, 12345.678, 3e37])
def test_equal_elements_are_normalised_to_the_bias(value: float, length: int) -> None:
    x, bias = np.full((5, 2, length), value, np.float32), noise(length)
    Node("LayerNormalization", x, noise(length, seed=1), bias, epsilon=1e-12).gives(np.broadcast_to(bias, x.shape))
    if value < 1e30:
        by_channel = np.broadcast_to(noise(2)[:, None], x.shape)
        Node("InstanceNormalization", x, noise(2, seed=1), noise(2)).gives(by_channel)


def test_a_large_mean_does_not_blur_a_small_spread() -> None:
    x = (1e4 + 0.01 * noise(6, 100)).astype(np.float32)
    deviations = x - x.mean(axis=1, keepdims=True, dtype=float)
    expected = deviations / np.sqrt(deviations.var(axis=1, keepdims=True) + 1e-12)
    Node("LayerNormalization", x, np.ones(100, np.float32), epsilon=1e-12).gives(expected.astype(np.float32))


def test_softmax_keeps_the_probabilities_that_are_subnormal() -> None:
    x = np.append(-np.arange(0, 120, 1.5, dtype=np.float32), floats([-1e4, -np.inf]))
    expected = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum()
    [actual] = Node("Softmax", x).run()
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=np.finfo(np.float32).smallest_subnormal)
