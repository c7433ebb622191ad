"""scikit-learn pipelines through skl2onnx, on its diabetes data with a column of strings and some values missing."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import skl2onnx
from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from scripts.models.real.engines import Array, Engine, Inputs
from scripts.models.real.trial import Result, Trial

TRAINING_ROWS = 300


def _patients() -> tuple[pd.DataFrame, Array]:
    table, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    table = table.astype(np.float32)
    table["sex"] = table["sex"].map({1: "first", 2: "second"}).astype(object)
    table.loc[::7, "bmi"] = np.nan
    return table, progression.to_numpy()


def _pipeline(table: pd.DataFrame, estimator: BaseEstimator) -> Pipeline:
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), list(table.columns.drop("sex"))
    return make_pipeline(make_column_transformer(numbers, (OneHotEncoder(), ["sex"])), estimator)


def _classify(model: Path, columns: Inputs, grades: Array, engine: Engine) -> Result:
    labels, rows = engine.run(model, columns)  # ZipMap makes each row a dict.
    probabilities = np.array([[row[grade] for grade in np.unique(grades)] for row in rows])
    chosen = np.equal.outer(labels, np.unique(grades)).astype(float)
    return Result([probabilities, chosen], f"{np.sum(labels == grades)} of {len(grades)} grades are right")


def _regress(model: Path, columns: Inputs, progression: Array, engine: Engine) -> Result:
    [predicted] = engine.run(model, columns)
    return Result([predicted], f"the mean error is {np.abs(predicted.ravel() - progression).mean():.1f}")


def scikit_learn(folder: Path) -> Iterator[Trial]:
    table, progression = _patients()
    grades = np.array(["mild", "moderate", "severe"], object)[np.digitize(progression, [100, 200])]
    columns = {name: table[[name]].to_numpy()[TRAINING_ROWS:] for name in table}
    for estimator in (
        RandomForestClassifier(random_state=0),
        LogisticRegression(),
        CalibratedClassifierCV(SVC(), ensemble=False),
        GradientBoostingRegressor(random_state=0),
    ):
        task, target = (_classify, grades) if is_classifier(estimator) else (_regress, progression)
        model = folder / "scikit-learn" / f"{type(estimator).__name__}.onnx"
        if not model.exists():
            pipeline = _pipeline(table, estimator).fit(table[:TRAINING_ROWS], target[:TRAINING_ROWS])
            model.parent.mkdir(parents=True, exist_ok=True)
            model.write_bytes(skl2onnx.to_onnx(pipeline, table[:1]).SerializeToString())
        yield Trial(f"scikit-learn, {model.stem}", partial(task, model, columns, target[TRAINING_ROWS:]))
