"""Tiny models through each mode of ONNX Runtime's quantiser, against that runtime with its optimisations off."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType, matmul_nbits_quantizer
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

import caffe2_lite
from quantized import exported, rewritten_types
from single_node import Array, assert_close, noise, run_in_onnxruntime
from text_models import with_noise

TAGGER = """tagger (float[T,2,12] x) => (float[T,2,7] y, float[T,2,5] z) <int64[3] joined = {0, 0, -1}> {
  states = LSTM<hidden_size=16, direction="bidirectional">(x, w, r, b)
  by_sample = Transpose<perm=[0,2,1,3]>(states)
  features = Reshape(by_sample, joined)
  product = MatMul(features, inner)
  sum = Add(product, inner_bias)
  hidden = Relu(sum)
  y = MatMul(hidden, first_head)
  z = MatMul(hidden, second_head)
}"""
TAGGER_WEIGHTS = {
    "w": (2, 64, 12),
    "r": (2, 64, 16),
    "b": (2, 128),
    "inner": (32, 20),
    "inner_bias": (20,),
    "first_head": (20, 7),
    "second_head": (20, 5),
}
SEQUENCE = {"x": noise(5, 2, 12)}

CLASSIFIER = """classifier (float[2,3,12,12] x, bool[2,1,6,6] mask) => (float[2,10] y) {
  a = Conv<pads=[1,1,1,1]>(x, stem, stem_bias)
  b = LeakyRelu<alpha=0.2>(a)
  c = AveragePool<kernel_shape=[2,2], strides=[2,2]>(b)
  d = Conv<pads=[1,1,1,1], group=8>(c, depthwise)
  e = Sigmoid(d)
  f = Mul(d, e)
  g = Conv(f, pointwise)
  h = Add(g, c)
  i = Where(mask, h, c)
  j = Concat<axis=1>(i, f)
  k = GlobalAveragePool(j)
  l = Flatten(k)
  m = Gemm<transB=1>(l, fc, fc_bias)
  y = Softmax(m)
}"""
CLASSIFIER_WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "stem_bias": (8,),
    "depthwise": (8, 1, 3, 3),
    "pointwise": (8, 8, 1, 1),
    "fc": (10, 16),
    "fc_bias": (10,),
}
IMAGE = {"x": noise(2, 3, 12, 12) / 4, "mask": noise(2, 1, 6, 6) > 0}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._batches: Iterator[Any] = iter([IMAGE])

    def get_next(self) -> Any:
        return next(self._batches, None)


def vendor_types(model: onnx.ModelProto) -> set[str]:
    return {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}


def check(model: onnx.ModelProto, feeds: dict[str, Array], tolerance: float) -> None:
    """The tuned path, the plain one, and the export."""
    results = [
        list(caffe2_lite.Predictor(model.SerializeToString(), optimize=optimize).run(feeds).values())
        for optimize in (True, False)
    ]
    for result in *results, run_in_onnxruntime(exported(model), feeds):
        for actual, expected in zip(result, run_in_onnxruntime(model, feeds), strict=True):
            assert_close(actual, expected, atol=tolerance)


def dynamic(**options: Any) -> onnx.ModelProto:
    """Weights have 7 bits, since without VNNI ONNX Runtime's sums saturate on larger ones."""
    model = onnx.load_from_string(with_noise(TAGGER, TAGGER_WEIGHTS, opset=17))
    quantization.quantize_dynamic(model, "dynamic.onnx", reduce_range=True, **options)
    return onnx.load("dynamic.onnx")


def static(**options: Any) -> onnx.ModelProto:
    model = onnx.load_from_string(with_noise(CLASSIFIER, CLASSIFIER_WEIGHTS, opset=17))
    quantization.quantize_static(model, "static.onnx", Calibration(), reduce_range=True, **options)
    return onnx.load("static.onnx")


