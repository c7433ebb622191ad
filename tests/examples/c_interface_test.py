"""The examples in C, Go and Rust, against ONNX's reference implementation."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from programs import BUILD, HANG_SECONDS, ROOT, run, save_model

MODEL = ROOT / "examples/digits/model.onnx"
PIXELS = np.loadtxt(MODEL.with_name("held_out.txt"), dtype="f4")[:40, 1:]
LINES = "".join(" ".join(map(str, row)) + "\n" for row in PIXELS)


def check_answers(lines):
    [scores] = ReferenceEvaluator(str(MODEL)).run(None, {"images": PIXELS.reshape(-1, 8, 8)})
    digits, probabilities = np.loadtxt(lines).T
    assert digits.tolist() == scores.argmax(axis=1).tolist()
    assert probabilities == pytest.approx(scores.max(axis=1), abs=1e-4)


def test_c():
    description, *answers = run("c_program", MODEL, stdin=LINES).stdout.splitlines()
    assert description == "images float32[batch,8,8]"
    check_answers(answers)
    assert run("c_program", "gone.onnx", status=1).stderr.startswith("error 2: ")


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_go():
    Path("caffe2_lite.pc").write_text(
        f"Name: caffe2_lite\nDescription: The build\nVersion: 0\nCflags: -I{BUILD}/include\n"
        f"Libs: -L{BUILD}/lib -Wl,-rpath,{BUILD}/lib -lcaffe2_lite\n"
    )
    program = Path("digits").resolve()
    # Go's cache does not see a change of the header or of pkg-config's answer, but it does see one of its flags.
    settings = {"PKG_CONFIG_PATH": str(Path.cwd()), "CGO_CPPFLAGS": f"-I{Path.cwd()}", "GOTOOLCHAIN": "local"}
    command = ["go", "build", "-buildvcs=false", "-o", program]
    subprocess.run(command, cwd=ROOT / "examples/go", env=os.environ | settings, timeout=HANG_SECONDS, check=True)

    refused, *answers = run(program, MODEL, stdin="1 2 3\n" + LINES).stdout.splitlines()
    assert refused == "error 1: float32[1,8,8] needs 256 bytes but 12 were given"
    check_answers(answers)

    endless = save_model("""g (float[1, 8, 8] images) => (float[1, 8, 8] y) <int64 n = {1152921504606846976}> {
        y = Loop(n, , images) <body = b (int64 i, bool go, float[1, 8, 8] v) => (bool on, float[1, 8, 8] next) {
            on = Identity(go)
            next = Neg(v)
        }>
    }""")
    assert run(program, "-timeout=20ms", endless, stdin="0 " * 64).stdout == "error 6: the call was cancelled\n"


@pytest.mark.skipif(not shutil.which("rustc"), reason="Rust is not installed")
def test_rust():
    program = Path("digits").resolve()
    library = [f"-L{BUILD}/lib", f"-Clink-arg=-Wl,-rpath,{BUILD}/lib"]
    command = ["rustc", "--edition=2021", ROOT / "examples/rust/main.rs", *library, "-o", program]
    subprocess.run(command, timeout=HANG_SECONDS, check=True)

    check_answers(run(program, MODEL, stdin=LINES).stdout.splitlines())
    refusal = run(program, MODEL, stdin="0 " * 65, status=1).stderr
    assert refusal == "error 1: float32[1,8,8] needs 256 bytes but 260 were given\n"
