"""Measures the time from an .onnx file to its first answer, and the peak memory, against ONNX Runtime.

Each measurement is a fresh process that already holds Python, NumPy and the inputs. The time covers importing the
engine, loading the model and one call. The memory is the whole process's peak resident set, mapped files included. The
model's file is in the page cache. The engines alternate, and a ratio is the median of ours over theirs in one round.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarks.engines import ONNX_RUNTIME, OURS, Array, Engine, Feeds
from scripts.benchmarks.measures import peak_resident_bytes, relative_error
from scripts.benchmarks.report import add_page_options, duration, markdown, publish
from scripts.benchmarks.turns import median_ratio

MAX_ERROR = 1e-4
# Long enough for a virtual machine to hand back the memory that the process before has freed.
PAUSE_SECONDS = 3.0


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def answer_once() -> None:
    """The fresh process, which reads its task from standard input and writes its result to standard output."""
    engine, model, feeds, threads = pickle.load(sys.stdin.buffer)
    start = time.perf_counter()
    infer = engine.load(model, threads)
    outputs = list(infer(feeds))
    pickle.dump((time.perf_counter() - start, peak_resident_bytes(), outputs), sys.stdout.buffer)


def with_external_data(model: Path, folder: Path) -> Path:
    import onnx  # The fresh processes must not hold it.

    onnx.save(onnx.load(model), folder / model.name, save_as_external_data=True, location="weights")
    return folder / model.name


def measure(engine: Engine, model: Path, feeds: Feeds, expected: list[Array], options: argparse.Namespace) -> Cost:
    time.sleep(options.pause)
    task = pickle.dumps((engine, model, feeds, options.threads))
    seconds, peak, outputs = pickle.loads(
        subprocess.check_output([sys.executable, "-m", __spec__.name, "--child"], input=task)
    )
    for actual, wanted in zip(outputs, expected, strict=True):
        if not (error := relative_error(actual, wanted)) < MAX_ERROR:
            raise ValueError(f"{engine.name} on {model}: the relative error is {error:.1e}")
    return Cost(seconds, peak)


def row(case: Path, options: argparse.Namespace) -> list[str]:
    from scripts.models.case_files import read_arrays  # It imports onnx, which the fresh processes must not hold.

    feeds, expected = read_arrays(case, 0, "input"), list(read_arrays(case, 0, "output").values())
    model = case / "model.onnx"
    model.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        if options.external:
            model = with_external_data(model, Path(folder))
        rounds = [
            [measure(engine, model, feeds, expected, options) for engine in (OURS, ONNX_RUNTIME)]
            for _ in range(options.rounds)
        ]
    seconds = [[cost.seconds for cost in costs] for costs in zip(*rounds, strict=True)]
    peaks = [[cost.peak_bytes for cost in costs] for costs in zip(*rounds, strict=True)]
    return [
        case.name,
        *(duration(statistics.median(figures)) for figures in seconds),
        f"{median_ratio(*seconds):.2f}",
        *(f"{statistics.median(figures) / 2**20:.0f} MiB" for figures in peaks),
        f"{median_ratio(*peaks):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE", help="a folder with model.onnx and a data set")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pause", type=float, default=PAUSE_SECONDS, help="seconds before each process")
    parser.add_argument("--external", action="store_true", help="save the weights as external data first")
    add_page_options(parser, "first_answer")
    options = parser.parse_args()
    peer = f"{ONNX_RUNTIME.name} {ONNX_RUNTIME.version()}"
    header = ["model", "our time", peer, "ours / theirs", "our peak memory", peer, "ours / theirs"]
    publish(markdown(header, [row(case, options) for case in options.cases]), options)


if __name__ == "__main__":
    answer_once() if sys.argv[1:] == ["--child"] else main()
