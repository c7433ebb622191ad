"""Random forests of every size and mode, against a walk of each tree in Python."""

import operator
from typing import Any

import numpy as np
import pytest
from onnx import numpy_helper

from single_node import Array, Node

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
# Splits and features come from these, so that they often tie, or differ by less than float32 can tell.
VALUES = np.array([*np.arange(-3, 3, 0.25), -0.0, 0.1, np.float32(0.1), 1 + 2**-40, 1e-50, -1e-50, np.inf, -np.inf])


class Forest:
    """Trees that grow at a random leaf, or always at the newest if they are `deep`."""

    def __init__(self, trees: int, leaves: int, features: int, modes: int, nans: str, deep: bool = False) -> None:
        rng = np.random.default_rng(trees)
        self.features = features
        self.roots: list[int] = []
        children: list[list[int]] = []  # A negative one is a leaf.
        for _ in range(trees):
            self.roots.append(len(children))
            ends = [(len(children), 0), (len(children), 1)]
            children.append([-1, -1])
            while len(ends) < leaves:
                node, side = ends.pop(-1 - rng.integers(2 if deep else len(ends)))
                children[node][side] = len(children)
                ends += [(len(children), 0), (len(children), 1)]
                children.append([-1, -1])
        self.children = np.array(children)
        self.is_leaf = self.children < 0
        self.children[self.is_leaf] = np.arange(self.is_leaf.sum())
        count = len(children)
        self.modes = rng.integers(modes, size=count).astype(np.uint8)
        self.columns = rng.integers(features, size=count)
        self.splits = rng.choice([*VALUES, 1e50, np.nan] if modes > 1 else VALUES, count)
        self.nan_is_true = self.splits >= 0 if nans == "as zeros" else rng.random(count) < 0.5
        self.weights = rng.integers(1000, size=self.is_leaf.sum()).astype(np.float64)

    def score(self, sample: list[float], targets: int) -> Array:
        scores = np.zeros(targets)
        for at in self.roots:
            is_leaf = False
            while not is_leaf:
                value, split = sample[self.columns[at]], float(self.splits[at])
                is_nan = np.isnan(value) or np.isnan(split)
                side = 0 if (self.nan_is_true[at] if is_nan else TESTS[self.modes[at]](value, split)) else 1
                is_leaf, at = self.is_leaf[at, side], self.children[at, side]
            scores[at % targets] += self.weights[at]
        return scores

    def attributes(self, targets: int) -> dict[str, Any]:
        return {
            "domain_opset": 5,
            "n_targets": targets,
            "tree_roots": self.roots,
            "nodes_modes": numpy_helper.from_array(self.modes),
            "nodes_splits": numpy_helper.from_array(self.splits),
            "nodes_featureids": self.columns.tolist(),
            "nodes_missing_value_tracks_true": self.nan_is_true.astype(int).tolist(),
            "nodes_trueleafs": self.is_leaf[:, 0].astype(int).tolist(),
            "nodes_falseleafs": self.is_leaf[:, 1].astype(int).tolist(),
            "nodes_truenodeids": self.children[:, 0].tolist(),
            "nodes_falsenodeids": self.children[:, 1].tolist(),
            "leaf_targetids": (np.arange(len(self.weights)) % targets).tolist(),
            "leaf_weights": numpy_helper.from_array(self.weights),
        }


# Many small trees on few features are not walked, but go through masks of their leaves.
FORESTS: dict[str, tuple[Any, ...]] = {
    "every mode": (13, 20, 5, 6, "at random"),
    "deep": (5, 150, 40, 6, "at random", True),
    "many features": (1101, 4, 900, 4, "at random"),
    "small trees": (300, 7, 2, 4, "at random"),
    "small trees with equality": (200, 3, 1, 6, "at random"),
    "like LightGBM": (150, 31, 4, 1, "as zeros"),
    "several blocks of full words": (1030, 64, 2, 1, "as zeros"),
}


@pytest.mark.parametrize("name", FORESTS)
def test_each_sample_reaches_its_leaves(name: str) -> None:
    forest = Forest(*FORESTS[name])
    for dtype, targets in [(np.float32, 1), (np.float64, 3)]:
        x = np.random.default_rng(0).choice([*VALUES, np.nan, np.nan, np.nan], (19, forest.features)).astype(dtype)
        expected = np.array([forest.score(sample, targets) for sample in x.tolist()], dtype)
        for rows, threads in [(np.arange(1), 3), (np.arange(19), 1), (np.arange(600) % 19, 3)]:
            node = Node("ai.onnx.ml::TreeEnsemble", x[rows], **forest.attributes(targets))
            (y,) = node.load(threads=threads).run(node.feeds).values()
            np.testing.assert_array_equal(y, expected[rows])
