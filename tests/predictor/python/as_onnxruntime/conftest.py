"""A test that takes `ort` runs on the real ONNX Runtime too, which holds its expectations to the reference."""

import importlib

import pytest


@pytest.fixture(params=["onnxruntime", "caffe2_lite.onnxruntime"])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
