"""Each test needs a fresh process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from programs import BUILD, HANG_SECONDS

from .models import model

INSTALL = "import caffe2_lite.onnxruntime as ours\nours.install()\n"
# Prints the engine in this process, and in the children that it starts in each way that the arguments name.
FAMILY = """
import multiprocessing, subprocess, sys

def engine():
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    return InferenceSession.__module__.partition(".")[0]

if __name__ == "__main__":
    {first}
    import neighbour
    print(engine(), flush=True)
    for way in sys.argv[1:]:
        if way == "subprocess":
            subprocess.run([sys.executable, "-c", "import family; print(family.engine())"], cwd=sys.path[0], check=True)
        else:
            with multiprocessing.get_context(way).Pool(1) as pool:
                print(pool.apply(engine), flush=True)
    sys.exit(7)
"""


def python(*arguments, status=0, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [BUILD / "python", *path]))}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=HANG_SECONDS, check=False
    )
    assert result.returncode == status, result.stderr
    return result


@pytest.mark.parametrize("has_real_one", [True, False])
def test_imports_give_ours(has_real_one):
    Path("model.onnx").write_bytes(model())
    Path("only_numpy").mkdir()
    for entry in Path(np.__file__).parents[1].glob("numpy*"):
        Path("only_numpy", entry.name).symlink_to(entry)
    program = f"""{INSTALL}
import importlib.metadata, importlib.util, sys
ours.install()
import onnxruntime.capi._pybind_state as C
from onnxruntime import capi
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
import onnxruntime

assert onnxruntime is ours and capi is ours.capi and C.Fail is Fail and C.SessionOptions is ours.SessionOptions
assert importlib.util.find_spec("onnxruntime").origin == ours.__file__
assert importlib.util.find_spec("onnxruntime.capi")
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert onnxruntime.InferenceSession("model.onnx").run(["z"], dict(x=[[1, 2]]))[0].tolist() == [[2, 0]]
assert "onnx" not in sys.modules and "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
print(bool(importlib.util.find_spec("onnxruntime.quantization")), hasattr(onnxruntime, "datasets"))
"""
    result = python("-Werror", *([] if has_real_one else ["-S"]), "-c", program, path=["only_numpy"])
    assert result.stdout.split() == [str(has_real_one)] * 2


def test_onnx_runtimes_tools_work_over_our_sessions():
    weights = ", ".join(map(str, range(4)))
    graph = f"g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {{{weights}}}> {{ y = MatMul(x, w) }}"
    Path("model.onnx").write_bytes(model(graph))
    program = f"""{INSTALL}
import numpy as np
from onnxruntime import quantization

feed = dict(x=np.array([[1, 2]], "f4"))

class Reader(quantization.CalibrationDataReader):
    feeds = iter([feed])
    def get_next(self):
        return next(self.feeds, None)

quantization.quantize_static("model.onnx", "int8.onnx", Reader())
np.testing.assert_allclose(ours.InferenceSession("int8.onnx").run(None, feed)[0], [[4, 7]], atol=0.1)
assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
"""
    python("-c", program)


def test_it_warns_if_the_real_one_was_imported_first():
    program = f"import onnxruntime as real\n{INSTALL}import onnxruntime.capi\nassert onnxruntime.capi is ours.capi"
    assert "RuntimeWarning: onnxruntime was imported before" in python("-c", program).stderr


def write_family(first="pass"):
    Path("folder").mkdir()
    Path("folder/neighbour.py").touch()
    Path("folder/family.py").write_text(FAMILY.format(first=first))


def test_multiprocessings_children_follow():
    write_family(first=INSTALL.replace("\n", ";"))
    assert python("folder/family.py", "spawn", "forkserver", status=7).stdout.split() == ["caffe2_lite"] * 3


def test_runs_a_script_or_a_module_unedited(monkeypatch):
    write_family()
    assert python("folder/family.py", status=7).stdout.split() == ["onnxruntime"]
    result = python("-m", "caffe2_lite.onnxruntime", "folder/family.py", "spawn", "subprocess", status=7)
    assert result.stdout.split() == ["caffe2_lite"] * 3
    monkeypatch.chdir("folder")
    result = python("-m", "caffe2_lite.onnxruntime", "-m", "family", "spawn", status=7)
    assert result.stdout.split() == ["caffe2_lite"] * 2


@pytest.mark.parametrize("arguments", [["folder/__main__.py"], ["folder"], ["-m", "folder"]], ids=" ".join)
def test_a_program_sees_itself_as_under_python_alone_even_at_its_exit(arguments):
    Path("folder").mkdir()
    Path("folder/__main__.py").write_text("""
import atexit, pickle, sys

class Own:
    file = __file__

@atexit.register
def report():
    print(Own.file, __name__, repr(__package__), type(__builtins__), sys.argv, sys.path[0], pickle.dumps(Own()))
""")
    expected = python(*arguments, "a").stdout
    assert "Own" in expected
    assert python("-m", "caffe2_lite.onnxruntime", *arguments, "a").stdout == expected


def test_the_runner_explains_a_mistake():
    assert "usage" in python("-m", "caffe2_lite.onnxruntime", "-m", status=2).stderr
    assert "absent.py" in python("-m", "caffe2_lite.onnxruntime", "absent.py", status=1).stderr
    assert "no module 'absent'" in python("-m", "caffe2_lite.onnxruntime", "-m", "absent", status=1).stderr
