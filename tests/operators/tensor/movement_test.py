"""Operators that move and select elements, against NumPy, at the sizes and widths where their loops change."""

import numpy as np
import pytest

from single_node import Array, Node, floats, ints, noise

every_width = pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64, object])
ROW_LENGTHS = [1, 2, 3, 4, 5, 8, 13, 16, 17, 33, 130]


def numbers(dtype, *shape: int, low: int = 0, high: int = 250) -> Array:
    values = np.random.default_rng(shape).integers(low, high, shape)
    return values.astype(str).astype(object) if dtype is object else values.astype(dtype)


def places(length: int, *shape: int) -> Array:
    return numbers(np.int64, *shape, low=-length, high=length)


@every_width
@pytest.mark.parametrize("rows", [1, 5, 301])
def test_concat_and_split(dtype, rows):
    parts = [numbers(dtype, rows, length) for length in [*ROW_LENGTHS, 0]]
    whole = np.concatenate(parts, axis=1)
    Node("Concat", *parts, axis=1).gives(whole)
    Node("Split", whole, ints([*ROW_LENGTHS, 0]), axis=1, outputs=len(parts)).gives(*parts)


def test_threads_share_blocks():
    parts = [noise(length) for length in (70001, 3, 90000)]
    Node("Concat", *parts, axis=0).gives(np.concatenate(parts))


@every_width
def test_views_with_short_rows(dtype):
    for length in ROW_LENGTHS:
        x = numbers(dtype, 3, 70, length)
        column = x[:, :, :1].copy()
        Node("Tile", x, ints([2, 1, 3])).gives(np.tile(x, (2, 1, 3)))
        Node("Expand", column, ints([2, 1, 1, length])).gives(np.broadcast_to(column, (2, 3, 70, length)))
        Node("Slice", x, ints([1, 0]), ints([99, -1]), ints([1, 2])).gives(x[:, 1:, :-1])
        Node("Slice", x, ints([-1, -1]), ints([-999, -999]), ints([1, 2]), ints([-2, -1])).gives(x[:, ::-2, ::-1])
        Node("Transpose", x, perm=[0, 2, 1]).gives(x.transpose(0, 2, 1))
        Node("Transpose", x.reshape(3, length, 70), perm=[0, 2, 1]).gives(x.reshape(3, length, 70).transpose(0, 2, 1))


@every_width
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(dtype, mode):
    for shape, before, after in [
        ((2, 3, 70, 3), (0, 0, 0, 0), (0, 0, 0, 1)),
        ((2, 1, 19, 21), (0, 0, 2, 9), (0, 0, 1, 3)),
        ((2, 9, 11, 5), (1, 1, 2, 0), (0, 2, 1, 0)),
        ((2, 40000), (1, 20), (0, 3)),
    ]:
        x = numbers(dtype, *shape)
        options = {"constant_values": "" if dtype is object else 0} if mode == "constant" else {}
        expected = np.pad(x, list(zip(before, after, strict=True)), mode, **options)
        Node("Pad", x, ints(before + after), mode=mode).gives(expected)


@pytest.mark.parametrize("shape", [(700, 5, 3), (90, 1, 1), (3, 70, 90)])
@pytest.mark.parametrize("k", [-1, 0, 2])
def test_triangles(shape, k):
    x = noise(*shape)
    Node("Trilu", x, ints(k)).gives(np.triu(x, k))
    Node("Trilu", x, ints(k), upper=0).gives(np.tril(x, k))


@every_width
@pytest.mark.parametrize("times", [2, 3, 8, 21])
def test_nearest_by_a_whole_factor(dtype, times):
    for x in numbers(dtype, 3, 5, 37), numbers(dtype, 1, 2, 1), numbers(dtype, 1, 1, 40000 // times):
        Node("Resize", x, None, floats([1, 2, times])).gives(x.repeat(2, axis=1).repeat(times, axis=2))


@every_width
def test_gathers(dtype):
    for length in ROW_LENGTHS:
        x = numbers(dtype, 20, 9, length)
        for axis, indices in (0, places(20, 600 // length)), (1, places(9, 2)), (1, places(9, 11).astype(np.int32)):
            Node("Gather", x, indices, axis=axis).gives(np.take(x, indices, axis))
    x = numbers(dtype, 30, 40, 50)
    for axis in range(3):
        indices = places(x.shape[axis], *x.shape)
        Node("GatherElements", x, indices, axis=axis).gives(np.take_along_axis(x, indices, axis))
    pairs = places(40, 30, 700, 2)
    Node("GatherND", x, pairs, batch_dims=1).gives(x[np.arange(30)[:, None], pairs[..., 0], pairs[..., 1]])


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(("reduction", "combine"), [("add", np.add), ("max", np.maximum), ("min", np.minimum)])
def test_scatters_apply_their_updates_in_order(dtype, reduction, combine):
    for length in 3, 16, 47:
        x, rows, updates = (
            (9 * noise(90, length)).astype(dtype),
            places(90, 9000),
            (9 * noise(9000, length)).astype(dtype),
        )
        expected = x.copy()
        combine.at(expected, rows, updates)
        Node("ScatterND", x, rows[:, None], updates, reduction=reduction).gives(expected, tolerance=0)
    x, updates = (9 * noise(600, 500)).astype(dtype), (9 * noise(400, 300)).astype(dtype)
    for axis in 0, 1:
        targets = list(np.indices(updates.shape))
        targets[axis] = places(500, *updates.shape)
        expected = x.copy()
        combine.at(expected, tuple(targets), updates)
        Node("ScatterElements", x, targets[axis], updates, axis=axis, reduction=reduction).gives(expected, tolerance=0)


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
@pytest.mark.parametrize("shape", [(15,), (300001,), (3, 5000, 1, 3), (2, 3, 9001), (70, 4096), (4, 0)])
def test_non_zero(shape, share):
    mask = np.random.default_rng(0).random(shape) < share
    Node("NonZero", mask).gives(ints(np.nonzero(mask)))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.int64, np.float32, np.float64])
def test_unique_numbers(dtype):
    x = places(300, 3000).astype(dtype)
    if x.dtype.kind == "f":
        x[:7] = [-0.0, np.nan, np.inf, 0.0, -np.nan, -np.inf, 1e-40]
    elif dtype is np.int64:
        x[:2] = [np.iinfo(dtype).max, np.iinfo(dtype).min]
    Node("Unique", x, outputs=4).gives(*np.unique(x, True, True, True), tolerance=0)


@pytest.mark.parametrize("least_score", [None, floats([0.5]), floats([0.995])])
def test_non_max_suppression_of_many_boxes(least_score):
    rng = np.random.default_rng(0)
    boxes = floats(rng.random((2, 2001, 4)))
    scores = floats(rng.permutation(2 * 9 * 2001).reshape(2, 9, 2001) / (2 * 9 * 2001))
    Node("NonMaxSuppression", boxes, scores, ints([150]), floats([0.3]), least_score).matches_onnxruntime()
