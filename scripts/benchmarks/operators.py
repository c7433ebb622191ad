"""Races single operators against ONNX Runtime, and fails if any is behind.

A model is as slow as its worst operator allows, so this looks for cliffs: the mean matters little. Results are
compared first. Both engines run in this process, in alternating turns, and each turn's fastest call counts.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import onnx

from scripts.benchmarks.engines import ONNX_RUNTIME, OURS
from scripts.benchmarks.measures import relative_error_in_norm, seconds_for
from scripts.benchmarks.operator_cases import FAMILIES, Cases, Op
from scripts.benchmarks.report import add_page_options, duration, markdown, publish
from scripts.benchmarks.turns import Work, median_ratio, take_turns, wait_until_idle

TURN_SECONDS = 0.02
# It allows for float16.
TOLERANCE = 2e-3


def fastest_call(work: Work) -> float:
    end = time.perf_counter() + TURN_SECONDS
    times = [seconds_for(work), seconds_for(work)]
    while time.perf_counter() < end:
        times.append(seconds_for(work))
    wait_until_idle()
    return min(times)


def race(name: str, op: Op, options: argparse.Namespace) -> float:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(op.model(), file.name)
        calls = [partial(engine.load(Path(file.name), options.threads), op.feeds) for engine in (OURS, ONNX_RUNTIME)]
        # On several threads, ONNX Runtime's ScatterND loses updates to the same element.
        expected, *_ = ONNX_RUNTIME.load(Path(file.name), 1)(op.feeds)
    actual, *_ = calls[0]()
    if not relative_error_in_norm(actual, expected) <= TOLERANCE:
        raise ValueError(f"{name}: the results differ")
    ours, theirs = take_turns([partial(fastest_call, call) for call in calls], options.rounds)
    ratio = median_ratio(theirs, ours)
    print(f"{name:32}{ratio:7.2f}{duration(min(ours)):>12}{duration(min(theirs)):>12}", flush=True)
    return ratio


def race_chosen(cases: Cases, options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    for name, op in cases:
        if any(fnmatch(name, pattern) for pattern in options.patterns):
            yield name, race(name, op, options)


def summary(title: str, ratios: dict[str, float]) -> list[str]:
    worst = min(ratios, key=ratios.__getitem__)
    return [title, str(len(ratios)), f"{statistics.median(ratios.values()):.2f}", f"{ratios[worst]:.2f}, {worst}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="GLOB", help="the cases to run (default: all)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--least", type=float, default=0.9, help="the lowest ratio that passes (default: %(default)s)")
    add_page_options(parser, "operators")
    options = parser.parse_args()

    families = {family.__name__: dict(race_chosen(family(), options)) for family in FAMILIES}
    everything = {name: ratio for ratios in families.values() for name, ratio in ratios.items()}
    if not everything:
        parser.error("no case has such a name")
    rows = [summary(title, ratios) for title, ratios in (families | {"all": everything}).items() if ratios]
    publish(markdown(["operators", "cases", "median ratio", "worst"], rows), options)
    if behind := [name for name, ratio in everything.items() if ratio < options.least]:
        sys.exit(f"Under {options.least}: {', '.join(behind)}")


if __name__ == "__main__":
    main()
