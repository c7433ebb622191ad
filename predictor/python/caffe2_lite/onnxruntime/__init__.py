"""ONNX Runtime's Python interface, on this engine. See docs/migrating.md.

Import it in the place of onnxruntime, or call `install()` so that other packages' `import onnxruntime` gives it.
"""

import importlib.util
import sys
from types import ModuleType

from caffe2_lite.onnxruntime import _environment, _install
from caffe2_lite.onnxruntime._binding import IOBinding
from caffe2_lite.onnxruntime._environment import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from caffe2_lite.onnxruntime._install import install
from caffe2_lite.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from caffe2_lite.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from caffe2_lite.onnxruntime._session import InferenceSession
from caffe2_lite.onnxruntime._signature import ModelMetadata, NodeArg
from caffe2_lite.onnxruntime._values import OrtDevice, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "install",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

__version__ = _environment.VERSION

SessionIOBinding = IOBinding


def __getattr__(name: str) -> ModuleType:
    """Submodules, on first use. Python would look for `from onnxruntime import quantization` in this folder."""
    if name == "capi":
        return importlib.import_module(f"{__name__}.capi")
    is_installed = sys.modules.get("onnxruntime") is sys.modules[__name__]
    if is_installed and name in _install.TOOLS and importlib.util.find_spec(f"onnxruntime.{name}"):
        return importlib.import_module(f"onnxruntime.{name}")
    raise AttributeError(f"{__name__} does not have ONNX Runtime's {name!r}")
