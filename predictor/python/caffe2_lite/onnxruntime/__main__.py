"""Runs a program that was written for ONNX Runtime, and the Python processes that it starts, on caffe2_lite.

usage: python -m caffe2_lite.onnxruntime SCRIPT [ARGUMENT...]
       python -m caffe2_lite.onnxruntime -m MODULE [ARGUMENT...]
"""

import os
import runpy
import sys
from pathlib import Path

from caffe2_lite.onnxruntime._install import FOLDER_FOR_CHILDREN, install


def _install_for_all() -> None:
    install()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER_FOR_CHILDREN, os.environ.get("PYTHONPATH")]))


def _run_script(script: str) -> None:
    if not Path(script).exists():
        sys.exit(f"there is no file {script!r}")
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(script).resolve().parent)
    _install_for_all()
    runpy.run_path(script, run_name="__main__")


def main() -> None:
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            sys.argv[1:] = arguments
            _install_for_all()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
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
