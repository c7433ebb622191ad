"""The axis analysis on batches. Each verdict is also held against what rows really give, alone and together."""

import re

import numpy as np
import pytest

import caffe2_lite
from caffe2_lite._native import why_rows_mix
from single_node import noise
from text_models import with_noise

ROWS = 4
INTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {9999}, int64[1] back = {-1}"
SCALARS = "int64 first = {0}, int64 step = {1}"
WEIGHTS = {"m": (6, 6), "v": (6,), "k": (2, 2, 3), "w": (1, 5, 6), "r": (1, 5, 5), "table": (9, 2, 6)}
SIZES = "n = Shape<end = 1>(x) \n count = Squeeze(n) \n"


def load(body: str) -> caffe2_lite.Predictor:
    graph = f"g (float[N, 2, 6] x) => (y) <{INTS}, {SCALARS}> {{ {SIZES} {body} }}"
    return caffe2_lite.Predictor(with_noise(graph, WEIGHTS))


def rows_really_agree(predictor: caffe2_lite.Predictor) -> bool:
    x = noise(ROWS, 2, 6)
    alone = [predictor.run({"x": row[None]})["y"] for row in x]
    together = predictor.run({"x": x})["y"]
    if together.shape[:1] != (ROWS,) or any(y.shape != together[:1].shape for y in alone):
        return False
    return np.allclose(np.concatenate(alone), together, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "a = MatMul(x, m) \n b = Add(a, v) \n y = Softmax(b)",
        "a = Conv<pads = [1, 1]>(x, k) \n b = MaxPool<kernel_shape = [2]>(a) \n y = GlobalAveragePool(b)",
        "t = Transpose<perm = [0, 2, 1]>(x) \n s = MatMul(x, t) \n p = Softmax(s) \n y = MatMul(p, x)",
        "y = LayerNormalization(x, v)",
        "y = ReduceMean(x, one)",
        "y = CumSum(x, step)",
        "y, i = TopK(x, two)",
        'y = Einsum<equation = "bij,bkj->bik">(x, x)',
        # The rows are merged with another axis, on either side of it, and parted again.
        "f = Flatten<axis = 2>(x) \n a = Gemm(f, m) \n s = Shape(x) \n y = Reshape(a, s)",
        """t = Transpose<perm = [1, 0, 2]>(x) \n f = Flatten<axis = 2>(t) \n a = Gemm(f, m) \n s = Shape(t)
           b = Reshape(a, s) \n y = Transpose<perm = [1, 0, 2]>(b)""",
        # Sizes that follow the batch.
        "s = Concat<axis = 0>(n, one, one) \n c = Expand(v, s) \n y = Concat<axis = 1>(c, x)",
        "s = Shape(x) \n c = ConstantOfShape(s) \n y = Add(c, x)",
        "s = Concat<axis = 0>(n, two, one) \n t = Slice(table, zero, one) \n y = Tile(t, s)",
        "y = Slice(x, zero, n, zero)",
        "s = Concat<axis = 0>(n, two, two) \n y = Resize(x, , , s)",
        "own = Range(first, count, step) \n y = Gather(x, own)",
        "own = Range(first, count, step) \n i = Unsqueeze(own, one) \n y = GatherND(x, i)",
        "own = Range(first, count, step) \n i = Unsqueeze(own, one) \n u = Neg(x) \n y = ScatterND(x, i, u)",
        "t = Transpose<perm = [1, 0, 2]>(x) \n all, h = RNN<hidden_size = 5>(t, w, r) \n y = Squeeze(h, zero)",
        """d = Shape<start = 2>(x) \n c = Equal(d, one)
           y = If(c) <then_branch = a () => (p) { p = Softmax<axis = 0>(x) },
                      else_branch = b () => (q) { q = Relu(x) }>""",
        """last, all = Scan(x, m) <num_scan_inputs = 1, scan_output_axes = [1],
               body = b (kept, row) => (next, out) { next = Identity(kept) \n out = Sub(kept, row) }>
           y = Neg(all)""",
    ],
)
def test_independent_rows_are_proved_so(body):
    predictor = load(body)
    assert rows_really_agree(predictor)
    assert why_rows_mix(predictor, {"x": noise(1, 2, 6)}, None, [ROWS]) is None


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("a = ReduceMean(x, zero) \n y = Sub(x, a)", "ReduceMean"),
        ("y = Softmax<axis = 0>(x)", "Softmax"),
        ("y = LayerNormalization<axis = 0>(x, v)", "LayerNormalization"),
        ("y = CumSum(x, first)", "CumSum.*those before"),
        ("y = RNN<hidden_size = 5>(x, w, r)", "RecurrentNetwork.*those before"),
        ("q, s, z = DynamicQuantizeLinear(x) \n y = DequantizeLinear(q, s, z)", "DynamicQuantizeLinear"),
        ("f = Flatten(x) \n s = Gemm<transB = 1>(f, f) \n y = MatMul(s, f)", "MatMul|FC"),
        ('y = Einsum<equation = "aij,bij->ai">(x, x)', "Einsum"),
        ("low = Neg(end) \n y = Slice(x, back, low, zero, back)", "Slice"),
        ("a = Slice(x, zero, one, zero) \n y = Sub(x, a)", "Slice"),
        ("a = Slice(x, back, end, zero) \n y = Sub(x, a)", "Sub"),
        ("t = Transpose<perm = [1, 0, 2]>(x) \n s = Shape(x) \n y = Reshape(t, s)", "Reshape"),
        ("a, y = MaxPool<kernel_shape = [2]>(x)", "MaxPool"),
        ("p = Concat<axis = 0>(one, back) \n y = Pad(x, p, , zero)", "Pad"),
        # No row is read by another, but their number or their places count.
        ("c = Cast<to = 1>(n) \n y = Div(x, c)", "Div"),
        ("a = Slice(table, zero, n, zero) \n y = Add(x, a)", "Add|Slice"),
        ("own = Range(first, count, step) \n other = Sub(back, own) \n y = Gather(x, other)", "Gather"),
        (
            """own = Range(first, count, step) \n other = Sub(back, own) \n i = Unsqueeze(other, one)
            y = ScatterND(x, i, x)""",
            "ScatterND",
        ),
        (
            """four = Add(two, two) \n c = Equal(n, four)
            y = If(c) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Relu(x) }>""",
            "If",
        ),
        ("y = Transpose<perm = [1, 0, 2]>(x)", '"y" has no entry'),
        ("a = ReduceMax(x, one) \n y = Squeeze(a)", "Squeeze"),
    ],
)
def test_rows_that_mix_are_refused_by_name(body, culprit):
    predictor = load(body)
    assert not rows_really_agree(predictor)
    assert re.search(culprit, why_rows_mix(predictor, {"x": noise(1, 2, 6)}, None, [ROWS]))


