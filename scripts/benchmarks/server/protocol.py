"""The Open Inference Protocol over HTTP/1.1 as a client sees it, without the sockets."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from scripts.benchmarks.engines import BUILD, Array
from scripts.benchmarks.measures import relative_error
from scripts.models.case_files import Arrays, read_arrays

MINILM = BUILD / "models/minilm_sentences"
MLP = BUILD / "models/mlp"

JSON_LENGTH = "Inference-Header-Content-Length"
DATATYPES: dict[np.dtype[Any], str] = {np.dtype(np.float32): "FP32", np.dtype(np.int64): "INT64"}
DTYPES = {name: dtype for dtype, name in DATATYPES.items()}
# Each way to send tensors, and whether it is the binary one.
ENCODINGS = {"JSON": False, "binary": True}
MAX_ERROR = 1e-4

_STATUS = re.compile(rb"HTTP/1\.1 (\d{3}) ")
_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)", re.IGNORECASE)
_JSON_LENGTH = re.compile(rf"\r\n{JSON_LENGTH}: (\d+)".encode(), re.IGNORECASE)


class ServerError(Exception):
    """A server did what it must not."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ServerError(complaint)


@dataclass(frozen=True)
class Case:
    inputs: Arrays
    outputs: Arrays


def read_cases(folder: Path) -> list[Case]:
    count = len(list(folder.glob("test_data_set_*")))
    return [Case(read_arrays(folder, n, "input"), read_arrays(folder, n, "output")) for n in range(count)]


def check_arrays(actual: Arrays, expected: Arrays) -> None:
    require(actual.keys() == expected.keys(), f"the outputs are {list(actual)}, not {list(expected)}")
    for name, right in expected.items():
        error = relative_error(actual[name], right)
        require(error <= MAX_ERROR, f"the output {name} has an error of {error:.1e}")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    fields: Mapping[str, str]
    body: bytes = b""

    def __bytes__(self) -> bytes:
        length = {} if "Transfer-Encoding" in self.fields else {"Content-Length": len(self.body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in {**length, **self.fields}.items())
        return f"{self.method} {self.path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{lines}\r\n".encode() + self.body


def get(path: str) -> Request:
    return Request("GET", path, {})


def infer(model: str, inputs: Arrays, binary: bool, **parameters: object) -> Request:
    """The outputs are asked for in the encoding of the inputs."""

    def describe(name: str, array: Array) -> dict[str, object]:
        data = {"parameters": {"binary_data_size": array.nbytes}} if binary else {"data": array.ravel()}
        return {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape, **data}

    message = {
        "inputs": [describe(name, array) for name, array in inputs.items()],
        "parameters": {"binary_data_output": binary, **parameters},
    }
    text = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    path = f"/v2/models/{model}/infer"
    if not binary:
        return Request("POST", path, {"Content-Type": "application/json"}, text)
    fields = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(text))}
    return Request("POST", path, fields, b"".join([text, *(array.tobytes() for array in inputs.values())]))


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    json_length: int | None = None

    @cached_property
    def json(self) -> Any:  # noqa: ANN401
        return orjson.loads(self.body[: self.json_length])

    def require_success(self) -> None:
        if self.status != 200:
            raise ServerError(f"the status is {self.status}, with the body {self.body[:300]!r}")

    def outputs(self) -> dict[str, Array]:
        self.require_success()
        arrays, offset = {}, self.json_length or len(self.body)
        for output in self.json["outputs"]:
            dtype, shape = DTYPES[output["datatype"]], output["shape"]
            if "data" in output:
                array = np.array(output["data"], dtype)
            else:
                array = np.frombuffer(self.body, dtype, math.prod(shape), offset)
                offset += output["parameters"]["binary_data_size"]
            arrays[output["name"]] = array.reshape(shape)
        require(offset == len(self.body), f"the outputs take {offset} bytes of a body of {len(self.body)}")
        return arrays

    def check(self, expected: Arrays) -> None:
        check_arrays(self.outputs(), expected)


class ResponseReader:
    """Parses one response, as its bytes arrive."""

    def __init__(self) -> None:
        self._head = b""
        self._parts: list[bytes] = []
        self._missing: int | None = None

    def feed(self, data: bytes) -> Response | None:
        """Returns the response once it is whole. Empty data stands for the end of the stream, as it does in recv."""
        if not data:
            raise ConnectionAbortedError("the server closed the connection")
        if self._missing is None:
            self._head, is_whole, data = (self._head + data).partition(b"\r\n\r\n")
            if not is_whole:
                return None
            self._missing = self._number(_LENGTH)
        self._parts.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return None
        require(self._missing == 0, "a response is followed by more bytes")
        json_length = _JSON_LENGTH.search(self._head)
        return Response(self._number(_STATUS), b"".join(self._parts), int(json_length[1]) if json_length else None)

    def _number(self, pattern: re.Pattern[bytes]) -> int:
        if match := pattern.search(self._head):
            return int(match[1])
        raise ServerError(f"a response has the header {self._head[:300]!r}")
