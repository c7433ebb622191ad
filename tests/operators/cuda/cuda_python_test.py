"""The Python package on a GPU."""

import ctypes
import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import caffe2_lite
import caffe2_lite.backend
from caffe2_lite import DeviceTensor
from programs import save_model

pytestmark = pytest.mark.gpu

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


class Foreign:
    """Another library's array, as DLPack shows it."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.streams = []

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=stream)


@pytest.fixture
def model():
    return save_model("""g (float[N, 3] x) => (float[N, 3] y, string[N, 3] text) {
        positive = Relu(x)
        y = Add(positive, x)
        text = Cast<to = 8>(y)
    }""")


def test_results_are_arrays_unless_they_are_kept(model):
    predictor = caffe2_lite.Predictor(model, device="cuda", tf32=True)
    assert_array_equal(predictor.run({"x": X})["y"], np.maximum(X, 0) + X, strict=True)
    kept = predictor.run({"x": X}, keep_on_device=True)
    del predictor
    gc.collect()
    assert (kept["y"].shape, kept["y"].dtype, kept["y"].device) == ((2, 3), np.float32, "cuda:0")
    assert repr(kept["y"]) == "<float32[2,3] on cuda:0>"
    assert_array_equal(kept["y"].numpy(), np.maximum(X, 0) + X, strict=True)
    assert isinstance(kept["text"], np.ndarray)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_takes_its_own_device_tensors_and_other_libraries(model, device):
    predictor = caffe2_lite.Predictor(model, device=device)
    foreign = Foreign(DeviceTensor(X))
    for value in (DeviceTensor(X), foreign):
        assert_array_equal(predictor.run({"x": value}, ["positive"])["positive"], np.maximum(X, 0), strict=True)
    assert foreign.streams == [1]  # The legacy default stream.


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 1, 2)])
def test_types_and_shapes_survive_dlpack(dtype, shape):
    array = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    assert_array_equal(DeviceTensor(Foreign(DeviceTensor(array))).numpy(), array, strict=True)


def test_what_cannot_be_on_a_gpu_is_refused():
    with pytest.raises(caffe2_lite.Error, match="strings"):
        DeviceTensor(np.array(["a"]))
    with pytest.raises(caffe2_lite.Error, match="cannot be on the CPU"):
        DeviceTensor(X, "cpu")


def test_a_workspace_gives_arrays(model):
    workspace = caffe2_lite.Workspace("cuda")
    workspace.FeedBlob("x", DeviceTensor(X))
    workspace.RunNetOnce(caffe2_lite.backend.onnx_graph_to_caffe2_net(model)[1])
    assert_array_equal(workspace.FetchBlob("positive"), np.maximum(X, 0), strict=True)


def test_kept_results_share_no_memory():
    model = save_model("g (float[N, 3] x) => (float[N, 3] a, float[N, 3] b) { a = Relu(x)  b = Identity(a) }")
    kept = caffe2_lite.Predictor(model, device="cuda").run({"x": X}, keep_on_device=True)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsules = [tensor.__dlpack__() for tensor in kept.values()]
    # A DLTensor begins with the address of its data.
    assert len({ctypes.c_void_p.from_address(pointer_of(capsule, b"dltensor")).value for capsule in capsules}) == 2
    assert_array_equal(kept["b"].numpy(), np.maximum(X, 0), strict=True)


def test_memory_is_read_and_written_by_its_address():
    room = DeviceTensor(np.zeros(8, np.float32))
    DeviceTensor(X).copy_to_address(room.address + 4)
    assert room.numpy().tolist() == [0, *X.flat, 0]
    assert_array_equal(DeviceTensor.from_address(room.address + 4, X.shape, X.dtype).numpy(), X, strict=True)
    with pytest.raises(caffe2_lite.Error, match="memory"):
        DeviceTensor(X).copy_to_address(X.ctypes.data)
