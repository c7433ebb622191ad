"""Starts and stops the servers, which listen on free ports of 127.0.0.1."""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.server.protocol import ServerError, require

HOST = "127.0.0.1"
HANG_SECONDS = 90


@dataclass(frozen=True)
class Server:
    pid: int
    port: int


@contextmanager
def running(command: Sequence[object]) -> Iterator[Server]:
    """Waits for the server to print its URL. In the end it gets SIGTERM, and must exit with 0."""
    arguments = list(map(str, command))
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            assert process.stdout
            if not (url := re.fullmatch(rf"Serving on http://{HOST}:(\d+)\n", process.stdout.readline())):
                raise ServerError("the server did not start")
            yield Server(process.pid, int(url[1]))
            require(process.poll() is None, f"the server ended by itself, with the status {process.returncode}")
            process.terminate()
            require(process.wait(HANG_SECONDS) == 0, f"after SIGTERM the exit status is {process.returncode}")
        except (ServerError, OSError) as error:
            log.seek(0)
            last_lines = "".join(log.readlines()[-10:])
            raise ServerError(f"{error}\nThe log of {' '.join(arguments)} ends with:\n{last_lines}") from error
        finally:
            process.kill()


@contextmanager
def repository_of(cases: Mapping[str, Path]) -> Iterator[Path]:
    """A temporary model repository, in which version 1 of each name is that folder's model."""
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            version = Path(folder, name, "1")
            version.mkdir(parents=True)
            (version / "model.onnx").symlink_to(case / "model.onnx")
        yield Path(folder)


def c2l_serve(options: argparse.Namespace, repository: Path, *flags: str) -> list[object]:
    return [options.c2l, "serve", repository, *options.flags, *flags, f"--http={HOST}:0"]
