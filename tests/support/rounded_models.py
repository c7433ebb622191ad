"""Small models whose layers are large enough for precision="fast" to round them."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from programs import save_model

# Other processors compute in float32 at either precision.
needs_int16 = pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text().split(), reason="nothing is rounded")

TWO_LAYERS = """g (float[N, 256] x) => (float[N, 256] y) {
    [first] product = MatMul(x, w)
    [bias] sum = Add(product, b)
    [relu] hidden = Relu(sum)
    [second] y = Gemm<transB = 1>(hidden, v, b)
}"""
SHAPES = {"w": (256, 256), "v": (256, 256), "b": (256,)}


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def with_weights(graph: str = TWO_LAYERS, path: str = "model.onnx", **shapes: tuple[int, ...]) -> Path:
    """Saves the graph with random weights of these shapes. Those of SHAPES are there by default."""
    model = onnx.load(save_model(graph, path))
    for seed, (name, shape) in enumerate((SHAPES | shapes).items(), start=1):
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape, seed=seed) / 16, name))
    onnx.save(model, path)
    return Path(path)
