"""Benchmarks precision="fast" against our own "exact", the float32 peers, and OpenVINO at its defaults.

The engines take turns as in race.py. Errors are relative, in the 2-norm, and of the output for which that is largest.
"fast" must be within --max-error, or within the case's tolerance.txt if that allows more. The float32 engines are held
to what race.py holds them to. The error of OpenVINO at its defaults is only reported.
"""

import argparse
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

from scripts.benchmarks.engines import (
    OPENVINO_AT_DEFAULTS,
    OURS,
    OURS_FAST,
    PEERS,
    Array,
    Engine,
    hold_to_avx2,
    openvino_default_precision,
)
from scripts.benchmarks.measures import relative_error_in_norm
from scripts.benchmarks.race import FLOAT32_TOLERANCE, add_race_options, load_case, own_tolerance, report_left_out
from scripts.benchmarks.report import add_page_options, duration, markdown, publish, threads_title
from scripts.benchmarks.turns import Work, in_new_process, median_ratio, racers, take_turns
from scripts.models.case_files import read_arrays


@dataclass(frozen=True)
class Result:
    """One model at one thread count. A peer that was left out has no entries."""

    model: str
    seconds: Mapping[Engine, Sequence[float]]  # In each round.
    errors: Mapping[Engine, float]

    def ratio(self, rivals: Iterable[Engine]) -> float | None:
        """The fastest rival's time over that of "fast", if any of them ran."""
        times = [self.seconds[rival] for rival in rivals if rival in self.seconds]
        return min((median_ratio(seconds, self.seconds[OURS_FAST]) for seconds in times), default=None)


def largest_error(case: Path, work: Work) -> float:
    pairs = zip(cast("Iterable[Array]", work()), read_arrays(case, 0, "output").values(), strict=True)
    errors = [relative_error_in_norm(actual, expected) for actual, expected in pairs]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def error_limit(engine: Engine, case: Path, max_error: float) -> float:
    if engine is OPENVINO_AT_DEFAULTS:
        return math.inf
    in_float32 = own_tolerance(case) or FLOAT32_TOLERANCE
    return max(in_float32, max_error) if engine is OURS_FAST else in_float32


def measure(case: Path, engines: Sequence[Engine], threads: int, options: argparse.Namespace) -> Result:
    turns, errors = {}, {}
    with ExitStack() as processes:
        for engine in engines:
            try:
                [racer] = processes.enter_context(racers([partial(load_case, engine, case, threads, options.avx2)]))
                error = racer.apply(partial(largest_error, case))
                if error > error_limit(engine, case, options.max_error):
                    raise ValueError(f"{engine.name} on {case.name}: the relative error is {error:.1e}")
            except Exception as failure:
                if engine in (OURS, OURS_FAST) or not options.skip_failing_peers:
                    raise
                report_left_out(engine, case, failure)
            else:
                turns[engine], errors[engine] = racer, error
        seconds = dict(zip(turns, take_turns(list(turns.values()), options.rounds), strict=True))
    times = ", ".join(f"{engine.name} {duration(statistics.median(each))}" for engine, each in seconds.items())
    print(f"{case.name}, {threads_title(threads)}: {times}", flush=True)
    return Result(case.name, seconds, errors)


def speed_table(results: Mapping[int, Sequence[Result]], rivals: Mapping[str, Sequence[Engine]]) -> str:
    """At each thread count, the time of "fast" and a column of ratios for each group of rivals."""
    summaries: dict[str, Callable[[list[float]], float]] = {"geometric mean": statistics.geometric_mean, "worst": min}

    def ratio_column(title: str, ratios: list[float | None]) -> list[str]:
        known = [ratio for ratio in ratios if ratio is not None]
        cells = ["fails" if ratio is None else f"{ratio:.2f}" for ratio in ratios]
        return [title, *cells, *(f"**{summarize(known):.2f}**" if known else "" for summarize in summaries.values())]

    columns = [["model", *(result.model for result in next(iter(results.values()))), *summaries]]
    for threads, suite in results.items():
        times = [duration(statistics.median(result.seconds[OURS_FAST])) for result in suite]
        columns.append([f'"fast", {threads_title(threads)}', *times, *[""] * len(summaries)])
        columns += [ratio_column(title, [result.ratio(group) for result in suite]) for title, group in rivals.items()]
    header, *rows = zip(*columns, strict=True)
    return markdown(header, rows)


def error_table(suite: Sequence[Result], engines: Sequence[Engine]) -> str:
    rows = (
        [result.model, *(f"{result.errors[engine]:.1e}" if engine in result.errors else "fails" for engine in engines)]
        for result in suite
    )
    return markdown(["error", *(engine.name for engine in engines)], rows)


def default_precision(avx2: bool) -> str:
    if avx2:
        hold_to_avx2()
    return openvino_default_precision()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_race_options(parser)
    parser.add_argument("--max-error", type=float, default=2e-2, help='of "fast" (default: %(default)s)')
    add_page_options(parser, "fast")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    peers = [PEERS[name] for name in options.peers.split(",")]
    rivals = {"gain": [OURS], "ratio to float32": peers}
    remark = f"The peers are {' and '.join(f'{peer.name} {peer.version()}' for peer in peers)}."
    if OPENVINO_AT_DEFAULTS.package in (peer.package for peer in peers):
        precision = in_new_process(partial(default_precision, options.avx2))
        remark += f" At its defaults OpenVINO chooses {precision} on this processor"
        if precision == "f32":
            remark += ", so that has no column of its own."
        else:
            remark += "."
            rivals[f"ratio to {precision}"] = [OPENVINO_AT_DEFAULTS]
    engines = [OURS_FAST, *chain.from_iterable(rivals.values())]
    results = {
        threads: [measure(case, engines, threads, options) for case in options.cases]
        for threads in map(int, options.threads.split(","))
    }
    errors = error_table(next(iter(results.values())), engines)
    publish(f"{speed_table(results, rivals)}\n{errors}\n{remark}\n", options)


if __name__ == "__main__":
    main()
