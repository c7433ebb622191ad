"""A loaded model holds its packed weights, and not the file that they came from."""

import ctypes
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from caffe2_lite import Error, Predictor

WIDTH = 2048
LAYERS = 3


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # Or a copy could hide in memory that was freed before.
    [kilobytes] = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


# The name's length shifts the weights in the file, so that each has every alignment in turn.
@pytest.mark.parametrize("name", ["g", "gg", "ggg", "gggg"])
@pytest.mark.parametrize("map_weights", [False, True])
def test_holds_one_copy_of_each_weight_and_little_of_a_mapped_embedding(
    name: str, map_weights: bool, tmp_path: Path
) -> None:
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.random((WIDTH, WIDTH), np.float32) / WIDTH for i in range(LAYERS)}
    table = random.random((4 * WIDTH, WIDTH), np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "ids"], ["x0"]),
            *(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)),
        ],
        name,
        [helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["n"])],
        [helper.make_empty_tensor_value_info(f"x{LAYERS}")],
        [numpy_helper.from_array(value, key) for key, value in {**weights, "table": table}.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), tmp_path / "m")
    ids = np.array([7, 5000])

    before = resident_bytes()
    predictor = Predictor(tmp_path / "m", threads=1, map_weights=map_weights)
    [y] = predictor.run({"ids": ids}).values()
    with pytest.raises(Error, match="out of range"):  # The search for the culprit must not bring the weights in.
        predictor.run({"ids": 10 * ids})
    held = resident_bytes() - before - (0 if map_weights else table.nbytes)
    assert held < 1.3 * sum(weight.nbytes for weight in weights.values())

    np.testing.assert_allclose(y, np.linalg.multi_dot([table[ids], *weights.values()]), rtol=1e-5)
    fetched = predictor.run({"ids": ids}, fetch=["w1", "table"])
    np.testing.assert_array_equal(fetched["w1"], weights["w1"])
    np.testing.assert_array_equal(fetched["table"], table)
