"""Pipelines that scikit-learn trains and skl2onnx exports give what scikit-learn itself predicts."""

from typing import Any

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import (
    ensemble,
    feature_extraction,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import caffe2_lite
from caffe2_lite._native import why_rows_mix

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

TRAINED, UNSEEN = np.random.default_rng(0).normal(size=(2, 150, 5)).astype(np.float32)
SIGNAL = TRAINED[:, 0] + TRAINED[:, 1] * TRAINED[:, 2]
LABELS = {
    "binary": np.where(SIGNAL > 0, 7, -3),
    "binary strings": np.where(SIGNAL > 0, "no", "yes"),
    "four strings": np.array(["é", "b", "c", "a"])[np.digitize(SIGNAL, [-1, 0, 1])],
}
FEW: dict[str, Any] = {"n_estimators": 10, "random_state": 0}


def predict(model: Any, x: Any, **export: Any) -> list[Any]:
    example = None if "initial_types" in export else x[:1]
    predictor = caffe2_lite.Predictor(to_onnx(model, example, **export).SerializeToString(), threads=2)
    if isinstance(x, np.ndarray):  # Servers must be able to batch it.
        assert why_rows_mix(predictor, {predictor.input_names[0]: x}, None, [len(x)]) is None
    return list(predictor.run({predictor.input_names[0]: x}).values())


def assert_close(actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def assert_classifies(model: Any, x: Any, **export: Any) -> None:
    labels, maps = predict(model, x, **export)
    assert labels.tolist() == model.predict(x).tolist()
    assert_close([[row[label] for label in model.classes_] for row in maps], model.predict_proba(x))


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(**FEW),
        ensemble.GradientBoostingClassifier(**FEW),
        ensemble.AdaBoostClassifier(**FEW),
        make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
        svm.SVC(probability=True, random_state=0),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier(8, max_iter=20, tol=1, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_probabilities(estimator: Any, labels: str) -> None:
    assert_classifies(clone(estimator).fit(TRAINED, LABELS[labels]), UNSEEN)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "estimator",
    [svm.LinearSVC(), *(svm.SVC(kernel=kernel) for kernel in ["linear", "poly", "rbf", "sigmoid"])],
    ids=str,
)
def test_margins(estimator: Any, labels: str) -> None:
    model = clone(estimator).fit(TRAINED, LABELS[labels])
    is_libsvm = isinstance(model, svm.SVC)
    predicted, scores = predict(model, UNSEEN, options={"zipmap": False} if is_libsvm else None)
    expected = model.decision_function(UNSEEN)
    assert predicted.tolist() == model.predict(UNSEEN).tolist()
    if expected.ndim == 1:  # The export of an SVC has the margin and then its negation.
        expected = np.outer(expected, [1, -1] if is_libsvm else [1])
    assert_close(scores, expected)


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (ensemble.ExtraTreesRegressor(**FEW), 2),
        (ensemble.GradientBoostingRegressor(**FEW), 1),
        (tree.DecisionTreeRegressor(min_samples_split=999), 1),
        (linear_model.Ridge(), 3),
        (svm.SVR(), 1),
    ],
    ids=str,
)
def test_regressors(estimator: Any, targets: int) -> None:
    model = clone(estimator).fit(TRAINED, np.column_stack([SIGNAL, TRAINED])[:, :targets].squeeze())
    assert_close(predict(model, UNSEEN)[0], model.predict(UNSEEN).reshape(-1, targets))


def test_columns_are_imputed_encoded_and_scaled() -> None:
    trained, unseen = (np.column_stack([np.rint(x[:, :2]), np.where(x < 1, x, np.nan)]) for x in (TRAINED, UNSEEN))
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.RobustScaler(), preprocessing.Normalizer("l1"))
    columns = make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0, 1]),
        (numbers, [2, 3, 4]),
        (make_pipeline(impute.SimpleImputer(), preprocessing.Binarizer(threshold=0.25)), [5, 6]),
    )
    model = make_pipeline(columns, linear_model.LogisticRegression()).fit(trained, LABELS["four strings"])
    assert_classifies(model, unseen)


@pytest.mark.parametrize("encoder", [preprocessing.OneHotEncoder(sparse_output=False), preprocessing.OrdinalEncoder()])
def test_string_categories(encoder: Any) -> None:
    x = np.column_stack([LABELS["binary strings"], LABELS["four strings"]])
    assert_close(predict(encoder.fit(x), x)[0], encoder.transform(x))


def test_text_is_classified() -> None:
    words = np.array(["The", "cat", "DOG", "sat", "on", "mat,", "ran.", "far!"])
    trained, unseen = (np.array([" ".join(row) for row in words[(x * 9).astype(int) % 8]]) for x in (TRAINED, UNSEEN))
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression())
    assert_classifies(model.fit(trained, LABELS["binary"]), unseen, initial_types=[("x", StringTensorType([None]))])


def test_a_dictionary_is_vectorized() -> None:
    model = feature_extraction.DictVectorizer(sparse=False).fit([{"b": 1, "a": 2}, {"c": 3}])
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    x = {"c": 0.5, "unknown": 1.0, "a": -2.0}
    assert_close(predict(model, x, initial_types=types)[0], model.transform([x]))
