"""InferenceSession."""

import functools
import os
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from caffe2_lite.onnxruntime import _errors, _feeds, _providers
from caffe2_lite.onnxruntime._binding import IOBinding
from caffe2_lite.onnxruntime._model import Model
from caffe2_lite.onnxruntime._options import RunOptions, SessionOptions
from caffe2_lite.onnxruntime._providers import ProviderOptions, Providers
from caffe2_lite.onnxruntime._signature import ModelMetadata, NodeArg
from caffe2_lite.onnxruntime._values import OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor


@functools.cache
def _executor() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor  # It is slow to import, and few programs need it.

    return ThreadPoolExecutor(thread_name_prefix="run_async")


os.register_at_fork(after_in_child=_executor.cache_clear)


class InferenceSession:
    """A loaded model, which any number of threads may run at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        """As in ONNX Runtime, other keywords are ignored. So is `disabled_optimizers`, which names its own."""
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model must be a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a SessionOptions, not {sess_options!r}")
        if kwargs.get("read_config_from_model"):
            raise _errors.NotImplemented("read_config_from_model is not supported; pass a SessionOptions")
        self.__source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self.__options = (sess_options or SessionOptions())._snapshot()
        self.__load(self.__place(providers, provider_options))

    def __load(self, placement: _providers.Placement) -> None:
        self.__model = Model(self.__source, self.__options, placement)
        # These and the properties below are private in ONNX Runtime too, but well-known packages read them.
        self._model_path = self.__source if isinstance(self.__source, str) else None
        self._model_bytes = self.__source if isinstance(self.__source, bytes) else None
        self._sess_options = self.__options
        self._provider_options = placement.provider_options()
        self._providers = list(self._provider_options)

    @functools.cached_property
    def _inputs_meta(self) -> list[NodeArg]:
        return self.__model.signature.input_args

    @functools.cached_property
    def _outputs_meta(self) -> list[NodeArg]:
        return self.__model.signature.output_args

    @functools.cached_property
    def _overridable_initializers(self) -> list[NodeArg]:
        return self.__model.signature.initializer_args

    @functools.cached_property
    def _model_meta(self) -> ModelMetadata:
        return self.__model.metadata

    def __place(self, providers: Providers | None, provider_options: ProviderOptions | None) -> _providers.Placement:
        return _providers.choose(providers or list(self.__options._added.providers.items()), provider_options)

    def run(
        self, output_names: Iterable[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the outputs of these names, or all. An input is an array, nested lists, a dict or an OrtValue."""
        return self.__model.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        model = self.__model
        names = model.listed(output_names)
        return list(map(model.as_value, names, model.run(names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(results, user_data, "")`, or `callback([], user_data, message)`.

        The arrays in `input_feed` must not change until then.
        """
        model = self.__model
        _feeds.check_complete(model.signature, input_feed)
        names, feed = model.listed(output_names), dict(input_feed)

        def call() -> None:
            try:
                results, message = model.run(names, feed, run_options), ""
            except Exception as error:
                results, message = [], str(error) or repr(error)
            try:
                callback(results, user_data, message)
            except Exception:
                traceback.print_exc()  # Nobody is waiting for it.

        _executor().submit(call)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self.__model, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """Those without a default."""
        return self.__model.signature.input_args

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return self.__model.signature.initializer_args

    def get_outputs(self) -> list[NodeArg]:
        return self.__model.signature.output_args

    def get_modelmeta(self) -> ModelMetadata:
        return self.__model.metadata

    def get_session_options(self) -> SessionOptions:
        return self.__options

    def get_providers(self) -> list[str]:
        """Those that are in use."""
        return list(self.__model.placement.provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self.__model.placement.provider_options()

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again if that moves it. After an error the session is unchanged."""
        placement = self.__place(providers, provider_options)
        if placement != self.__model.placement:
            self.__load(placement)

    def disable_fallback(self) -> None:
        """A call that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """It has no effect."""

    def get_profiling_start_time_ns(self) -> int:
        return self.__model.profiling_start_time_ns

    def end_profiling(self) -> str:
        """Writes the profile, and returns the name of its file. That is empty if none was being made."""
        profiler, self.__model.profiler = self.__model.profiler, None
        return "" if profiler is None else profiler.end()
