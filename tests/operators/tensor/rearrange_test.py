"""Operators that mark, select and move elements."""

import numpy as np
import pytest
from onnx import TensorProto

from single_node import Node, floats, ints, noise

WORDS = np.array(["b", "a", "b", "", "c", "a"], object)


def test_one_hot_wraps_negative_indices_from_opset_11() -> None:
    inputs = floats([-1, 1.9, 3]), np.array([3], np.uint8), np.array(["off", "on"], object)
    Node("OneHot", *inputs, opset=9).gives(inputs[2][ints([[0, 0, 0], [0, 1, 0], [0, 0, 0]])])
    Node("OneHot", *inputs, opset=11, axis=0).gives(inputs[2][ints([[0, 0, 0], [0, 1, 0], [1, 0, 0]])])
    Node("OneHot", ints([0]), ints(-1), floats([0, 1])).fails("depth is -1")
    Node("OneHot", ints([0]), ints(2), floats([1])).fails("values has shape")


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_hardmax_marks_the_first_of_equals(opset: int, axis: int) -> None:
    Node("Hardmax", noise(3, 4, 5).round(), opset=opset, axis=axis).matches_onnxruntime()


@pytest.mark.parametrize("k", [-9, -2, 0, 3, 4, 9])
def test_eye_like(k: int) -> None:
    Node("EyeLike", noise(3, 4), k=k, dtype=TensorProto.BOOL).gives(np.eye(3, 4, k, bool))


def test_compress() -> None:
    x = noise(2, 3)
    Node("Compress", WORDS, np.array([False, True, True])).gives(WORDS[1:3])
    Node("Compress", x, np.zeros(3, bool), axis=-1).gives(x[:, :0])
    Node("Compress", x, np.ones(3, bool), axis=0).fails("2")


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_unique_slices(axis: int) -> None:
    x = np.moveaxis(noise(40, 2, 2) > 0, 0, axis).astype(np.float16)
    Node("Unique", x, outputs=4, axis=axis).gives(*np.unique(x, True, True, True, axis))


def test_unique_strings_nans_and_nothing() -> None:
    expected = WORDS[[0, 1, 3, 4]], ints([0, 1, 3, 4]), ints([0, 1, 0, 2, 3, 1]), ints([2, 2, 1, 1])
    Node("Unique", WORDS, outputs=4, sorted=0).gives(*expected)
    Node("Unique", floats([np.nan, 1, np.nan, -np.inf])).gives(floats([-np.inf, 1, np.nan]))
    Node("Unique", noise(0, 2), outputs=2).gives(noise(0), ints([]))
    Node("Unique", np.empty((0, 2**60), np.float32), axis=0).fails("sizes of the empty tensor")


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode: str) -> None:
    Node("DepthToSpace", noise(2, 18, 2, 5), blocksize=3, mode=mode).matches_onnxruntime()
    Node("DepthToSpace", noise(0, 4, 1, 1), blocksize=2, mode=mode).gives(noise(0, 1, 2, 2))
    Node("DepthToSpace", noise(1, 6, 1, 1), blocksize=2, mode=mode).fails("does not divide")


def test_space_to_depth() -> None:
    Node("SpaceToDepth", noise(2, 2, 6, 9), blocksize=3).matches_onnxruntime()
    Node("SpaceToDepth", noise(1, 1, 2, 3), blocksize=2).fails("does not divide")


def test_center_crop_pad() -> None:
    Node("CenterCropPad", noise(5, 2, 4), ints([7, 2]), axes=[-1, 0]).matches_reference()
    Node("CenterCropPad", noise(0), ints([2])).gives(floats([0, 0]))
    Node("CenterCropPad", noise(2, 2), ints([2])).fails("a size for each")


def test_reverse_sequence() -> None:
    x = WORDS.reshape(2, 3)
    Node("ReverseSequence", x, ints([0, 2]), batch_axis=0, time_axis=1).gives(WORDS[ints([[0, 1, 2], [4, 3, 5]])])
    Node("ReverseSequence", x, ints([1, 3, 1])).fails("sequence_lens holds 3")


def test_tensor_scatter() -> None:
    cache, update = noise(2, 2, 5, 3), noise(2, 2, 3, 3)
    Node("TensorScatter", cache, update, ints([4, 12]), mode="circular").matches_reference()
    Node("TensorScatter", cache, update).matches_reference()
    Node("TensorScatter", cache, update, ints([0, 3])).fails("write_indices holds 3")
    Node("TensorScatter", update, cache).fails("update has shape")
