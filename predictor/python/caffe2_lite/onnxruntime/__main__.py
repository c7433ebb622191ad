"""Runs a program that was written for ONNX Runtime, and the Python processes that it starts, on caffe2_lite.

usage: python -m caffe2_lite.onnxruntime SCRIPT [ARGUMENT...]
       python -m caffe2_lite.onnxruntime -m MODULE [ARGUMENT...]
"""

import builtins
import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from caffe2_lite.onnxruntime._install import FOLDER_FOR_CHILDREN, install


def _install_for_all() -> None:
    install()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER_FOR_CHILDREN, os.environ.get("PYTHONPATH")]))


def _run_as_main(module: ModuleType, code: CodeType) -> None:
    """Unlike runpy, it leaves the program as `__main__` for the threads and exit handlers that outlast its body."""
    vars(module).update(__name__="__main__", __builtins__=builtins)
    sys.modules["__main__"] = module
    exec(code, vars(module))


def _run_spec(spec: ModuleSpec) -> None:
    loader: Any = spec.loader
    _run_as_main(importlib.util.module_from_spec(spec), loader.get_code(spec.name))


def _run_module(name: str) -> None:
    _install_for_all()
    spec = importlib.util.find_spec(name)
    if spec is not None and spec.submodule_search_locations is not None:
        name += ".__main__"
        spec = importlib.util.find_spec(name)
    if spec is None:
        sys.exit(f"there is no module {name!r}")
    sys.argv[0] = spec.origin or name
    _run_spec(spec)


def _run_script(script: str) -> None:
    """It may also be a folder or a zip archive with a `__main__.py`."""
    path = Path(script).absolute()
    if not path.exists():
        sys.exit(f"there is no file {script!r}")
    sys.argv[0] = script
    if not sys.flags.safe_path:
        del sys.path[0]
    if finder := pkgutil.get_importer(str(path)):
        sys.path.insert(0, str(path))
        _install_for_all()
        _run_spec(finder.find_spec("__main__") or sys.exit(f"there is no __main__.py in {script!r}"))
    else:
        if not sys.flags.safe_path:
            sys.path.insert(0, str(path.resolve().parent))
        _install_for_all()
        module = ModuleType("__main__")
        module.__file__ = str(path)
        _run_as_main(module, compile(path.read_bytes(), path, "exec", dont_inherit=True))


def main() -> None:
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            sys.argv[1:] = arguments
            _run_module(module)
        case [script, *arguments] if not script.startswith("-"):
            sys.argv[1:] = arguments
            _run_script(script)
        case ["-h" | "--help"]:
            print(__doc__, end="")
        case _:
            print(__doc__, end="", file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
