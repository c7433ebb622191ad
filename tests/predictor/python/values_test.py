"""Values on their way into the engine and out again."""

import gc
import tracemalloc
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.typing import NDArray

from caffe2_lite import Error, Workspace
from caffe2_lite.backend import run_node
from text_models import assert_same, load, ramp

NUMERIC_TYPES = [number for number in range(1, 27) if number != onnx.TensorProto.STRING]
REAL_TYPES = [n for n in NUMERIC_TYPES if n not in {onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128}]
NEGATE = "g (float[M,N] x) => (float[M,N] y) { y = Neg(x) }"


def identity(value: Any) -> Any:
    return run_node(onnx.helper.make_node("Identity", ["x"], ["y"]), [value])[0]


def cast(value: NDArray[Any], to: int) -> Any:
    return run_node(onnx.helper.make_node("Cast", ["x"], ["y"], to=to), [value])[0]


@pytest.mark.parametrize("number", NUMERIC_TYPES, ids=onnx.TensorProto.DataType.Name)
def test_every_element_type_comes_back_unchanged(number: int) -> None:
    array = np.array([[1, -1], [2, 0]]).astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    result = identity(array)
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("number", REAL_TYPES, ids=onnx.TensorProto.DataType.Name)
def test_the_engine_reads_the_values_that_numpy_does(number: int) -> None:
    array = np.array([1, -1, -2, 0]).astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    assert_same(cast(array, onnx.TensorProto.FLOAT), array.astype(np.float32))


def test_stray_bits_are_read_as_numpy_reads_them() -> None:
    raw = np.array([0xF7, 0x0F, 0x02], np.uint8)
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2):
        assert_same(cast(raw.view(dtype), onnx.TensorProto.INT32), raw.view(dtype).astype(np.int32))
    assert cast(raw.view(bool), onnx.TensorProto.INT32).tolist() == [1, 1, 1]
    for at in (0, 100, 199):
        one_large = np.ones(200, np.uint8)
        one_large[at] = 2
        assert cast(one_large.view(bool), onnx.TensorProto.INT32).tolist() == [1] * 200


def misaligned(array: NDArray[Any]) -> NDArray[Any]:
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(ramp(4, 6)[::2, ::-3], id="strided"),
        pytest.param(ramp(3, 5).T, id="fortran"),
        pytest.param(np.broadcast_to(ramp(3), (2, 3)), id="broadcast"),
        pytest.param(ramp(2, 3).astype(">f4"), id="big-endian"),
        pytest.param(misaligned(ramp(2, 3)), id="misaligned"),
        pytest.param(np.frombuffer(ramp(6).tobytes(), np.float32).reshape(2, 3), id="read-only"),
        pytest.param(ramp(0, 3), id="empty"),
    ],
)
def test_any_layout_is_read(array: NDArray[Any]) -> None:
    before = array.copy()
    assert_same(load(NEGATE).run({"x": array})["y"], -array.astype(np.float32))
    assert_same(array, before)


