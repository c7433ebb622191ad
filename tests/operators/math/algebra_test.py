"""Bitwise operators, CumProd, Det and Einsum, against NumPy."""

import numpy as np
import pytest
from numpy.typing import DTypeLike

from single_node import Node, floats, ints, noise


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_a_shift_by_the_width_or_more_gives_zero(dtype: type[np.uint8]) -> None:
    bits, top = np.iinfo(dtype).bits, np.iinfo(dtype).max
    x, by = np.array(top, dtype), np.array([0, bits - 1, bits, 200], dtype)
    Node("BitShift", x, by, direction="LEFT").gives(np.array([top, top // 2 + 1, 0, 0], dtype))
    Node("BitShift", x, by, direction="RIGHT").gives(np.array([top, 1, 0, 0], dtype))
    Node("BitShift", x, by).fails("direction")


def test_bitwise_operators_take_negative_numbers() -> None:
    a, b = np.array([[-128], [-1], [5]], np.int8), np.array([-3, 127], np.int8)
    for op, expected in ("BitwiseAnd", a & b), ("BitwiseOr", a | b), ("BitwiseXor", a ^ b):
        Node(op, a, b).gives(expected)
    Node("BitwiseNot", a).gives(~a)


def test_cumulative_product_backwards_and_exclusive() -> None:
    Node("CumProd", ints([[2, 3, 4]]), ints(-1), opset=26, exclusive=1, reverse=1).gives(ints([[12, 4, 1]]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 5, 5), (20, 20), (0, 3, 3), (2, 0, 0)])
def test_determinant(shape: tuple[int, ...]) -> None:
    x = noise(*shape, dtype=np.float64)
    Node("Det", x).gives(np.asarray(np.linalg.det(x)), tolerance=1e-10)


def test_determinant_pivots_and_needs_a_square() -> None:
    Node("Det", floats([[[0, 1], [1, 0]], [[0, 0], [0, 1]]])).gives(floats([-1, 0]))
    Node("Det", noise(2, 3)).fails("square")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int8, np.uint16])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 37, 40), (2, 3, 70, 40)]),
        ("bqnc,bnchw->bqnhw", [(2, 5, 3, 4), (2, 3, 4, 2, 3)]),
        ("ki,kj->ji", [(4, 3), (4, 5)]),
        ("i,j->ij", [(3,), (4,)]),
        ("ij,ij->ij", [(3, 1), (3, 4)]),
        ("ij,jk->ik", [(3, 1), (4, 5)]),
        ("ij,jk,kl,l", [(2, 3), (3, 4), (4, 5), (5,)]),
        ("ia,ib,ic->abc", [(5, 2), (5, 3), (5, 4)]),
        ("ab,cd->c", [(2, 3), (4, 5)]),
        ("iji->j", [(3, 2, 3)]),
        ("ii", [(4, 4)]),
        ("bA", [(2, 3)]),
        ("...ij, j... -> i...", [(2, 1, 3, 4), (4, 5)]),
        ("i...j,...j", [(3, 2, 4), (4,)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(3, 0), (0, 2)]),
        ("ij,jk", [(0, 3), (3, 2)]),
        ("ij->i", [(3, 0)]),
    ],
)
def test_einsum(equation: str, shapes: list[tuple[int, ...]], dtype: DTypeLike) -> None:
    inputs = [np.asarray((9 * noise(*shape, seed=i)).astype(np.int64).astype(dtype)) for i, shape in enumerate(shapes)]
    Node("Einsum", *inputs, equation=equation).gives(np.asarray(np.einsum(equation, *inputs), dtype))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", '"j" has size 2 in input 1 but 3'),
        ("ii,jk", '"i" has size 3 in input 0 but 2'),
        ("ij", "is for 1 inputs"),
        ("i,jk", "input 0 has shape"),
        ("ijk...,ij", "input 0 has shape"),
        ("ij,ij->k", "only if an input does"),
        ("ij,ij->ii", "only once"),
        ("i.j,ij", "must be letters"),
        ("......,ij", "at most one ellipsis"),
    ],
)
def test_einsum_refuses(equation: str, message: str) -> None:
    Node("Einsum", noise(2, 3), noise(2, 3), equation=equation).fails(message)