def output_step(model: onnx.ModelProto) -> float:
    return next(float(onnx.numpy_helper.to_array(w).item()) for w in model.graph.initializer if w.name == "y_scale")


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic(weight_type: QuantType, per_channel: bool) -> None:
    model = dynamic(weight_type=weight_type, per_channel=per_channel)
    assert vendor_types(model) == {"DynamicQuantizeLSTM"}
    check(model, SEQUENCE, 1e-4)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_saved_at_the_extended_level(per_channel: bool) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "extended.onnx"
    unfused = dynamic(per_channel=per_channel)
    onnxruntime.InferenceSession(unfused.SerializeToString(), options)
    model = onnx.load("extended.onnx")
    assert vendor_types(model) == {"DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
    check(model, SEQUENCE, 1e-4)
    assert sorted(rewritten_types(model)) == sorted(rewritten_types(unfused))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activation_type", [QuantType.QUInt8, QuantType.QInt8])
def test_qoperator(activation_type: QuantType, per_channel: bool) -> None:
    options = {"activation_type": activation_type, "per_channel": per_channel}
    model = static(quant_format=QuantFormat.QOperator, extra_options={"ForceQuantizeNoInputCheck": True}, **options)
    names = ["Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid", "Softmax", "Where"]
    assert vendor_types(model) == {"QGemm", *(f"QLinear{name}" for name in names)}
    check(model, IMAGE, 1.01 * output_step(model))
    assert sorted(rewritten_types(model)) == sorted(rewritten_types(static(quant_format=QuantFormat.QDQ, **options)))


@pytest.mark.parametrize(
    ("activation_type", "weight_type", "asks"),
    [
        (QuantType.QUInt8, QuantType.QInt8, True),
        (QuantType.QUInt16, QuantType.QInt8, True),
        (QuantType.QInt16, QuantType.QInt16, True),
        (QuantType.QUInt8, QuantType.QInt4, False),
        (QuantType.QUInt16, QuantType.QUInt4, True),
    ],
)
def test_qdq_with_vendor_operators(activation_type: QuantType, weight_type: QuantType, asks: bool) -> None:
    """Below opset 21 the quantiser needs them for 4 bits. For 16 it would otherwise raise the opset."""
    extra_options = {"UseQDQContribOps": asks}
    model = static(
        activation_type=activation_type, weight_type=weight_type, per_channel=True, extra_options=extra_options
    )
    assert vendor_types(model) == {"QuantizeLinear", "DequantizeLinear"}
    assert {activation_type.tensor_type, weight_type.tensor_type} <= {w.data_type for w in model.graph.initializer}
    check(model, IMAGE, 1.01 * output_step(model))


def test_qdq_with_vendor_operators_is_rewritten_alike() -> None:
    assert rewritten_types(static(extra_options={"UseQDQContribOps": True})) == rewritten_types(static())


FEED_FORWARD = """feed_forward (int64[2,T] ids) => (float[2,T,37] y) {
  x = Gather(table, ids)
  hidden = MatMul(x, inner)
  y = MatMul(hidden, outer)
}"""
FEED_FORWARD_WEIGHTS = {"table": (50, 96), "inner": (96, 150), "outer": (150, 37)}


def check_blocks(model: onnx.ModelProto, tolerance: float) -> None:
    """On one token and on many. The weights must stay packed."""
    for tokens in 1, 9:
        feeds = {"ids": np.random.default_rng(0).integers(0, 50, (2, tokens))}
        expected = run_in_onnxruntime(model, feeds)[0]
        for optimize in True, False:
            actual = caffe2_lite.Predictor(model.SerializeToString(), optimize=optimize).run(feeds)["y"]
            assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)
    assert rewritten_types(model).count("PackedFC") == 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_symmetric": True, "block_size": 32, "accuracy_level": 4},
        {"block_size": 16, "accuracy_level": 4},
        {"bits": 8, "block_size": 64},
        {"bits": 2, "block_size": 32},
        {"block_size": 32, "op_types_to_quantize": ("MatMul", "Gather")},
        {"block_size": 32, "quant_format": QuantFormat.QDQ},
        {"algo_config": matmul_nbits_quantizer.HQQWeightOnlyQuantConfig(block_size=32)},
    ],
    ids=["default", "builder", "asymmetric-int8", "8-bits", "2-bits", "gather", "qdq", "hqq"],
)
def test_n_bits(options: dict[str, Any]) -> None:
    model = onnx.load_from_string(with_noise(FEED_FORWARD, FEED_FORWARD_WEIGHTS, opset=21))
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(model, **options)
    quantizer.process()
    types = {node.op_type for node in quantizer.model.model.graph.node}
    assert ("DequantizeLinear" if "quant_format" in options else "MatMulNBits") in types
    assert ("GatherBlockQuantized" in types) == ("op_types_to_quantize" in options)
    # An activation near a tie may round to the other of two int8 values.
    check_blocks(quantizer.model.model, 2e-3 if "accuracy_level" in options else 1e-5)


@pytest.mark.parametrize("quant_type", [MatMulBnb4Quantizer.FP4, MatMulBnb4Quantizer.NF4])
def test_bnb4(quant_type: int) -> None:
    model = onnx.load_from_string(with_noise(FEED_FORWARD, FEED_FORWARD_WEIGHTS, opset=17))
    quantizer = MatMulBnb4Quantizer(model, quant_type, block_size=64)
    quantizer.process()
    assert vendor_types(quantizer.model.model) == {"MatMulBnb4"}
    check_blocks(quantizer.model.model, 1e-5)
