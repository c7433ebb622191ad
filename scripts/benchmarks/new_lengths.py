"""Measures what a new sequence length on every call costs, against the same lengths repeated.

The model takes only integer inputs of shape [batch, length], as a text encoder does. There are more lengths than a
Program keeps Plans, and they come round in a fixed random order, so the first call with each must plan. It is followed
at once by a second, which finds that Plan.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from caffe2_lite import Predictor
from scripts.benchmarks.measures import seconds_for
from scripts.benchmarks.report import add_page_options, duration, markdown, publish

# The ranges of lengths: queries, sentences, and paragraphs.
RANGES = [range(4, 33), range(8, 129), range(128, 257, 4)]


def row(predictor: Predictor, lengths: range, rounds: int) -> list[str]:
    order = np.random.default_rng(0).permutation(lengths)
    calls = [{name: np.ones((1, length), np.int64) for name in predictor.input_names} for length in order]
    seconds = [
        [[seconds_for(partial(predictor.run, feeds)) for _ in range(2)] for feeds in calls] for _ in range(rounds)
    ]
    new, repeated = np.median(seconds, axis=0).mean(axis=0)
    return [f"{lengths[0]} to {lengths[-1]}", duration(new), duration(repeated), f"{new / repeated:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, nargs="?", help="by default, Xenova/all-MiniLM-L6-v2 is downloaded")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    add_page_options(parser, "new_lengths")
    options = parser.parse_args()
    if options.model is None:
        from huggingface_hub import hf_hub_download

        options.model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    predictor = Predictor(options.model, threads=options.threads)
    rows = [row(predictor, lengths, options.rounds) for lengths in RANGES]
    publish(markdown(["lengths", "a new length", "the same again", "ratio"], rows), options)


if __name__ == "__main__":
    main()
