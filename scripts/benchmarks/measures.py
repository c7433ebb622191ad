"""The error of a result, the time of a call, and the memory of a process."""

import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.benchmarks.engines import Array


def relative_error(actual: Array, expected: Array) -> float:
    """max |actual - expected| / max |expected|. Another shape or type, or any wrong integer, makes it infinite."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    if np.array_equal(actual, expected):
        return 0
    if expected.dtype.kind != "f":
        return np.inf
    return float(np.nan_to_num(np.abs(actual - expected).max() / np.abs(expected).max(), nan=np.inf))


def relative_error_in_norm(actual: Array, expected: Array) -> float:
    """|actual - expected| / |expected| in the 2-norm. Another shape makes it infinite."""
    if actual.shape != expected.shape:
        return np.inf
    if np.array_equal(actual, expected):
        return 0
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))


def seconds_for(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _status_bytes(field: str, pid: int | None) -> int:
    [kilobytes] = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid or 'self'}/status").read_text())
    return int(kilobytes) * 1024


def resident_bytes(pid: int | None = None) -> int:
    return _status_bytes("VmRSS", pid)


def peak_resident_bytes(pid: int | None = None) -> int:
    """Unlike getrusage's figure, this one does not begin at the parent's."""
    return _status_bytes("VmHWM", pid)
