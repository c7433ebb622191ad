"""Requests and answers as JSON, which has no NaN or infinity. Those are strings, as in the files of `c2l`."""

import json
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from caffe2_lite import Error, ValueInfo

DType = np.dtype[Any]

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_RAGGED = "has lists of unequal length, so it is no tensor"


def parse(body: bytes, declared: Mapping[str, ValueInfo]) -> dict[str, Any]:
    try:
        inputs = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Error(f"the body is not JSON: {error}") from None
    if not isinstance(inputs, dict):
        raise Error("the body must be a JSON object from the names of inputs to their values")
    for name, value in inputs.items():
        try:
            inputs[name] = _to_blob(value, declared[name]) if name in declared else _to_tensor(value, None)
        except ValueError as error:
            raise Error(f'the input "{name}" {error}') from None
    return inputs


def _to_blob(value: Any, info: ValueInfo) -> Any:
    convert = partial(_to_tensor, dtype=info.dtype) if info.key_dtype is None else partial(_to_map, info=info)
    return [convert(item) for item in value] if info.kind == "sequence" and isinstance(value, list) else convert(value)


def _to_map(value: Any, info: ValueInfo) -> Any:
    if not isinstance(value, dict):
        return value
    try:
        keys = list(value) if _is_text(info.key_dtype) else [int(key) for key in value]
    except ValueError:
        raise ValueError("has a key that is no integer") from None
    return {key: _to_tensor(item, info.dtype) for key, item in zip(keys, value.values(), strict=True)}


def _is_text(dtype: DType | None) -> bool:
    return dtype is not None and dtype.kind == "O"


def _to_tensor(value: Any, dtype: DType | None) -> Any:
    """Whatever does not fit `dtype` keeps its own type, for the Predictor to refuse."""
    if not isinstance(value, list):
        return float(value) if not _is_text(dtype) and value in _NOT_FINITE else value
    try:
        # NumPy's own strings would lose a final NUL, and take in numbers.
        array = np.array(value, object if _is_text(dtype) else None)
    except ValueError:
        raise ValueError(_RAGGED) from None
    if _is_text(dtype):
        if others := {type(item) for item in array.flat} - {str}:
            raise ValueError(_RAGGED if list in others else "must hold only strings")
        return array
    if array.dtype.kind == "U":
        array = np.array([_to_tensor(item, None) for item in value])
    if dtype is None or not (array.size == 0 or ("float" in dtype.name and array.dtype.kind in "iuf")):
        return array
    with np.errstate(over="ignore"):
        rounded = array.astype(dtype)
    return rounded if array.size == 0 or np.array_equal(np.isfinite(rounded), np.isfinite(array)) else array


def dump(value: Any) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        is_plain = value.dtype.kind in "biuO" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if is_plain else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
