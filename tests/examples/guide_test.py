"""Runs the examples of docs/guide.md in order. "..." in what they print stands for any text."""

import doctest
import os
import re
import shutil
import subprocess

from programs import BIN, HANG_SECONDS, ROOT

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_commands(block: str) -> None:
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, expected = example.split("\n", 1)
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=HANG_SECONDS,
        )
        is_expected = doctest.OutputChecker().check_output(expected, result.stdout, FLAGS)
        assert (result.returncode, is_expected) == (0, True), f"$ {command}\n{result.stdout}"


def run_python(block: str, names: dict) -> dict:
    test = doctest.DocTestParser().get_doctest(block, names, "guide", None, 0)
    assert doctest.DocTestRunner(verbose=False, optionflags=FLAGS).run(test, clear_globs=False).failed == 0
    return test.globs


def test_the_guides_examples_print_what_it_says() -> None:
    shutil.copy(ROOT / "examples/digits/model.onnx", ".")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/guide.md").read_text(), re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} == {"console", "pycon"}
    names = {}
    for language, block in blocks:
        if language == "console":
            run_commands(block)
        else:
            names = run_python(block, names)
