"""Writes a session's profile in Chrome's trace format, with the names of ONNX Runtime's events."""

import json
import os
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from caffe2_lite import OperatorTime

# As in ONNX Runtime, later ones are dropped.
_MAX_EVENTS = 1_000_000


class Profiler:
    """The file is written by `end`, or else when this is collected or the program exits."""

    def __init__(self, prefix: str, load_start: float) -> None:
        """It is made as a load ends. Times are those of `time.perf_counter`."""
        self._origin = load_start
        self._events: list[dict[str, Any]] = []
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        self._name = f"{prefix}_{stamp}_{nanoseconds // 10**6:03}.json"
        self._write = weakref.finalize(self, _write, Path(self._name).absolute(), self._events, os.getpid())
        self._add("Session", "session_initialization", load_start, time.perf_counter() - load_start, {})

    def add_call(self, start: float, operators: list[OperatorTime]) -> None:
        """The engine tells only how long each operator took, so they are laid end to end."""
        seconds = time.perf_counter() - start
        begun = start
        for operator in operators:
            self._add("Node", f"{operator.name}_kernel_time", begun, operator.seconds, {"op_name": operator.type})
            begun += operator.seconds
        self._add("Session", "model_run", start, seconds, {})

    def end(self) -> str:
        self._write()
        return self._name

    def _add(self, category: str, name: str, start: float, seconds: float, args: dict[str, str]) -> None:
        if len(self._events) < _MAX_EVENTS:
            times = {"ph": "X", "ts": round((start - self._origin) * 1e6), "dur": round(seconds * 1e6)}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            self._events.append({"cat": category, "name": name, **times, **place, "args": args})


def _write(path: Path, events: list[dict[str, Any]], process: int) -> None:
    if os.getpid() == process:  # A forked child must not overwrite its parent's.
        path.write_text(json.dumps(events))
