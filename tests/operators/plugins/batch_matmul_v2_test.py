"""The tutorial's plug-in, against NumPy."""

import itertools

import numpy as np
import pytest

from programs import load_plugin
from single_node import Node, noise

OP = "ai.tensorflow::BatchMatMulV2"
BATCHES = [((), ()), ((3,), (3,)), ((2, 1), (3,)), ((), (2, 3)), ((4, 1, 2), (1, 3, 1)), ((0,), (1,))]


@pytest.fixture(autouse=True)
def _plugin():
    load_plugin("batch_matmul_v2")


@pytest.mark.parametrize(("x_batch", "y_batch"), BATCHES)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (7, 19, 67), (0, 3, 2), (2, 0, 3), (2, 3, 0)])
def test_matches_numpy(x_batch, y_batch, m, k, n):
    x, y = noise(*x_batch, m, k), noise(*y_batch, k, n, seed=1)
    for adj_x, adj_y in itertools.product([0, 1], repeat=2):
        operands = x.mT if adj_x else x, y.mT if adj_y else y
        Node(OP, *operands, adj_x=adj_x, adj_y=adj_y).gives(x @ y)


def test_names_what_is_wrong():
    Node(OP, noise(2, 3), noise(4, 2)).fails("BatchMatMulV2.*x has 3 columns but y has 4 rows")
    Node(OP, noise(2, 1, 1), noise(3, 1, 1)).fails("batches of 2 and 3 do not broadcast")
    Node(OP, noise(2), noise(2, 2)).fails("matrices of float32")
    Node(OP, noise(2, 2, dtype=np.float64), noise(2, 2)).fails("matrices of float32")
    Node(OP, noise(2, 2)).fails("there are 1 inputs but there must be 2")
    Node(OP, noise(2, 2), noise(2, 2), grad_x=1).fails("grad_x")
    Node(OP, noise(2, 2), noise(2, 2), adj_x=1.5).fails("adj_x")
