"""Runs the checks. scripts/check_models sets this up."""

import argparse
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import torch
import transformers

from scripts.benchmarks.report import add_page_options, publish
from scripts.models import real
from scripts.models.real import (
    benchmarks,
    embeddings,
    file_types,
    generation,
    ocr,
    pipelines,
    speech,
    vision,
    voice_activity,
    wild,
)
from scripts.models.real.fast import judge_fast, verdict_table
from scripts.models.real.trial import Trial, judge, time_against_onnxruntime

# Fetches or exports its models, and keeps in the given folder what it exports.
Check = Callable[[Path], Iterator[Trial]]


def first_trial(check: Check) -> Check:
    return lambda folder: islice(check(folder), 1)


CHECKS: dict[str, Check] = {
    "suite": benchmarks.suite,
    "minilm": embeddings.minilm,
    "distilgpt2": generation.distilgpt2,
    "smollm2": generation.smollm2,
    "whisper": generation.whisper,
    "resnet50": vision.resnet50,
    "vit": vision.vit,
    "detr": vision.detr,
    "piper": speech.piper,
    "kokoro": speech.kokoro,
    "silero": voice_activity.silero,
    "rapidocr": ocr.rapidocr,
    "magika": file_types.magika,
    "sklearn": pipelines.scikit_learn,
    "wild": wild.suite,
}
# The pretrained float32 networks on real input. Of a model that comes in several forms, the first is enough.
FAST_CHECKS = {
    **{name: first_trial(CHECKS[name]) for name in ("minilm", "distilgpt2", "smollm2", "whisper")},
    **{name: first_trial(CHECKS[name]) for name in ("resnet50", "vit", "detr")},
    **{name: CHECKS[name] for name in ("piper", "kokoro", "silero", "rapidocr", "magika")},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check_models", description=real.__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"by default all of {', '.join(CHECKS)}")
    parser.add_argument("--models", type=Path, default="build/models", metavar="DIR", help="where exports are kept")
    parser.add_argument("--times", action="store_true", help="also show rough CPU times, beside ONNX Runtime's")
    parser.add_argument("--precision", choices=("exact", "fast"), default="exact", help="default: %(default)s")
    add_page_options(parser, "fast")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(sorted(unknown))}")
    if arguments.precision == "exact" and arguments.page:
        parser.error("--page needs --precision=fast")
    if arguments.precision == "fast" and arguments.times:
        parser.error("--times needs --precision=exact; `scripts/benchmark fast` times the other")
    if arguments.precision == "fast" and (others := set(arguments.checks) - set(FAST_CHECKS)):
        parser.error(f"--precision=fast checks {', '.join(FAST_CHECKS)}, but not {', '.join(sorted(others))}")
    return arguments


def show(trial: Trial, passed: bool, lines: list[str]) -> None:
    print(f"{'ok' if passed else 'FAILED':6}  {trial.name}", *lines, sep="\n        ", flush=True)


def check_exact(arguments: argparse.Namespace) -> bool:
    all_passed = True
    for name in arguments.checks or CHECKS:
        for trial in CHECKS[name](arguments.models):
            passed, lines = judge(trial)
            if passed and arguments.times and trial.is_timed:
                lines += time_against_onnxruntime(trial)
            show(trial, passed, lines)
            all_passed &= passed
    return all_passed


def check_fast(arguments: argparse.Namespace) -> bool:
    verdicts = []
    for name in arguments.checks or FAST_CHECKS:
        for trial in FAST_CHECKS[name](arguments.models):
            verdicts.append(judge_fast(trial))
            show(trial, verdicts[-1].passed, verdicts[-1].lines())
    publish(verdict_table(verdicts), arguments)
    return all(verdict.passed for verdict in verdicts)


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    check = check_fast if arguments.precision == "fast" else check_exact
    return 0 if check(arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
