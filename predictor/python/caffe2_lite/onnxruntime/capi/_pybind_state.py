"""Another name of onnxruntime_pybind11_state."""

from caffe2_lite.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403
