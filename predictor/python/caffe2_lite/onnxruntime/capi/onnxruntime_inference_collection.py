"""Where ONNX Runtime defines the classes that it writes in Python."""

from caffe2_lite.onnxruntime import InferenceSession, IOBinding, OrtDevice, OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]
