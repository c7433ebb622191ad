"""Races caffe2_lite against ONNX Runtime at greedy decoding, where the KV cache grows with each token.

A MODEL is one step of a language model as scripts/models/real/generation.py exports it: `ids`, `mask` and `past` give
the last logits and the longer cache. `scripts/check_models distilgpt2` leaves two in build/models. Times are for one
token.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from scripts.benchmarks.engines import ONNX_RUNTIME, OURS, Array, Engine, Feeds
from scripts.benchmarks.measures import relative_error
from scripts.benchmarks.report import add_page_options, markdown, publish
from scripts.benchmarks.turns import Work, median_ratio, racers, take_turns

MAX_ERROR = 1e-4


def empty_cache(model: Path) -> Array:
    [past] = [value for value in onnx.load(model, load_external_data=False).graph.input if value.name == "past"]
    declared = past.type.tensor_type
    return np.zeros(
        [dim.dim_value for dim in declared.shape.dim], onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    )


class Calls:
    """Passes the cache from each call to the next."""

    def __init__(self, engine: Engine, model: Path, threads: int, cache: Array | None = None) -> None:
        self._infer = engine.load(model, threads)
        self._cache = empty_cache(model) if cache is None else cache

    def __call__(self, feeds: Feeds) -> Array:
        logits, self._cache = self._infer({**feeds, "past": self._cache})
        return logits


class Streamed:
    """Leaves the cache to a Stream, which updates it in place."""

    def __init__(self, model: Path, threads: int) -> None:
        import caffe2_lite

        predictor = caffe2_lite.Predictor(model, threads=threads)
        self._stream = caffe2_lite.Stream(predictor, {predictor.outputs[1].name: "past"})

    def __call__(self, feeds: Feeds) -> Array:
        [logits] = self._stream.run(feeds).values()
        assert isinstance(logits, np.ndarray)
        return logits

    def __copy__(self) -> "Streamed":
        twin = object.__new__(Streamed)
        twin._stream = copy(self._stream)
        return twin


# Gives the logits for `ids` and `mask`. A copy goes on from the same cache.
Decoder = Callable[[Feeds], Array]

DECODERS: dict[str, Callable[[Path, int], Decoder]] = {
    "ours, Stream": Streamed,
    "ours, single calls": partial(Calls, OURS),
    ONNX_RUNTIME.name: partial(Calls, ONNX_RUNTIME),
}


def step(decoder: Decoder, ids: Array, cached: int) -> Array:
    return decoder({"ids": ids.reshape(1, -1), "mask": np.ones((1, cached + ids.size), np.int64)})


def decode(start: Decoder, logits: Array, cached: int, tokens: int) -> Array:
    decoder = copy(start)
    for token in range(tokens):
        logits = step(decoder, logits.argmax(1), cached + token)
    return logits


def set_up(name: str, model: Path, prompt: int, options: argparse.Namespace, record: Path) -> Work:
    """Reads the prompt once. The work is to go on from there, and its last logits are saved to `record`.

    The prompt's last token comes alone, so that what happens once, as decoding begins, is not timed in every turn.
    """
    decoder = DECODERS[name](model, options.threads)
    ids = np.random.default_rng(0).integers(0, 1000, prompt)
    step(decoder, ids[:-1], 0)
    work = partial(decode, decoder, step(decoder, ids[-1:], prompt - 1), prompt, options.tokens)
    np.save(record, work())
    return work


def race(model: Path, prompt: int, options: argparse.Namespace) -> list[str]:
    """A row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        records = {name: Path(folder, f"{index}.npy") for index, name in enumerate(DECODERS)}
        with racers(
            [partial(set_up, name, model, prompt, options, record) for name, record in records.items()]
        ) as turns:
            *ours, expected = map(np.load, records.values())
            for actual in ours:
                error = relative_error(actual, expected)
                if not error < MAX_ERROR:
                    raise ValueError(f"{model}: the relative error of the last logits is {error:.1e}")
            figures = take_turns(turns, options.rounds)
    times = [f"{1e3 * statistics.median(seconds) / options.tokens:.1f} ms" for seconds in figures]
    return [model.parent.name, str(prompt), *times, f"{median_ratio(figures[-1], figures[0]):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="an .onnx file")
    parser.add_argument("--prompts", default="8,512,1000", help="the lengths of the prompts (default: %(default)s)")
    parser.add_argument("--tokens", type=int, default=16, help="how many to decode in a turn (default: %(default)s)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    add_page_options(parser, "decode")
    options = parser.parse_args()
    columns = ["export", "cached tokens", *DECODERS, "ratio to the Stream"]
    prompts = [int(prompt) for prompt in options.prompts.split(",")]
    publish(
        markdown(columns, [race(model, prompt, options) for model in options.models for prompt in prompts]), options
    )


if __name__ == "__main__":
    main()
