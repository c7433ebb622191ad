"""Races caffe2_lite against ONNX Runtime GenAI and llama.cpp on language models with 4-bit weights.

Each engine reads a prompt and then decodes, in alternating turns, and so does a streaming read of memory. A MODEL is
smollm2, random_1b, or the folder of an int4 export by GenAI's model builder; the first two are exported to build/models
on the first run. llama.cpp joins if llama-cpp-python is installed, which pip compiles for this processor.
"""

import argparse
import importlib.util
import statistics
import subprocess
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from scripts.benchmarks.engines import BUILD
from scripts.benchmarks.language_engines import (
    Architecture,
    Generate,
    Load,
    load_caffe2_lite,
    load_genai,
    load_llama_cpp,
)
from scripts.benchmarks.measures import peak_resident_bytes, seconds_for
from scripts.benchmarks.report import add_page_options, markdown, publish
from scripts.benchmarks.turns import in_new_process, median_ratio, wait_until_idle
from scripts.models.builder_models import pretrained, random_llama

MODELS = {"smollm2": pretrained, "random_1b": random_llama}
ENGINES: dict[str, Load] = {"ours": load_caffe2_lite, "GenAI": load_genai}
if importlib.util.find_spec("llama_cpp"):
    ENGINES["llama.cpp"] = partial(load_llama_cpp, flash_attention=False)
    ENGINES["llama.cpp, flash"] = partial(load_llama_cpp, flash_attention=True)


@dataclass(frozen=True)
class Rates:
    """In each round: by engine the tokens a second, with ours first, and the bytes a second of a streaming read."""

    prompt: list[list[float]]
    decoding: list[list[float]]
    bandwidth: list[float]


def take_turn(generate: Generate, prompt: int, new: int) -> tuple[float, float]:
    """Tokens a second, for the prompt and in decoding."""
    tokens = generate(np.random.default_rng(0).integers(100, 20000, prompt).tolist(), new + 1)
    rates = prompt / seconds_for(lambda: next(tokens)), new / seconds_for(lambda: deque(tokens, 0))
    wait_until_idle()
    return rates


def race(folder: Path, threads: int, prompt: int, options: argparse.Namespace) -> Rates:
    engines = [load(folder, threads) for load in ENGINES.values()]
    for generate in engines:
        take_turn(generate, 8, 2)  # An engine may pack its weights in its first call.
    rates = Rates([[] for _ in engines], [[] for _ in engines], [])
    for _ in range(options.rounds):
        for index, generate in enumerate(engines):
            reading, decoding = take_turn(generate, prompt, options.tokens)
            rates.prompt[index].append(reading)
            rates.decoding[index].append(decoding)
        rates.bandwidth.append(float(subprocess.check_output([BUILD / "bin/read_bandwidth", str(threads)])))
    return rates


def speeds(rates: list[list[float]]) -> list[str]:
    """Each engine's, and ours over the fastest peer's."""
    ours, *peers = rates
    ratio = min(median_ratio(ours, peer) for peer in peers)
    return [*(f"{statistics.median(rate):.{0 if min(rate) > 100 else 1}f}" for rate in rates), f"{ratio:.2f}"]


def peak_bytes(load: Load, folder: Path, threads: int, prompt: int, new: int) -> int:
    take_turn(load(folder, threads), prompt, new)
    return peak_resident_bytes()


def tables(folders: dict[str, Path], options: argparse.Namespace) -> Iterator[str]:
    reading, decoding, memory = [], [], []
    for name, folder in folders.items():
        architecture = Architecture.of(folder)
        for prompt in options.prompts:
            size = architecture.bytes_for_a_token(prompt + options.tokens / 2)
            for threads in options.threads:
                rates = in_new_process(partial(race, folder, threads, prompt, options))
                share = size * median_ratio(rates.decoding[0], rates.bandwidth)
                case = [name, str(prompt), str(threads)]
                reading.append([*case, *speeds(rates.prompt)])
                bandwidth = f"{share:.0%} of {statistics.median(rates.bandwidth) / 1e9:.0f} GB/s"
                decoding.append([*case, *speeds(rates.decoding), f"{size / 1e6:.0f} MB", bandwidth])
            ours, theirs = (
                in_new_process(partial(peak_bytes, load, folder, max(options.threads), prompt, options.tokens))
                for load in (load_caffe2_lite, load_genai)
            )
            memory.append([name, str(prompt), f"{ours / 1e6:.0f} MB", f"{theirs / 1e6:.0f} MB", f"{ours / theirs:.2f}"])

    columns = ["model", "prompt", "threads", *ENGINES, "ratio"]
    yield "**The prompt**, in tokens a second\n\n" + markdown(columns, reading)
    columns += ["read for a token", "share of the bandwidth"]
    yield "**Decoding** after it, in tokens a second\n\n" + markdown(columns, decoding)
    yield "**Peak memory** of the whole process\n\n" + markdown(["model", "prompt", "ours", "GenAI", "ratio"], memory)


def main() -> None:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL", help="by default the first two")
    parser.add_argument("--prompts", type=numbers, default="256,2000", help="their lengths (default: %(default)s)")
    parser.add_argument("--tokens", type=int, default=64, help="how many to decode in a turn (default: %(default)s)")
    parser.add_argument("--threads", type=numbers, default="1,2", help="the thread counts (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5)
    add_page_options(parser, "language_models")
    options = parser.parse_args()
    folders = {
        Path(name).name: in_new_process(partial(MODELS[name], BUILD / "models")) if name in MODELS else Path(name)
        for name in options.models
    }
    publish("\n".join(tables(folders, options)), options)


if __name__ == "__main__":
    main()
