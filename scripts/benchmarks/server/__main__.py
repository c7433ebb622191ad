"""Benchmarks `c2l serve`. Each part prints its figures beside their targets, and fails on a wrong answer."""

import argparse
import shlex
import sys
from pathlib import Path

from scripts.benchmarks.engines import BUILD
from scripts.benchmarks.report import publish
from scripts.benchmarks.server import latency, overload, start, throughput
from scripts.benchmarks.server.protocol import ServerError

PARTS = {"start": start, "latency": latency, "throughput": throughput, "overload": overload}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="\n\n".join([__doc__, *(f"{name}: {part.__doc__}".strip() for name, part in PARTS.items())]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, one after another")
    parser.add_argument("--rounds", type=int, default=7, help="of all parts but overload (default: %(default)s)")
    parser.add_argument("--requests", type=int, default=624, help="in a turn of throughput (default: %(default)s)")
    parser.add_argument("--minutes", type=float, default=10, help="of overload (default: %(default)s)")
    parser.add_argument("--c2l", type=Path, default=BUILD / "bin/c2l", help="the program to benchmark")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more flags for c2l serve")
    parser.add_argument("--page", type=Path, help="a Markdown file whose sections server_PART the results replace")
    options = parser.parse_args()
    for name in [options.part] if options.part else PARTS:
        options.section = f"server_{name}"
        try:
            publish(PARTS[name].run(options), options)
        except ServerError as error:
            sys.exit(f"Failed: {error}")


if __name__ == "__main__":
    main()
