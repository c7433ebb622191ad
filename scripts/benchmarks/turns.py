"""Times workloads in short alternating turns, each in a process of its own, so that all meet the same drift."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import TypeVar

Work = Callable[[], object]
# Runs in the new process, so it must be a module's function or a partial of one.
SetUp = Callable[[], Work]
# Takes one turn, and returns the median seconds of a call in it.
Turn = Callable[[], float]

Result = TypeVar("Result")

TURN_SECONDS = 0.15


def in_new_process(function: Callable[[], Result]) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function).result()


def _median_seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    stamps = [time.perf_counter()]
    # The first call only brings the weights back into the cache, unless it is too long for that to matter.
    if stamps[0] - start > 2 * TURN_SECONDS:
        return stamps[0] - start
    while stamps[-1] - stamps[0] < TURN_SECONDS:
        work()
        stamps.append(time.perf_counter())
    return statistics.median(after - before for before, after in pairwise(stamps))


def wait_until_idle() -> None:
    """An engine's threads spin for a while after a call, and would take a core from the next racer."""
    nap = 0.01
    for _ in range(100):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 20:
            return


class _Workload:
    """The one workload of a worker process."""

    work: Work

    @classmethod
    def start(cls, set_up: SetUp) -> None:
        cls.work = set_up()

    @classmethod
    def take_turn(cls) -> float:
        seconds = _median_seconds(cls.work)
        wait_until_idle()
        return seconds

    @classmethod
    def apply(cls, function: Callable[[Work], Result]) -> Result:
        return function(cls.work)


class Racer:
    """A Turn of the workload that it sets up in a worker process."""

    def __init__(self, process: ProcessPoolExecutor, set_up: SetUp) -> None:
        self._process = process
        process.submit(_Workload.start, set_up).result()

    def __call__(self) -> float:
        return self._process.submit(_Workload.take_turn).result()

    def apply(self, function: Callable[[Work], Result]) -> Result:
        """Gives the workload to `function`, which runs in the worker process as a SetUp does."""
        return self._process.submit(_Workload.apply, function).result()


@contextmanager
def racers(set_ups: Sequence[SetUp]) -> Iterator[list[Racer]]:
    """Starts a process for each workload."""

    def start(set_up: SetUp) -> Racer:
        return Racer(processes.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))), set_up)

    with ExitStack() as processes:
        yield [start(set_up) for set_up in set_ups]


def take_turns(turns: Sequence[Turn], rounds: int) -> list[list[float]]:
    """For each racer, its figure in each round."""
    by_round = [[turn() for turn in turns] for _ in range(rounds)]
    return [list(figures) for figures in zip(*by_round, strict=True)]


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """Only figures of the same round are divided."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))
