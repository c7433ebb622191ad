"""A loaded model holds its packed weights, and not the file that they came from."""

import ctypes
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from caffe2_lite import Error, Predictor, export_onnx
from text_models import parse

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


def save_with(graph: str, path: Path, **weights: np.ndarray) -> Path:
    model = parse(graph)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)
    return path


def assert_weight_is_kept(predictor: Predictor, feeds: dict, weight: np.ndarray, folder: Path) -> None:
    """The weight "w" can be fetched, exported and pickled."""
    assert predictor.run(feeds, fetch=["w"])["w"].tobytes() == weight.tobytes()
    export_onnx(predictor, folder / "exported.onnx")
    for copy in (Predictor(folder / "exported.onnx"), pickle.loads(pickle.dumps(predictor))):
        assert copy.run(feeds)["y"].tobytes() == predictor.run(feeds)["y"].tobytes()


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_holds_a_tied_embedding_of_halves_once_and_in_16_bits(half: type, tmp_path: Path) -> None:
    table = (np.random.default_rng(0).random((4 * WIDTH, WIDTH), np.float32) / 32).astype(half)
    graph = "g (int64[N] ids) => (y) { x = Gather(w, ids) \n y = Gemm<transB = 1>(x, w) }"
    path = save_with(graph, tmp_path / "m.onnx", w=table)
    feeds = {"ids": np.array([7, 5000])}

    def assert_computes_with(table: np.ndarray) -> None:
        wide = table.astype(np.float32)
        y = predictor.run(feeds)["y"].astype(np.float32)
        np.testing.assert_allclose(y, wide[feeds["ids"]] @ wide.T, rtol=float(ml_dtypes.finfo(half).eps))

    before = resident_bytes()
    predictor = Predictor(path, threads=1)
    predictor.run(feeds)
    assert resident_bytes() - before < 1.3 * table.nbytes
    assert_computes_with(table)
    assert_weight_is_kept(predictor, feeds, table, tmp_path)
    predictor.replace_weights({"w": table[::-1]})
    assert_computes_with(table[::-1])


@pytest.mark.parametrize(("dtype", "bytes_per_weight"), [(np.int8, 1), (ml_dtypes.int4, 0.5)])
def test_holds_weight_only_quantized_weights_as_they_are(dtype: type, bytes_per_weight: float, tmp_path: Path) -> None:
    block = 128
    random = np.random.default_rng(0)
    w = random.integers(-8, 8, (4 * WIDTH, WIDTH), np.int8).astype(dtype)
    scale = random.random((len(w) // block, WIDTH), np.float32)
    graph = f"""g (float[N, {len(w)}] x) => (y) {{
        d = DequantizeLinear<axis = 0, block_size = {block}>(w, scale)
        y = MatMul(x, d)
    }}"""
    path = save_with(graph, tmp_path / "m.onnx", w=w, scale=scale)
    feeds = {"x": random.random((2, len(w)), np.float32)}

    def assert_computes_with(w: np.ndarray, scale: np.ndarray) -> None:
        floats = w.astype(np.float32) * scale.repeat(block, axis=0)
        np.testing.assert_allclose(predictor.run(feeds)["y"], feeds["x"] @ floats, rtol=1e-4, atol=1e-2)
        np.testing.assert_array_equal(predictor.run(feeds, fetch=["d"])["d"], floats)

    before = resident_bytes()
    predictor = Predictor(path, threads=1)
    predictor.run(feeds)
    assert resident_bytes() - before < (bytes_per_weight + 0.4) * w.size
    assert_computes_with(w, scale)
    assert_weight_is_kept(predictor, feeds, w, tmp_path)
    predictor.replace_weights({"scale": scale[::-1]})
    assert_computes_with(w, scale[::-1])
    predictor.replace_weights({"w": w[::-1]})
    assert_computes_with(w[::-1], scale[::-1])
