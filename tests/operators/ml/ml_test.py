"""The parts of ai.onnx.ml that scikit-learn's exports do not reach, and the models that must be refused."""

import operator
from statistics import NormalDist
from typing import Any

import numpy as np
import pytest
from onnx import numpy_helper

from caffe2_lite import Error
from single_node import Node, assert_close, floats, run, strings

NAN = float("nan")


def ml(op_type: str, *inputs: Any, **attributes: Any) -> Any:
    return run(f"ai.onnx.ml::{op_type}", *inputs, **attributes)


def classify(op_type: str, x: Any, **attributes: Any) -> tuple[list[Any], Any]:
    labels, scores = Node(f"ai.onnx.ml::{op_type}", x, outputs=2, **attributes).results()
    return labels.tolist(), scores


def stump(prefix: str = "target", **changes: Any) -> dict[str, Any]:
    """One tree that scores 1 if feature 0 is at most 0.5, and otherwise 2. Its root is not listed first."""
    return {
        "nodes_treeids": [4, 4, 4],
        "nodes_nodeids": [9, 5, 7],
        "nodes_modes": ["LEAF", "BRANCH_LEQ", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0.5, 0.0],
        "nodes_truenodeids": [0, 7, 0],
        "nodes_falsenodeids": [0, 9, 0],
        f"{prefix}_treeids": [4, 4],
        f"{prefix}_nodeids": [7, 9],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": [1.0, 2.0],
        **({"n_targets": 1} if prefix == "target" else {"classlabels_int64s": [5, 6]}),
        **changes,
    }


@pytest.mark.parametrize("nan_is_true", [0, 1])
@pytest.mark.parametrize(
    ("mode", "test"), {"LEQ": "le", "LT": "lt", "GTE": "ge", "GT": "gt", "EQ": "eq", "NEQ": "ne"}.items()
)
def test_each_comparison(mode: str, test: str, nan_is_true: int) -> None:
    x = floats([[-np.inf], [0.25], [0.5], [0.75], [NAN]])
    tree = stump(nodes_modes=["LEAF", f"BRANCH_{mode}", "LEAF"], nodes_missing_value_tracks_true=[nan_is_true] * 3)
    is_true = np.where(np.isnan(x), nan_is_true, getattr(operator, test)(x, 0.5))
    assert_close(ml("TreeEnsembleRegressor", x, **tree), floats(2 - is_true))


def test_splits_of_double_precision() -> None:
    tree = stump(nodes_values=None, nodes_values_as_tensor=numpy_helper.from_array(np.full(3, 1 + 2**-40)))
    assert ml("TreeEnsembleRegressor", np.array([[1 + 2**-40], [1 + 2**-39]]), domain_opset=3, **tree).tolist() == [
        [1],
        [2],
    ]


@pytest.mark.parametrize(
    ("attributes", "labels", "scores"),
    [
        ({"class_weights": [0.25, 0.75]}, [5, 6], [[0.75, 0.25], [0.25, 0.75]]),
        ({"class_weights": [0.25, 0.75], "class_ids": [1, 1]}, [5, 6], [[0.75, 0.25], [0.25, 0.75]]),
        ({"class_weights": [0.25, -1.0]}, [6, 5], [[-0.25, 0.25], [1, -1]]),
        ({"post_transform": "LOGISTIC", "base_values": [-1.0]}, [5, 6], [[0.5, 0.5], [0.268941, 0.731059]]),
        ({"class_ids": [1, 0], "base_values": [0.5, 0.0]}, [6, 5], [[0.5, 1], [2.5, 0]]),
    ],
)
def test_trees_of_two_classes(attributes: dict[str, Any], labels: list[int], scores: list[list[float]]) -> None:
    actual = classify("TreeEnsembleClassifier", np.array([[0], [1]]), **stump("class", **attributes))
    assert actual[0] == labels
    assert_close(actual[1], floats(scores), rtol=1e-5)


def ensemble(splits: Any, modes: list[int], weights: Any, **changes: Any) -> dict[str, Any]:
    """A TreeEnsemble of stumps on feature 0, each with its own two leaves. Only the first of two targets gets votes."""
    count = len(modes)
    return {
        "domain_opset": 5,
        "n_targets": 2,
        "tree_roots": list(range(count)),
        "nodes_modes": numpy_helper.from_array(np.array(modes, np.uint8)),
        "nodes_splits": numpy_helper.from_array(splits),
        "nodes_featureids": [0] * count,
        "nodes_trueleafs": [1] * count,
        "nodes_falseleafs": [1] * count,
        "nodes_truenodeids": list(range(0, 2 * count, 2)),
        "nodes_falsenodeids": list(range(1, 2 * count, 2)),
        "leaf_targetids": [0] * 2 * count,
        "leaf_weights": numpy_helper.from_array(weights.ravel()),
        **changes,
    }


