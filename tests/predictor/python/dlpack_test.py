import ctypes

import ml_dtypes
import numpy as np
import pytest

import caffe2_lite
from text_models import assert_same, load, ramp


class Foreign:
    """An array of another library, which speaks only DLPack."""

    def __init__(self, array, type_code=None):
        self._array, self._type_code = array, type_code

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        if self._type_code is not None and options:
            raise TypeError("as from before version 1, which has no options")
        capsule = self._array.__dlpack__(**options)
        if self._type_code is not None:
            pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_uint8.from_address(tensor + 20).value = self._type_code  # DLTensor.dtype.code
        return capsule


@pytest.mark.parametrize(
    "array",
    [
        ramp(2, 3),
        ramp(2, 3).T,
        ramp(4, 6)[::2, ::-3],
        ramp(0, 3),
        ramp(2, 3).astype("i2"),
        np.broadcast_to(ramp(3), (2, 3)),
    ],
)
def test_any_layout_comes_in(array):
    predictor = load("g (float[A, B] x) => (float[A, B] y) { y = Neg(x) }")
    assert_same(predictor.run({"x": Foreign(array)})["y"], -array.astype("f4"))


def test_bfloat16_which_numpy_cannot_take():
    bits = np.array([1.5, -2], ml_dtypes.bfloat16).view("u2")
    predictor = load("g (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }")
    assert predictor.run({"x": Foreign(bits, type_code=4)})["y"].tolist() == [1.5, -2]
    with pytest.raises(caffe2_lite.Error, match=r'input "x".*DLPack\'s type 3'):
        predictor.run({"x": Foreign(bits, type_code=3)})


def test_results_go_out_without_a_copy():
    y = load("g (float[2] x) => (float[2] y) { y = Neg(x) }").run({"x": ramp(2)})["y"]
    assert np.shares_memory(np.from_dlpack(Foreign(y)), y)
