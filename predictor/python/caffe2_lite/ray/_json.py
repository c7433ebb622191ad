"""Requests and answers as JSON, which has no NaN or infinity. Those are strings, as in the files of `c2l`."""

import json
import math
from collections.abc import Container
from typing import Any

import numpy as np

from caffe2_lite import Error

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def parse(body: bytes, text_inputs: Container[str]) -> dict[str, Any]:
    try:
        inputs = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Error(f"the body is not JSON: {error}") from None
    if not isinstance(inputs, dict):
        raise Error("the body must be a JSON object from the names of inputs to their values")
    for name, value in inputs.items():
        try:
            inputs[name] = _to_blob(value, holds_text=name in text_inputs)
        except ValueError:
            raise Error(f'the input "{name}" has lists of unequal length, so it is no tensor') from None
    return inputs


def _to_blob(value: Any, *, holds_text: bool) -> Any:
    if not isinstance(value, list):
        return float(value) if not holds_text and value in _NOT_FINITE else value
    array = np.array(value)
    if holds_text or array.dtype.kind != "U":
        return array
    return np.array([_to_blob(item, holds_text=False) for item in value])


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
