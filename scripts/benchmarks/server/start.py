"""The time from exec until MiniLM is ready and until it has answered, and the peak resident memory."""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path

from scripts.benchmarks.measures import peak_resident_bytes
from scripts.benchmarks.report import markdown
from scripts.benchmarks.server.clients import Connection, Load, fetch
from scripts.benchmarks.server.processes import c2l_serve, repository_of, running
from scripts.benchmarks.server.protocol import ENCODINGS, MINILM, Case, infer, read_cases

# The name, the unit and the target of each figure.
MEASURES = [
    ("time until ready", "ms", 500),
    ("time until the first answer", "ms", 500),
    ("peak memory by then", "MB", 150),
    ("peak memory after one client's traffic", "MB", None),
    ("peak memory after 16 clients' traffic", "MB", None),
]


def measure(options: argparse.Namespace, repository: Path, cases: list[Case]) -> list[float]:
    request = bytes(infer("minilm", cases[0].inputs, binary=False))
    start = time.perf_counter()
    with running(c2l_serve(options, repository)) as server:
        fetch(server, "/v2/health/ready")
        ready = time.perf_counter()
        with closing(Connection(server)) as connection:
            response = connection.ask(request)
        answered = time.perf_counter()
        response.check(cases[0].outputs)
        peaks = [peak_resident_bytes(server.pid)]
        for clients in (1, 16):
            for binary in ENCODINGS.values():
                Load("minilm", cases, binary, clients).rate([server], len(cases))
            peaks.append(peak_resident_bytes(server.pid))
    return [(ready - start) * 1e3, (answered - start) * 1e3, *(peak / 1e6 for peak in peaks)]


def run(options: argparse.Namespace) -> str:
    cases = read_cases(MINILM)
    (MINILM / "model.onnx").read_bytes()  # Into the page cache.
    with repository_of({"minilm": MINILM}) as repository:
        rounds = [measure(options, repository, cases) for _ in range(options.rounds)]
    rows = []
    for (name, unit, target), figures in zip(MEASURES, zip(*rounds, strict=True), strict=True):
        median = statistics.median(figures)
        verdict = f"{target} {unit}: {'met' if median <= target else 'missed'}" if target else ""
        rows.append([name, f"{median:.0f} {unit}", f"{max(figures):.0f} {unit}", verdict])
    return markdown(["measure", "median", "worst", "target"], rows)
