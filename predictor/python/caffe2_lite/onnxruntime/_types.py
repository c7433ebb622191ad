"""Element types, between NumPy's dtypes and ONNX's numbers and names."""

import importlib
from typing import Any

import numpy as np

from caffe2_lite import ValueInfo

DType = np.dtype[Any]

# NumPy's name for each, in the order of ONNX's numbers, which begin at 1.
_NUMPY_NAMES = [
    *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool", "float16", "float64"),
    *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
    *("float6_e2m3fn", "float6_e3m2fn"),
]
# Any other name in ONNX is NumPy's without the underscore.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}
_NARROWER_THAN_A_BYTE = {"uint4", "int4", "float4_e2m1fn", "uint2", "int2", "float6_e2m3fn", "float6_e3m2fn"}


def buffer_dtype(element_type: Any) -> DType:
    """The dtype of raw memory, from NumPy's type or ONNX's number."""
    dtype = _numbered(int(element_type)) if isinstance(element_type, int | np.integer) else np.dtype(element_type)
    # ONNX Runtime packs the narrow types, whereas here each element has a byte.
    if dtype.name not in _NUMPY_NAMES or dtype.name in _NARROWER_THAN_A_BYTE or dtype.hasobject:
        raise RuntimeError(f"raw memory cannot hold elements of {dtype}; pass a NumPy array")
    return dtype


def _numbered(number: int) -> DType:
    if not 1 <= number <= len(_NUMPY_NAMES):
        raise RuntimeError(f"ONNX has no element type number {number}")
    name = _NUMPY_NAMES[number - 1]
    if name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # It teaches NumPy the other names.
    return np.dtype(name)


def onnx_number(dtype: DType) -> int:
    return _NUMPY_NAMES.index(dtype.name) + 1


def _onnx_name(dtype: DType | None) -> str:
    return "undefined" if dtype is None else _ONNX_NAMES.get(dtype.name, dtype.name.replace("_", ""))


def tensor_type(dtype: DType | None) -> str:
    return f"tensor({_onnx_name(dtype)})"


def value_type(info: ValueInfo) -> str:
    """Such as "seq(map(int64,tensor(float)))"."""
    text = tensor_type(info.dtype)
    if info.key_dtype is not None:
        text = f"map({_onnx_name(info.key_dtype)},{text})"
    if info.kind == "sequence":
        text = f"seq({text})"
    return f"optional({text})" if info.is_optional else text
