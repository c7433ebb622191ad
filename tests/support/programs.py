"""Running the built programs as a user does, and making small models for them."""

import json
import os
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "data" / "cases"
BUILD = Path(os.environ.get("C2L_BUILD_DIR", ROOT / "build")).resolve()
BIN = BUILD / "bin"

HANG_SECONDS = 120


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str


def run(
    program: str, *arguments: str | Path, status: int = 0, memory_limit: int | None = None, stdin: str = ""
) -> Output:
    """Runs a program from the build, and checks its exit status."""

    def limit_memory() -> None:
        if memory_limit is not None:
            resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))

    result = subprocess.run(
        [BIN / program, *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=HANG_SECONDS,
        preexec_fn=limit_memory,
        check=False,
    )
    assert result.returncode == status, f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    return Output(result.stdout, result.stderr)


def c2l(*arguments: str | Path, status: int = 0, memory_limit: int | None = None, stdin: str = "") -> Output:
    return run("c2l", *arguments, status=status, memory_limit=memory_limit, stdin=stdin)


def fetched(*arguments: str | Path, stdin: str = "") -> dict[str, Any]:
    """The results of `c2l run`, as nested lists."""
    lines = c2l("run", *arguments, "--format=json", stdin=stdin).stdout.splitlines()
    return {blob["name"]: np.reshape(blob["data"], blob["shape"]).tolist() for blob in map(json.loads, lines)}


def save_model(graph: str, path: str | Path = "model.onnx") -> Path:
    """Saves a graph that is written in ONNX's text syntax."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), path)
    return Path(path)


def words_by_line(text: str) -> list[list[str]]:
    """Output without the widths of its columns."""
    return [line.split() for line in text.splitlines()]


def plugin_path(name: str) -> Path:
    return BUILD / "plugins" / f"lib{name}.so"


def load_plugin(name: str) -> None:
    """Into this process, for good."""
    import caffe2_lite

    caffe2_lite.Workspace(plugins=[plugin_path(name)])
