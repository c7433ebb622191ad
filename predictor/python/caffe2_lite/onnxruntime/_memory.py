"""Tensors in memory that a program knows by its address, on the host or on a GPU."""

import ctypes
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from caffe2_lite import DeviceTensor, Predictor
from caffe2_lite.onnxruntime import _errors
from caffe2_lite.onnxruntime._types import DType

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class GpuArray:
    """Contiguous elements on a GPU, which may be written."""

    address: int
    shape: tuple[int, ...]
    dtype: DType
    device: str
    owner: Any = None

    @classmethod
    def of(cls, tensor: DeviceTensor) -> Self:
        return cls(tensor.address, tensor.shape, tensor.dtype, tensor.device, tensor)

    def read(self) -> DeviceTensor:
        """It is valid while this is."""
        return DeviceTensor.from_address(self.address, self.shape, self.dtype, self.device)

    def write(self, value: Array | DeviceTensor) -> None:
        if not isinstance(value, DeviceTensor) or value.device != self.device:
            value = DeviceTensor(value, self.device)
        value.copy_to_address(self.address)


def device_named(device_type: str, device_id: int) -> str:
    """The engine's name for a device, which must exist."""
    if device_type == "cpu":
        return "cpu"
    if device_type not in ("cuda", "gpu") or not Predictor.supports_device(f"cuda:{device_id}"):
        raise _errors.EPFail(f"caffe2_lite cannot use the device {device_type}:{device_id} here")
    return f"cuda:{device_id}"


def at_address(address: int, shape: Iterable[int], dtype: DType, device: str) -> Array | GpuArray:
    """A view of the program's own memory."""
    sizes = tuple(map(operator.index, shape))
    if min(sizes, default=0) < 0:
        raise _errors.InvalidArgument(f"a buffer cannot have the shape {list(sizes)}")
    byte_count = math.prod(sizes) * dtype.itemsize
    if byte_count == 0:
        return np.empty(sizes, dtype)
    if not address:
        raise _errors.InvalidArgument(f"the buffer of shape {list(sizes)} has no address")
    if device != "cpu":
        return GpuArray(address, sizes, dtype, device)
    return np.ndarray(sizes, dtype, memoryview((ctypes.c_char * byte_count).from_address(address)))


def on_host(value: Any) -> Any:
    """Any blob, with a copy in place of each tensor that is on a GPU."""
    if isinstance(value, list):
        return [on_host(element) for element in value]
    return value.numpy() if isinstance(value, DeviceTensor) else value
