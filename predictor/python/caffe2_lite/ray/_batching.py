"""Running several requests as one call."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from caffe2_lite import Error, Predictor
from caffe2_lite.ray._rows import RowCheck, form_of_rows

Blobs = Mapping[str, Any]


class Batcher:
    """Joins requests along their first axis, where its rows are independent and the requests agree in all else."""

    def __init__(self, predictor: Predictor, fetch: Sequence[str] | None, independent_rows: bool | None = None) -> None:
        self._predictor = predictor
        self._fetch = fetch
        self._rows = RowCheck(predictor, fetch, independent_rows)
        self._joinable = {
            info.name
            for info in predictor.inputs
            if info.shape is None or (info.shape and not isinstance(info.shape[0], int))
        }

    def run(self, requests: Sequence[Blobs]) -> list[Blobs | Exception]:
        """Each request gets its results, or an error of its own."""
        groups = defaultdict(list)
        for number, request in enumerate(requests):
            groups[self._form_of(request) or number].append(number)
        answers: dict[int, Blobs | Exception] = {}
        for numbers in groups.values():
            group = [requests[number] for number in numbers]
            joined = self._run_joined(group) if len(group) > 1 else None
            answers.update(zip(numbers, joined or map(self._run_alone, group), strict=True))
        return [answers[number] for number in range(len(requests))]

    def _form_of(self, request: Blobs) -> Hashable:
        """Equal for requests that can be joined. None for one that cannot."""
        if not isinstance(request, Mapping) or not self._joinable.issuperset(request):
            return None
        if not all(isinstance(value, np.ndarray) and value.ndim > 0 and len(value) > 0 for value in request.values()):
            return None
        if len({len(value) for value in request.values()}) != 1:
            return None
        return frozenset((name, value.dtype.kind) for name, value in request.items()), form_of_rows(request)

    def _run_joined(self, group: Sequence[Blobs]) -> list[Blobs] | None:
        """None if the rows may not be joined, some request is bad, or some result has no entry for each row."""
        counts = [len(next(iter(request.values()))) for request in group]
        ends = [0, *accumulate(counts)]
        try:
            if not self._rows.allows(group[0], [*counts, ends[-1]]):
                return None
            inputs = {name: np.concatenate([request[name] for request in group]) for name in group[0]}
            results = self._predictor.run(inputs, self._fetch)
        except (Error, TypeError, ValueError):
            return None
        for value in results.values():
            is_maps = isinstance(value, list) and all(isinstance(row, dict) for row in value)
            has_rows = is_maps or (isinstance(value, np.ndarray) and value.ndim > 0)
            if not has_rows or len(value) != ends[-1]:
                return None
        return [{name: value[begin:end] for name, value in results.items()} for begin, end in pairwise(ends)]

    def _run_alone(self, request: Blobs) -> Blobs | Exception:
        try:
            return self._predictor.run(request, self._fetch)
        except (Error, TypeError, ValueError) as error:
            return error