def test_only_what_is_fetched_counts():
    predictor = load("a = Relu(x) \n y = Softmax<axis = 0>(a)")
    assert why_rows_mix(predictor, {"x": noise(1, 2, 6)}, ["a"], [ROWS]) is None


def test_an_operator_without_a_rule_mixes():
    predictor = load(
        """y = Loop(step, , x) <body = b (i, go, kept) => (on, next) { on = Identity(go) \n next = Neg(kept) }>"""
    )
    assert "Loop" in why_rows_mix(predictor, {"x": noise(1, 2, 6)}, None, [ROWS])


@pytest.mark.parametrize(
    ("node", "x", "z"),
    [
        ("Add(x, z)", (2,), ()),
        ("Attention(x, x, x, z)", (2, 4, 8), (4, 4)),
        ("Attention(x, x, x, z)", (3, 2, 8), (2,)),
        ("RotaryEmbedding(x, z, z)", (3, 2, 8), (4,)),
    ],
)
def test_two_rows_are_not_taken_for_another_axis_of_size_two(node, x, z):
    predictor = caffe2_lite.Predictor(with_noise(f"g (x, z) => (y) {{ y = {node} }}", {}, opset=23))
    feeds = {"x": noise(2, *x), "z": noise(2, *z, seed=1)}
    first = {name: rows[:1] for name, rows in feeds.items()}
    assert not np.allclose(predictor.run(first)["y"], predictor.run(feeds)["y"][:1], atol=1e-3)
    assert node.split("(")[0] in why_rows_mix(predictor, first, None, [2])
