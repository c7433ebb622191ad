"""Races the engine of a GPU bundle against eager PyTorch, at batch 1 and in float32 without TF32.

Both take their inputs from the host and bring their results back, and each ratio is of two turns in a row.
"""

import re
import statistics
import time
from collections.abc import Callable

import torch

from scripts.gpu.gpu_host import BUNDLE, CheckError, Host
from scripts.models import bench_models

ROUNDS = 3
TURN_SECONDS = 0.3
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}


def _eager(name: str, device: str) -> Callable[[], object]:
    for backend in (torch.backends.cuda.matmul, torch.backends.cudnn):
        backend.allow_tf32 = False
    model, inputs = bench_models.build(name)
    model = model.eval().to(device)

    def call() -> object:
        with torch.inference_mode():
            results = model(*(tensor.to(device) for tensor in inputs))
            return [tensor.cpu() for tensor in (results if isinstance(results, tuple) else [results])]

    return call


def _times(call: Callable[[], object]) -> list[float]:
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def _median_of_bench(output: str) -> float:
    found = re.search(r"p50.*\n\s*\S+ \S+\s+(\S+) (\S+)", output)
    if found is None:
        raise CheckError("c2l bench printed no latency")
    return float(found[1]) * SECONDS_IN[found[2]]


def export_and_check(host: Host, name: str, device: str) -> None:
    """Our outputs must be PyTorch's on the CPU."""
    case = BUNDLE / "models" / name
    bench_models.export(name, case)
    host.run(f"check_{name}", [*host.program("c2l"), "test", f"--device={device}", "--atol=1e-4", str(case)], limit=60)


def race(host: Host, name: str, device: str) -> tuple[float, float, float]:
    """Our seconds, PyTorch's, and the ratio of theirs to ours."""
    case = BUNDLE / "models" / name
    feeds = [f"x{i}={path}" for i, path in enumerate(sorted(case.glob("test_data_set_0/input_*.pb")))]
    call = _eager(name, device)
    _times(call)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        times = _times(call)
        theirs.append(statistics.median(times))
        command = [*host.program("c2l"), "bench", str(case), *feeds, f"--device={device}", f"--runs={len(times)}"]
        ours.append(_median_of_bench(host.run(f"bench_{name}", command, limit=60)))
    ratio = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
    return statistics.median(ours), statistics.median(theirs), ratio
