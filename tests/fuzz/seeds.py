"""Writes the first inputs of each fuzz target into FOLDER/TARGET/.

usage: seeds.py FOLDER
"""

import hashlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from graph_seeds import DATA, net_seeds, onnx_models
from request_seeds import http_seeds, infer_seeds

from scripts.models.onnx_cases import current_suite

LARGEST_SEED = 24 << 10

ARRAYS = [
    *(np.arange(6).reshape(2, 3).astype(code) for code in ("?", "i1", ">u2", "i4", "i8", "f2", ">f4", "f8", ">c8")),
    np.asfortranarray(np.ones((2, 3, 2), np.float32)),
    np.zeros((0, 3)),
    np.array(1.5),
    np.array([["é", "long"], ["", "😀"]], order="F"),
    np.array([b"a", b"bc"]),
]
JSON = [
    "[[1, 2, 3], [4, 5, 6]]",
    "[NaN, -Infinity, 7.038531e-26, 1e-3, true, false]",
    '["a\\n\\u00e9\\ud83d\\ude00", "Infinity"]',
    '{"a": [[1.5], [2]], "b": 3} {"b": null}',
    '{"name": "a", "dtype": "complex64", "shape": [1, 2], "data": [[0.5, "NaN"], [1, 2]]}',
    '{"name": "a", "elements": [{"dtype": "int4", "shape": [0], "data": []}]}',
    '{"keys": {"dtype": "int64", "shape": [1], "data": [1]}, "values": {"dtype": "bool", "shape": [1], "data": [1]}}',
]
CSV = ["1,2,3\n4,5,6\n", "a;b\r\n1,5;nan\r\n", '# note\n,a,b\n0,"x ""y""",true\n', "1e3 -inf\n2\t0x1\n", "7"]


def declared(content: bytes, form: int = 0) -> Iterator[bytes]:
    """With the two bytes that TakeDeclaration reads, for a few element types."""
    return (content + bytes([dtype, form]) for dtype in (0, 1, 7, 8, 9, 10))


def npy_seeds() -> Iterator[bytes]:
    for array in ARRAYS:
        for version in (1, 0), (3, 0):
            np.lib.format.write_array(file := io.BytesIO(), array, version)
            yield file.getvalue()


def npz_seeds() -> Iterator[bytes]:
    for array in ARRAYS:
        for save in np.savez, np.savez_compressed:
            save(file := io.BytesIO(), a=array, b=ARRAYS[0])
            yield file.getvalue()


def pb_seeds() -> Iterator[bytes]:
    forms = {"cast_FLOAT_to_*": 0, "string_concat*": 0, "sequence_insert*": 32, "identity_opt": 96, "optional_get*": 64}
    for cases, form in forms.items():
        for path in (current_suite() / "node").glob(f"test_{cases}/*/*put_0.pb"):
            yield from declared(path.read_bytes(), form)
    # A MapProto from 1 to 0.5.
    yield from declared(b"\x10\x07\x18\x01\x2a\x0e\x10\x01\x1a\x0a\x10\x01\x4a\x04\x00\x00\x00\x3f" + b"\x42\x00", 8)


def text_seeds(texts: list[str]) -> Iterator[bytes]:
    for text in texts:
        for form in 0, 3, 5, 8, 32:
            yield from declared(text.encode(), form)
        yield from declared(text.encode("utf-16"))


def main(folder: Path) -> None:
    models = onnx_models()
    seeds = {
        "onnx": (model.SerializeToString() for model in models),
        "nets": net_seeds(models),
        "zip": (path.read_bytes() for path in DATA.rglob("*.zip")),
        "workspace": (path.read_bytes() for name in ("workspace", "stream") for path in DATA.rglob(f"{name}.zip")),
        "npy": npy_seeds(),
        "npz": npz_seeds(),
        "pb": pb_seeds(),
        "json": text_seeds(JSON),
        "csv": text_seeds(CSV),
        "http": http_seeds(),
        "infer": infer_seeds(),
    }
    for target, contents in seeds.items():
        small = [content for content in contents if len(content) <= LARGEST_SEED]
        if not small:
            sys.exit(f"There is no seed for {target}")
        (folder / target).mkdir(parents=True)
        for content in small:
            (folder / target / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
