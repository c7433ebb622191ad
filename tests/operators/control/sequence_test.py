"""Sequences and optionals, and the operators with subgraphs that carry them."""

from typing import Any

import numpy as np
import pytest
from onnx.helper import make_node

from caffe2_lite import Error, Predictor
from caffe2_lite.backend import run_node
from programs import HANG_SECONDS
from text_models import assert_same, load, parse, ramp

A, B, C = ramp(1), ramp(2), ramp(3)


def run(op_type: str, *inputs: Any, **attributes: Any) -> Any:
    return run_node(make_node(op_type, [f"x{i}" for i in range(len(inputs))], ["y"], **attributes), list(inputs))[0]


@pytest.mark.parametrize("position", [-2, -1, 0, 1, 2])
def test_positions_count_as_in_python(position: int) -> None:
    inserted = [A, B]
    inserted.insert(position, C)
    assert_same(run("SequenceInsert", [A, B], C, np.int32(position)), inserted)
    erased = [A, B, C]
    assert_same(run("SequenceAt", [A, B, C], position), erased.pop(position))
    assert_same(run("SequenceErase", [A, B, C], position), erased)


@pytest.mark.parametrize("dtype", [np.float16, np.int64, object])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split_and_concat_agree_with_numpy(axis: int, dtype: Any) -> None:
    x = ramp(5, 5, 5).astype(str).astype(object) if dtype is object else ramp(5, 5, 5).astype(dtype)
    for split, cuts in [(2, [2, 4]), (9, []), (np.array([3, 0, 2], np.int32), [3, 3])]:
        parts = np.split(x, cuts, axis)
        assert_same(run("SplitToSequence", x, split, axis=axis, keepdims=0), parts)
        assert_same(run("ConcatFromSequence", parts, axis=axis), x)
    slices = list(np.moveaxis(x, axis, 0))
    assert_same(run("SplitToSequence", x, axis=axis, keepdims=0), slices)
    assert_same(run("ConcatFromSequence", slices, axis=axis, new_axis=1), x)


def test_empty_tensors() -> None:
    assert run("SplitToSequence", ramp(0, 2)) == []
    assert_same(run("SplitToSequence", ramp(2, 0)), [ramp(1, 0)] * 2)
    assert_same(run("ConcatFromSequence", [ramp(0)] * 2, axis=0, new_axis=1), ramp(2, 0))


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("SequenceAt", [[A], 1], {}, r"position is 1 but must be in \[-1, 0\]"),
        ("SequenceAt", [[A], np.arange(2)], {}, "must be a scalar"),
        ("SequenceAt", [[A], 0.0], {}, "position is float64"),
        ("SequenceAt", [A, 0], {}, "not a sequence"),
        ("SequenceInsert", [[A], B, -2], {}, r"must be in \[-1, 1\]"),
        ("SequenceInsert", [[A], np.arange(2)], {}, "cannot hold int64"),
        ("SequenceErase", [[]], {}, "the sequence is empty"),
        ("SequenceEmpty", [], {"dtype": 99}, "99"),
        ("SplitToSequence", [C, 0], {}, "must be positive"),
        ("SplitToSequence", [C, np.array([1, 1])], {}, "adds up to 2"),
        ("SplitToSequence", [C, np.array([[3]])], {}, "0-D or 1-D"),
        ("SplitToSequence", [ramp(2**40, 0)], {}, "no memory"),
        ("ConcatFromSequence", [[]], {"axis": 0}, "the sequence is empty"),
        ("ConcatFromSequence", [[A, B]], {"axis": 0, "new_axis": 1}, "element 1 has shape"),
        ("ConcatFromSequence", [[ramp(1, 1), A]], {"axis": 2, "new_axis": 1}, "element 1 has shape"),
        ("OptionalGetElement", [None], {}, "the optional is empty"),
        ("Relu", [[A]], {}, "must be a tensor"),
    ],
)
def test_refusals(op_type: str, inputs: list[Any], attributes: dict[str, Any], message: str) -> None:
    with pytest.raises(Error, match=message):
        run(op_type, *inputs, **attributes)


@pytest.mark.parametrize("optimize", [True, False])
def test_one_identity_takes_a_tensor_or_nothing_in_turn(optimize: bool) -> None:
    predictor = load(
        """g (optional(float[2]) x, float[2] v) => (optional(float[2]) y, float[2] w) {
             u = Neg(v)
             y = Identity(x)
             w = Neg(u)
           }""",
        optimize=optimize,
    )
    for x in (B, None, B, None):
        assert_same(list(predictor.run({"x": x, "v": B}).values()), [x, B])
    assert predictor.run({"v": B})["y"] is None


