"""Writes tests/data/cases/caffe2_arguments: Caffe2's nets, with the outputs that Caffe2 itself gives for them.

It needs the Caffe2 inside PyTorch 1.7.1, and so Python 3.8:

    pip install torch==1.7.1 'numpy<1.20' 'protobuf<3.21' onnx==1.7.0 future six
    python -m scripts.models.caffe2_cases tests/data/cases/caffe2_arguments
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Callable  # noqa: UP035

import numpy as np
import onnx
from caffe2.proto import caffe2_pb2
from caffe2.python import core, gru_cell, model_helper, rnn_cell, workspace
from caffe2.python.onnx import backend
from onnx import numpy_helper

FILLS = {"float32": "GivenTensorFill", "int32": "GivenTensorIntFill", "int64": "GivenTensorInt64Fill"}


class Case:
    """A pair of nets and their inputs. `out` is `op` for an operator whose results are outputs."""

    def __init__(self) -> None:
        self.init = caffe2_pb2.NetDef(name="init")
        self.predict = caffe2_pb2.NetDef(name="predict")
        self.inputs: dict[str, Any] = {}
        self.random = np.random.RandomState(0)
        self.count = 0

    def name(self, stem: str) -> str:
        self.count += 1
        return f"{stem}{self.count}"

    def floats(self, *shape: int, low: float = -1) -> Any:
        return self.random.uniform(low, 1, shape).astype(np.float32)

    def feed(self, value: Any) -> str:
        name = self.name("x")
        self.inputs[name] = value
        self.predict.external_input.append(name)
        return name

    def input(self, *shape: int, low: float = -1) -> str:
        return self.feed(self.floats(*shape, low=low))

    def constant(self, value: Any, name: str = "") -> str:
        name = name or self.name("w")
        fill = core.CreateOperator(FILLS[value.dtype.name], [], [name], shape=value.shape, values=value.ravel())
        self.init.op.append(fill)
        self.predict.external_input.append(name)
        return name

    def weight(self, *shape: int, low: float = -1) -> str:
        return self.constant(self.floats(*shape, low=low))

    def op(self, kind: str, *inputs: str, results: int = 1, **arguments: Any) -> list[str]:
        names = [self.name(kind) for _ in range(results)]
        self.predict.op.append(core.CreateOperator(kind, inputs, names, **arguments))
        return names

    def out(self, kind: str, *inputs: str, results: int = 1, **arguments: Any) -> str:
        names = self.op(kind, *inputs, results=results, **arguments)
        self.predict.external_output.extend(names)
        return names[0]

    def save(self, folder: Path) -> None:
        workspace.ResetWorkspace()
        workspace.RunNetOnce(self.init)
        for name, value in self.inputs.items():
            workspace.FeedBlob(name, value)
        workspace.RunNetOnce(self.predict)
        outputs = {name: workspace.FetchBlob(name) for name in self.predict.external_output}
        data = folder / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        (folder / "init_net.pb").write_bytes(self.init.SerializeToString())
        (folder / "predict_net.pb").write_bytes(self.predict.SerializeToString())
        for role, arrays in (("input", self.inputs), ("output", outputs)):
            for index, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(numpy_helper.from_array(np.asarray(array), name), str(data / f"{role}_{index}.pb"))


def ints(*values: int, dtype: Any = np.int32) -> Any:
    return np.array(values, dtype)


def pools(c: Case) -> None:
    x, line, cube = c.input(1, 2, 8, 7), c.input(2, 2, 9), c.input(1, 2, 4, 5, 3)
    for pad in (0, 1, 2):
        c.out("AveragePool", x, kernel=3, stride=2, pad=pad, legacy_pad=3, count_include_pad=1)
        c.out("MaxPool", x, kernel=3, stride=3, pad=pad, legacy_pad=3)
    # Its last row of windows lies outside the image, and Caffe2's values there are undefined.
    c.out("Shape", *c.op("MaxPool", x, kernel=1, stride=2, legacy_pad=3))
    c.out("MaxPool", c.input(1, 1, 5, 3), kernel=1, stride=2, legacy_pad=3)
    c.out("AveragePool", x, kernel=3, stride=2, legacy_pad=2, count_include_pad=1)
    c.out("AveragePool", x, kernel=2, stride=1, legacy_pad=2)
    c.out("LpPool", x, kernel=2, stride=2, p=2.0)
    c.out("MaxPool1D", line, kernels=[3], strides=[2], pads=[1, 0])
    c.out("AveragePool3D", cube, kernels=[2, 2, 2], strides=[1, 2, 1], pads=[0, 1, 0, 1, 0, 1])
    for blob in (line, cube):
        c.out("MaxPool", blob, global_pooling=1)


def channels_last(c: Case) -> None:
    """The inputs' ranks follow from nothing."""
    x, line, cube = c.input(2, 5, 4, 6), c.input(2, 7, 6), c.input(1, 3, 4, 2, 6)
    order: dict[str, Any] = {"order": "NHWC"}
    each = [c.weight(6, low=0.1) for _ in range(4)]
    for blob in (x, line, cube):
        c.out("SpatialBN", blob, *each, is_test=1, **order)
        c.out("AveragePool", blob, global_pooling=1, **order)
        c.out("NCHW2NHWC", blob)
        c.out("NHWC2NCHW", blob)
    c.out("InstanceNorm", x, *each[:2], results=3, **order)
    c.out("AffineChannel", x, *each[:2], **order)
    c.out("PRelu", x, each[0], **order)
    c.out("LRN", x, size=3, alpha=0.5, beta=0.7, results=2, **order)
    c.out("ChannelShuffle", x, group=2, kernel=1, **order)
    c.out("PadImage", x, pad_t=1, pad_l=2, pad_b=0, pad_r=1, mode="reflect", **order)
    c.out("ResizeNearest", x, height_scale=1.7, width_scale=0.6, **order)
    c.out("ConvTranspose", x, c.weight(6, 3, 2, 4), c.weight(4), kernel_h=3, kernel_w=2, stride=2, adj=1, **order)
    c.out("Conv", line, c.weight(4, 3, 6), c.weight(4), kernels=[3], pads=[1, 1], **order)
    c.out("Conv", cube, c.weight(4, 2, 2, 1, 3), kernels=[2, 2, 1], group=2, **order)


