import os
import sys
from pathlib import Path

import pytest

from programs import BUILD

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before any test imports ONNX Runtime.
os.environ["C2L_CHECK_FACTS"] = "1"  # Holds every Prepare against its operator's type and size rules.
sys.path.insert(0, str(BUILD / "python"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """In a parallel run, one worker takes a whole file or package, so that its fixtures are made once."""
    for item in items:
        owner = item.getparent(pytest.Package) or item
        item.add_marker(pytest.mark.xdist_group(owner.path.stem))


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("cuda_library") and not (BUILD / "lib" / "libcaffe2_lite_cuda.so").exists():
        pytest.skip("the CUDA library is not built")
    if not item.get_closest_marker("gpu"):
        return
    import caffe2_lite

    if not caffe2_lite.Predictor.supports_device("cuda"):
        (pytest.fail if "simulated_gpu" in os.environ.get("LD_PRELOAD", "") else pytest.skip)("there is no GPU")


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
