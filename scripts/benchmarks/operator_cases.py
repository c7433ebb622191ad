"""Single operators, at the sizes and types that real models give them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, TensorProto, helper, numpy_helper

from scripts.benchmarks.engines import Array, Feeds

RANDOM = np.random.default_rng(0)
TOKENS = (1, 256, 768)
IMAGE = (1, 64, 112, 112)
AUDIO = (1, 128, 4000)
SCORES = (1, 12, 256, 256)


@dataclass(frozen=True)
class Fed:
    """A graph input. Any other operand is an initializer."""

    value: Array


class Op:
    """A model of one node."""

    def __init__(self, kind: str, *operands: Fed | Array | None, outputs: int = 1, **attributes: object) -> None:
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
        named = list(zip(names, operands, strict=True))
        self.feeds: Feeds = {name: operand.value for name, operand in named if isinstance(operand, Fed)}
        self.constants = {name: operand for name, operand in named if isinstance(operand, np.ndarray)}
        self.node = helper.make_node(kind, names, [f"y{i}" for i in range(outputs)])
        self.node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())

    def model(self) -> ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in self.feeds.items()
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, self.node.output))
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        graph = helper.make_graph([self.node], self.node.op_type, inputs, outputs, constants)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


Cases = Iterator[tuple[str, Op]]


def weights(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    return (RANDOM.standard_normal(shape) * 0.1).astype(dtype)


def x(*shape: int, dtype: DTypeLike = np.float32) -> Fed:
    return Fed(RANDOM.standard_normal(shape).astype(dtype))


def positive(*shape: int) -> Fed:
    return Fed(RANDOM.uniform(0.1, 2, shape).astype(np.float32))


def indices(high: int, *shape: int, dtype: DTypeLike = np.int64) -> Fed:
    return Fed(RANDOM.integers(0, high, shape).astype(dtype))


def flags(*shape: int) -> Fed:
    return Fed(RANDOM.random(shape) < 0.5)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def elementwise() -> Cases:
    for kind in ("Sin", "Cos", "Atan", "Exp", "Erf", "Tanh", "Round", "Floor", "Abs", "Neg", "Sign", "IsNaN"):
        yield kind, Op(kind, x(*TOKENS))
    for kind in ("Softplus", "Mish", "Elu", "Selu", "HardSwish", "LeakyRelu"):
        yield kind, Op(kind, x(*TOKENS))
    for kind in ("Log", "Sqrt", "Reciprocal"):
        yield kind, Op(kind, positive(*TOKENS))
    yield "Pow square", Op("Pow", x(*TOKENS), floats(2))
    yield "Pow cube", Op("Pow", x(*TOKENS), floats(3))
    yield "Pow fraction", Op("Pow", positive(*TOKENS), floats(0.3))
    yield "PRelu", Op("PRelu", x(*IMAGE), weights(64, 1, 1))
    yield "Mul by channel", Op("Mul", x(*AUDIO), x(1, 128, 1))
    yield "Div by row", Op("Div", x(*TOKENS), positive(1, 256, 1))
    yield "Sub short rows", Op("Sub", x(50000, 3), x(3))
    yield "Add float16", Op("Add", x(*TOKENS, dtype=np.float16), x(*TOKENS, dtype=np.float16))
    yield "Add int64", Op("Add", indices(99, 512, 512), indices(99, 512, 1))
    yield "Max", Op("Max", x(*TOKENS), x(*TOKENS))
    yield "Greater", Op("Greater", x(*TOKENS), floats(0))
    yield "Equal int64", Op("Equal", indices(9, 512, 512), ints(0))
    yield "And", Op("And", flags(1, 1, 512, 512), flags(1, 1, 1, 512))
    yield "Where mask", Op("Where", flags(1, 1, 256, 256), x(*SCORES), floats(-1e9))
    yield "Cast to float16", Op("Cast", x(*TOKENS), to=TensorProto.FLOAT16)
    yield "Cast from float16", Op("Cast", x(*TOKENS, dtype=np.float16), to=TensorProto.FLOAT)
    yield "Cast from uint8", Op("Cast", indices(255, 1, 640, 640, 3, dtype=np.uint8), to=TensorProto.FLOAT)
    yield "Cast from bool", Op("Cast", flags(*SCORES), to=TensorProto.FLOAT)
    yield "Cast to int64", Op("Cast", x(*TOKENS), to=TensorProto.INT64)
    yield "Sigmoid", Op("Sigmoid", x(*TOKENS))
    yield "Gelu", Op("Gelu", x(*TOKENS))
    yield "Sin of large numbers", Op("Sin", Fed(x(*TOKENS).value * 1e7))
    yield "Exp float64", Op("Exp", x(*TOKENS, dtype=np.float64))
    yield "Mod", Op("Mod", x(*TOKENS), floats(0.3), fmod=1)
    yield "Div int64", Op("Div", indices(99, *TOKENS), ints(7))
    yield "Mul short rows by a column", Op("Mul", x(50000, 3), x(50000, 1))
    yield "Sub all pairs", Op("Sub", x(300, 1, 2), x(1, 300, 2))
    yield "Where", Op("Where", flags(*TOKENS), x(*TOKENS), x(*TOKENS))


def reductions() -> Cases:
    for kind in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"):
        yield f"{kind} last", Op(kind, x(*TOKENS), ints(-1))
        yield f"{kind} middle", Op(kind, x(*IMAGE), ints(1))
    yield "ReduceMean pixels", Op("ReduceMean", x(*IMAGE), ints(2, 3))
    yield "ArgMax vocabulary", Op("ArgMax", x(16, 50257), axis=-1)
    yield "ArgMax channels", Op("ArgMax", x(1, 21, 256, 256), axis=1)
    yield "TopK 50 of a vocabulary", Op("TopK", x(4, 50257), ints(50), outputs=2)
    yield "TopK 20 neighbours", Op("TopK", x(1024, 1024), ints(20), outputs=2)
    yield "CumSum", Op("CumSum", x(*AUDIO), np.array(2))
    yield "Softmax channels", Op("Softmax", x(1, 21, 256, 256), axis=1)
    yield "Softmax short rows", Op("Softmax", x(33600, 16))
    yield "LogSoftmax", Op("LogSoftmax", x(100, 5000))
    yield "InstanceNormalization", Op("InstanceNormalization", x(*AUDIO), weights(128), weights(128))
    yield "LpNormalization", Op("LpNormalization", x(*TOKENS))
    yield "LRN", Op("LRN", x(1, 96, 55, 55), size=5)
    yield "ReduceSum coordinates", Op("ReduceSum", x(50000, 3), ints(1))
    yield "ReduceLogSumExp", Op("ReduceLogSumExp", x(512, 512), ints(0))
    yield "ArgMax two classes", Op("ArgMax", x(50000, 2), axis=1)
    yield "Softmax few columns", Op("Softmax", x(50000, 3), axis=0)
    yield "TopK experts", Op("TopK", x(1024, 64), ints(8), outputs=2)
    yield "CumSum columns", Op("CumSum", x(256, 512), np.array(0))
    yield "GlobalMaxPool", Op("GlobalMaxPool", x(1, 512, 508))


def movement() -> Cases:
    yield "Transpose heads", Op("Transpose", x(1, 256, 12, 64), perm=[0, 2, 1, 3])
    yield "Transpose pixels", Op("Transpose", x(1, 640, 640, 3), perm=[0, 3, 1, 2])
    yield "Transpose windows", Op("Transpose", x(1, 8, 7, 8, 7, 96), perm=[0, 1, 3, 2, 4, 5])
    yield "DepthToSpace", Op("DepthToSpace", x(1, 48, 128, 128), blocksize=4, mode="CRD")
    yield "Slice with steps", Op("Slice", x(1, 3, 640, 640), ints(0, 0), ints(640, 640), ints(2, 3), ints(2, 2))
    yield "Concat short rows", Op("Concat", x(50000, 1), x(50000, 2), x(50000, 1), axis=1)
    yield "Tile", Op("Tile", x(1, 256, 64), ints(4, 1, 12))
    yield "Expand", Op("Expand", x(1, 4, 1, 512, 64), ints(1, 4, 3, 512, 64))
    yield "Trilu", Op("Trilu", x(1024, 1024))
    yield "Pad reflect", Op("Pad", x(*IMAGE), ints(0, 0, 1, 1, 0, 0, 1, 1), mode="reflect")
    yield "Pad constant", Op("Pad", x(*IMAGE), ints(0, 0, 0, 0, 0, 0, 1, 1))
    yield "Gather rows", Op("Gather", weights(30000, 128), indices(30000, 16, 256))
    yield "Gather columns", Op("Gather", x(512, 1024), indices(1024, 700), axis=1)
    yield "GatherElements", Op("GatherElements", x(6, 192, 512), indices(512, 6, 192, 192), axis=2)
    yield "GatherND", Op("GatherND", x(200, 200, 16), indices(200, 20000, 2))
    yield "ScatterND", Op("ScatterND", x(200, 200, 16), indices(200, 20000, 2), x(20000, 16), reduction="add")
    yield (
        "ScatterElements",
        Op("ScatterElements", x(10000, 64), indices(10000, 20000, 64), x(20000, 64), reduction="add"),
    )
    yield "OneHot", Op("OneHot", indices(257, 1, 2048), ints(257), floats(0, 1))
    yield "NonZero", Op("NonZero", flags(512, 512))
    yield "Unique", Op("Unique", indices(5000, 50000))
    yield "Split short rows", Op("Split", x(50000, 4), ints(1, 2, 1), axis=1, outputs=3)
    yield "Expand a column", Op("Expand", x(10000, 1), ints(10000, 64))
    yield "Gather one column", Op("Gather", x(50000, 4), np.array(2), axis=1)
    yield "Transpose float16", Op("Transpose", x(768, 1024, dtype=np.float16))
    yield "Trilu small", Op("Trilu", x(512, 16, 16))


def sampling() -> Cases:
    yield "Resize nearest", Op("Resize", x(1, 64, 80, 80), None, floats(1, 1, 2, 2))
    yield "Resize linear up", Op("Resize", x(1, 21, 64, 64), None, floats(1, 1, 8, 8), mode="linear")
    yield "Resize linear down", Op("Resize", x(1, 3, 1080, 1920), None, None, ints(1, 3, 360, 640), mode="linear")
    yield "Resize cubic", Op("Resize", x(1, 384, 37, 37), None, None, ints(1, 384, 16, 16), mode="cubic")
    yield "Resize linear audio", Op("Resize", x(1, 9, 200), None, floats(1, 1, 300), mode="linear")
    yield "GridSample", Op("GridSample", x(8, 32, 80, 80), x(8, 300, 12, 2))
    corners = np.sort(RANDOM.uniform(0, 50, (200, 2, 2)), 1).reshape(200, 4).astype(np.float32)
    yield (
        "RoiAlign",
        Op(
            "RoiAlign",
            x(1, 256, 50, 50),
            Fed(corners),
            indices(1, 200),
            output_height=7,
            output_width=7,
            sampling_ratio=2,
        ),
    )
    yield (
        "NonMaxSuppression",
        Op("NonMaxSuppression", positive(1, 8400, 4), positive(1, 20, 8400), ints(100), floats(0.5), floats(1.9)),
    )
    yield "MaxPool", Op("MaxPool", x(*IMAGE), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    yield "MaxPool 13", Op("MaxPool", x(1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4)
    yield "AveragePool", Op("AveragePool", x(*IMAGE), kernel_shape=[3, 3], pads=[1] * 4)
    yield "STFT", Op("STFT", x(1, 160000, 1), np.array(160), weights(400), np.array(400))
    yield "Resize to 224", Op("Resize", x(1, 3, 1080, 1920), None, None, ints(1, 3, 224, 224), mode="linear")
    yield "Resize channels last", Op("Resize", x(1, 56, 56, 128), None, floats(1, 2, 2, 1), mode="linear")
    yield "AffineGrid", Op("AffineGrid", x(4, 2, 3), ints(4, 3, 128, 128))
    yield "DeformConv", Op("DeformConv", x(1, 64, 40, 40), weights(64, 64, 3, 3), x(1, 18, 40, 40), pads=[1] * 4)
    yield (
        "NonMaxSuppression sparse",
        Op("NonMaxSuppression", positive(1, 8400, 4), positive(1, 80, 8400), ints(100), floats(0.5), floats(1.999)),
    )
    yield "MaxPool 3-D", Op("MaxPool", x(1, 16, 16, 32, 32), kernel_shape=[2] * 3, strides=[2] * 3)
    yield "MaxPool indices", Op("MaxPool", x(1, 32, 56, 56), outputs=2, kernel_shape=[2, 2], strides=[2, 2])


def convolutions() -> Cases:
    yield "Conv filter bank", Op("Conv", x(1, 1, 64000), weights(514, 1, 512), strides=[160])
    yield "Conv 1-D dilated", Op("Conv", x(*AUDIO), weights(128, 128, 7), dilations=[3], pads=[9, 9])
    yield "Conv to 3 channels", Op("Conv", x(1, 64, 256, 256), weights(3, 64, 3, 3), pads=[1] * 4)
    yield "Conv 3-D", Op("Conv", x(1, 32, 16, 32, 32), weights(32, 32, 3, 3, 3), pads=[1] * 6)
    yield "Conv fed weights", Op("Conv", x(1, 128, 32, 32), x(128, 128, 3, 3), pads=[1] * 4)
    yield "ConvTranspose audio", Op("ConvTranspose", x(1, 256, 400), weights(256, 128, 16), strides=[8], pads=[4, 4])
    yield (
        "ConvTranspose depthwise",
        Op("ConvTranspose", x(1, 64, 64, 64), weights(64, 1, 4, 4), group=64, strides=[2, 2], pads=[1] * 4),
    )
    yield "ConvTranspose to 1 channel", Op("ConvTranspose", x(1, 24, 192, 384), weights(24, 1, 2, 2), strides=[2, 2])
    yield "Conv 1-D 3 taps", Op("Conv", x(1, 32, 40000), weights(32, 32, 3), pads=[1, 1])
    yield "Conv 1-D 11 taps", Op("Conv", x(1, 256, 1000), weights(256, 256, 11), pads=[5, 5])
    yield "Conv 1-D strided", Op("Conv", x(1, 512, 1600), weights(512, 512, 3), strides=[2])
    yield "Conv 1-D to 1 channel", Op("Conv", x(1, 32, 40000), weights(1, 32, 7), pads=[3, 3])
    yield "Conv 1-D depthwise", Op("Conv", x(1, 256, 1000), weights(256, 1, 31), group=256, pads=[15, 15])
    yield "Conv 1-D in groups", Op("Conv", x(1, 256, 1000), weights(512, 16, 41), group=16, strides=[4], pads=[20, 20])
    yield "Conv 5x5", Op("Conv", x(1, 64, 56, 56), weights(64, 64, 5, 5), pads=[2] * 4)
    yield "Conv 1x7", Op("Conv", x(1, 128, 17, 17), weights(128, 128, 1, 7), pads=[0, 3, 0, 3])
    yield "Conv strided", Op("Conv", x(1, 128, 56, 56), weights(128, 128, 3, 3), strides=[2, 2], pads=[1] * 4)
    yield "Conv 9x9 to 3 channels", Op("Conv", x(1, 32, 128, 128), weights(3, 32, 9, 9))
    yield "Conv 1x1 to 2 channels", Op("Conv", x(1, 32, 256, 256), weights(2, 32, 1, 1))
    yield "Conv blur", Op("Conv", x(1, 3, 512, 512), weights(3, 1, 5, 5), group=3, pads=[2] * 4)
    yield "Conv one plane", Op("Conv", x(1, 1, 512, 512), weights(1, 1, 7, 7), pads=[3] * 4)
    yield "Conv depthwise doubling", Op("Conv", x(1, 64, 56, 56), weights(128, 1, 3, 3), group=64, pads=[1] * 4)
    yield "Conv groups of 3", Op("Conv", x(1, 96, 56, 56), weights(96, 3, 3, 3), group=32, pads=[1] * 4)
    yield "Conv 3-D depthwise", Op("Conv", x(1, 64, 16, 28, 28), weights(64, 1, 3, 3, 3), group=64, pads=[1] * 6)
    yield "Conv 3-D of 1 channel", Op("Conv", x(1, 1, 32, 64, 64), weights(16, 1, 3, 3, 3), pads=[1] * 6)
    yield "Conv fed depthwise", Op("Conv", x(1, 256, 31, 31), x(256, 1, 7, 7), group=256)
    yield (
        "ConvTranspose 4x4",
        Op("ConvTranspose", x(1, 128, 32, 32), weights(128, 64, 4, 4), strides=[2, 2], pads=[1] * 4),
    )
    yield (
        "ConvTranspose 3x3",
        Op(
            "ConvTranspose",
            x(1, 64, 64, 64),
            weights(64, 32, 3, 3),
            strides=[2, 2],
            pads=[1] * 4,
            output_padding=[1, 1],
        ),
    )
    yield "ConvTranspose of 1 pixel", Op("ConvTranspose", x(16, 100, 1, 1), weights(100, 512, 4, 4))
    yield (
        "ConvTranspose to 3 channels",
        Op("ConvTranspose", x(1, 64, 128, 128), weights(64, 3, 4, 4), strides=[2, 2], pads=[1] * 4),
    )
    yield (
        "ConvTranspose in groups",
        Op("ConvTranspose", x(1, 128, 32, 32), weights(128, 32, 4, 4), group=4, strides=[2, 2], pads=[1] * 4),
    )
    yield "ConvTranspose 3-D", Op("ConvTranspose", x(1, 64, 16, 16, 16), weights(64, 32, 2, 2, 2), strides=[2] * 3)
    yield "ConvTranspose overlap-add", Op("ConvTranspose", x(1, 514, 400), weights(514, 1, 512), strides=[128])


def products() -> Cases:
    yield "MatMul fed", Op("MatMul", x(512, 512), x(512, 512))
    yield "MatMul many small", Op("MatMul", x(4096, 8, 16), x(4096, 16, 8))
    yield "MatMul one column", Op("MatMul", x(20000, 128), weights(128, 1))
    yield "MatMul weights on the left", Op("MatMul", weights(512, 256), x(8, 256, 100))
    yield "MatMul float64", Op("MatMul", x(256, 256, dtype=np.float64), weights(256, 256, dtype=np.float64))
    yield "MatMul float16 one row", Op("MatMul", x(1, 2048, dtype=np.float16), weights(2048, 8192, dtype=np.float16))
    yield "Einsum attention", Op("Einsum", x(1, 256, 8, 64), x(1, 256, 8, 64), equation="bqhd,bkhd->bhqk")
    yield "Einsum masks", Op("Einsum", x(1, 100, 256), x(1, 256, 64, 64), equation="bqc,bchw->bqhw")
    yield "LSTM batch 32", Op("LSTM", x(50, 32, 256), weights(1, 1024, 256), weights(1, 1024, 256), hidden_size=256)
    yield "RNN", Op("RNN", x(200, 1, 128), weights(1, 128, 128) / 4, weights(1, 128, 128) / 4, hidden_size=128)
    yield "GRU reset first", Op("GRU", x(200, 1, 128), weights(1, 384, 128), weights(1, 384, 128), hidden_size=128)
    yield "MatMul 3x3", Op("MatMul", x(20000, 3, 3), x(20000, 3, 3))
    yield "MatMul after ReLU", Op("MatMul", Fed(np.maximum(x(256, 2048).value - 1.5, 0)), weights(2048, 512))
    yield "LSTM tiny", Op("LSTM", x(200, 1, 16), weights(1, 128, 16), weights(1, 128, 32), hidden_size=32)


FAMILIES = (elementwise, reductions, movement, sampling, convolutions, products)
