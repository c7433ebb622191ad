"""Measures throughput and latency with two threads that call one loaded model, against ONNX Runtime.

Each engine runs in a process of its own, with one and with two threads for each call, and all four take turns.
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np

from scripts.benchmarks.engines import ONNX_RUNTIME, OURS, Engine, Feeds, Inference
from scripts.benchmarks.report import add_page_options, duration, markdown, publish
from scripts.benchmarks.turns import median_ratio, wait_until_idle
from scripts.models.case_files import read_arrays

CALLERS = 2
TURN_SECONDS = 1.0


class Service:
    """The one model of a worker process."""

    infer: Inference
    feeds: Feeds

    @classmethod
    def start(cls, engine: Engine, case: Path, threads: int) -> None:
        cls.infer, cls.feeds = engine.load(case / "model.onnx", threads), read_arrays(case, 0, "input")
        for actual, wanted in zip(cls.infer(cls.feeds), read_arrays(case, 0, "output").values(), strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-4 * np.abs(wanted).max())
        cls.take_turn()

    @classmethod
    def call_for_a_turn(cls, _caller: int) -> list[float]:
        stamps = [time.perf_counter()]
        while stamps[-1] - stamps[0] < TURN_SECONDS:
            cls.infer(cls.feeds)
            stamps.append(time.perf_counter())
        return [after - before for before, after in pairwise(stamps)]

    @classmethod
    def take_turn(cls) -> tuple[float, list[float]]:
        """The calls in a second, and the seconds of each."""
        with ThreadPoolExecutor(CALLERS) as callers:
            latencies = list(callers.map(cls.call_for_a_turn, range(CALLERS)))
        wait_until_idle()
        return sum(len(each) / sum(each) for each in latencies), [seconds for each in latencies for seconds in each]


def rows(case: Path, rounds: int) -> list[list[str]]:
    settings = [(engine, threads) for engine in (OURS, ONNX_RUNTIME) for threads in (1, 2)]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in settings
        ]
        for process, (engine, threads) in zip(processes, settings, strict=True):
            process.submit(Service.start, engine, case, threads).result()
        by_round = [[process.submit(Service.take_turn).result() for process in processes] for _ in range(rounds)]
    turns = list(zip(*by_round, strict=True))
    rates = [[rate for rate, _ in each] for each in turns]
    their_best = max(rates[2:], key=statistics.median)
    return [
        [
            case.name,
            engine.name,
            str(threads),
            f"{statistics.median(rate):.1f}",
            f"{median_ratio(rate, their_best):.2f}",
            *map(duration, np.percentile(np.concatenate([latencies for _, latencies in each]), [50, 99])),
        ]
        for (engine, threads), rate, each in zip(settings, rates, turns, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE", help="a folder with model.onnx and a data set")
    parser.add_argument("--rounds", type=int, default=7)
    add_page_options(parser, "two_callers")
    options = parser.parse_args()
    header = ["model", "engine", "threads for a call", "calls a second", "ratio", "p50", "p99"]
    publish(markdown(header, [row for case in options.cases for row in rows(case, options.rounds)]), options)


if __name__ == "__main__":
    main()
