"""The engine as an `onnx.backend`. This module needs the onnx package.

Devices have ONNX's names: "CPU", "CUDA" or "CUDA:N". The options are those of Predictor.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx.backend.base import BackendRep, namedtupledict

from caffe2_lite import Error, Predictor, _native
from caffe2_lite.net_pb2 import NetDef

__all__ = [
    "PreparedModel",
    "onnx_graph_to_caffe2_net",
    "prepare",
    "prepare_zip_archive",
    "run_model",
    "run_node",
    "supports_device",
]

_Path = str | os.PathLike[str]
_Model = onnx.ModelProto | _Path | bytes


class PreparedModel(BackendRep):
    """A loaded model."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._all_inputs = predictor.input_names
        self._required_inputs = [info.name for info in predictor.inputs if not info.has_default]
        self._output_names = predictor.output_names
        self._outputs = namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or the one input. The result takes a position or a name."""
        if kwargs:
            raise TypeError(f"run() takes no options, but was given {', '.join(kwargs)}")
        results = self.predictor.run(inputs if isinstance(inputs, Mapping) else self._name(_as_list(inputs)))
        return self._outputs(*(results[name] for name in self._output_names))

    def _name(self, values: list[Any]) -> dict[str, Any]:
        """A list longer than the required inputs covers those with a default too."""
        names = self._required_inputs if len(values) <= len(self._required_inputs) else self._all_inputs
        if len(values) > len(names):
            raise Error(f"the model takes {len(names)} inputs but was given {len(values)}")
        return dict(zip(names, values, strict=False))


def prepare(model: _Model, device: str = "CPU", **options: Any) -> PreparedModel:
    """Loads a ModelProto, or anything that Predictor loads."""
    return PreparedModel(Predictor(_source(model), device.lower(), **_engine_options(options)))


def prepare_zip_archive(file: _Path | bytes | Any, device: str = "CPU", **options: Any) -> PreparedModel:
    """Loads a zip archive from its path, its bytes or an open binary file."""
    return prepare(file.read() if hasattr(file, "read") else file, device, **options)


def run_model(model: _Model, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[Any] | None = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node, by default at the newest opset, on a dict or on a list with a value for each input that it names.

    `outputs_info` is part of ONNX's interface, and is not needed.
    """
    if isinstance(inputs, Mapping):
        if missing := [name for name in node.input if name and name not in inputs]:
            raise Error(f"the node reads {', '.join(map(repr, missing))}, which the inputs lack")
        inputs = [inputs[name] for name in node.input if name]
    results = _native.run_node(node, _as_list(inputs), opset_version, device.lower(), **_engine_options(options))
    return namedtupledict("Outputs", [name for name in node.output if name])(*results)


def supports_device(device: str) -> bool:
    return Predictor.supports_device(device.lower())


def onnx_graph_to_caffe2_net(model: _Model, **options: Any) -> tuple[NetDef, NetDef]:
    """The init net and the predict net that a model becomes."""
    init_net, predict_net = _native.load_nets(_source(model), **options)
    return NetDef.FromString(init_net), NetDef.FromString(predict_net)


def _source(model: _Model) -> _Path | bytes:
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def _as_list(inputs: Any) -> list[Any]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def _engine_options(options: dict[str, Any]) -> dict[str, Any]:
    """ONNX's test runner passes a case's tolerances on to the backend."""
    return {name: value for name, value in options.items() if name not in {"rtol", "atol"}}
