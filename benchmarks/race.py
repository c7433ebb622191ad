"""Races caffe2_lite against ONNX Runtime on the benchmark models, and prints a Markdown table.

Each engine runs in a process of its own, called from Python. After their outputs have been checked they take short
turns, so that both meet the same drift of the machine. A ratio is the median, over the rounds, of ONNX Runtime's median
time in a round over ours. Run it with nothing else running; scripts/benchmark sets it up.
"""

import argparse
import multiprocessing
import platform
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import caffe2_lite
from case_files import read_arrays

Array = NDArray[Any]
Inference = Callable[[], Iterable[Array]]
Loader = Callable[[Path, dict[str, Array], int], Inference]

MAX_RELATIVE_ERROR = 1e-4
TURN_SECONDS = 0.15
# Long enough for the idle threads of the engine that ran last to stop spinning.
PAUSE_SECONDS = 0.05


def load_caffe2_lite(model: Path, feeds: dict[str, Array], threads: int) -> Inference:
    predictor = caffe2_lite.Predictor(model, threads=threads)
    return lambda: predictor.run(feeds).values()


def load_onnx_runtime(model: Path, feeds: dict[str, Array], threads: int) -> Inference:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: list(session.run(None, feeds))


class Racer:
    """The one engine of a worker process."""

    infer: Inference

    @classmethod
    def start(cls, load: Loader, case: Path, threads: int) -> None:
        cls.infer = load(case / "model.onnx", read_arrays(case, 0, "input"), threads)
        for actual, expected in zip(cls.infer(), read_arrays(case, 0, "output").values(), strict=True):
            error = np.abs(actual - expected).max() / np.abs(expected).max()
            if not error < MAX_RELATIVE_ERROR:
                raise ValueError(f"{load.__name__} on {case.name}: the relative error is {error:.1e}")

    @classmethod
    def take_turn(cls) -> float:
        """The median time of a call. The first call only brings the weights back into the cache."""
        time.sleep(PAUSE_SECONDS)
        cls.infer()
        stamps = [time.perf_counter()]
        while stamps[-1] - stamps[0] < TURN_SECONDS:
            cls.infer()
            stamps.append(time.perf_counter())
        return float(np.median(np.diff(stamps)))


def race(case: Path, threads: int, rounds: int) -> list[tuple[float, float]]:
    """Our time and ONNX Runtime's in each round."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as ours, ProcessPoolExecutor(1, context) as theirs:
        ours.submit(Racer.start, load_caffe2_lite, case, threads).result()
        theirs.submit(Racer.start, load_onnx_runtime, case, threads).result()
        return [(ours.submit(Racer.take_turn).result(), theirs.submit(Racer.take_turn).result()) for _ in range(rounds)]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.4g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE", help="a folder with model.onnx and a data set")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()

    print(f"{processor()}, threads: {arguments.threads}, ONNX Runtime {onnxruntime.__version__}\n")
    print("| model | caffe2_lite | ONNX Runtime | ratio | lowest and highest round |\n| --- | --- | --- | --- | --- |")
    for case in arguments.cases:
        rounds = race(case, arguments.threads, arguments.rounds)
        times = " | ".join(duration(statistics.median(column)) for column in zip(*rounds, strict=True))
        ratios = [theirs / ours for ours, theirs in rounds]
        spread = f"{min(ratios):.2f}, {max(ratios):.2f}"
        print(f"| {case.name} | {times} | {statistics.median(ratios):.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
