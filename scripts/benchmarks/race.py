"""Benchmarks caffe2_lite against ONNX Runtime and OpenVINO, and reports the faster peer's time over ours.

Each engine runs in a process of its own, called from Python. Once their outputs have been checked they take short
turns, and so does a measurement of the FMA peak. Run it with nothing else running; scripts/benchmark sets it up.

A case's tolerance.txt, if it has one, bounds the relative error in the 2-norm, in place of --max-error.
"""

import argparse
import math
import subprocess
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from scripts.benchmarks.engines import BUILD, OURS, PEERS, Array, Engine, hold_to_avx2
from scripts.benchmarks.flops import count_flops
from scripts.benchmarks.measures import relative_error, relative_error_in_norm
from scripts.benchmarks.report import (
    Comparison,
    Result,
    add_page_options,
    brief_table,
    draw_chart,
    full_table,
    ratio_table,
    write_to_page,
)
from scripts.benchmarks.turns import Turn, Work, racers, take_turns
from scripts.models.case_files import read_arrays

FLOAT32_TOLERANCE = 1e-4


def own_tolerance(case: Path) -> float | None:
    file = case / "tolerance.txt"
    return float(file.read_text()) if file.exists() else None


def check(engine: Engine, case: Path, outputs: Iterable[Array], options: argparse.Namespace) -> None:
    own = own_tolerance(case)
    measure, tolerance = (relative_error, options.max_error) if own is None else (relative_error_in_norm, own)
    for actual, expected in zip(outputs, read_arrays(case, 0, "output").values(), strict=True):
        error = measure(actual, expected)
        if not error <= tolerance:
            raise ValueError(f"{engine.name} on {case.name}: the relative error is {error:.1e}")


def load_case(engine: Engine, case: Path, threads: int, avx2: bool) -> Callable[[], Iterable[Array]]:
    if avx2:
        hold_to_avx2()
    infer = engine.load(case / "model.onnx", threads)
    feeds = {name: array.copy() for name, array in read_arrays(case, 0, "input").items()}  # Writable, so shareable.
    return partial(infer, feeds)


def set_up(engine: Engine, case: Path, threads: int, options: argparse.Namespace) -> Work:
    work = load_case(engine, case, threads, options.avx2)
    check(engine, case, work(), options)
    return work


def report_left_out(engine: Engine, case: Path, error: Exception) -> None:
    print(f"{engine.name} is left out of {case.name}: {' '.join(str(error).split())[:200]}", flush=True)


def fma_peak(threads: int, avx2: bool) -> float:
    return float(subprocess.check_output([BUILD / "bin/fma_peak", str(threads), *(["avx2"] if avx2 else [])]))


def measure(case: Path, peers: list[Engine], threads: int, options: argparse.Namespace) -> Result:
    def start(engine: Engine) -> Turn:
        try:
            [turn] = processes.enter_context(racers([partial(set_up, engine, case, threads, options)]))
        except Exception as error:
            if engine is OURS or not options.skip_failing_peers:
                raise
            report_left_out(engine, case, error)
            return lambda: math.inf
        return turn

    with ExitStack() as processes:
        turns: list[Turn] = [*map(start, (OURS, *peers)), partial(fma_peak, threads, options.avx2)]
        ours, *theirs, peak = take_turns(turns, options.rounds)
    if all(math.isinf(seconds[0]) for seconds in theirs):
        raise ValueError(f"no peer runs {case.name}")
    flops = None if options.brief else count_flops(case / "model.onnx", read_arrays(case, 0, "input"))
    return Result(case.name, ours, theirs, peak, flops)


def add_race_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE", help="a folder with model.onnx and a data set")
    parser.add_argument("--threads", default="1,2", help="the thread counts (default: %(default)s)")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--skip-failing-peers", action="store_true", help="where one cannot load a model, or is wrong")
    parser.add_argument("--avx2", action="store_true", help="hold every engine to AVX2")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_race_options(parser)
    parser.add_argument("--max-error", type=float, default=FLOAT32_TOLERANCE, help="relative to the largest element")
    add_page_options(parser, "main")
    parser.add_argument("--brief", action="store_true", help="give that section only our times and the ratios")
    parser.add_argument("--ratios", action="store_true", help="give that section only the ratios")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios, as SVG")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    peers = [PEERS[name] for name in options.peers.split(",")]
    comparisons = []
    for threads in map(int, options.threads.split(",")):
        results = [measure(case, peers, threads, options) for case in options.cases]
        comparisons.append(Comparison(threads, peers, results))
        print(full_table(comparisons[-1]), flush=True)
    if options.ratios:
        write_to_page(ratio_table(comparisons), options)
    elif options.brief:
        write_to_page(brief_table(comparisons), options)
    else:
        write_to_page("\n".join(map(full_table, comparisons)), options)
    if options.chart:
        draw_chart(comparisons, options.chart)


if __name__ == "__main__":
    main()
