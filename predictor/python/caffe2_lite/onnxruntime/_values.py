"""OrtValue and OrtDevice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from caffe2_lite import DeviceTensor
from caffe2_lite.onnxruntime import _errors, _types
from caffe2_lite.onnxruntime._memory import Array, GpuArray, device_named, on_host

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


@dataclass(frozen=True)
class _Capsule:
    """NumPy takes a DLPack capsule only from an object that exports one."""

    capsule: Any

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


class OrtValue:
    """A tensor on the host or on a GPU. As a result it may also be a sequence, a map or an empty optional."""

    def __init__(self, value: Any, data_type: str = "") -> None:
        """For this package. `data_type` is needed for what is no tensor."""
        if isinstance(value, OrtValue):
            value, data_type = value._value, value._data_type
        self._value: Any = GpuArray.of(value) if isinstance(value, DeviceTensor) else value
        self._data_type: str = data_type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the CPU it shares the memory of a C-contiguous array."""
        array = np.asarray(numpy_obj, order="C")
        array = array.astype(object) if array.dtype.kind in "SUT" else array
        device = device_named(device_type, device_id)
        return cls(array if device == "cpu" else DeviceTensor(array, device))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """The array holds the bits of that type, as uint16 may for bfloat16."""
        dtype = _types.buffer_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        return cls.ortvalue_from_numpy(np.zeros(shape, _types.buffer_dtype(element_type)), device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """It shares the memory of another library's contiguous array. A bare capsule must be on the CPU."""
        if not hasattr(data, "__dlpack__"):
            data = np.from_dlpack(_Capsule(data))
        if isinstance(data, OrtValue):
            return cls(data._tensor())
        if isinstance(data, DeviceTensor):
            return cls(data)
        device_type, device_id = data.__dlpack_device__()
        if device_type == _DLPACK_CUDA:
            layout = data.__cuda_array_interface__
            if layout.get("strides") is None:
                dtype = _types.buffer_dtype(layout["typestr"])
                return cls(GpuArray(layout["data"][0], tuple(layout["shape"]), dtype, f"cuda:{device_id}", data))
        elif (array := np.from_dlpack(data)).flags.c_contiguous:
            return cls(array)
        raise RuntimeError("an OrtValue can share only a contiguous array")

    @property
    def _ortvalue(self) -> Self:
        """It is private in ONNX Runtime too, but well-known packages call `to_dlpack` through it."""
        return self

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | GpuArray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and "map(" not in self._data_type

    def is_sparse_tensor(self) -> bool:
        return False

    def data_type(self) -> str:
        return _types.tensor_type(self._value.dtype) if self.is_tensor() else self._data_type

    def element_type(self) -> int:
        return _types.onnx_number(self._tensor().dtype)

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor().dtype.itemsize

    def device_name(self) -> str:
        return self._device().partition(":")[0]

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, GpuArray) else tensor.ctypes.data

    def numpy(self) -> Array:
        """On the CPU the array shares this value's memory."""
        tensor = self._tensor()
        return tensor.read().numpy() if isinstance(tensor, GpuArray) else tensor.view()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrites the elements with as many others, of the same type."""
        array = np.asarray(data)
        tensor = self._tensor()
        if array.size != math.prod(tensor.shape) or array.dtype != tensor.dtype:
            raise _errors.InvalidArgument(f"{describe(array)} cannot be written to an OrtValue of {describe(tensor)}")
        self._write(array.reshape(tensor.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        tensor = self._tensor()
        if isinstance(tensor, GpuArray):
            return (tensor.read() if tensor.owner is None else tensor.owner).__dlpack__(**options)
        return tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device_type, _, number = self._device().partition(":")
        return (_DLPACK_CPU, 0) if device_type == "cpu" else (_DLPACK_CUDA, int(number))

    def _device(self) -> str:
        return self._value.device if isinstance(self._value, GpuArray) else "cpu"

    def _tensor(self) -> Array | GpuArray:
        if not isinstance(self._value, np.ndarray | GpuArray):
            raise RuntimeError(f"this OrtValue holds no tensor, but {self._data_type if self.has_value() else None}")
        return self._value

    def _blob(self) -> Any:
        """What the engine is fed."""
        return self._value.read() if isinstance(self._value, GpuArray) else self._value

    def _write(self, value: Array | DeviceTensor) -> None:
        tensor = self._tensor()
        if isinstance(tensor, GpuArray):
            tensor.write(value)
        else:
            tensor[...] = on_host(value)


def describe(tensor: Array | DeviceTensor | GpuArray) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


@dataclass(frozen=True)
class OrtDevice:
    _is_gpu: bool
    _number: int

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        if ort_device_name not in ("cpu", "cuda", "gpu"):
            raise _errors.EPFail(f"caffe2_lite has no device {ort_device_name!r}")
        return cls(ort_device_name != "cpu", device_id)

    def device_id(self) -> int:
        return self._number

    def device_type(self) -> int:
        return int(self._is_gpu)
