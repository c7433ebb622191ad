import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data

import caffe2_lite
from caffe2_lite.ray._recipe import Recipe
from caffe2_lite.ray.data import Scorer, score
from text_models import load, parse, ramp

SUMS = "g (float[N, L] x) => (float[N] y) <int64[1] a = {1}> { y = ReduceSum<keepdims = 0>(x, a) }"


def scored(graph, columns, inputs=None, fetch=None):
    """What one actor makes of one batch."""
    return Scorer(Recipe(parse(graph).SerializeToString(), 1, {}), inputs or {}, fetch)(pa.table(columns)).to_pydict()


def test_parquet_to_parquet_loses_and_doubles_no_row_when_workers_are_killed(cluster, digits, monkeypatch):
    model, images, expected = digits
    files, rows = 12, len(images)
    source, target = Path("in").absolute(), Path("out").absolute()
    source.mkdir()
    for number in range(files):
        table = {"id": np.arange(rows) + number * rows, "images": images.reshape(rows, -1).astype("f8").tolist()}
        pq.write_table(pa.table(table), source / f"{number}.parquet")
    fatal_rows = {2 * rows + 150, 9 * rows + 20}  # In the middle of a file, after some of its batches.
    notes = Path("notes").absolute()
    notes.mkdir()

    class Mortal(Scorer):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            (notes / f"loaded {os.getpid()}").touch(exist_ok=False)

        def __call__(self, batch):
            for row in fatal_rows.intersection(batch["id"].to_pylist()):
                if not (notes / f"killed {row}").exists():
                    (notes / f"killed {row}").touch()
                    os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    monkeypatch.setattr("caffe2_lite.ray.data.Scorer", Mortal)
    dataset = ray.data.read_parquet(str(source), override_num_blocks=files)
    score(dataset, model, batch_size=7, actors=2).write_parquet(str(target))

    assert len(list(notes.glob("killed *"))) == 2
    assert len(list(notes.glob("loaded *"))) <= 4  # Two actors, and their successors.
    result = pq.read_table(target).sort_by("id")
    assert result["id"].to_pylist() == list(range(files * rows))
    np.testing.assert_allclose(result["probabilities"].to_pylist(), np.tile(expected, (files, 1)), atol=1e-5)


def test_a_batch_that_kills_every_worker_ends_the_job(cluster, monkeypatch):
    class Doomed(Scorer):
        def __call__(self, batch):
            os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr("caffe2_lite.ray.data.Scorer", Doomed)
    monkeypatch.setattr("caffe2_lite.ray.data._MOST_RETRIES", 1)
    with pytest.raises(ray.exceptions.RayActorError):
        score(ray.data.from_numpy(ramp(2, 2)), load(SUMS), inputs={"x": "data"}, actors=1).take_all()


def test_rows_that_mix_are_scored_alone():
    graph = "g (float[N] x) => (float[N] y) { q, s, z = DynamicQuantizeLinear(x) \n y = DequantizeLinear(q, s, z) }"
    np.testing.assert_allclose(scored(graph, {"x": [0.5, 1000.0]})["y"], [0.5, 1000], rtol=1e-6)


def test_a_predictor_travels_with_its_new_weights(cluster):
    predictor = load("g (float[N, 2] x) => (float[N, 2] y) <float w = {1}> { m = Mul(x, w) \n y = Neg(m) }")
    predictor.replace_weights({"w": np.float32(10)})
    rows = score(ray.data.from_numpy(ramp(2, 2)), predictor, inputs={"x": "data"}, fetch=["m"]).take_all()
    assert sorted(list(row["m"]) for row in rows) == [[10, 20], [30, 40]]


def test_the_precision_reaches_the_workers():
    asked = {"precision": "fast", "keep_exact": ["y"]}
    model = parse(SUMS).SerializeToString()
    fast = caffe2_lite.Predictor(model, **asked)
    for recipe in Recipe(model, 1, asked), Recipe(load(SUMS), 1, asked), Recipe(fast, 1, {}):
        assert pickle.loads(pickle.dumps(recipe)).load().__getstate__()["options"].items() >= asked.items()
    assert "precision" not in Recipe(fast, 1, {"precision": "exact"}).load().__getstate__()["options"]


def test_the_options_replace_those_of_a_predictor():
    recipe = Recipe(load(SUMS, optimize=False), 2, {"tf32": True})
    options = recipe.load().__getstate__()["options"]
    assert (options["threads"], options["optimize"], options["tf32"]) == (2, False, True)
    assert recipe.resources() == {"num_cpus": 2, "num_gpus": 0}
    assert Recipe("model.onnx", 1, {"device": "cuda"}).resources() == {"num_cpus": 1, "num_gpus": 1}
    with pytest.raises(TypeError, match="no option optimise"):
        Recipe(load(SUMS), 1, {"optimise": False})
    with pytest.raises(caffe2_lite.Error, match="threads is 0"):
        Recipe("model.onnx", 0, {})


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, 2], [3, 4]]),
        pa.array([[1, 2], [3, 4]], pa.large_list(pa.float32())),
        pa.array([[0, 0], [1, 2], [3, 4]], pa.list_(pa.float64(), 2)).slice(1),
        pa.chunked_array([[[1.0, 2.0]], [[3.0, 4.0]]]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(ramp(2, 2)),
    ],
)
def test_reads_tensors_as_they_are_stored(column):
    assert scored(SUMS, {"x": column})["y"] == [3, 7]


def test_rows_of_other_lengths_keep_their_order_and_other_columns_their_nulls():
    columns = {"x": [[1.0], [2.0, 3.0], [], [4.0], [5.0, 6.0]], "note": [1, None, 3, 4, None]}
    assert scored(SUMS, columns) == columns | {"y": [1, 5, 0, 4, 11]}


def test_columns_go_side_by_side():
    assert scored(SUMS, {"a": [1, 2], "b": [0.5, 0.25]}, inputs={"x": ["a", "b"]})["y"] == [1.5, 2.25]


def test_a_model_for_one_row_runs_row_by_row():
    graph = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Transpose<perm = [0, 2, 1]>(x) }"
    assert scored(graph, {"x": ramp(2, 4).tolist()})["y"] == [[[1, 3], [2, 4]], [[5, 7], [6, 8]]]


def test_strings_and_narrow_floats():
    graph = "g (string[N] x) => (string[N] y, bfloat16[N] z) { y = StringConcat(x, x) \n z = Cast<to = 16>(x) }"
    assert scored(graph, {"x": ["1.5", "2"]}) == {"x": ["1.5", "2"], "y": ["1.51.5", "22"], "z": [1.5, 2]}


@pytest.mark.parametrize(
    ("columns", "fetch", "message"),
    [
        ({"z": [[1.0]]}, None, 'no column "x" for the input "x"'),
        ({"x": [[1.0], None]}, None, '"x" has a null'),
        ({"x": [[1.0, None]]}, None, '"x" has a null'),
        ({"x": [[[1.0], [2.0, 3.0]]]}, None, "unequal length"),
        ({"x": [[1.0]], "y": [0]}, None, '"y" has the name of a column'),
        ({"x": [[1.0], [2.0]]}, ["all"], r'"all" has the shape \(\), but must have an entry for each of 1 rows'),
    ],
)
def test_errors_name_the_culprit(columns, fetch, message):
    with pytest.raises(caffe2_lite.Error, match=message):
        scored(SUMS.replace("y =", "all = ReduceSum<keepdims = 0>(x) \n y ="), columns, fetch=fetch)