def layers(c: Case) -> None:
    x = c.input(2, 4, 5, 6)
    c.out("Conv", x, c.weight(3, 4, 3, 3), kernel=3, stride=2, legacy_pad=2)
    c.out("Conv2D", x, c.weight(3, 4, 2, 2), kernel=2, stride=2, pad=1, legacy_pad=3)
    c.out("ConvTranspose", x, c.weight(4, 3, 2, 2), kernel=2, stride=2, group=2)
    c.out("ConvTranspose", x, c.weight(4, 1, 3, 3), kernel=3, stride=2, legacy_pad=2)
    c.out("Conv", x, c.weight(1, 4, 1, 1), kernel=1, stride=3, legacy_pad=2)
    c.out("LRN", x, size=3, bias=2.0)
    c.out("LRN", x, size=5, alpha=0.3, beta=0.75, bias=2.0, results=2)
    c.out("InstanceNorm", x, c.weight(4), c.weight(4), results=3)
    c.out("AffineChannel", x, c.weight(4), c.weight(4))
    c.out("PRelu", x, c.weight(4, 1, 1))
    c.out("ResizeNearest", x, c.constant(np.array([1.5, 2], np.float32)))
    c.out("FC", x, c.weight(3, 5, 6), c.weight(3), axis=-2)
    c.out("FCTransposed", x, c.weight(5, 6, 3), c.weight(3), axis=2, axis_w=2)
    c.out("MatMul", x, c.weight(2, 15, 3), axis_a=2, axis_b=2)
    c.out("BatchMatMul", c.input(4), c.input(2, 4, 3), broadcast=1)
    for axis in (0, 3, -1, -2):
        c.out("Softmax", x, axis=axis)


