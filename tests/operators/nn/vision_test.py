"""Operators that pool, fold and sample images."""

from typing import Any

import numpy as np
import pytest

from caffe2_lite import Error, Interrupted, Predictor
from single_node import Node, floats, ints, noise
from text_models import parse


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pool(p: int) -> None:
    x = noise(2, 3, 7, 6)
    window: dict[str, Any] = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    Node("LpPool", x, p=p, ceil_mode=1, opset=18, **window).matches_onnxruntime()
    Node("GlobalLpPool", x, p=p / 2, opset=1).gives((abs(x) ** (p / 2)).sum((2, 3), keepdims=True) ** (2 / p))


@pytest.mark.parametrize("shape", [(2, 3, 4, 6), (2, 3, 5, 7), (2, 2, 9)])
def test_max_unpool_undoes_max_pool(shape: tuple[int, ...]) -> None:
    x = noise(*shape)
    window: dict[str, Any] = {"kernel_shape": [2] * (x.ndim - 2), "strides": [2] * (x.ndim - 2)}
    pooled, indices = Node("MaxPool", x, outputs=2, **window).onnxruntime()
    Node("MaxUnpool", pooled, indices, ints(shape), **window).gives(x * np.isin(x, pooled))
    Node("MaxUnpool", pooled, indices + x.size, **window).fails("out of range")


def test_col2im() -> None:
    window: dict[str, Any] = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    node = Node("Col2Im", noise(2, 12, 16), ints([6, 5]), ints([3, 2]), **window)
    node.matches_onnxruntime()
    Node("Col2Im", ints([[[1, 2], [3, 4]]]), ints([3]), ints([2])).gives(ints([[[1, 5, 4]]]))
    Node("Col2Im", noise(2, 12, 15), ints([6, 5]), ints([3, 2]), **window).fails(r"\[N,C\*6,16\]")
    Node("Col2Im", noise(1, 1, 1), ints([2]), ints([-1])).fails("negative")


