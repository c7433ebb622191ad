"""The module's functions and classes that concern the whole process."""

import enum
from dataclasses import dataclass

import caffe2_lite
from caffe2_lite.onnxruntime._providers import get_available_providers

# The release of ONNX Runtime whose interface this is.
VERSION = "1.32.0"


@dataclass
class _State:
    has_seed: bool = False
    # For the sessions that turn off use_per_session_threads.
    threads: int = 0


state = _State()


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"caffe2_lite {caffe2_lite.__version__}, with the interface of ONNX Runtime {VERSION}"


def print_debug_info() -> None:
    print(f"{get_build_info()}\nProviders: {', '.join(get_available_providers())}")


def has_collective_ops() -> bool:
    return False


def set_seed(seed: int) -> None:
    """The engine has no seed for the whole process. So from now on a model that draws random numbers is refused."""
    state.has_seed = True


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    state.threads = intra_op_num_threads


def _without_effect(*arguments: object, **keywords: object) -> None:
    """The engine has no telemetry and no allocators to share, loads its own libraries, and logs only warnings."""


create_and_register_allocator = create_and_register_allocator_v2 = preload_dlls = _without_effect
disable_telemetry_events = enable_telemetry_events = _without_effect
set_default_logger_callback = set_default_logger_severity = set_default_logger_verbosity = _without_effect


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    """An argument of create_and_register_allocator."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """An argument of create_and_register_allocator."""

    __init__ = _without_effect
