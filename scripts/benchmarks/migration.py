"""Runs packages unedited on ONNX Runtime and on caffe2_lite, compares their answers, and times them in turns."""

import argparse
import importlib.metadata
import socket
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast
from unittest import mock

import numpy as np

from scripts.benchmarks import client_packages
from scripts.benchmarks.client_packages import Answer, Job
from scripts.benchmarks.turns import Racer, Work, median_ratio, racers, take_turns

PACKAGES = ("magika", "rapidocr", "silero-vad", "faster-whisper", "piper-tts")
SPEECH_SECONDS = 30

MakeJob = Callable[[], Job]


def _set_up(make_job: MakeJob, *, is_ours: bool) -> Job:
    mock.patch.object(socket.socket, "connect", side_effect=OSError("the packages must work offline")).start()
    if is_ours:
        import caffe2_lite.onnxruntime

        caffe2_lite.onnxruntime.install()
    return make_job()


def _answer(job: Work) -> tuple[Answer, list[str]]:
    """With it, the engines whose libraries the process has loaded. It fails if no session was run."""
    from onnxruntime import InferenceSession

    with mock.patch.object(InferenceSession, "run", autospec=True, side_effect=InferenceSession.run) as run:
        answer = cast(Job, job).answer()
    run.assert_called()
    libraries = Path("/proc/self/maps").read_text()
    return answer, [name for name in ("onnxruntime_pybind11_state", "libcaffe2_lite_engine") if name in libraries]


@contextmanager
def on_both_engines(make_job: MakeJob) -> Iterator[list[Racer]]:
    """A fresh process for ONNX Runtime, and then one for ours."""
    with racers([partial(_set_up, make_job, is_ours=is_ours) for is_ours in (False, True)]) as both:
        yield both


def compare(both: list[Racer]) -> float:
    """Raises AssertionError unless each ran on its own engine, to the same answer. Returns the largest difference."""
    (expected, their_engines), (actual, our_engines) = (racer.apply(_answer) for racer in both)
    np.testing.assert_equal([their_engines, our_engines], [["onnxruntime_pybind11_state"], ["libcaffe2_lite_engine"]])
    if not expected.verdict:
        raise AssertionError("the input gives no answer to compare")
    np.testing.assert_equal(actual.verdict, expected.verdict)
    ours, theirs = np.asarray(actual.numbers), np.asarray(expected.numbers)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=expected.tolerance, equal_nan=False, strict=True)
    return float(np.abs(ours - theirs).max())


def _job_of(package: str) -> MakeJob:
    if package in ("magika", "rapidocr"):
        return client_packages.magika if package == "magika" else client_packages.rapidocr
    # These import ONNX Runtime, and each worker imports this module.
    from scripts.models.real.sources import hub_file
    from scripts.models.real.speech import PIPER, PIPER_VOICE, spoken_sample

    if package == "piper-tts":
        hub_file(PIPER, f"{PIPER_VOICE}.json")
        return partial(client_packages.piper, hub_file(PIPER, PIPER_VOICE))
    speech = np.resize(spoken_sample(client_packages.RATE), SPEECH_SECONDS * client_packages.RATE)
    return partial(client_packages.silero_vad if package == "silero-vad" else client_packages.faster_whisper, speech)


def _row(package: str, rounds: int) -> str:
    with on_both_engines(_job_of(package)) as both:
        difference = compare(both)
        theirs, ours = take_turns(both, rounds)
    times = " | ".join(f"{1000 * statistics.median(seconds):.1f}" for seconds in (theirs, ours))
    version = importlib.metadata.version(package)
    return f"| {package} {version} | {times} | {median_ratio(theirs, ours):.2f} | {difference:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check_migration", description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES, help=f"by default {', '.join(PACKAGES)}")
    parser.add_argument("--rounds", type=int, default=11, help="the turns that each engine takes")
    arguments = parser.parse_args()
    if unknown := set(arguments.packages) - set(PACKAGES):
        parser.error(f"there is no check of {', '.join(sorted(unknown))}")

    print("| package | ONNX Runtime, ms | caffe2_lite, ms | speed-up | largest difference |")
    print("| --- | --- | --- | --- | --- |")
    failures = []
    for package in arguments.packages:
        try:
            print(_row(package, arguments.rounds), flush=True)
        except AssertionError as error:
            failures.append(f"{package} has failed: {error}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
