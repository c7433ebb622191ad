"""A folder of nets holds the old model or the new one, wherever its writer is killed and whenever it is read."""

import itertools
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import caffe2_lite
from programs import BIN, HANG_SECONDS, c2l

ANSWERS = {"old": [1, 2], "new": [-10, -20]}


def write_models(rows):
    """Each has an operator and a weight of its own, so a mixture gives a third answer."""
    for name, operator, scale in (("old", "Relu", 1), ("new", "Neg", 10)):
        graph = f"g (int64[2] i) => (float[2] y) {{ h = Gather(w, i) y = {operator}(h) }}"
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
        model.graph.initializer.append(onnx.numpy_helper.from_array(scale * np.arange(rows, dtype="f"), "w"))
        onnx.save(model, f"{name}.onnx")


def version_at(path):
    answer = caffe2_lite.Predictor(path).run({"i": np.array([1, 2])})["y"].tolist()
    assert answer in ANSWERS.values()
    return "old" if answer == ANSWERS["old"] else "new"


def is_killed(call, number, *arguments):
    """Whether c2l got as far as that use of the system call."""
    strace = ["strace", "-e", f"trace=/^{call}", "-e", f"inject=/^{call}:signal=KILL:when={number}"]
    result = subprocess.run([*strace, BIN / "c2l", *arguments], capture_output=True, timeout=HANG_SECONDS)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return result.returncode != 0


# Text nets of this size have a data file.
@pytest.mark.parametrize(("form", "suffix", "rows"), [("nets", "pb", 3), ("text", "pbtxt", 5_000_000)])
def test_a_kill_at_any_step(form, suffix, rows):
    write_models(rows)
    seen = set()
    for call in ("rename", "unlink"):
        for number in itertools.count(1):
            c2l("convert", "old.onnx", "nets", f"--to={form}")
            assert len(list(Path("nets").glob("[!.]*"))) == (3 if form == "text" else 2)
            if not is_killed(call, number, "convert", "new.onnx", "nets", f"--to={form}"):
                break
            [version] = {version_at(Path("nets", name)) for name in ("", f"init_net.{suffix}", f"predict_net.{suffix}")}
            seen.add(version)
            # Nor may a second writer spoil what the first has left.
            assert is_killed("rename", 1, "convert", "new.onnx", "nets", f"--to={form}")
            assert version_at("nets") == version
    assert seen == {"old", "new"}


def test_nets_that_are_copied_in_by_hand_win_over_those_that_wait():
    write_models(3)
    c2l("convert", "old.onnx", "spare", "--to=nets")
    assert is_killed("rename", 3, "convert", "new.onnx", "nets", "--to=nets")
    assert version_at("nets") == "new"
    shutil.copytree("spare", "nets", dirs_exist_ok=True)
    assert version_at("nets") == "old"


@pytest.mark.parametrize(("form", "rows", "times"), [("nets", 30_000, 40), ("text", 5_000_000, 6)])
def test_loads_beside_two_writers(form, rows, times):
    write_models(rows)
    c2l("convert", "old.onnx", "nets", f"--to={form}")

    def write(name):
        for _ in range(times):
            c2l("convert", f"{name}.onnx", "nets", f"--to={form}")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in ANSWERS]
        while not all(writer.done() for writer in writers):
            version_at("nets")
        for writer in writers:
            writer.result()
    version_at("nets")
    assert len(list(Path("nets").iterdir())) == (3 if form == "text" else 2)
