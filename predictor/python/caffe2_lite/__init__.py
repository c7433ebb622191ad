"""An ONNX inference engine in the style of Caffe2."""

from caffe2_lite._native import (
    DeviceTensor,
    Error,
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
    "DeviceTensor",
    "Error",
    "Interrupted",
    "OperatorTime",
    "Predictor",
    "Stream",
    "ValueInfo",
    "Workspace",
    "__version__",
    "export_onnx",
]
