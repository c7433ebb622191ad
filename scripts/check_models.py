"""Checks c2l on real models, with rewrites on and off. scripts/check_models sets it up.

suite     the ten benchmark models, against PyTorch
minilm    Xenova/all-MiniLM-L6-v2 as published, on batches of changing size and length, against ONNX Runtime
resnet50  timm/resnet50.a1_in1k on a photograph, against PyTorch's top five
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skimage.data
import timm
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

import bench_models
from case_files import read_array, write_data_set

BUILD = Path(__file__).resolve().parent.parent / "build"
C2L = BUILD / "bin" / "c2l"
MODES = {"rewrites on": "--optimize", "rewrites off": "--nooptimize"}
MAX_RELATIVE_ERROR = 1e-4

SENTENCES = [
    "The cat sat on the mat.",
    "An inference engine runs a trained network on inputs that it has never seen, as quickly as the hardware allows.",
    "Hello!",
    "Rain is expected in Zürich on Tuesday, with highs of 14 degrees.",
    "She poured the tea, and the two of them watched the ferries cross the harbour until it grew dark.",
]
# The last batch returns to the first one's shape.
BATCHES = [SENTENCES[:1], SENTENCES, SENTENCES[2:4], [" ".join(SENTENCES * 2)], SENTENCES[2:3], SENTENCES[:1]]

# Whether a check passed, and what it found.
Finding = tuple[bool, str]


def run(case: Path, flag: str, data_set: int = 0) -> list[NDArray[Any]]:
    inputs = sorted((case / f"test_data_set_{data_set}").glob("input_*.pb"))
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([C2L, "run", case, *inputs, flag, f"--out={out}"], check=True, stdout=subprocess.DEVNULL)
        return [np.load(path) for path in sorted(Path(out).iterdir())]


def relative_error(case: Path, outputs: list[NDArray[Any]], data_set: int = 0) -> float:
    """The largest max |actual - expected| / max |expected| of any output."""
    errors = []
    for actual, path in zip(outputs, sorted((case / f"test_data_set_{data_set}").glob("output_*.pb")), strict=True):
        expected = read_array(path)
        same_shape = actual.shape == expected.shape
        errors.append(np.abs(actual - expected).max() / np.abs(expected).max() if same_shape else np.inf)
    return float(np.max(errors))


def judge(subject: str, error: float) -> Finding:
    return error < MAX_RELATIVE_ERROR, f"{subject}: relative error {error:.1e}"


def check_suite(models: Path) -> Iterator[Finding]:
    for name in bench_models.SUITE:
        case = models / name
        if not (case / "test_data_set_0" / "output_0.pb").exists():
            bench_models.export(name, case)
        for mode, flag in MODES.items():
            yield judge(f"{name}, {mode}", relative_error(case, run(case, flag)))


def write_minilm_case(repository: str, case: Path) -> list[tuple[int, ...]]:
    """Writes a data set for each batch, and returns their shapes."""
    case.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), case / "model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(case / "model.onnx", options)

    shapes = []
    for number, batch in enumerate(BATCHES):
        encodings = tokenizer.encode_batch(batch)
        inputs = {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
        }
        names = [output.name for output in session.get_outputs()]
        write_data_set(case, number, inputs, dict(zip(names, session.run(names, inputs), strict=True)))
        shapes.append(inputs["input_ids"].shape)
    return shapes


def check_minilm(models: Path) -> Iterator[Finding]:
    repository = "Xenova/all-MiniLM-L6-v2"
    case = models / "all-MiniLM-L6-v2"
    shapes = write_minilm_case(repository, case)
    for mode, flag in MODES.items():
        errors = [relative_error(case, run(case, flag, number), number) for number in range(len(shapes))]
        yield judge(f"{repository}, {mode}", float(np.max(errors)))
        in_turn = subprocess.run([C2L, "test", case, flag], check=False, stdout=subprocess.DEVNULL)
        yield in_turn.returncode == 0, f"{repository}, {mode}: one loaded model on {', '.join(map(str, shapes))}"


def top_five(scores: NDArray[Any]) -> list[int]:
    return [int(label) for label in np.argsort(-scores[0])[:5]]


def check_resnet50(models: Path) -> Iterator[Finding]:
    name = "resnet50.a1_in1k"
    case = models / name
    model = timm.create_model(name, pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    cat = transform(Image.fromarray(skimage.data.chelsea())).unsqueeze(0)
    bench_models.export_case(model, (cat,), case)

    expected = top_five(read_array(case / "test_data_set_0" / "output_0.pb"))
    classes = timm.data.ImageNetInfo()
    for mode, flag in MODES.items():
        outputs = run(case, flag)
        yield judge(f"timm/{name}, {mode}", relative_error(case, outputs))
        labels = top_five(outputs[0])
        words = ", ".join(classes.index_to_description(label).partition(",")[0] for label in labels)
        yield labels == expected, f"timm/{name}, {mode}: a cat is {labels} ({words}); PyTorch says {expected}"


CHECKS: dict[str, Callable[[Path], Iterator[Finding]]] = {
    "suite": check_suite,
    "minilm": check_minilm,
    "resnet50": check_resnet50,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="by default all")
    parser.add_argument("--models", type=Path, default=BUILD / "models", metavar="DIR", help="where models are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(sorted(unknown))}")

    failures = 0
    for name in arguments.checks or CHECKS:
        try:
            for passed, text in CHECKS[name](arguments.models):
                print(f"{'ok' if passed else 'FAILED':6}  {text}", flush=True)
                failures += not passed
        except subprocess.CalledProcessError as error:
            print(f"FAILED  {name}: {error}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
