"""The example's answers, against the labels of its data and ONNX's reference implementation."""

import re
from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

from programs import ROOT, run

MODEL = ROOT / "examples" / "digits" / "model.onnx"
DIGITS = ROOT / "examples" / "digits" / "held_out.txt"


def test_reads_the_held_out_digits() -> None:
    rows = np.loadtxt(DIGITS, dtype="f4")
    labels, images = rows[:, 0], rows[:, 1:].reshape(-1, 8, 8)
    (probabilities,) = ReferenceEvaluator(str(MODEL)).run(None, {"images": images})
    correct = np.sum(np.argmax(probabilities, axis=1) == labels)
    assert correct >= 0.97 * len(labels)

    text = run("read_digits", MODEL, DIGITS).stdout
    assert [int(answer) for answer in re.findall(r"reads (\d)", text)] == labels[:4].tolist()
    assert f"{correct} of {len(labels)} digits are read correctly" in text


def test_names_a_bad_file() -> None:
    Path("short.txt").write_text("7 0 0 16")
    assert "short.txt" in run("read_digits", MODEL, "short.txt", status=1).stderr
