"""How a model gets to the workers."""

import os
from pathlib import Path
from typing import Any

from caffe2_lite import Error, Predictor

Model = Predictor | str | os.PathLike[str] | bytes

# A pickled Predictor names all its other options, but these only where they are used.
_OMITTED_OPTIONS = {"precision", "keep_exact"}


class Recipe:
    """All that a worker needs to load its own Predictor. A path travels as a path, and anything else whole."""

    def __init__(self, model: Model, threads: int, options: dict[str, Any]) -> None:
        if threads < 1:
            raise Error(f"threads is {threads}, but must be 1 or more: it is the CPUs that each worker reserves")
        self._options = {**options, "threads": threads}
        self._model: dict[str, Any] | bytes | Path
        if isinstance(model, Predictor):
            self._model = model.__getstate__()
            if unknown := options.keys() - self._model["options"].keys() - _OMITTED_OPTIONS:
                raise TypeError(f"a Predictor has no option {', '.join(sorted(unknown))}")
            self._options = self._model["options"] | self._options
        else:
            self._model = model if isinstance(model, bytes) else Path(model).absolute()
        self._options["plugins"] = [Path(path).absolute() for path in self._options.get("plugins", ())]
        self._options["limits"] = self._options.get("limits") or {}

    def resources(self) -> dict[str, int]:
        """What a worker reserves, by Ray's names."""
        return {"num_cpus": self._options["threads"], "num_gpus": int(self._options.get("device", "cpu") != "cpu")}

    def load(self) -> Predictor:
        if not isinstance(self._model, dict):
            return Predictor(self._model, **self._options)
        predictor = Predictor.__new__(Predictor)
        predictor.__setstate__(self._model | {"options": self._options})
        return predictor
