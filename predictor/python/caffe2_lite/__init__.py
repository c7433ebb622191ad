"""An ONNX inference engine in the style of Caffe2."""

from caffe2_lite._native import (
    Conversation,
    DeviceTensor,
    Error,
    Generation,
    Generator,
    Interrupted,
    OperatorTime,
    Predictor,
    Stream,
    ValueInfo,
    Workspace,
    __version__,
    export_onnx,
)

__all__ = [
    "Conversation",
    "DeviceTensor",
    "Error",
    "Generation",
    "Generator",
    "Interrupted",
    "OperatorTime",
    "Predictor",
    "Stream",
    "ValueInfo",
    "Workspace",
    "__version__",
    "export_onnx",
]
