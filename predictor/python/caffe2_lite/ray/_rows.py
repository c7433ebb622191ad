"""Whether rows may share a call."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from caffe2_lite import Predictor
from caffe2_lite._native import why_rows_mix

_MOST_REMEMBERED = 4096


def form_of_rows(inputs: Mapping[str, np.ndarray[Any, Any]]) -> Hashable:
    """Equal for inputs whose rows are alike."""
    return frozenset(
        (name, value.dtype.kind in "OSTU" or value.dtype, value.shape[1:]) for name, value in inputs.items()
    )


class RowCheck:
    """Asks the engine for a proof that no row changes another's results, unless the user has given the answer."""

    def __init__(self, predictor: Predictor, fetch: Sequence[str] | None, independent_rows: bool | None) -> None:
        self._predictor = predictor
        self._fetch = fetch
        self._given = independent_rows
        self._fixed = {info.name for info in predictor.inputs if info.shape and info.shape[0] == 1}
        self._verdicts: dict[Hashable, bool] = {}
        self._has_explained = False

    def allows(self, inputs: Mapping[str, np.ndarray[Any, Any]], counts: Iterable[int]) -> bool:
        """Whether rows like those of `inputs` give the same results in calls of each of these numbers of rows."""
        if not self._fixed.isdisjoint(inputs):
            return False
        if self._given is not None:
            return self._given
        form = form_of_rows(inputs)
        return all(self._proves(inputs, form, count) for count in set(counts) - {1})

    def _proves(self, inputs: Mapping[str, np.ndarray[Any, Any]], form: Hashable, count: int) -> bool:
        if (verdict := self._verdicts.get((form, count))) is not None:
            return verdict
        reason = why_rows_mix(self._predictor, inputs, self._fetch, [count])
        if reason is not None and not self._has_explained:
            logging.getLogger("caffe2_lite").warning("Rows are not joined into batches: %r", reason)
            self._has_explained = True
        if len(self._verdicts) == _MOST_REMEMBERED:
            del self._verdicts[next(iter(self._verdicts))]
        self._verdicts[form, count] = reason is None
        return reason is None
