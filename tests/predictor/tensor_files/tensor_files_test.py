"""NumPy and onnx write a file, c2l passes the tensor through a model, and they read what it wrote."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from programs import c2l
from scripts.models.case_files import read_array

Array = NDArray[Any]

NUMBER_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
WORDS = ["", "plain", 'a "quote"\n', "a\0b", "naïve", "漢字", "🙂"]


def sample(dtype: str, shape: tuple[int, ...] = (2, 3, 4)) -> Array:
    """Every byte of every element differs from its neighbours, so a wrong order shows."""
    random = np.random.default_rng(0)
    kind = np.dtype(dtype)
    if kind.kind in "iu":
        return np.frombuffer(random.bytes(kind.itemsize * int(np.prod(shape))), kind).reshape(shape)
    values = random.normal(size=shape)
    if kind.kind == "c":
        return np.asarray(values + 1j * random.normal(size=shape), kind)
    return np.asarray(values > 0 if kind.kind == "b" else values, kind)


def run_identity(file: str, *flags: str, status: int = 0) -> str:
    """Runs a model that takes any tensor and returns it. Returns what is printed."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.UNDEFINED, None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), "model.onnx")
    output = c2l("run", "model.onnx", f"x={file}", *flags, status=status, memory_limit=1 << 30)
    return output.stdout + output.stderr


def pass_through(file: str, to: str = "npy") -> Path:
    run_identity(file, "--out=out", f"--format={to}")
    return Path(f"out/output_0.{to}")


def save_pb(array: Array) -> str:
    onnx.save_tensor(numpy_helper.from_array(array), "x.pb")
    return "x.pb"


def npy_bytes(array: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def npy_with_header(dictionary: str, data: bytes = b"") -> bytes:
    return b"\x93NUMPY\x01\x00" + len(dictionary).to_bytes(2, "little") + dictionary.encode() + data


def assert_same(actual: Array, expected: Array) -> None:
    np.testing.assert_array_equal(actual, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("memory_order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_npy_of_every_type_and_order(dtype: str, byte_order: str, memory_order: Literal["C", "F"]) -> None:
    array = np.asarray(sample(byte_order + dtype), order=memory_order)
    np.save("x.npy", array)
    assert_same(np.load(pass_through("x.npy")), array)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (2, 1, 3, 1, 2, 2), (300, 500)], ids=str)
def test_npy_of_any_shape(shape: tuple[int, ...]) -> None:
    np.save("x.npy", sample("f4", shape))
    assert_same(np.load(pass_through("x.npy")), sample("f4", shape))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
def test_npy_of_every_version(version: tuple[int, int]) -> None:
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, sample("f8"), version)
    assert_same(np.load(pass_through("x.npy")), sample("f8"))


def test_npy_from_other_writers() -> None:
    """The keys are in another order, the dimensions are Python 2's, and the data is not aligned."""
    header = '{"shape":(2L,1L),"fortran_order":False,"descr":"<i8"}'
    Path("x.npy").write_bytes(npy_with_header(header, sample("i8", (2, 1)).tobytes()))
    assert_same(np.load(pass_through("x.npy")), sample("i8", (2, 1)))


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_unicode_strings_become_utf8(byte_order: str) -> None:
    array = np.asfortranarray(np.array([WORDS, WORDS[::-1]], f"{byte_order}U10"))
    np.save("x.npy", array)
    assert onnx.load_tensor(pass_through("x.npy", "pb")).string_data == [word.encode() for word in WORDS + WORDS[::-1]]
    assert_same(np.load(pass_through("x.npy")), array)


@pytest.mark.parametrize("invalid", [b"\xff", b"\x80", b"\xc3", b"\xc3(", b"\xc0\x80", b"\xed\xa0\x80"], ids=repr)
def test_strings_that_are_not_utf8_stay_bytes(invalid: bytes) -> None:
    np.save("x.npy", np.array([b"ok", invalid]))
    assert_same(np.load(pass_through("x.npy")), np.array([b"ok", invalid]))
    assert "not UTF-8" in run_identity("x.npy", "--out=out", "--format=json", status=1)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_supplies_the_array_of_that_name(save: Callable[..., None]) -> None:
    save("x.npz", before=sample("f4"), x=sample("i2"), after=sample("f8"))
    assert_same(np.load(pass_through("x.npz")), sample("i2"))


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_pb_in_and_out(dtype: str) -> None:
    path = pass_through(save_pb(sample(dtype)), "pb")
    assert_same(read_array(path), sample(dtype))
    assert onnx.load_tensor(path).name == "y"


