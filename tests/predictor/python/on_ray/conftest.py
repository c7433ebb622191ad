"""A real Ray cluster of one node, on the loopback interface."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import ray

from programs import BUILD, ROOT

DIGITS = ROOT / "examples/digits"


@pytest.fixture(scope="package")
def cluster():
    folder = tempfile.mkdtemp(prefix="ray")  # The paths of its sockets must be short.
    with pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks the cloud providers' metadata addresses where it runs, even with statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HOME", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("PYTHONPATH", str(BUILD / "python"), prepend=os.pathsep)
        ray.init(
            "local",
            num_cpus=8,  # Ray only counts them. With few, it is slow to share them among a job's stages.
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=200 << 20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        yield
        ray.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="package")
def digits():
    """The model, 300 images, and ONNX Runtime's probabilities for them."""
    images = np.loadtxt(DIGITS / "held_out.txt", dtype="f4")[:, 1:].reshape(-1, 8, 8)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [expected] = onnxruntime.InferenceSession(DIGITS / "model.onnx", options).run(None, {"images": images})
    return DIGITS / "model.onnx", images, expected
