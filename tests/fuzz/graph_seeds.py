"""Small graphs with their operands, in the forms that mutation/graphs.h describes."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from differential_test import random_model
from google.protobuf.message import DecodeError
from onnx import numpy_helper

import caffe2_lite
from caffe2_lite import net_pb2
from caffe2_lite.backend import onnx_graph_to_caffe2_net
from programs import CASES, ROOT
from scripts.models.case_files import read_arrays
from scripts.models.onnx_cases import OLD, current_suite
from single_node import Node

DATA = CASES.parent
LARGEST_MODEL = 24 << 10
RANDOM_GRAPHS = 400


def with_feeds(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> onnx.ModelProto:
    for info in model.graph.input:
        if isinstance(feeds.get(info.name), np.ndarray):
            model.graph.initializer.append(numpy_helper.from_array(feeds[info.name], info.name))
            info.ClearField("type")
    for info in model.graph.output:
        info.ClearField("type")
    return model


def stored_cases() -> Iterator[onnx.ModelProto]:
    for path in sorted(path for root in (current_suite(), OLD, CASES) for path in root.rglob("model.onnx")):
        files = sorted(path.parent.glob("test_data_set_0/input_*.pb"), key=lambda file: (len(file.name), file.name))
        if sum(file.stat().st_size for file in (path, *files)) > LARGEST_MODEL:
            continue
        with contextlib.suppress(DecodeError):
            model = onnx.load(path, load_external_data=False)
            weights = {tensor.name for tensor in model.graph.initializer}
            inputs = [info for info in model.graph.input if info.name not in weights]
            pairs = (
                (info, file) for info, file in zip(inputs, files, strict=False) if info.type.HasField("tensor_type")
            )
            yield with_feeds(model, {info.name: numpy_helper.to_array(onnx.load_tensor(file)) for info, file in pairs})


def tested_nodes() -> list[onnx.ModelProto]:
    """The operators' tests have the operators and attributes that the suites lack. Each is run up to its first node.

    One without a node runs to its end, and may need c2l.
    """
    models = []

    def record(node: Node, *_: object, **__: object) -> None:
        models.append(with_feeds(node._model(), node._feeds))
        pytest.skip()

    with pytest.MonkeyPatch.context() as patch:
        for method in "load", "onnxruntime", "reference":
            patch.setattr(Node, method, record)
        tests = [
            path for path in (ROOT / "tests").rglob("*_test.py") if "from single_node import Node" in path.read_text()
        ]
        status = pytest.main([str(path) for path in tests if "plugins" not in path.parts])
    if status != pytest.ExitCode.OK or not models:
        raise RuntimeError(f"the tests gave {len(models)} seeds, and pytest's status is {status!r}")
    return models


def smallest_of_each_form(models: Iterable[onnx.ModelProto]) -> list[onnx.ModelProto]:
    def form(model: onnx.ModelProto) -> object:
        nodes = (
            (node.op_type, *map(bool, node.input), len(node.output), *sorted((a.name, a.s) for a in node.attribute))
            for node in model.graph.node
        )
        return (*nodes, *(len(tensor.dims) for tensor in model.graph.initializer[:1]))

    by_size = sorted(models, key=lambda model: -model.ByteSize())
    return [model for model in {form(model): model for model in by_size}.values() if model.ByteSize() <= LARGEST_MODEL]


def onnx_models() -> list[onnx.ModelProto]:
    random = (with_feeds(*random_model(seed)[:2]) for seed in range(RANDOM_GRAPHS))
    return smallest_of_each_form([*stored_cases(), *tested_nodes(), *random])


def net_seed(init: net_pb2.NetDef, predict: net_pb2.NetDef, operands: Mapping[str, Any], fed: Iterable[str]) -> bytes:
    seed = net_pb2.Argument(nets=[init, predict], strings=[name.encode() for name in fed])
    for name, array in operands.items():
        kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))
        tensor = seed.tensors.add(name=name, dims=array.shape, data_type=kind)
        if kind == "STRING":
            tensor.string_data.extend(text if isinstance(text, bytes) else text.encode() for text in array.flat)
        else:
            tensor.storage_type, tensor.raw_data = net_pb2.TensorProto.RAW, array.tobytes()
    return seed.SerializeToString()


def native_seed(source: onnx.ModelProto) -> bytes:
    model = onnx.ModelProto.FromString(source.SerializeToString())
    operands = {}
    for info in model.graph.input:
        for tensor in [tensor for tensor in model.graph.initializer if tensor.name == info.name]:
            operands[info.name] = numpy_helper.to_array(tensor)
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
            model.graph.initializer.remove(tensor)
    init, predict = onnx_graph_to_caffe2_net(model)
    if len(operands) == len(predict.input_info):
        predict.ClearField("input_info")
    return net_seed(init, predict, operands, operands)


def caffe2_seeds(case: Path) -> Iterator[bytes]:
    """The whole case, and each operator by itself on the values that reach it."""
    init, predict = (net_pb2.NetDef.FromString((case / f"{name}_net.pb").read_bytes()) for name in ("init", "predict"))
    inputs = read_arrays(case, 0, "input")
    yield net_seed(init, predict, inputs, inputs)
    workspace = caffe2_lite.Workspace()
    for name, value in inputs.items():
        workspace.FeedBlob(name, value)
    for op in (*init.op, *predict.op):
        operands = {name: workspace.FetchBlob(name) for name in op.input}
        if all(isinstance(value, np.ndarray) for value in operands.values()):
            net = net_pb2.NetDef(op=[op], external_input=operands, external_output=op.output[:1])
            yield net_seed(net_pb2.NetDef(), net, operands, op.input[:1])
        workspace.RunOperatorOnce(op)


def net_seeds(models: list[onnx.ModelProto]) -> Iterator[bytes]:
    for model in models:
        with contextlib.suppress(caffe2_lite.Error, ValueError, OSError, onnx.checker.ValidationError):
            yield native_seed(model)
    for path in sorted(CASES.glob("caffe2*/*/predict_net.pb")):
        with contextlib.suppress(caffe2_lite.Error):
            yield from caffe2_seeds(path.parent)
