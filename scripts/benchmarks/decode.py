"""Races caffe2_lite against ONNX Runtime at greedy decoding, where the cache and so the shapes grow with each token.

A MODEL is one step of a language model as scripts/models/real/generation.py exports it: `ids`, `mask` and `past` give
the last logits and the longer cache. `scripts/check_models distilgpt2` leaves two in build/models.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from scripts.benchmarks.engines import ONNX_RUNTIME, OURS, Array, Engine, Inference
from scripts.benchmarks.measures import relative_error
from scripts.benchmarks.turns import Work, median_ratio, racers, take_turns

ENGINES = (OURS, ONNX_RUNTIME)
MAX_ERROR = 1e-4


def empty_cache(model: Path) -> Array:
    [past] = [value for value in onnx.load(model, load_external_data=False).graph.input if value.name == "past"]
    return np.zeros([dim.dim_value for dim in past.type.tensor_type.shape.dim], np.float32)


def step(infer: Inference, ids: Array, cache: Array) -> tuple[Array, Array]:
    mask = np.ones((1, cache.shape[-2] + ids.size), np.int64)
    logits, cache = infer({"ids": ids.reshape(1, -1), "mask": mask, "past": cache})
    return logits, cache


def decode(infer: Inference, logits: Array, cache: Array, tokens: int) -> Array:
    for _ in range(tokens):
        logits, cache = step(infer, logits.argmax(1), cache)
    return logits


def set_up(engine: Engine, model: Path, cache: Array, prompt: int, options: argparse.Namespace, record: Path) -> Work:
    """Reads the prompt once. The work is to go on from there, and its last logits are saved to `record`."""
    infer = engine.load(model, options.threads)
    ids = np.random.default_rng(0).integers(0, 1000, prompt)
    work = partial(decode, infer, *step(infer, ids, cache), options.tokens)
    np.save(record, work())
    return work


def race(model: Path, prompt: int, options: argparse.Namespace) -> str:
    """A row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        records = {engine: Path(folder, f"{engine.package}.npy") for engine in ENGINES}
        cache = empty_cache(model)
        with racers([partial(set_up, e, model, cache, prompt, options, records[e]) for e in ENGINES]) as turns:
            actual, expected = map(np.load, records.values())
            error = relative_error(actual, expected)
            if not error < MAX_ERROR:
                raise ValueError(f"{model}: the relative error of the last logits is {error:.1e}")
            ours, theirs = take_turns(turns, options.rounds)
    times = [f"{1e3 * statistics.median(seconds) / options.tokens:.1f} ms" for seconds in (ours, theirs)]
    return f"| {model.parent.name} | {prompt} | {' | '.join(times)} | {median_ratio(theirs, ours):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="an .onnx file")
    parser.add_argument("--prompts", default="8,512", help="the lengths of the prompts (default: %(default)s)")
    parser.add_argument("--tokens", type=int, default=32, help="how many to decode in a turn (default: %(default)s)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print("| export | prompt | ours, per token | ONNX Runtime | ratio |\n| --- | --- | --- | --- | --- |")
    for model in options.models:
        for prompt in map(int, options.prompts.split(",")):
            print(race(model, prompt, options), flush=True)


if __name__ == "__main__":
    main()
