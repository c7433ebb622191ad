"""A small network as ONNX Runtime's quantiser writes it, against that runtime with its optimisations off."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantType

import caffe2_lite
from programs import c2l
from single_node import assert_close, noise, run_in_onnxruntime
from text_models import parse

NETWORK = """
network (float[2,3,20,20] x) => (float[2,10] y) {
  a = Conv<pads=[1,1,1,1]>(x, stem, stem_bias)
  b = Relu(a)
  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
  d = Conv<pads=[1,1,1,1], group=24>(c, depthwise)
  e = Sigmoid(d)
  f = Mul(d, e)
  g = Conv(f, pointwise)
  h = Add(g, c)
  i = GlobalAveragePool(h)
  j = Flatten(i)
  y = Gemm<transB=1>(j, fc, fc_bias)
}"""
WEIGHTS = {
    "stem": (24, 3, 3, 3),
    "stem_bias": (24,),
    "depthwise": (24, 1, 3, 3),
    "pointwise": (24, 24, 1, 1),
    "fc": (10, 24),
    "fc_bias": (10,),
}
FEEDS = {"x": noise(2, 3, 20, 20)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._batches: Iterator[Any] = iter([FEEDS])

    def get_next(self) -> Any:
        return next(self._batches, None)


@pytest.fixture(params=[QuantType.QUInt8, QuantType.QInt8])
def qdq(request: pytest.FixtureRequest, tmp_path: Path) -> onnx.ModelProto:
    model = parse(NETWORK)
    model.graph.initializer.extend(numpy_helper.from_array(noise(*shape) / 4, name) for name, shape in WEIGHTS.items())
    path = tmp_path / "model.onnx"
    quantization.quantize_static(model, path, Calibration(), per_channel=True, activation_type=request.param)
    return onnx.load(path)


def test_the_output_is_within_a_step(qdq: onnx.ModelProto) -> None:
    step = next(numpy_helper.to_array(weight) for weight in qdq.graph.initializer if weight.name == "y_scale")
    actual = caffe2_lite.Predictor(qdq.SerializeToString()).run(FEEDS)["y"]
    assert_close(actual, run_in_onnxruntime(qdq, FEEDS)[0], atol=1.01 * step)


def test_the_layers_stay_in_bytes(qdq: onnx.ModelProto, tmp_path: Path) -> None:
    onnx.save(qdq, tmp_path / "qdq.onnx")
    assert re.findall(r" = (\w+)\(", c2l("inspect", tmp_path / "qdq.onnx", "--rewritten").stdout) == [
        *["Quantize", "Transpose", "IntegerConv", "ChannelsLastByteMaxPool", "IntegerConv", "LookUp", "IntegerConv"],
        *["Dequantize", "ChannelsLastGlobalAveragePool", "Quantize", "Transpose", "Flatten", "IntegerFC", "Dequantize"],
    ]


def test_a_dequantised_weight_can_be_fetched_and_fed(qdq: onnx.ModelProto) -> None:
    name = next(node.input[1] for node in qdq.graph.node if node.op_type == "Gemm")
    qdq.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    expected = run_in_onnxruntime(qdq, FEEDS)[1]
    predictor = caffe2_lite.Predictor(qdq.SerializeToString())
    assert_close(predictor.run(FEEDS)[name], expected)
    only_bias = predictor.run({**FEEDS, name: np.zeros_like(expected)})["y"]
    assert_close(only_bias[0], only_bias[1])
    assert not np.array_equal(only_bias, predictor.run(FEEDS)["y"])
