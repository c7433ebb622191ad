"""Calls one Predictor from many threads, with random shapes, bad inputs, deadlines and weight swaps mixed in.

Every answer is checked against NumPy's for either weight. The first fifth of the calls is the warm-up, and the resident
memory of each later tenth is compared with that of the first after it. It fails on a wrong answer or a drift of 5%.
"""

import argparse
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.numpy_helper
import onnx.parser

import caffe2_lite
from scripts.benchmarks.engines import Array
from scripts.benchmarks.measures import resident_bytes
from scripts.benchmarks.report import add_page_options, markdown, publish

WORDS = 1000
WIDTH = 128
MAX_DRIFT = 0.05
GRAPH = f"""<ir_version: 8, opset_import: ["": 17]>
g (int64[B, T] words) => (float[B, {WIDTH}] y) {{
    x = Gather(table, words)
    projected = MatMul(x, w)
    h = Tanh(projected)
    keys = Transpose<perm = [0, 2, 1]>(h)
    scores = MatMul(h, keys)
    weights = Softmax<axis = -1>(scores)
    mixed = MatMul(weights, x)
    out = MatMul(mixed, w)
    y = ReduceMean<axes = [1], keepdims = 0>(out)
}}"""


def expected(words: Array, table: Array, w: Array) -> Array:
    x = table[words].astype(np.float64)
    h = np.tanh(x @ w)
    weights = np.exp(h @ h.mT)
    result: Array = (weights / weights.sum(-1, keepdims=True) @ x @ w).mean(1)
    return result


class Soak:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        table = random.normal(0, 0.3, [WORDS, WIDTH]).astype(np.float32)
        self.weights = [random.normal(0, WIDTH**-0.5, [WIDTH, WIDTH]).astype(np.float32) for _ in range(2)]
        model = onnx.parser.parse_model(GRAPH)
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [table, self.weights[0]], ["table", "w"]))
        self.predictor = caffe2_lite.Predictor(model.SerializeToString())
        self.inputs = [random.integers(0, WORDS, random.integers(1, [9, 129])) for _ in range(500)]
        self.answers = [[expected(words, table, w) for w in self.weights] for words in self.inputs]
        self.memory: list[int] = []
        self.outcomes: Counter[str] = Counter()
        self._lock = threading.Lock()

    def call(self, random: np.random.Generator) -> str:
        case, luck = random.integers(len(self.inputs)), random.random()
        words = self.inputs[case]
        if luck < 0.002:
            self.predictor.replace_weights({"w": self.weights[case % 2]})
        if luck > 0.95:
            try:
                self.predictor.run({"words": [words + WORDS, words[0], words + 0.5][case % 3]})
            except caffe2_lite.Error:
                return "refused"
            return "wrong"
        try:
            timeout = random.uniform(0, 5e-4) if luck > 0.85 else None
            y = self.predictor.run({"words": words}, ["y", "h"] if case % 7 == 0 else None, timeout=timeout)["y"]
        except caffe2_lite.Interrupted:
            return "interrupted" if timeout is not None else "wrong"
        is_right = any(y.shape == right.shape and np.abs(y - right).max() < 1e-5 for right in self.answers[case])
        return "right" if is_right else "wrong"

    def serve(self, seed: int, calls: int) -> None:
        random = np.random.default_rng(seed)
        for _ in range(calls):
            outcome = self.call(random)
            with self._lock:
                self.outcomes[outcome] += 1
                if self.outcomes.total() % 100 == 0:
                    self.memory.append(resident_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--calls", type=int, default=100_000)
    add_page_options(parser, "soak")
    options = parser.parse_args()
    soak, start = Soak(), time.perf_counter()
    print(f"{resident_bytes() / 2**20:.0f} MiB before the first call")
    with ThreadPoolExecutor(options.threads) as pool:
        list(pool.map(soak.serve, range(options.threads), [options.calls // options.threads] * options.threads))
    tenths = [statistics.median(part) for part in np.array_split(soak.memory, 10)]
    drift = max(abs(tenth / tenths[2] - 1) for tenth in tenths[2:])
    print(f"{dict(soak.outcomes)} in {time.perf_counter() - start:.0f} s")
    print("MiB in each tenth:", *(f"{tenth / 2**20:.0f}" for tenth in tenths), end="\n\n")
    header = ["calls", "threads", "wrong answers", "resident memory after the warm-up", "largest drift"]
    counts = (soak.outcomes.total(), options.threads, soak.outcomes["wrong"])
    row = [*(f"{count:,}" for count in counts), f"{tenths[2] / 2**20:.0f} MiB", f"{drift:.1%}"]
    publish(markdown(header, [row]), options)
    sys.exit(1 if soak.outcomes["wrong"] > 0 or drift > MAX_DRIFT else 0)


if __name__ == "__main__":
    main()