BOXES = floats([[0, 0, 17, 13], [3.3, 2.1, 9.7, 5.2], [-6, -5, 4, 30], [5, 5, 5, 5], [40, 40, 50, 50]])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("ratio", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(opset: int, ratio: int, mode: str) -> None:
    inputs = abs(noise(2, 3, 7, 9)), BOXES, ints([0, 1, 1, 0, 1])
    grid: dict[str, Any] = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": ratio}
    Node("RoiAlign", *inputs, opset=opset, mode=mode, **grid).matches_onnxruntime()


def test_roi_align_of_odd_regions() -> None:
    x = np.ones((1, 1, 4, 4), np.float32)
    Node("RoiAlign", x, BOXES[:0], ints([])).gives(noise(0, 1, 1, 1))
    # Six of the samples along each axis are within a pixel of the image.
    [y] = Node("RoiAlign", x, floats([[-1e6, -1e6, 1e6, 1e6]]), ints([0])).run()
    np.testing.assert_allclose(y, (6 / 2e6) ** 2, rtol=1e-6)
    Node("RoiAlign", x, floats([[0, 0, np.inf, 1]]), ints([0])).fails("finite")
    Node("RoiAlign", x, BOXES[:1], ints([1])).fails("batch index 1")


def test_max_roi_pool() -> None:
    x, rois = noise(2, 3, 7, 9), np.column_stack([floats([0, 1, 1, 0, 1]), BOXES])
    Node("MaxRoiPool", x, rois, pooled_shape=[3, 2], spatial_scale=0.5, opset=21).matches_onnxruntime()
    Node("MaxRoiPool", x[:1], rois, pooled_shape=[3, 2]).fails("batch index 1")


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample(mode: str, padding: str, align: int) -> None:
    attributes: dict[str, Any] = {"mode": mode, "padding_mode": padding, "align_corners": align, "opset": 20}
    grid = 2 * noise(2, 23, 13, 2)
    if (mode, padding) == ("cubic", "border"):  # Outside the image, implementations differ.
        grid = np.tanh(grid)
    Node("GridSample", noise(2, 3, 5, 4), grid, **attributes).matches_onnxruntime(1e-4)
    if mode != "cubic":
        Node("GridSample", noise(1, 2, 3, 2, 4), 2 * noise(1, 3, 4, 5, 3), **attributes).matches_onnxruntime(1e-4)


def test_grid_sample_of_other_types_and_odd_points() -> None:
    grid = floats([[[-1], [0], [np.nan], [np.inf], [-1e30]]])
    Node("GridSample", ints([[[10, 21]]]), grid, align_corners=1).gives(ints([[[10, 15, 0, 0, 0]]]))
    words = np.array([[["a", "b"]]], object)
    Node("GridSample", words, grid, mode="nearest", align_corners=1).gives(np.array([[["a", "a", "", "", ""]]], object))
    Node("GridSample", noise(1, 1, 0), grid, padding_mode="border").gives(np.zeros((1, 1, 5), np.float32))
    Node("GridSample", noise(1, 1, 2, 2), grid).fails("grid has shape")


@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(align: int) -> None:
    Node("AffineGrid", noise(2, 3, 4), ints([2, 1, 2, 3, 5]), align_corners=align).matches_onnxruntime()
    Node("AffineGrid", noise(2, 2, 3), ints([3, 1, 2, 3]), align_corners=align).fails("theta has shape")


def test_a_grid_of_one_line_lies_at_the_centre_as_in_pytorch() -> None:
    identity = floats([[[1, 0, 0], [0, 1, 0]]])
    Node("AffineGrid", identity, ints([1, 1, 1, 2]), align_corners=1).gives(floats([[[[-1, 0], [1, 0]]]]))


def test_deform_conv() -> None:
    x, w, offset, mask = noise(2, 4, 6, 7), noise(6, 2, 3, 2), 2 * noise(2, 24, 3, 6), noise(2, 12, 3, 6)
    window: dict[str, Any] = {"strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2], "group": 2}
    Node("DeformConv", x, w, offset, noise(6), mask, offset_group=2, **window).matches_reference()
    Node("DeformConv", x, w, offset, **window).fails("offset must have shape")


def test_deform_conv_without_offsets_is_conv() -> None:
    x, w = noise(1, 2, 4, 3, 5), noise(3, 2, 2, 2, 2)
    Node("DeformConv", x, w, np.zeros((1, 24, 3, 2, 4), np.float32)).gives(*Node("Conv", x, w).onnxruntime())


@pytest.mark.parametrize("height", [0, 2**40])
def test_pools_take_an_empty_image_and_do_not_walk_its_other_axis(height: int) -> None:
    x = np.empty((1, 1, height, 0), np.float32)
    [y] = Node("GlobalMaxPool", x).run(optimize=False)
    assert y.tolist() == [[[[-np.inf]]]]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    "node",
    [
        Node("RoiAlign", noise(1, 1, 8, 8), BOXES[:1] * 0, ints([0]), sampling_ratio=512, output_height=10**6),
        Node("MaxPool", noise(1, 1, 512, 1024), kernel_shape=[512, 1024], pads=[511, 1023, 511, 1023]),
    ],
)
def test_one_long_operator_stops_at_the_time_limit(node: Node, optimize: bool) -> None:
    with pytest.raises(Interrupted, match="time limit"):
        node.run(optimize, threads=1, limits={"time": 0.1})


def test_the_table_of_a_wide_window_counts_as_memory() -> None:
    graph = """g (float[1,4096,1,1] x) => (float[1,1,?,1] y) {
        image = Transpose<perm = [0, 3, 1, 2]>(x)
        y = MaxPool<kernel_shape = [65536, 1], pads = [65535, 0, 65535, 0]>(image)
    }"""
    with pytest.raises(Error, match="memory limit"):
        Predictor(parse(graph).SerializeToString(), limits={"memory": 2**26}).run({"x": noise(1, 4096, 1, 1)})