@pytest.mark.parametrize("optimize", [True, False])
def test_loop_and_if_carry_a_sequence(optimize: bool) -> None:
    predictor = load(
        """g (int64 n) => (seq(int64) evens) <int64 two = {2}, int64 zero = {0}> {
             none = SequenceEmpty <dtype = 7> ()
             evens = Loop(n, "", none) <body = body (int64 i, bool go, seq(int64) old) => (bool go, seq(int64) new) {
               rest = Mod(i, two)
               even = Equal(rest, zero)
               new = If(even) <then_branch = yes () => (seq(int64) more) { more = SequenceInsert(old, i) },
                               else_branch = no () => (seq(int64) same) { same = Identity(old) }>
             }>
           }""",
        optimize=optimize,
    )
    for n in (5, 0, 2):
        assert_same(predictor.run({"n": n})["evens"], [np.array(i) for i in range(0, n, 2)])


def test_sequence_map() -> None:
    predictor = load("""g (seq(float[N]) a, seq(float[N]) b, float k, float outer) => (seq(float[N]) y) {
      y = SequenceMap(a, b, k)
        <body = body (float[N] p, float[N] q, float r) => (float[N] s) { s = Sum(p, q, r, outer) }>
    }""")
    scalars = {"k": 10.0, "outer": 100.0}
    assert_same(predictor.run({"a": [A, C], "b": [A, C]} | scalars)["y"], [2 * A + 110, 2 * C + 110])
    assert predictor.run({"a": [], "b": []} | scalars)["y"] == []
    with pytest.raises(Error, match="a sequence has length 2 but the first has 1"):
        predictor.run({"a": [A], "b": [A, A]} | scalars)
    with pytest.raises(Error, match="element 1"):
        predictor.run({"a": [A, B], "b": [A, C]} | scalars)


def test_edits_anywhere_leave_the_earlier_sequences_as_they_were() -> None:
    predictor = load("""g (int64[N] places, int64[M] holes) => (int64[K] y, int64[L] before) <bool yes = {1}> {
        none = SequenceEmpty<dtype = 7>()
        n = Size(places)
        full = Loop(n, yes, none) <body = grow (int64 i, bool go, seq(int64) items) => (bool on, seq(int64) more) {
            on = Identity(go)
            place = Gather(places, i)
            more = SequenceInsert(items, i, place)
        }>
        m = Size(holes)
        rest = Loop(m, yes, full) <body = cut (int64 j, bool stay, seq(int64) all) => (bool still, seq(int64) less) {
            still = Identity(stay)
            hole = Gather(holes, j)
            less = SequenceErase(all, hole)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(rest)
        before = ConcatFromSequence<axis = 0, new_axis = 1>(full)
    }""")
    random = np.random.default_rng(0)
    for places in random.integers(0, np.arange(1, 501)), np.zeros(500, np.int64), np.arange(500):
        holes = random.integers(0, np.arange(500, 100, -1))
        full: list[int] = []
        for i, place in enumerate(places):
            full.insert(place, i)
        rest = list(full)
        for hole in holes:
            del rest[hole]
        results = predictor.run({"places": places, "holes": holes})
        assert (results["y"].tolist(), results["before"].tolist()) == (rest, full)


APPENDS = """g (int64 n) => (int64 length, int64[N] middles) <bool yes = {1}, int64 two = {2}> {
    none = SequenceEmpty<dtype = 7>()
    all, middles = Loop(n, yes, none) <body = b (int64 i, bool go, seq(int64) items) => (
            bool on, seq(int64) more, int64 middle) {
        on = Identity(go)
        more = If(go) <
            then_branch = t () => (seq(int64) kept) {
                once = SequenceInsert(items, i)
                twice = SequenceInsert(once, i)
                kept = SequenceErase(twice)
            },
            else_branch = e () => (seq(int64) same) { same = Identity(items) }>
        count = SequenceLength(items)
        half = Div(count, two)
        middle = SequenceAt(more, half)
    }>
    length = SequenceLength(all)
}"""


def test_a_loop_may_append_many_elements() -> None:
    """Copying the sequence at each edit would take half an hour."""
    results = load(APPENDS).run({"n": np.array(200_000)}, timeout=HANG_SECONDS)
    assert results["length"] == 200_000
    np.testing.assert_array_equal(results["middles"], np.arange(200_000) // 2)


def test_a_growing_sequence_counts_against_the_memory_limit() -> None:
    predictor = Predictor(parse(APPENDS).SerializeToString(), limits={"memory": 4 << 20})
    with pytest.raises(Error, match="memory limit"):
        predictor.run({"n": np.array(30_000)})


def test_concat_skips_an_element_without_length() -> None:
    assert_same(run("ConcatFromSequence", [ramp(1, 0), ramp(2, 3), ramp(5, 0)], axis=1), ramp(2, 3))
