"""What a child process finds when it imports onnxruntime. It puts caffe2_lite.onnxruntime in its own place."""

import sys

import caffe2_lite.onnxruntime

del sys.modules[__name__]
caffe2_lite.onnxruntime.install()
