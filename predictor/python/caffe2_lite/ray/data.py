"""Batch scoring on Ray Data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data

from caffe2_lite import Error, ValueInfo
from caffe2_lite.ray._columns import Array, to_array, to_column
from caffe2_lite.ray._recipe import Model, Recipe
from caffe2_lite.ray._rows import RowCheck

__all__ = ["score"]

_Columns = Mapping[str, str | Sequence[str]]

# By default Ray tries for ever, also with a batch that kills each worker that gets it.
_MOST_RETRIES = 5


def score(
    dataset: ray.data.Dataset,
    model: Model,
    *,
    inputs: _Columns | None = None,
    fetch: Sequence[str] | None = None,
    batch_size: int = 256,
    independent_rows: bool | None = None,
    actors: int | None = None,
    threads: int = 1,
    **options: Any,
) -> ray.data.Dataset:
    """The dataset with a column more for each of the model's outputs, or for each blob in `fetch`.

    An input reads the column of its own name, or else what `inputs` gives for it: a column, or several that are put
    side by side. Each actor loads the model once, with `threads` and the `options` of a Predictor. By default Ray
    chooses how many actors there are.

    Rows share a call only where the engine proves them independent, unless `independent_rows` says whether they are.
    """
    recipe = Recipe(model, threads, options)
    return dataset.map_batches(
        Scorer,
        fn_constructor_args=(recipe, inputs or {}, fetch, independent_rows),
        batch_size=batch_size,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=actors),
        udf_modifying_row_count=False,
        max_task_retries=_MOST_RETRIES,
        **recipe.resources(),
    )


def _fit(array: Array, declared: ValueInfo | None) -> Array:
    """Gives rows that are single numbers or flat lists the declared shape, if only one fits."""
    if declared is None or declared.shape is None or array.ndim > 2 or array.ndim >= len(declared.shape):
        return array
    try:
        return array.reshape(len(array), *(size if isinstance(size, int) else -1 for size in declared.shape[1:]))
    except ValueError:
        return array  # The Predictor says what is wrong.


class Scorer:
    """An actor, which Ray shows under this name."""

    def __init__(
        self, recipe: Recipe, inputs: _Columns, fetch: Sequence[str] | None, independent_rows: bool | None = None
    ) -> None:
        self._predictor = recipe.load()
        self._fetch = fetch
        self._declared = {info.name: info for info in self._predictor.inputs}
        required = (info.name for info in self._predictor.inputs if not info.has_default and not info.is_optional)
        self._sources = {name: name for name in required} | dict(inputs)
        self._rows = RowCheck(self._predictor, fetch, independent_rows)

    def __call__(self, batch: pa.Table) -> pa.Table:
        feeds = self._read(batch)
        results = self._run(feeds, len(batch)) if feeds is not None else self._run_in_groups(batch)
        for name in results.column_names:
            if name in batch.column_names:
                raise Error(f'the result "{name}" has the name of a column; rename that column')
            batch = batch.append_column(name, results[name])
        return batch

    def _run_in_groups(self, batch: pa.Table) -> pa.Table:
        """Rows of the same shapes run together. None is padded, since that could change its results."""
        groups = defaultdict(list)
        rows = []
        for number in range(len(batch)):
            row = self._read(batch.slice(number, 1))
            if row is None:
                raise Error(f"a row of {list(self._sources.values())} has lists of unequal length, so it is no tensor")
            rows.append(row)
            groups[tuple(array.shape for array in row.values())].append(number)
        results = [
            self._run({name: np.concatenate([rows[i][name] for i in group]) for name in self._sources}, len(group))
            for group in groups.values()
        ]
        return pa.concat_tables(results).take(np.argsort(np.concatenate(list(groups.values()))))

    def _run(self, feeds: dict[str, Array], rows: int) -> pa.Table:
        if rows > 1 and not self._rows.allows(feeds, [rows]):
            alone = ({name: array[row : row + 1] for name, array in feeds.items()} for row in range(rows))
            return pa.concat_tables([self._run(row, 1) for row in alone], promote_options="default")
        results = self._predictor.run(feeds, self._fetch)
        return pa.table({name: to_column(value, name, rows) for name, value in results.items()})

    def _read(self, batch: pa.Table) -> dict[str, Array] | None:
        """None if the rows differ in shape."""
        feeds = {}
        for name, source in self._sources.items():
            arrays = []
            for column in [source] if isinstance(source, str) else source:
                if column not in batch.column_names:
                    raise Error(f'there is no column "{column}" for the input "{name}"; there are {batch.column_names}')
                if (array := to_array(batch[column], column)) is None:
                    return None
                arrays.append(array)
            feeds[name] = _fit(
                arrays[0] if isinstance(source, str) else np.column_stack(arrays), self._declared.get(name)
            )
        return feeds
