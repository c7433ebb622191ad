"""A loaded model behind a session. It is apart so that a subclass of InferenceSession may use any attribute."""

import functools
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy import ndarray

from caffe2_lite import Error, OperatorTime, export_onnx
from caffe2_lite.onnxruntime import _errors, _feeds, _settings
from caffe2_lite.onnxruntime._options import RunOptions, SessionOptions
from caffe2_lite.onnxruntime._profiler import Profiler
from caffe2_lite.onnxruntime._providers import Placement
from caffe2_lite.onnxruntime._signature import ModelMetadata, Signature, metadata_of
from caffe2_lite.onnxruntime._types import value_type
from caffe2_lite.onnxruntime._values import OrtValue

_SHRINK_MEMORY = "memory.enable_memory_arena_shrinkage"


class Model:
    def __init__(self, source: str | bytes, options: SessionOptions, placement: Placement) -> None:
        if isinstance(source, str) and not Path(source).exists():
            raise _errors.NoSuchFile(f"there is no file {source!r}")
        start = time.perf_counter()
        start_time_ns = time.time_ns()
        self.predictor = _settings.load(source, options, placement)
        self.placement = placement
        self.signature = Signature(self.predictor, options._added)
        self.output_names = self.predictor.output_names
        self._outputs = frozenset(self.output_names)
        self._ready_types = _feeds.ready_types(self.signature)
        if options.optimized_model_filepath:
            self._save(options.optimized_model_filepath)
        self.profiler = Profiler(options.profile_file_prefix, start) if options.enable_profiling else None
        self.profiling_start_time_ns = start_time_ns if options.enable_profiling else 0

    def _save(self, path: str) -> None:
        try:
            export_onnx(self.predictor, path)
        except Error as error:
            raise _errors.Fail(f"optimized_model_filepath cannot be written: {error}") from None

    @functools.cached_property
    def metadata(self) -> ModelMetadata:
        return metadata_of(self.predictor)

    @functools.cached_property
    def _output_types(self) -> dict[str, str]:
        return {info.name: value_type(info) for info in self.predictor.outputs}

    def as_value(self, name: str, result: Any) -> OrtValue:
        return OrtValue(result, self._output_types[name])

    def listed(self, names: Iterable[str] | None) -> list[str]:
        """The outputs that a call asks for. `names` may be an iterator, which can be read only once."""
        if isinstance(names, str) and names:
            raise TypeError(f"there must be a list of names, not the one name {names!r}")
        return list(() if names is None else names) or self.output_names

    def run(
        self,
        names: Iterable[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        keep_on_device: bool = False,
    ) -> list[Any]:
        """A streaming model's call takes microseconds, so an ordinary one runs no other function of ours."""
        if names is not None and type(names) is not list:
            names = self.listed(names)
        if not names or names == self.output_names:
            names, fetch = self.output_names, None
        else:
            fetch = self._fetch(names)

        blobs = feed
        types = self._ready_types
        if types is None or len(feed) != len(types):
            blobs = _feeds.converted(self.signature, feed)
        else:
            for name, value in feed.items():
                if type(value) is not ndarray or value.dtype is not types.get(name):
                    blobs = _feeds.converted(self.signature, feed)
                    break

        try:
            if options is None and self.profiler is None and not keep_on_device:
                results = self.predictor.run(blobs, fetch)
            else:
                results = self._run_with(blobs, fetch, options, keep_on_device)
        except Error as error:
            raise self._failure(error, feed) from None
        if names is self.output_names and len(results) == len(names):
            return [*results.values()]
        return [results[name] for name in names]

    def _failure(self, error: Error, feed: Mapping[str, Any]) -> _errors.StatusError:
        """A misfit among the inputs has a class of its own."""
        try:
            _feeds.converted(self.signature, feed)
        except _errors.InvalidArgument as misfit:
            return misfit
        return _errors.translated(error)

    def _fetch(self, names: Sequence[str]) -> Sequence[str] | None:
        """Only the model's outputs may be named, so the engine takes none for a glob."""
        wanted = frozenset(names)
        if not wanted <= self._outputs:
            unknown = next(name for name in names if name not in self._outputs)
            raise _errors.InvalidArgument(f"the model has no output {unknown!r}; it gives {self.output_names}")
        return None if len(wanted) == len(self._outputs) else names

    def _run_with(
        self, blobs: Mapping[str, Any], fetch: Sequence[str] | None, options: RunOptions | None, keep_on_device: bool
    ) -> dict[str, Any]:
        profiler = self.profiler
        times: list[OperatorTime] = []
        start = time.perf_counter()
        results = self.predictor.run(
            blobs,
            fetch,
            keep_on_device=keep_on_device,
            cancel=None if options is None else options._terminated,
            profile=None if profiler is None else times,
        )
        if profiler is not None:
            profiler.add_call(start, times)
        if options is not None and options._entries.get(_SHRINK_MEMORY):
            self.predictor.trim_memory()
        return results
