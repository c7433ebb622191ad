"""From what ONNX Runtime takes as inputs to what the engine does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from caffe2_lite import DeviceTensor, ValueInfo
from caffe2_lite.onnxruntime import _errors
from caffe2_lite.onnxruntime._memory import Array
from caffe2_lite.onnxruntime._signature import Shape, Signature
from caffe2_lite.onnxruntime._types import DType
from caffe2_lite.onnxruntime._values import OrtValue, describe

_as_text = np.frompyfunc(str, 1, 1)


def ready_types(signature: Signature) -> dict[str, DType] | None:
    """Arrays of just these names and types need neither converting nor checking. None if no call is so simple."""
    types = {}
    for name in signature.required:
        info = signature.inputs[name]
        if info.dtype is None or info.dtype.hasobject or info.shape != signature.shapes[name]:
            return None
        types[name] = info.dtype
    return types


def check_complete(signature: Signature, feed: Mapping[str, Any]) -> None:
    if missing := [name for name in signature.required if name not in feed]:
        raise ValueError(f"the inputs lack {missing}: they are {list(feed)}")


def converted(signature: Signature, feed: Mapping[str, Any]) -> dict[str, Any]:
    """Raises InvalidArgument for a name, an element type or a shape that the model does not take."""
    check_complete(signature, feed)
    blobs = {}
    for name, given in feed.items():
        value = given._blob() if isinstance(given, OrtValue) else given
        if value is None:
            continue
        if name not in signature.inputs:
            raise _errors.InvalidArgument(f"the model has no input {name!r}; it takes {list(signature.inputs)}")
        info = signature.inputs[name]
        blobs[name] = _tensor(info, signature.shapes[name], value) if info.kind == "tensor" else _maps(value)
    return blobs


def _maps(value: Any) -> Any:
    """A map's numbers may be of any type. Python's own are those that take the type that the model declares."""
    if isinstance(value, list):
        return [_maps(element) for element in value]
    return {_plain(key): _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _plain(item: Any) -> Any:
    item = item.item() if isinstance(item, np.generic) else item
    return int(item) if isinstance(item, bool) else item


def _tensor(info: ValueInfo, shape: Shape, value: Any) -> Any:
    if info.dtype is None:
        return value
    if isinstance(value, list | tuple):
        value = _from_lists(info, value)
    if not isinstance(value, np.ndarray | DeviceTensor):
        return value
    given = np.dtype(object) if value.dtype.kind in "SUT" else value.dtype.newbyteorder("=")
    if given != info.dtype or not _fits(value.shape, shape):
        taken = f"{info.dtype}{'' if shape is None else list(shape)}"
        raise _errors.InvalidArgument(f"the input {info.name!r} is {describe(value)} but the model takes {taken}")
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        # Pipelines count on this for the None or NaN that marks a missing string.
        return np.asarray(_as_text(value), object)
    return value


def _from_lists(info: ValueInfo, lists: list[Any] | tuple[Any, ...]) -> Array:
    try:
        array = np.array(lists, info.dtype)
        # NumPy takes uneven lists for objects.
        if array.dtype.hasobject and any(isinstance(item, list | tuple | np.ndarray) for item in array.flat):
            raise ValueError("their lengths differ")
    except (ValueError, TypeError, OverflowError) as error:
        message = f"the lists of the input {info.name!r} make no tensor of {info.dtype}: {error}"
        raise _errors.InvalidArgument(message) from None
    return array


def _fits(given: tuple[int, ...], shape: Shape) -> bool:
    """The engine itself judges what is given for a scalar."""
    if not shape:
        return True
    return len(given) == len(shape) and all(a == b for a, b in zip(given, shape, strict=True) if isinstance(b, int))
