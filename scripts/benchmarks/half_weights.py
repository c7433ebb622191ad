"""Compares distilgpt2 in float16 with float32: the memory that it holds, and the speed of decoding and of a prompt.

Memory is what a process gains by loading the model and decoding, which is nearly all weights. The KV cache stays short,
so that reading the weights is most of a token's time. The models are exported to build/models on the first run.
"""

import argparse
import statistics
from collections.abc import Iterator
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np

from scripts.benchmarks.decode import Calls, decode, empty_cache, step
from scripts.benchmarks.engines import BUILD, OURS, Array
from scripts.benchmarks.measures import relative_error, resident_bytes
from scripts.benchmarks.report import add_page_options, markdown, publish
from scripts.benchmarks.turns import Work, in_new_process, median_ratio, racers, take_turns

SHORT_PROMPT = 8
LONG_PROMPT = 128
TOKENS = 8
# Rounding the weights to float16 moves the logits by about a thousandth.
MAX_ERROR = 1e-2


def export() -> tuple[Path, Path]:
    from scripts.models.half_decoders import float32_and_float16

    return float32_and_float16(BUILD / "models")


def prompt(length: int) -> Array:
    return np.random.default_rng(0).integers(0, 1000, length)


def memory_and_logits(model: Path, cache: Array) -> tuple[int, Array]:
    import caffe2_lite  # noqa: F401  # Its code is no part of the model.

    before = resident_bytes()
    decoder = Calls(OURS, model, 1, cache)
    logits = step(decoder, prompt(SHORT_PROMPT), 0)
    decode(decoder, logits, SHORT_PROMPT, TOKENS)
    return resident_bytes() - before, logits.astype(np.float32)


def decoding(model: Path, threads: int) -> Work:
    decoder = Calls(OURS, model, threads)
    return partial(decode, decoder, step(decoder, prompt(SHORT_PROMPT), 0), SHORT_PROMPT, TOKENS)


def reading(model: Path, threads: int) -> Work:
    decoder = Calls(OURS, model, threads)
    return lambda: step(copy(decoder), prompt(LONG_PROMPT), 0)


def compare(models: tuple[Path, Path], options: argparse.Namespace) -> Iterator[list[str]]:
    (wide_bytes, expected), (narrow_bytes, actual) = (
        in_new_process(partial(memory_and_logits, model, empty_cache(model))) for model in models
    )
    if not (error := relative_error(actual, expected)) < MAX_ERROR:
        raise ValueError(f"{models[1]}: the relative error of the logits is {error:.1e}")
    sizes = [f"{size / 1e6:.0f} MB" for size in (wide_bytes, narrow_bytes)]
    yield ["memory", *sizes, f"{narrow_bytes / wide_bytes:.3f} of the memory"]

    for name, set_up, calls in (("a token", decoding, TOKENS), (f"a prompt of {LONG_PROMPT}", reading, 1)):
        with racers([partial(set_up, model, options.threads) for model in models]) as turns:
            seconds = take_turns(turns, options.rounds)
        times = [f"{1e3 * statistics.median(figures) / calls:.2f} ms" for figures in seconds]
        yield [name, *times, f"{median_ratio(*seconds):.2f} times as fast"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    add_page_options(parser, "half_weights")
    options = parser.parse_args()
    publish(markdown(["measure", "float32", "float16", "ratio"], compare(in_new_process(export), options)), options)


if __name__ == "__main__":
    main()