def test_a_plain_array_is_not_copied() -> None:
    predictor, x = load(NEGATE), ramp(1000, 1000)
    tracemalloc.start()
    predictor.run({"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_both_names_of_a_64_bit_integer_are_int64() -> None:
    assert_same(identity(np.array([3], np.longlong)), np.array([3], np.int64))


def test_scalars() -> None:
    predictor = load("g (float x, uint8 n) => (float y, uint8 m) { y = Neg(x) m = Identity(n) }")
    for x, n in [(np.float32(2), np.uint8(3)), (np.array(2, np.float32), np.array(3, np.uint8)), (2.0, 3), (2, 3)]:
        outputs = predictor.run({"x": x, "n": n})
        assert_same(list(outputs.values()), [np.array(-2, np.float32), np.array(3, np.uint8)])
    for x, n, message in [
        (np.float64(1e300), 3, '"x" is float64'),
        (2.0, 3.0, '"n" is float64'),
        (2.0, 256, '"n".*256'),
    ]:
        with pytest.raises(Error, match=message):
            predictor.run({"x": x, "n": n})


def test_float64_and_integers_that_fit_are_converted() -> None:
    predictor = load("g (float[2] x, int8[2] n) => (float[2] y, int8[2] m) { y = Identity(x) m = Identity(n) }")
    outputs = predictor.run({"x": np.array([0.1, -np.inf]), "n": np.array([-128, 127])})
    assert_same(list(outputs.values()), [np.array([0.1, -np.inf], np.float32), np.array([-128, 127], np.int8)])
    with pytest.raises(Error, match=r"int64\[2\] but the model takes int8\[2\], which cannot hold its element 1, 128"):
        predictor.run({"x": ramp(2), "n": np.array([0, 128])})


@pytest.mark.parametrize("dtype", ["U", "T", "O"])
def test_strings(dtype: str) -> None:
    words = [["Zürich", ""], ["a\0b", "日本"]]
    assert_same(identity(np.array(words, dtype).T), np.array(words, object).T)


def test_bytes_that_are_not_utf8_survive() -> None:
    once = identity(np.array([b"ok", b"\xff\xfe"]))
    assert [text.encode(errors="surrogateescape") for text in identity(once)] == [b"ok", b"\xff\xfe"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.full((2, 2), 1e300), r'"x" is float64\[2,2\] but the model takes float32\[M,N\]'),
        (ramp(2), r'"x" is float32\[2\]'),
        ([[1.0]], '"x": a list stands for a sequence'),
        (None, '"x" is empty'),
        ({1: 2.0}, '"x" is a map'),
        (np.zeros((1, 1), "datetime64[s]"), '"x": there is no tensor of datetime64'),
        (np.zeros((1, 1), np.longdouble), '"x": there is no tensor of'),
        (np.array([[1.0]], object), '"x": found float'),
        (object(), '"x": found object'),
    ],
)
def test_a_wrong_value_is_refused(value: Any, message: str) -> None:
    with pytest.raises(Error, match=message):
        load(NEGATE).run({"x": value})


def test_a_list_that_holds_itself_is_refused() -> None:
    endless: list[Any] = []
    endless.append(endless)
    with pytest.raises(Error, match="nest"):
        Workspace().FeedBlob("x", endless)


@pytest.mark.parametrize("optimize", [True, False])
def test_results_share_no_memory(optimize: bool) -> None:
    predictor = load(
        """g (float[2] x) => (float[2] same, float[2] w, float[2] y, float[2] twin, seq(float[2]) all)
           <float[2] w = {5, 6}> {
             same = Identity(x)
             y = Add(x, w)
             twin = Identity(y)
             all = SequenceConstruct(x, w, y, y)
           }""",
        optimize=optimize,
    )
    x = ramp(2)
    for _ in range(2):
        *tensors, sequence = predictor.run({"x": x}).values()
        expected = [[1, 2], [5, 6], [6, 8], [6, 8], [1, 2], [5, 6], [6, 8], [6, 8]]
        for result, values in zip(tensors + sequence, expected, strict=True):
            assert result.tolist() == values
            result[:] = 0


def test_results_outlive_the_predictor_and_the_inputs() -> None:
    y = load("g (float[N] x) => (float[N] y) { y = Identity(x) }").run({"x": ramp(100_000)})["y"]
    gc.collect()
    assert_same(y, ramp(100_000))


def test_maps_take_the_declared_types() -> None:
    predictor = load("g (map(string, float) x) => (map(string, float) y) { y = Identity(x) }")
    assert predictor.run({"x": {"b": 0.1, "a": 2}})["y"] == {"b": float(np.float32(0.1)), "a": 2.0}
    assert predictor.run({"x": {}})["y"] == {}
    with pytest.raises(Error, match="is a map from int64 to float32 but the model takes map from string to float32"):
        predictor.run({"x": {1: 2.0}})
    with pytest.raises(Error, match="found int among strings"):
        predictor.run({"x": {1: 2.0, "a": 3.0}})


def test_sequences_are_checked_against_the_declaration() -> None:
    predictor = load("g (seq(float[N]) x) => (seq(float[N]) y) { y = Identity(x) }")
    assert_same(predictor.run({"x": (ramp(1), ramp(3))})["y"], [ramp(1), ramp(3)])
    assert predictor.run({"x": []})["y"] == []
    with pytest.raises(Error, match=r'"x" holds int64\[2\] but the model takes sequence of float32'):
        predictor.run({"x": [ramp(1), np.array([0, 2**24 + 1])]})
    with pytest.raises(Error, match=r'"x" is float32\[1\]'):
        predictor.run({"x": ramp(1)})
