"""Makes `import onnxruntime` give this package."""

import importlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from caffe2_lite.onnxruntime._environment import VERSION

_NAME = "onnxruntime"
_OURS = "caffe2_lite.onnxruntime"
_SUBMODULES = (
    "capi",
    "capi._pybind_state",
    "capi.onnxruntime_inference_collection",
    "capi.onnxruntime_pybind11_state",
)
# The parts of ONNX Runtime that are written in Python over its sessions. Where it is installed, they work over ours.
TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")

# A process that has this folder in its path calls install() when it imports onnxruntime.
FOLDER_FOR_CHILDREN = str(Path(__file__).with_name("_for_children"))


def install() -> None:
    """From now on `import onnxruntime` gives this package, here and in the processes that multiprocessing starts.

    Call it before importing anything that uses ONNX Runtime. If that is imported already it warns, since the modules
    that hold it go on using it. A second call has no effect.
    """
    package = sys.modules[_OURS]
    if sys.modules.get(_NAME) is package:
        return
    if sys.modules.get(_NAME) is not None:
        warnings.warn(
            "onnxruntime was imported before caffe2_lite.onnxruntime.install(), so the modules that already hold it go "
            "on running ONNX Runtime; call install() first",
            RuntimeWarning,
            stacklevel=2,
        )
    for name in list(sys.modules):
        if name.startswith(f"{_NAME}."):
            del sys.modules[name]
    sys.modules[_NAME] = package
    for name in _SUBMODULES:
        sys.modules[f"{_NAME}.{name}"] = importlib.import_module(f"{_OURS}.{name}")
    if _Finder not in sys.meta_path:
        sys.meta_path.append(_Finder)
    _add_to_path()


def _add_to_path() -> None:
    """Multiprocessing hands the path to its children. Some programs count on the first entry, so ours goes late."""
    if FOLDER_FOR_CHILDREN not in sys.path:
        rivals = (index for index, entry in enumerate(sys.path) if PathFinder.find_spec(_NAME, [entry]))
        sys.path.insert(next(rivals, len(sys.path)), FOLDER_FOR_CHILDREN)


def _folders_of_onnx_runtime() -> list[str]:
    spec = PathFinder.find_spec(_NAME, [entry for entry in sys.path if entry != FOLDER_FOR_CHILDREN])
    return list(spec.submodule_search_locations or ()) if spec else []


class _Finder:
    """It is the last finder, and so supplies only what is not found otherwise."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        parent, _, child = name.partition(".")
        return PathFinder.find_spec(name, _folders_of_onnx_runtime()) if parent == _NAME and child in TOOLS else None

    @staticmethod
    def find_distributions(context: Any = None) -> Iterator[Any]:
        """Some packages look for ONNX Runtime by `importlib.metadata.version`, and install it if that fails."""
        if getattr(context, "name", None) == _NAME:
            yield _distribution()


def _distribution() -> Any:
    from importlib.metadata import Distribution  # It is slow to import.

    class StandIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            return f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {VERSION}\n" if filename == "METADATA" else None

        def locate_file(self, path: Any) -> Any:
            return Path(__file__).parent.parent / path

    return StandIn()
