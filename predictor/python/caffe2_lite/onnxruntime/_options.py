"""SessionOptions and RunOptions. They only hold settings: _settings.py says what each comes to."""

import copy
import enum
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from caffe2_lite import Error, Workspace
from caffe2_lite.onnxruntime import _errors
from caffe2_lite.onnxruntime._values import OrtValue


class _Choice(int, enum.Enum):
    """As in ONNX Runtime, each is true, so that `level or default` keeps ORT_DISABLE_ALL, and prints as its name."""

    def __bool__(self) -> bool:
        return True


class GraphOptimizationLevel(_Choice):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(_Choice):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(_Choice):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no config entry {key!r}")
    return entries[key]


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError(f"a config entry is a pair of str, not {key!r} and {value!r}")
    entries[key] = value


@dataclass
class Additions:
    """What the methods of a SessionOptions have added to it."""

    entries: dict[str, str] = field(default_factory=dict)
    sizes_by_name: dict[str, int] = field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict)
    weights: dict[str, OrtValue] = field(default_factory=dict)
    # Unlike the others, these must be in the model.
    external_weights: dict[str, OrtValue] = field(default_factory=dict)
    providers: dict[str, dict[str, Any]] = field(default_factory=dict)


# With slots, a misspelt attribute is an error.
@dataclass(slots=True, weakref_slot=True, eq=False, kw_only=True)
class SessionOptions:
    """How a session is made. A change has no effect on a session that exists."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    # These change no result, and have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _added: Additions = field(default_factory=Additions, init=False, repr=False)

    def _snapshot(self) -> Self:
        snapshot = copy.copy(self)
        snapshot._added = Additions(**{name: dict(table) for name, table in vars(self._added).items()})
        return snapshot

    def add_session_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._added.entries, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._added.entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._added.sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._added.sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the weight of this name, in a model that has one. It is copied when the session is made."""
        self._added.weights[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        self._added.external_weights.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(self, *_: object) -> NoReturn:
        raise _errors.NotImplemented(
            "add_external_initializers_from_files_in_memory is not supported; load the model by its path"
        )

    def add_provider(self, name: str, options: dict[str, Any]) -> None:
        self._added.providers[name] = dict(options)

    def has_providers(self) -> bool:
        return bool(self._added.providers)

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Loads one of the engine's plug-ins, for the whole process."""
        try:
            Workspace(plugins=[path])
        except Error as error:
            raise _errors.Fail(
                f"register_custom_ops_library takes a caffe2_lite plug-in, not a library for ONNX Runtime: {error}"
            ) from None


class RunOptions:
    """The options of any number of calls. Setting `terminate`, from any thread, stops them all."""

    __slots__ = (
        "__weakref__",
        "_entries",
        "_terminated",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._terminated = threading.Event()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False  # The engine always does.

    @property
    def terminate(self) -> bool:
        return self._terminated.is_set()

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._terminated.set()
        else:
            self._terminated.clear()

    def add_run_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._entries, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, _: object) -> NoReturn:
        raise _errors.NotImplemented("add_active_adapter is not supported; feed the adapter's tensors as inputs")
