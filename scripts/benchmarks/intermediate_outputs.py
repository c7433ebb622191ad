"""Fetches each tensor of a model in turn, checks it against unoptimised ONNX Runtime's, and measures what that costs.

Each is fetched as an intermediate output beside the model's own, with fusion on everywhere else. "Halfway" is the
tensor, fetched alone, that is written when half of the multiplications have been done.
"""

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from caffe2_lite import Predictor
from scripts.benchmarks.engines import Feeds
from scripts.benchmarks.flops import PRODUCTS, multiply_adds
from scripts.benchmarks.measures import relative_error, seconds_for
from scripts.benchmarks.report import add_page_options, markdown, publish
from scripts.benchmarks.turns import median_ratio
from scripts.models.case_files import read_arrays
from scripts.models.quantized_models import evaluate_as_written

# The slowest fetches of a quick pass are timed again, at length, since the largest of many noisy figures is too high.
QUICK_ROUNDS, RETIMED, ROUNDS = 5, 8, 61
TOLERANCE = 1e-4


def relative_time(predictor: Predictor, feeds: Feeds, fetch: list[str], rounds: int) -> float:
    """Over the time of an ordinary call, with which it alternates."""
    calls = [partial(predictor.run, feeds, fetch), partial(predictor.run, feeds)]
    for call in calls:
        call()
    return median_ratio(*zip(*([seconds_for(call) for call in calls] for _ in range(rounds)), strict=True))


def halfway(model: onnx.ModelProto, arrays: Feeds) -> str:
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    shapes |= {name: array.shape for name, array in arrays.items()}
    products = [node for node in model.graph.node if node.op_type in PRODUCTS]
    done = np.cumsum([multiply_adds(node, shapes) for node in products])
    return str(products[np.abs(done - done[-1] / 2).argmin()].output[0])


def row(case: Path, threads: int, tolerance: float) -> list[str]:
    model = onnx.load(case / "model.onnx")
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    feeds = read_arrays(case, 0, "input")
    expected = evaluate_as_written(model, feeds)

    predictor = Predictor(case / "model.onnx", threads=threads)
    together = predictor.run(feeds, names)
    errors, costs = {}, {}
    for name in names:
        fetch = [name, *predictor.output_names]
        alone = predictor.run(feeds, fetch)
        errors[name] = max(
            relative_error(together[name], expected[name]), *(relative_error(alone[n], expected[n]) for n in fetch)
        )
        costs[name] = relative_time(predictor, feeds, fetch, QUICK_ROUNDS)
    if wrong := [name for name in names if errors[name] > tolerance]:
        sys.exit(f"{case.name}: {len(wrong)} tensors differ; the first is {wrong[0]}, by {errors[wrong[0]]:.1e}")

    suspects = sorted(names, key=costs.__getitem__)[-RETIMED:]
    slowest = max((relative_time(predictor, feeds, [name, *predictor.output_names], ROUNDS), name) for name in suspects)
    half = relative_time(predictor, feeds, [halfway(model, {**feeds, **expected})], ROUNDS)
    print(f"{case.name}: the slowest to fetch is {slowest[1]}", file=sys.stderr)
    ratios = [f"{ratio:.2f}" for ratio in (statistics.median(costs.values()), slowest[0], half)]
    return [case.name, str(len(names)), f"{max(errors.values()):.1e}", *ratios]


def case_and_tolerance(argument: str) -> tuple[Path, float]:
    case, _, tolerance = argument.partition(":")
    return Path(case), float(tolerance or TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "cases",
        type=case_and_tolerance,
        nargs="+",
        metavar="CASE[:TOLERANCE]",
        help=f"a folder with model.onnx and a data set, and its largest relative error (default: {TOLERANCE})",
    )
    parser.add_argument("--threads", type=int, default=1)
    add_page_options(parser, "intermediate_outputs")
    options = parser.parse_args()
    rows = [row(case, options.threads, tolerance) for case, tolerance in options.cases]
    publish(markdown(["model", "tensors", "largest error", "median fetch", "slowest fetch", "halfway"], rows), options)


if __name__ == "__main__":
    main()
