"""--timeout and --limits, and writes that fail."""

import resource
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from programs import BIN, c2l, fetched, save_model
from text_models import COUNTING, parse


def test_timeout():
    save_model(COUNTING)
    assert (
        "the time limit of 500 ms has passed"
        in c2l("run", "model.onnx", f"n={2**60}", "--timeout=0.5", status=1).stderr
    )
    assert fetched("model.onnx", "n=3", "--timeout=100") == {"y": 3}


@pytest.mark.parametrize(("form", "flag"), [("nets", "--timeout=0.001"), ("onnx", "--limits=time=0.001")])
def test_a_conversion_that_runs_out_of_time_writes_nothing(form, flag):
    chain = "\n".join(f"v{i + 1} = Neg(v{i})" for i in range(50_000))
    save_model(f"g (float v0) => (float v50000) {{ {chain} }}")
    assert "the time limit of 1 ms" in c2l("convert", "model.onnx", "out", f"--to={form}", flag, status=1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "flag",
    [
        "--timeout=0",
        "--timeout=nan",
        "--limits=memory",
        "--limits=memory=1X",
        "--limits=ram=1",
        "--limits=nesting=999",
        "--limits=rank=1.5",
    ],
)
def test_a_bad_limit_is_wrong_usage(flag):
    c2l("run", "model.onnx", flag, status=2)


def test_memory():
    save_model("g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }")
    arguments = "run", "model.onnx", "n=[1000000]"
    assert "memory limit of 1572864 bytes" in c2l(*arguments, "--limits=rank=4,memory=1.5M", status=1).stderr
    assert "float32[1000000]" in c2l(*arguments, "--limits=memory=1G").stdout


def test_inflated_size_counts_all_entries_of_an_archive():
    save_model("g (float[N] a, float[N] b) => (float[N] y) { y = Add(a, b) }")
    np.savez_compressed("inputs.npz", a=np.zeros(200, "f"), b=np.zeros(200, "f"))
    assert (
        "beyond the limit of 1024"
        in c2l("run", "model.onnx", "inputs.npz", "--limits=inflated_bytes=1K", status=1).stderr
    )
    c2l("run", "model.onnx", "inputs.npz", "--limits=inflated_bytes=2K")
    with zipfile.ZipFile("model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("model.onnx")
    for command in ["inspect", "model.zip"], ["convert", "model.zip", "nets", "--to=nets"]:
        assert '"model.onnx"' in c2l(*command, "--limits=inflated_bytes=10", status=1).stderr


WRITERS = {
    "out/output_0.npy": ["run", "model.onnx", "--random", "--out=out"],
    "out/output_0.json": ["run", "model.onnx", "--random", "--out=out", "--format=json"],
    "out/model.zip": ["convert", "model.onnx", "out/model.zip", "--to=zip"],
    "out/model.onnx": ["convert", "model.onnx", "out/model.onnx", "--to=onnx"],
    "out/init_net.pb": ["convert", "model.onnx", "out", "--to=nets"],
    "out/work.zip": ["shell", "model.onnx", "--commands=save out/work.zip"],
    "out/trace.json": ["bench", "model.onnx", "--runs=1", "--trace=out/trace.json"],
}


@pytest.mark.parametrize("file", WRITERS)
def test_a_full_disk_leaves_the_old_file(file):
    model = parse("g (float[999] x) => (float[999] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(999, "f"), "w"))
    onnx.save(model, "model.onnx")
    Path("out").mkdir()
    c2l(*WRITERS[file])
    old = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert Path(file) in old

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = subprocess.run([BIN / "c2l", *WRITERS[file]], preexec_fn=fill_the_disk, capture_output=True, text=True)
    assert (result.returncode, "cannot write" in result.stderr) == (1, True), result.stderr
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == old


def test_a_kill_leaves_the_old_file_or_the_new():
    save_model("g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }")
    Path("out").mkdir()
    np.save("out/output_0.npy", np.ones(1))
    with subprocess.Popen([BIN / "c2l", "run", "model.onnx", "n=[20000000]", "--out=out"]) as process:
        while process.poll() is None and len(list(Path("out").iterdir())) == 1:
            pass
        process.send_signal(signal.SIGKILL)
    assert np.load("out/output_0.npy").shape in [(1,), (20_000_000,)]


def test_a_full_standard_output_is_a_failure():
    with Path("/dev/full").open("w") as full:
        assert subprocess.run([BIN / "c2l", "ops"], stdout=full, stderr=subprocess.DEVNULL).returncode == 1