@pytest.mark.parametrize("samples", [0, 1, 3, 301])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("number", "aggregate"), list(enumerate([np.mean, np.sum, np.min, np.max])))
def test_aggregates(number: int, aggregate: Any, dtype: Any, samples: int) -> None:
    rng = np.random.default_rng(0)
    x, splits, weights = (rng.normal(size=shape).astype(dtype) for shape in [(samples, 1), 11, (11, 2)])
    expected = np.zeros((samples, 2), dtype)
    expected[:, 0] = aggregate(np.where(x <= splits, *weights.T).astype(np.float64), axis=1)
    y = ml("TreeEnsemble", x, **ensemble(splits, [0] * 11, weights, aggregate_function=number))
    assert_close(y, expected, rtol=2 * np.finfo(dtype).eps, atol=1e-12)


def test_membership() -> None:
    sets = [[9, 2, 4, 7, 3], [], [5]]
    members = numpy_helper.from_array(floats([value for values in sets for value in [*values, NAN]]))
    trees = ensemble(floats([0] * 3), [6] * 3, floats([[1, 0], [2, 0], [4, 0]]), membership_values=members)
    y = ml("TreeEnsemble", floats([*range(11), NAN])[:, None], nodes_missing_value_tracks_true=[1, 1, 0], **trees)
    assert y[:, 0].tolist() == [(value in sets[0]) + 4 * (value in sets[2]) for value in range(11)] + [3]


def transformed(scores: list[float], transform: str) -> Any:
    identity = np.eye(len(scores)).ravel().tolist()
    return ml("LinearRegressor", floats(scores), coefficients=identity, targets=len(scores), post_transform=transform)


def test_post_transforms() -> None:
    assert_close(transformed([0, 1, 1 + np.log(3)], "SOFTMAX_ZERO"), floats([[0, 0.25, 0.75]]), rtol=1e-5)
    assert transformed([0, 0], "SOFTMAX_ZERO").tolist() == [[0, 0]]
    shares = floats([1e-30, 1e-4, 0.3, 0.4999, 0.5, 0.975]).tolist()
    assert_close(transformed(shares, "PROBIT"), floats([[NormalDist().inv_cdf(p) for p in shares]]), rtol=1e-6)
    assert_close(transformed([0, 1, -1, 2], "PROBIT"), floats([[-np.inf, np.inf, NAN, NAN]]))


@pytest.mark.parametrize("intercepts", [None, [0.0]])
def test_two_classes_share_a_row_of_coefficients(intercepts: list[float] | None) -> None:
    model = {"coefficients": [1.0, -1.0], "intercepts": intercepts, "classlabels_strings": ["a", "b"]}
    labels, scores = classify("LinearClassifier", np.array([[3, 1], [1, 1]], np.int32), **model)
    assert (labels, scores.tolist()) == (["b", "a"], [[-2, 2], [0, 0]])


def test_machines_without_support_vectors_are_linear() -> None:
    x, model = floats([[3, 1], [0, 4]]), {"coefficients": [1.0, -1.0], "rho": [0.5]}
    assert ml("SVMRegressor", x, **model).tolist() == [[2.5], [-3.5]]
    assert ml("SVMRegressor", x, one_class=1, **model).tolist() == [[1], [-1]]
    labels, scores = classify("SVMClassifier", x, coefficients=[1.0, 0, 0, 1], rho=[0.5], classlabels_ints=[7, 8])
    assert (labels, scores.tolist()) == ([7, 8], (x + 0.5).tolist())


def test_features() -> None:
    x = np.array([[3, -4], [0, 0]])
    assert_close(ml("Normalizer", x, norm="L2"), floats([[0.6, -0.8], [0, 0]]))
    assert_close(ml("Normalizer", x), floats([[1, -4 / 3], [0, 0]]))
    assert_close(ml("Scaler", x, offset=[1.0], scale=[0.5, 2.0]), floats([[1, -10], [-0.5, -2]]))
    assert_close(ml("Scaler", np.array([1 + 2**-40]), offset=[1.0], scale=[1.0]), floats([2**-40]))
    assert_close(ml("Imputer", x, imputed_value_int64s=[8, 9]), np.array([[3, -4], [8, 9]]))
    assert_close(ml("Binarizer", x, threshold=-0.5), np.array([[1, 0], [1, 1]]))
    assert_close(ml("FeatureVectorizer", x, x, inputdimensions=[3, 1]), floats([[3, -4, 0, 3], [0, 0, 0, 0]]))
    assert_close(ml("ArrayFeatureExtractor", strings(["a", "b"]), np.array([[1], [0]])), strings([["b", "a"]]))


def test_categories() -> None:
    mapper = {"cats_strings": ["a", "b"], "cats_int64s": [5, 6], "default_int64": 9}
    assert ml("CategoryMapper", strings(["b", "?"]), **mapper).tolist() == [6, 9]
    assert ml("CategoryMapper", np.array([5, 0]), **mapper).tolist() == ["a", "_Unused"]
    assert ml("LabelEncoder", strings(["b", "?"]), classes_strings=["a", "b"]).tolist() == [1, -1]
    table = {"keys_floats": [NAN, 0.0, 1.0, 1.0], "values_int64s": [1, 2, 3, 4]}
    assert ml("LabelEncoder", floats([-NAN, -0.0, 1, 2]), domain_opset=2, **table).tolist() == [1, 2, 4, -1]
    assert ml("OneHotEncoder", floats([2.5, NAN]), cats_int64s=[0, 2]).tolist() == [[0, 1], [0, 0]]