def test_kind_is_told_by_content() -> None:
    Path("array.pb").write_bytes(npy_bytes(sample("f4")))
    Path(save_pb(sample("i4"))).rename("proto.npy")
    assert_same(np.load(pass_through("array.pb")), sample("f4"))
    assert_same(np.load(pass_through("proto.npy")), sample("i4"))


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_json_keeps_every_bit(dtype: str) -> None:
    array = sample(dtype)
    document = json.loads(pass_through(save_pb(array), "json").read_text())
    data = document.pop("data")
    assert document == {"name": "y", "dtype": array.dtype.name, "shape": [2, 3, 4]}
    values = [complex(*pair) for pair in data] if array.dtype.kind == "c" else data
    assert_same(np.array(values, dtype), array.ravel())


def test_json_spells_what_it_has_no_number_for() -> None:
    text = pass_through(save_pb(np.array([np.nan, np.inf, -np.inf, -0.0, 0.1, 1e30], "f4")), "json").read_text()
    assert '"data": ["NaN","Infinity","-Infinity",-0.0,0.1,1e+30]' in text


def test_json_escapes_strings() -> None:
    np.save("x.npy", np.array(WORDS))
    assert json.loads(pass_through("x.npy", "json").read_bytes())["data"] == WORDS


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e5m2])
def test_types_that_numpy_lacks_need_pb_or_json(dtype: type) -> None:
    array: Array = np.array([1, -2, 3]).astype(dtype)
    assert "the pb format can" in run_identity(save_pb(array), "--out=out", status=1)
    assert list(Path("out").iterdir()) == []
    assert read_array(pass_through("x.pb", "pb")).tobytes() == array.tobytes()
    assert json.loads(pass_through("x.pb", "json").read_text())["data"] == [1, -2, 3]


def test_npy_refuses_a_string_that_it_would_shorten() -> None:
    assert "ends in a zero byte" in run_identity(save_pb(np.array(["a\0"], object)), "--out=out", status=1)


def declaring(descr: str, shape: str, data: bytes = bytes(8)) -> bytes:
    return npy_with_header(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}", data)


def zip_of(**entries: bytes) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return stream.getvalue()


GOOD = npy_bytes(sample("f4"))
BAD_FILES = {
    "empty": (b"", "the file is empty"),
    "a picture": (b"\x89PNG\r\n\x1a\n", "neither .npy, .npz, text nor"),
    "cut in the magic": (GOOD[:7], "truncated"),
    "cut in the header": (GOOD[:40], "truncated"),
    "cut in the data": (GOOD[:-1], "96 bytes, but 95 follow it; the file may be truncated"),
    "two arrays in a row": (GOOD + GOOD, "96 bytes, but 320 follow it"),
    "future version": (GOOD[:6] + b"\x04" + GOOD[7:], "version is 4"),
    "pickled": (npy_bytes(np.array([{}], object)), "pickled"),
    "structured": (npy_bytes(np.zeros(2, "f4,i4")), "structured"),
    "dates": (npy_bytes(np.zeros(2, "M8[s]")), '"<M8[s]"'),
    "giant shape": (declaring("<f4", "(1000000, 1000000)"), "4000000000000 bytes, but 8"),
    "giant strings": (declaring("<U1", "(100000000,)"), "400000000 bytes, but 8"),
    "strings of no width": (declaring("<U0", "(100000000,)", b""), '"<U0"'),
    "shape that wraps": (declaring("<f4", "(4294967296, 4294967296)", b""), "overflows"),
    "negative shape": (declaring("<f4", "(-1, -2)"), "negative"),
    "words for a shape": (declaring("<f4", "(two,)"), "expected a dimension"),
    "no shape": (npy_with_header("{'descr': '<f4', 'fortran_order': False}"), "needs descr, fortran_order and shape"),
    "unclosed header": (npy_with_header("{'descr': '<f4"), "malformed"),
    "no character": (declaring("<U1", "()", b"\xff\xff\xff\xff"), "no Unicode character"),
    "archive of nothing": (zip_of(), "no arrays"),
    "archive of text": (zip_of(notes=b"not an array"), 'entry "notes": it is not a .npy array'),
    "archive without the name": (zip_of(a=GOOD, b=GOOD), 'none is named "x"'),
    "archive cut": (zip_of(x=GOOD)[:-30], "zip"),
    "pb cut": (numpy_helper.from_array(sample("f4")).SerializeToString()[:-1], "truncated"),
    "pb that lies": (onnx.TensorProto(data_type=1, dims=[10**9], raw_data=bytes(8)).SerializeToString(), "4000000000"),
}


@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_file_is_named_with_its_fault(content: bytes, message: str) -> None:
    Path("culprit").write_bytes(content)
    error = run_identity("culprit", status=1)
    assert "culprit" in error
    assert message in error
