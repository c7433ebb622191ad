"""The whole detector runs, and its dense part agrees with ONNX Runtime."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import onnx.utils
import pytest
from PIL import Image

from programs import BUILD, ROOT, c2l, plugin_path
from single_node import run_in_onnxruntime

PLUGIN = f"--plugin={plugin_path('sparse_conv')}"
TAPS = ["backbone.a.5.relu", "backbone.b.5.relu", "neck", "features", "heat_map", "decoder"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bevfusion")
    command = [sys.executable, ROOT / "examples/bevfusion/detect.py", plugin_path("sparse_conv"), folder]
    text = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(BUILD / "python")}, text=True)
    assert "8,308,692 weights, all random" in text
    assert 63_000 < len(np.load(folder / "sweep.npz")["coors"]) < 65_000
    return folder


def test_draws_a_picture(folder):
    assert len(np.unique(Image.open(folder / "detections.png"))) > 100


def test_builds_four_submanifold_tables_and_folds_every_norm(folder):
    kinds = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    assert (kinds.count("GetIndicePairsImplicitGemm"), kinds.count("BatchNormalization")) == (21, 44)
    text = c2l("inspect", folder / "model.onnx", "--rewritten", PLUGIN).stdout.split("Init net")[0]
    assert re.findall(r"= autoware::GetIndicePairsImplicitGemm.* subm=(\d)", text) == ["1", "0"] * 4
    assert "= SpatialBN(" not in text
    assert text.count("= FusedAttention(") == 2


def test_the_rewrites_keep_the_dense_map(folder):
    c2l("compare", folder / "model.onnx", folder / "sweep.npz", "--fetch=dense_map", "--rtol=1e-5", PLUGIN)


def test_one_voxel_and_none(folder):
    for count in 0, 1:
        np.savez("few.npz", **{name: array[:count] for name, array in np.load(folder / "sweep.npz").items()})
        assert "score: float32[500]" in c2l("run", folder / "model.onnx", "few.npz", PLUGIN).stdout


def test_the_dense_part_agrees_with_onnx_runtime(folder):
    c2l("run", folder / "model.onnx", folder / "sweep.npz", "--fetch=dense_map", "--out=.", PLUGIN)
    model = onnx.load(folder / "model.onnx")
    model.graph.value_info.extend(map(onnx.helper.make_empty_tensor_value_info, [*TAPS, "best"]))
    dense = onnx.utils.Extractor(model).extract_model(["dense_map"], ["best", *TAPS])
    best, *taps = run_in_onnxruntime(dense, {"dense_map": np.load("output_0.npy")})
    np.savez("taps.npz", **dict(zip(TAPS, taps, strict=True)))
    # Rounding decides the order of peaks that are nearly as hot, so the decoder is given the same ones.
    np.save("best.npy", best)
    feeds = ["dense_map=output_0.npy", "best=best.npy"]
    text = c2l("compare", folder / "model.onnx", *feeds, "--against=taps.npz", "--rtol=1e-4", PLUGIN).stdout
    assert f"{len(TAPS)} blobs" in text
