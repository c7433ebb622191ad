"""An ONNX inference engine in the style of Caffe2."""

from caffe2_lite._native import Error, Predictor, ValueInfo, Workspace, __version__

__all__ = ["Error", "Predictor", "ValueInfo", "Workspace", "__version__"]
