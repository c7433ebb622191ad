"""Checks each quantised activation of a model on its own, against unoptimised ONNX Runtime.

A float that differs in its last bit may round to the next of 256 steps, and later layers spread that, so a quantised
model's outputs agree only loosely between any two engines. Here each activation is computed from the reference's values
of all the others. It must then be within one step everywhere, and nearly always the same.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx

import caffe2_lite
from scripts.benchmarks.report import add_page_options, markdown, publish
from scripts.models.case_files import read_arrays
from scripts.models.quantized_models import evaluate_as_written

QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul")
MAX_SHARE = 1e-3


def count_steps(case: Path) -> np.typing.NDArray[np.int64]:
    """How many elements are off by 0, 1, 2, ... steps."""
    model = onnx.load(case / "model.onnx")
    names = [node.output[0] for node in model.graph.node if node.op_type in QUANTIZERS]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    feeds = read_arrays(case, 0, "input")
    reference = evaluate_as_written(model, feeds)

    predictor = caffe2_lite.Predictor(case / "model.onnx")
    counts = np.zeros(256, np.int64)
    for name, expected in reference.items():
        others = {other: array for other, array in reference.items() if other != name}
        actual = predictor.run({**feeds, **others}, fetch=[name])[name]
        counts += np.bincount(np.abs(actual.astype(np.int64) - expected).ravel(), minlength=256)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+", metavar="CASE", help="a folder with model.onnx and a data set")
    add_page_options(parser, "quantized_steps")
    options = parser.parse_args()
    results = {case.name: count_steps(case) for case in options.cases}
    rows = [[name, *(f"{part.sum():,}" for part in (n, n[1], n[2:]))] for name, n in results.items()]
    publish(markdown(["model", "quantised elements", "off by one step", "off by more"], rows), options)
    if failed := [name for name, n in results.items() if n[2:].any() or n[1] > MAX_SHARE * n.sum()]:
        sys.exit(f"too far from the reference: {', '.join(failed)}")


if __name__ == "__main__":
    main()
