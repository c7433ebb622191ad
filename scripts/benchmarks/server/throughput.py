"""MiniLM's requests a second from 16 clients, against ONNX Runtime behind uvicorn, as it comes and at its best."""

import argparse
import os
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from scripts.benchmarks.engines import ONNX_RUNTIME
from scripts.benchmarks.report import markdown
from scripts.benchmarks.server.clients import Load, fetch
from scripts.benchmarks.server.processes import Server, c2l_serve, repository_of, running
from scripts.benchmarks.server.protocol import ENCODINGS, MINILM, read_cases
from scripts.benchmarks.turns import median_ratio, take_turns

TARGET_RATIO = 1.5
ONE_LENGTH = 16
# A trial is noisy, so this many of its fastest set-ups go on to the rounds.
FINALISTS = 2


@dataclass(frozen=True)
class SetUp:
    """Each process has its own port and an equal share of the clients, as behind a perfect load balancer."""

    processes: int = 1
    pool: int = 0
    threads: int = 1
    spin: bool = False
    plain_json: bool = False

    def __str__(self) -> str:
        if self.processes > 1:
            return f"{self.processes} processes"
        threads = f", {self.threads} threads a call{', spinning' if self.spin else ''}" if self.threads > 1 else ""
        return (f"a pool of {self.pool}" if self.pool else "inline") + threads

    def start(self, stack: ExitStack) -> list[Server]:
        app = [sys.executable, "-m", "scripts.benchmarks.server.uvicorn_app", MINILM / "model.onnx"]
        flags = [f"--pool={self.pool}", f"--threads={self.threads}", *(["--spin"] if self.spin else [])]
        flags += ["--plain-json"] if self.plain_json else []
        return [stack.enter_context(running([*app, *flags])) for _ in range(self.processes)]


# One process, ONNX Runtime's defaults, and the standard library's JSON.
MINIMAL = SetUp(threads=0, spin=True, plain_json=True)


def set_ups(cpus: int) -> list[SetUp]:
    threaded = [SetUp(pool=pool, threads=cpus, spin=spin) for pool in (0, cpus) for spin in (True, False)]
    return list(dict.fromkeys([SetUp(processes=cpus), SetUp(pool=cpus), SetUp(pool=2 * cpus), *threaded]))


def rows_and_calls(server: Server) -> tuple[int, int]:
    [counts] = fetch(server, "/v2/models/minilm/stats").json["model_stats"]
    return counts["inference_count"], counts["execution_count"]


def compare(
    load: Load,
    ours: Server,
    unbatched: Server,
    minimal: list[Server],
    peers: dict[SetUp, list[Server]],
    options: argparse.Namespace,
) -> list[str]:
    def turn(servers: Sequence[Server]) -> float:
        return load.rate(servers, options.requests)

    for servers in ([ours], [unbatched], minimal, *peers.values()):
        load.rate(servers, options.requests // 3)  # The warm-up.
    trial = {set_up: turn(servers) for set_up, servers in peers.items()}
    ranking = sorted(trial, key=trial.__getitem__, reverse=True)
    print(*(f"{trial[set_up]:6.0f} a second: {set_up}" for set_up in ranking), sep="\n", end="\n\n", flush=True)

    finalists = ranking[:FINALISTS]
    turns = [partial(turn, servers) for servers in ([ours], *map(peers.__getitem__, finalists), minimal, [unbatched])]
    before = rows_and_calls(ours)
    our_rates, *their_rates, minimal_rates, unbatched_rates = take_turns(turns, options.rounds)
    rows, calls = (now - then for now, then in zip(rows_and_calls(ours), before, strict=True))
    best, best_rates = min(zip(finalists, their_rates, strict=True), key=lambda peer: median_ratio(our_rates, peer[1]))

    def against(rates: Sequence[float]) -> list[str]:
        ratio = median_ratio(our_rates, rates)
        return [f"{statistics.median(rates):.0f}", f"{ratio:.2f}: {'met' if ratio >= TARGET_RATIO else 'missed'}"]

    return [
        f"{statistics.median(our_rates):.0f}",
        f"{rows / calls:.2f}",
        f"{statistics.median(unbatched_rates):.0f}",
        *against(minimal_rates),
        str(best),
        *against(best_rates),
    ]


def run(options: argparse.Namespace) -> str:
    cases = read_cases(MINILM)
    lengths = [case.inputs["input_ids"].size for case in cases]
    workloads = {
        f"{min(lengths)} to {max(lengths)}": cases,
        str(ONE_LENGTH): [case for case, length in zip(cases, lengths, strict=True) if length == ONE_LENGTH],
    }
    rows = []
    with ExitStack() as stack:
        repository = stack.enter_context(repository_of({"minilm": MINILM}))
        ours = stack.enter_context(running(c2l_serve(options, repository)))
        unbatched = stack.enter_context(running(c2l_serve(options, repository, "--max_batch=1")))
        minimal = MINIMAL.start(stack)
        peers = {set_up: set_up.start(stack) for set_up in set_ups(len(os.sched_getaffinity(0)))}
        for tokens, sentences in workloads.items():
            for encoding, binary in ENCODINGS.items():
                print(f"ONNX Runtime's trial with {tokens} tokens in {encoding}")
                load = Load("minilm", sentences, binary)
                rows.append([tokens, encoding, *compare(load, ours, unbatched, minimal, peers, options)])
    ratio = f"ratio, target {TARGET_RATIO}"
    theirs = [f"{ONNX_RUNTIME.name} {ONNX_RUNTIME.version()}, minimal", ratio, "best set-up", "its rate", ratio]
    return markdown(["tokens", "tensors", "ours", "mean batch", "`--max_batch=1`", *theirs], rows)
