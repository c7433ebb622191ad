"""Far more clients than the queues hold, many of them ill-behaved, while new versions of the models arrive.

It fails on a wrong answer, an unclean refusal or a lost connection, and on growth of the memory after the first fifth
of the run, which must be long enough for a warm-up.
"""

import argparse
import asyncio
import re
import resource
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.measures import peak_resident_bytes, resident_bytes
from scripts.benchmarks.report import markdown
from scripts.benchmarks.server.clients import fetch
from scripts.benchmarks.server.overload_clients import (
    CLIENT_TIMEOUT,
    GRACE_SECONDS,
    KINDS,
    MAX_BODY,
    MAX_SEQUENCES,
    SEQUENCE_TIMEOUT,
    Crowd,
)
from scripts.benchmarks.server.overload_models import Publisher
from scripts.benchmarks.server.processes import Server, c2l_serve, repository_of, running
from scripts.benchmarks.server.protocol import MINILM, ServerError, require

FLAGS = [
    f"--max_body={MAX_BODY}",
    f"--max_sequences={MAX_SEQUENCES}",
    f"--client_timeout={CLIENT_TIMEOUT}",
    f"--sequence_timeout={SEQUENCE_TIMEOUT}",
]
SECONDS_PER_SAMPLE = 0.25
SECONDS_PER_VERSION = 4
WARM_UP_TENTHS = 2
MAX_GROWTH = 0.05


@dataclass(frozen=True)
class Usage:
    memory: int
    threads: int
    files: int

    @staticmethod
    def of(server: Server) -> "Usage":
        threads, files = (len(list(Path(f"/proc/{server.pid}/{name}").iterdir())) for name in ("task", "fd"))
        return Usage(resident_bytes(server.pid), threads, files)


async def overload(server: Server, crowd: Crowd, publisher: Publisher, seconds: float) -> list[list[Usage]]:
    """Returns the samples of each tenth of the time."""
    start = time.monotonic()
    until = start + seconds

    async def add_versions() -> None:
        while time.monotonic() + 2 * SECONDS_PER_VERSION < until:
            await asyncio.sleep(SECONDS_PER_VERSION)
            publisher.add_version()

    async def sample() -> list[list[Usage]]:
        tenths: list[list[Usage]] = [[] for _ in range(10)]
        for number, samples in enumerate(tenths, 1):
            while not samples or time.monotonic() < start + seconds * number / 10:
                await asyncio.sleep(SECONDS_PER_SAMPLE)
                samples.append(Usage.of(server))
            usage, visits = samples[-1], sum(outcomes.total() for outcomes in crowd.outcomes.values())
            print(
                f"{number / 10:4.0%}: {visits:,} outcomes, {median_memory(samples) / 1e6:.0f} MB,",
                f"{usage.threads} threads, {usage.files} file descriptors",
                flush=True,
            )
        return tenths

    try:
        async with asyncio.TaskGroup() as tasks:
            for kind in KINDS:
                for _ in range(kind.clients):
                    tasks.create_task(crowd.keep_visiting(kind, until))
            tasks.create_task(add_versions())
            sampler = tasks.create_task(sample())
    except* ServerError as errors:
        raise errors.exceptions[0] from None
    return sampler.result()


def median_memory(samples: list[Usage]) -> float:
    return statistics.median(usage.memory for usage in samples)


def check_rest(server: Server, before: Usage) -> Usage:
    """When the clients have left and their sequences have expired, the server must hold nothing of theirs."""
    time.sleep(SEQUENCE_TIMEOUT + GRACE_SECONDS)
    after = Usage.of(server)
    require(after.files <= before.files, f"{after.files} file descriptors are open, and {before.files} were")
    require(after.threads <= before.threads, f"there are {after.threads} threads, and there were {before.threads}")
    metrics = fetch(server, "/metrics").body.decode()
    for gauge in ("c2l_buffered_bytes", "c2l_open_sequences", "nv_inference_pending_request_count"):
        values = re.findall(rf"^{gauge}\S* (\d+)$", metrics, re.MULTILINE)
        require(set(values) == {"0"}, f"at rest, {gauge} is {values}")
    return after


def outcome_table(crowd: Crowd) -> str:
    def cell(name: str) -> str:
        outcomes = crowd.outcomes[name]
        return "; ".join(f"{outcome}: {outcomes[outcome]:,}" for outcome in sorted(outcomes, key=str))

    return markdown(
        ["a client that", "clients", "outcomes"], [[kind.name, f"{kind.clients:,}", cell(kind.name)] for kind in KINDS]
    )


def run(options: argparse.Namespace) -> str:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with repository_of({"minilm": MINILM}) as repository:
        publisher = Publisher(repository)
        with running(c2l_serve(options, repository, *FLAGS)) as server:
            fetch(server, "/v2/health/ready")
            before = Usage.of(server)
            crowd = Crowd(server.port, repository, publisher)
            tenths = asyncio.run(overload(server, crowd, publisher, options.minutes * 60))
            after = check_rest(server, before)
            peak = peak_resident_bytes(server.pid)
            serving = int(fetch(server, "/v2/models/lookup").json["versions"][-1])
            require(serving == publisher.good[-1], f"version {serving} serves, not {publisher.good[-1]}")

    first, *later = map(median_memory, tenths[WARM_UP_TENTHS:])
    growth = max(later) / first - 1
    figures = {
        "minutes": f"{options.minutes:g}",
        "versions served": str(len(crowd.versions)),
        "broken ones": str(len(publisher.broken)),
        "memory after the warm-up": f"{first / 1e6:.0f} MB",
        "peak": f"{peak / 1e6:.0f} MB",
        "at rest": f"{after.memory / 1e6:.0f} MB",
        "most threads": str(max(usage.threads for samples in tenths for usage in samples)),
        "largest growth": f"{growth:.1%}",
        "target": f"{MAX_GROWTH:.0%}: {'met' if growth <= MAX_GROWTH else 'missed'}",
    }
    tables = f"{outcome_table(crowd)}\n{markdown(list(figures), [list(figures.values())])}"
    missing = [
        f"{each} for a client that {kind.name}"
        for kind in KINDS
        for each in kind.needed
        if not crowd.outcomes[kind.name][each]
    ]
    require(not missing, f"the run never had {', '.join(missing)}\n\n{tables}")
    require(len(crowd.versions) > 1 and publisher.broken, f"the run was too short for new versions\n\n{tables}")
    require(growth <= MAX_GROWTH, f"the memory is not flat\n\n{tables}")
    return tables