def arithmetic(c: Case) -> None:
    x, other, positive = c.input(2, 3, 4), c.input(2, 3, 4), c.input(2, 3, 4, low=0.1)
    for kind in ("Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "HardSigmoid"):
        c.out(kind, x)
    for kind in ("IsNaN", "Selu", "Sign", "Sin", "Sinh", "Size", "Softplus", "Softsign", "Sqr", "Swish", "Tan"):
        c.out(kind, x)
    for kind in ("Log", "Reciprocal", "Sqrt"):
        c.out(kind, positive)
    for kind in ("Max", "Min", "Mean"):
        c.out(kind, x, other, positive)
    for kind in ("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMin"):
        c.out(kind, x, axes=[0, -1], keepdims=0)
    c.out("ReduceSum", x, keepdims=0)
    c.out("Selu", x, alpha=1.5, scale=2.0)
    c.out("ThresholdedRelu", x, alpha=0.2)
    c.out("Clip", x, max=0.3)
    c.out("Pow", positive, exponent=-1.5)
    c.out("Pow", positive, c.input(3), broadcast=1, axis=1)
    c.out("ArgMax", x)
    c.out("ArgMin", x, axis=0, keepdims=0)
    c.out("TopK", x, k=2, axis=1, results=2)
    c.out("Add", c.input(2, 3, 4, 2), c.input(3), broadcast=1, axis_str="C")
    c.out("Mul", x, c.input(1, 3, 1), broadcast=1, axis=0)
    whole = c.feed(ints(7, -7, 2))
    c.out("Div", whole, c.constant(ints(2)), broadcast=1)
    c.out("NE", whole, c.constant(ints(2)), broadcast=1)
    above, below = c.out("GE", x, other), c.out("LE", x, positive)
    for kind in ("And", "Or", "Xor"):
        c.out(kind, above, below)
    c.out("Where", c.out("Not", above), x, other)
    c.out("Conditional", c.feed(np.array([True, False])), x, other)
    c.out("Cast", x, to="bool")


def movement(c: Case) -> None:
    x = c.input(2, 3, 4)
    c.out("Concat", x, x, axis=-1, results=2)
    c.out("Concat", x, x, axis=3, add_axis=1, results=2)
    c.out("Split", x, axis=1, add_axis=1, results=3)
    c.out("Slice", x, c.feed(ints(0, -3, 0, dtype=np.int64)), c.feed(ints(-1, -2, 9, dtype=np.int64)))
    c.out("Slice", x, starts=[0, 0, 1], ends=[2, 3, 100])
    c.out("Reshape", x, c.feed(ints(0, -1)), results=2)
    c.out("Tile", x, c.feed(ints(2)), c.feed(ints(2)))
    c.out("NumpyTile", x, c.constant(ints(1, 2, 1, dtype=np.int64)))
    c.out("Expand", c.input(3, 1), c.constant(ints(2, -1, 4, dtype=np.int64)))
    c.out("Gather", x, c.feed(ints(-1, 0)))
    c.out("Gather", x, c.feed(ints(3, 0).reshape(2, 1)), axis=2)
    target, columns = c.out("Copy", c.input(2, 3)), c.feed(ints(2, 0, dtype=np.int64).reshape(2, 1))
    c.predict.op.append(core.CreateOperator("Scatter", [target, columns, c.input(2, 1)], [target]))
    c.out("Squeeze", c.out("ExpandDims", x, dims=[4, 1]), dims=[1, 4])
    c.out("Flatten", x, axis=0)
    c.out("FlattenToVec", x)
    c.out("Shape", x, axes=[2, 0])
    c.out("StopGradient", x)
    c.out("Range", c.feed(ints(4)))
    c.out("Range", c.feed(ints(1)), c.feed(ints(9)), c.feed(ints(3)))
    c.out("GivenTensorFill", shape=[2], values=[3, 4], dtype=2)
    c.out("ConstantFill", shape=[2], value=0.5, dtype=13)
    table, lengths = c.weight(5, 2, 3), c.feed(ints(0, 3, 0, 1, 0))
    c.out("SparseLengthsMean", table, c.feed(ints(4, 4, 0, 2)), lengths)
    c.out("SparseLengthsWeightedSum", c.weight(5), c.input(4), c.feed(ints(1, 3, 3, 2, dtype=np.int64)), lengths)
    c.predict.op.append(core.CreateOperator("Relu", [x], [x]))
    c.out("Copy", x)


def corners(c: Case) -> None:
    """Operands of unusual shapes and types. The ranks of the inputs follow from nothing, unlike those of `matrix`."""
    vector, image, one = c.input(3), c.input(2, 3, 8, 8), c.input(1, 1, 1)
    matrix, scalar = c.op("Flatten", c.input(2, 3))[0], c.op("ReduceSum", vector, keepdims=0)[0]
    for a in (vector, matrix, scalar):
        for b in (one, c.weight(1), c.op("Flatten", one)[0]):
            c.out("Sub", a, b, broadcast=1)
            c.out("LT", a, b, broadcast=1, axis=1)
    c.out("BatchMatMul", vector, vector)
    c.out("Concat", matrix, matrix, add_axis=1, results=2)
    c.out("Split", matrix, add_axis=1, results=3)
    c.out("SpatialBN", image, *(c.weight(1, 3, 1, 1, low=0.1) for _ in range(4)), is_test=1)
    c.out("LRN", image, size=3, alpha=0.2, beta=-0.5)
    c.out("LRN", image, size=3, alpha=-0.2, beta=0.5, results=2)
    c.out("ResizeNearest", image, height_scale=1.1, width_scale=1.1)
    c.out("ResizeNearest", image, height_scale=1.9, width_scale=1.2, order="NHWC")
    c.out("ResizeNearest", image, c.feed(np.array([1.1, 1], np.float32)))
    c.out("LayerNorm", image, results=3)
    c.out("LayerNorm", image, c.weight(8, 8), c.weight(64), axis=-2, epsilon=0.1, elementwise_affine=1, results=3)
    c.out("ConstantFill", matrix, one)
    extremes = c.feed(np.array([np.inf, -np.inf, 1], np.float32))
    c.out("Clip", extremes, min=0.0)
    c.out("Clip", extremes, max=0.0)
    flags = c.feed(np.array([False, False, True, True])), c.feed(np.array([False, True, False, True]))
    for kind in ("LT", "LE", "GT", "GE"):
        c.out(kind, *flags)
    whole = c.feed(ints(7, -7, 2))
    for count in (1, 2, 3):
        c.out("Sum", *[whole] * count)
    halves, rows, lengths = c.feed(c.floats(5, 3).astype(np.float16)), c.feed(ints(1, 2, 4)), c.feed(ints(2, 1))
    c.out("SparseLengthsSum", halves, rows, lengths)
    c.out("SparseLengthsMean", halves, rows, lengths)
    c.out("SparseLengthsWeightedSum", halves, vector, rows, lengths)


def empty(c: Case) -> None:
    x = c.input(0, 4, 3, 3)
    for shape in ([0, -1], [-1, 0, 9], [0, -1, 3], [-1, 36]):
        c.out("Reshape", x, shape=shape, results=2)
    c.out("Reshape", c.input(4, 0, 3), c.feed(ints(0, -1)), results=2)
    c.out("ReduceMean", x, axes=[0])
    step = [core.CreateOperator("FC", ["h", c.weight(3, 3), c.weight(3)], ["gates"], axis=2)]
    step += [core.CreateOperator("Sum", ["gates", "x_t"], ["gates"]), core.CreateOperator("Tanh", ["gates"], ["next"])]
    with_one_state(c, step, c.input(0, 2, 3), *step[0].input[1:])


def with_one_state(c: Case, ops: list[Any], x: str, *weights: str) -> None:
    """Adds a RecurrentNetwork whose step makes "next" of "x_t" and "h"."""
    step = caffe2_pb2.NetDef(name="step", external_input=["x_t", "h", "timestep", *weights], op=ops)
    buffer, outputs = c.name("states"), [c.name("all"), c.name("last"), c.name("scratch")]
    links = {"link_internal": ["x_t", "h", "next"], "link_external": [x, buffer, buffer], "link_offset": [0, 0, 1]}
    aliases = {"alias_src": [buffer] * 2, "alias_dst": outputs[:2], "alias_offset": [1, -1]}
    wiring = {"recurrent_states": [buffer], "initial_recurrent_state_ids": [1], "enable_rnn_executor": 0}
    arguments = {**links, **aliases, **wiring, "step_net": step}
    c.predict.op.append(core.CreateOperator("RecurrentNetwork", [x, c.input(3), *weights], outputs, **arguments))
    c.predict.external_output.extend(outputs[:2])


def reshaped_steps(c: Case) -> None:
    """The LSTM normalises its gates, and the other step writes its state as [N, D]."""
    recurrent(c, rnn_cell.LayerNormLSTM, 2, ints(4, 0, 2), forward_only=True)
    step = [
        core.CreateOperator("Add", ["x_t", "h"], ["sum"]),
        core.CreateOperator("Squeeze", ["sum"], ["next"], dims=[0]),
    ]
    with_one_state(c, step, c.input(3, 2, 3))


def recurrent(c: Case, layer: Callable[..., Any], states: int, lengths: Any, **options: Any) -> None:
    """Adds what one of Caffe2's own helpers writes."""
    model = model_helper.ModelHelper()
    x = c.input(4, 3, 2)
    initial = [c.input(1, 3, 3), c.weight(3)][:states] if lengths is not None else [c.input(3, 3)] * states
    given = core.BlobReference(c.feed(lengths)) if lengths is not None else None
    results = layer(model, x, given, initial, 2, 3, c.name("layer"), **options)
    workspace.RunNetOnce(model.param_init_net)
    for parameter in map(str, model.params):
        c.constant(c.floats(*workspace.FetchBlob(parameter).shape), parameter)
    c.predict.op.extend(model.net.Proto().op)
    c.predict.external_output.extend(map(str, results))


def cells(c: Case) -> None:
    for lengths, drop in ((None, False), (ints(0, 9, 2), False), (ints(4, 0, 3), True)):
        recurrent(c, rnn_cell.LSTM, 2, lengths, drop_states=drop, forget_bias=0.5, outputs_with_grads=(0, 2))
        recurrent(c, rnn_cell.BasicRNN, 1, lengths, drop_states=drop, activation="relu", forward_only=True)
        for linear in (False, True):
            recurrent(c, gru_cell.GRU, 1, lengths, drop_states=drop, linear_before_reset=linear, forward_only=True)


def other_steps(c: Case) -> None:
    """The multiplicative LSTM has no twin in ONNX. The second net is in text, and keeps row 0 and the last two."""
    recurrent(c, rnn_cell.MILSTM, 2, ints(4, 1, 3), forward_only=True)
    x, mask, h, lengths = c.input(4, 2, 9), c.input(4, 2, 3), c.input(3), c.feed(ints(4, 2))
    step = caffe2_pb2.NetDef(name="step", external_input=["x_t", "mask_t", "h", "timestep", lengths])
    step.op.append(core.CreateOperator("GRUUnit", ["h", "x_t", lengths, "timestep"], ["next"]))
    step.op.append(core.CreateOperator("Mul", ["next", "mask_t"], ["next"]))
    links = {"link_internal": ["x_t", "mask_t", "h", "next"], "link_external": [x, mask, "hs", "hs"]}
    aliases = {"alias_src": ["hs", "hs"], "alias_dst": ["with_first", "last_two"], "alias_offset": [0, -2]}
    wiring = {"recurrent_states": ["hs"], "initial_recurrent_state_ids": [2], "link_offset": [0, 0, 0, 1]}
    outputs = ["with_first", "last_two", "scratch"]
    arguments = {**links, **aliases, **wiring, "step_net": str(step)}
    c.predict.op.append(core.CreateOperator("RecurrentNetwork", [x, mask, h, lengths], outputs, **arguments))
    c.predict.external_output.extend(outputs[:2])


def from_onnx(c: Case) -> None:
    """What Caffe2's ONNX backend emits."""
    x, matrix = c.input(2, 3, 4, 4), c.input(3, 4)
    starts, ends = c.constant(ints(1, dtype=np.int64)), c.constant(ints(-1, dtype=np.int64))
    axes = c.constant(ints(2, dtype=np.int64))
    nodes: list[tuple[str, list[str], dict[str, Any]]] = [
        ("Slice", [x], {"starts": [-3], "ends": [-1], "axes": [3]}),
        ("DynamicSlice", [x, starts, ends, axes], {}),
        ("Gemm", [matrix, c.weight(3, 2), c.weight(2)], {"transA": 1, "alpha": 0.5, "beta": 2.0}),
        ("LogSoftmax", [x], {"axis": 2}),
        ("Reciprocal", [matrix], {}),
        ("Upsample", [x, c.constant(np.array([1, 1, 2, 1.5], np.float32))], {}),
        ("Pad", [x], {"pads": [0, 0, 1, 0, 0, 0, 2, 1], "value": 3.0}),
        ("Conv", [x, c.weight(2, 3, 3, 3)], {"kernel_shape": [3, 3], "dilations": [1, 1], "group": 1}),
        ("Where", [c.op("GT", matrix, c.weight(4))[0], matrix, c.weight(4)], {}),
        ("NonZero", [c.op("Relu", matrix)[0]], {}),
    ]
    for kind, inputs, attributes in nodes:
        node = onnx.helper.make_node(kind, inputs, [c.name(kind)], **attributes)
        translation = backend.Caffe2Backend._onnx_node_to_caffe2_op(None, None, node, 9)
        c.predict.op.extend(translation.ops)
        c.predict.external_output.extend(node.output)


if __name__ == "__main__":
    operators = (pools, channels_last, layers, arithmetic, movement, corners, empty)
    for build in (*operators, cells, other_steps, reshaped_steps, from_onnx):
        case = Case()
        build(case)
        case.save(Path(sys.argv[1]) / build.__name__)
