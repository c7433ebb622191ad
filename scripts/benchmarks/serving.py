"""Measures what open Streams and a replaced weight cost."""

import argparse
import statistics
import time
from itertools import pairwise
from pathlib import Path

import onnx
from onnx import numpy_helper

from caffe2_lite import Predictor, Stream
from scripts.benchmarks.measures import resident_bytes
from scripts.benchmarks.report import add_page_options, duration, markdown, publish
from scripts.models.case_files import read_arrays

STREAMS = 1000


def open_streams(case: Path) -> list[str]:
    """The model's last output is its state, and its last input takes it."""
    predictor = Predictor(case / "model.onnx", threads=1)
    feeds = read_arrays(case, 0, "input")
    predictor.run(feeds)
    carry = {predictor.output_names[-1]: predictor.input_names[-1]}
    del feeds[predictor.input_names[-1]]
    before = resident_bytes()
    streams = [Stream(predictor, carry) for _ in range(STREAMS)]
    for stream in streams * 3:
        stream.run(feeds)
    return [case.name, f"the memory of {STREAMS:,} open Streams", f"{(resident_bytes() - before) / 1e6:.1f} MB"]


def replace_weight(case: Path) -> list[list[str]]:
    """Replaces the largest weight. Each time runs to the end of the next call, which may have to pack."""
    feeds = read_arrays(case, 0, "input")
    weights = {w.name: numpy_helper.to_array(w) for w in onnx.load(case / "model.onnx").graph.initializer}
    name = max(weights, key=lambda key: weights[key].size)
    rounds = []
    for _ in range(9):
        stamps = [time.perf_counter()]
        predictor = Predictor(case / "model.onnx", threads=1)
        for new in ({}, {name: weights[name]}, {}):
            if new:
                predictor.replace_weights(new)
            predictor.run(feeds)
            stamps.append(time.perf_counter())
        rounds.append([after - before for before, after in pairwise(stamps)])
        del predictor
    steps = ["loading, and a call", "replacing the largest weight, and a call", "a call alone"]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    return [[case.name, step, duration(seconds)] for step, seconds in zip(steps, medians, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="?", default="build/models", help="where the benchmark models are")
    add_page_options(parser, "serving")
    options = parser.parse_args()
    rows = [open_streams(options.models / "gru_stream"), *replace_weight(options.models / "resnet50")]
    publish(markdown(["model", "measure", "cost"], rows), options)


if __name__ == "__main__":
    main()