def test_maps() -> None:
    assert_close(ml("CastMap", {7: "1.5", 2: "3"}), floats([[3, 1.5]]))
    assert_close(ml("CastMap", {2: 1.5}, cast_to="TO_STRING", map_form="SPARSE", max_map=3), strings([["", "", "1.5"]]))
    assert_close(ml("DictVectorizer", {3: "c", 9: "?"}, int64_vocabulary=[3, 1]), strings([["c", ""]]))
    assert ml("ZipMap", floats([1, 2]), classlabels_int64s=[9, 3]) == [{9: 1, 3: 2}]
    assert ml("ZipMap", np.zeros((0, 1), np.float32), classlabels_strings=["a"]) == []


ONE_STUMP = ensemble(floats([0]), [0], floats([1, 2]))
MACHINE = {"vectors_per_class": [1, 1], "support_vectors": [1.0, 2.0], "coefficients": [1.0, -1.0], "rho": [0.0]}


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("TreeEnsembleRegressor", stump(nodes_truenodeids=[0, 5, 0]), "cycle"),
        ("TreeEnsembleRegressor", stump(nodes_truenodeids=[0, 6, 0]), "tree 4 has no node with the id 6"),
        ("TreeEnsembleRegressor", stump(nodes_nodeids=[7, 5, 7]), "tree 4 has two nodes with the id 7"),
        ("TreeEnsembleRegressor", stump(target_treeids=[4, 3]), "tree 3 has no node"),
        ("TreeEnsembleRegressor", stump(target_ids=[0, 1]), "target 1"),
        ("TreeEnsembleRegressor", stump(nodes_featureids=[0, -1, 0]), "feature -1"),
        ("TreeEnsembleRegressor", stump(nodes_values=[0.0]), "nodes_values has 1 elements"),
        ("TreeEnsembleRegressor", stump(nodes_modes=["LEAF", "BRANCH", "LEAF"]), "no mode"),
        ("TreeEnsembleRegressor", stump(base_values=[1.0, 2.0]), "base_values has 2 elements"),
        ("TreeEnsembleClassifier", stump("class", class_ids=[2, 2]), "target 2"),
        ("TreeEnsembleClassifier", stump("class", classlabels_strings=["a"]), "exclude each other"),
        ("TreeEnsemble", {**ONE_STUMP, "nodes_trueleafs": [0]}, "cycle"),
        ("TreeEnsemble", {**ONE_STUMP, "nodes_truenodeids": [2]}, "leaf 2"),
        ("TreeEnsemble", {**ONE_STUMP, "tree_roots": [1]}, "tree_roots holds 1"),
        ("TreeEnsemble", ensemble(floats([0]), [6], floats([1, 2])), "no set for node 0"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2}, "3 coefficients"),
        ("SVMClassifier", {**MACHINE, "classlabels_ints": [1, 2, 3]}, "2 elements for 3 classes"),
        ("SVMClassifier", {**MACHINE, "classlabels_ints": [1, 2], "prob_a": [1.0]}, "prob_a"),
        ("SVMClassifier", {**MACHINE, "classlabels_ints": [1, 2], "coefficients": [1.0]}, "coefficients has 1"),
        ("LabelEncoder", {"domain_opset": 2, "keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys but 2 values"),
    ],
)
def test_a_malformed_model_does_not_load(op_type: str, attributes: dict[str, Any], message: str) -> None:
    node = Node(f"ai.onnx.ml::{op_type}", floats([[0]]), **attributes)
    with pytest.raises(Error, match=message):
        node.load()


@pytest.mark.parametrize(
    ("op_type", "x", "attributes", "message"),
    [
        ("TreeEnsembleRegressor", floats([[0]]), stump(nodes_featureids=[0, 3, 0]), "1 features but the trees read 4"),
        ("SVMClassifier", floats([[0, 0]]), {**MACHINE, "classlabels_ints": [1, 2]}, "2 features"),
        ("Scaler", floats([[0]]), {"offset": [1.0, 2.0], "scale": [1.0]}, "offset has 2 elements"),
        ("OneHotEncoder", strings(["b"]), {"cats_strings": ["a"], "zeros": 0}, '"b", which is no known category'),
        ("OneHotEncoder", floats([0]), {"cats_strings": ["a"]}, "float32 cannot be looked up"),
        ("CastMap", {3: 1.0}, {"map_form": "SPARSE", "max_map": 3}, "the key 3"),
        ("ZipMap", floats([[0]]), {"classlabels_int64s": [1, 2]}, "1 columns but there are 2 labels"),
    ],
)
def test_an_input_that_does_not_fit(op_type: str, x: Any, attributes: dict[str, Any], message: str) -> None:
    with pytest.raises(Error, match=message):
        ml(op_type, x, **attributes)
