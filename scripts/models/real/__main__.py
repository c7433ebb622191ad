"""Runs the checks. scripts/check_models sets this up."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers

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
from scripts.models.real.trial import Trial, judge, time_against_onnxruntime

# Each fetches or exports its models, and keeps in the given folder what it exports.
CHECKS: dict[str, Callable[[Path], Iterator[Trial]]] = {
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


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check_models", description=real.__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"by default all of {', '.join(CHECKS)}")
    parser.add_argument("--models", type=Path, default="build/models", metavar="DIR", help="where exports are kept")
    parser.add_argument("--times", action="store_true", help="also show rough CPU times, beside ONNX Runtime's")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(sorted(unknown))}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    failures = 0
    for name in arguments.checks or CHECKS:
        for trial in CHECKS[name](arguments.models):
            passed, lines = judge(trial)
            if passed and arguments.times and trial.is_timed:
                lines += time_against_onnxruntime(trial)
            print(f"{'ok' if passed else 'FAILED':6}  {trial.name}", *lines, sep="\n        ", flush=True)
            failures += not passed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
