"""Requests of the Open Inference Protocol."""

import gzip
import json
import struct
from collections.abc import Iterator

ELEMENTS = {
    "BOOL": ([True, False], "2?"),
    "UINT8": ([0, 255], "2B"),
    "INT16": ([-32768, 7], "2h"),
    "INT64": ([-(1 << 63), 1], "2q"),
    "UINT64": ([(1 << 64) - 1, 0], "2Q"),
    "FP16": ([65504, -0.0], "2e"),
    "BF16": ([1, 2], "2H"),
    "FP32": ([float("nan"), 7.038531e-26], "2f"),
    "FP64": ([float("-inf"), 5e-324], "2d"),
    "BYTES": (["", 'é"\n😀'], None),
}
PARAMETERS = {
    "sequence_id": "s",
    "sequence_start": True,
    "sequence_end": False,
    "timeout": 5,
    "binary_data_output": True,
}
OUTPUTS = [{"name": "y", "parameters": {"binary_data": False, "classification": 2}}]


def bodies() -> Iterator[tuple[bytes, bytes]]:
    """The JSON and the binary data of each."""
    for datatype, (values, layout) in ELEMENTS.items():
        data = struct.pack(layout, *values) if layout else struct.pack("<II2s", 0, 2, b"\xff\0")
        inputs = [
            {"data": [values], "name": "a", "datatype": datatype, "shape": [1, 2]},
            {"name": "b", "datatype": datatype, "shape": [2], "parameters": {"binary_data_size": len(data)}},
        ]
        yield json.dumps({"id": "1", "inputs": inputs, "outputs": OUTPUTS, "parameters": PARAMETERS}).encode(), data
    yield (
        b'{"inputs":[{"name":"a","datatype":"INT8","shape":[0,3],"data":[]}],"parameters":{"sequence_id":1},"x":[{}]}',
        b"",
    )


def infer_seeds() -> Iterator[bytes]:
    return (text + b"\0" + data for text, data in bodies())


def http_seeds() -> Iterator[bytes]:
    for text, data in bodies():
        body = text + data
        head = b"POST /v2/models/%%6d/versions/1/infer?a HTTP/1.1\r\nInference-Header-Content-Length: %d\r\n" % len(
            text
        )
        packed = gzip.compress(body, mtime=0)
        for rest in (
            b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body),
            b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(packed), packed),
            b"Transfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\nTrailer: c\r\n\r\n" % (len(body), body),
        ):
            for piece in b"\0", b"\xff":
                yield b"GET /metrics HTTP/1.0\r\nConnection: keep-alive\r\nOrigin: o\r\n\r\n" + head + rest + piece
