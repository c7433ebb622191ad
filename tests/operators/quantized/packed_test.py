"""Pack, Unpack and DequantizePacked."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from single_node import Node, ints

# The elements and the bytes of a block.
FORMATS = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36),
    "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210),
    "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
    "mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18), "q2_0": (64, 18),
}  # fmt: skip


def codes(radix, *shape):
    return np.random.default_rng(0).integers(0, radix, shape).astype(np.uint8)


def packed_row(row, radix, group, word):
    """With Python's integers, which have any width."""
    bits, word_bits = (radix**group - 1).bit_length(), 8 * np.dtype(word).itemsize
    stream = sum(int(code) * radix ** (i % group) << (i // group * bits) for i, code in enumerate(row))
    words = -(-(-(-len(row) // group) * bits) // word_bits)
    return np.array([stream >> (i * word_bits) & (2**word_bits - 1) for i in range(words)], word)


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (8, 1), (256, 1), (3, 5), (3, 39), (2, 62), (255, 7)])
def test_pack_and_unpack(radix, group, axis, word):
    x = codes(radix, 3, 70, 9)
    coding = {"radix": radix, "group_size": group} if group > 1 else {"bits": radix.bit_length() - 1}
    words = np.apply_along_axis(packed_row, axis, x, radix, group, word)
    kind = helper.np_dtype_to_tensor_dtype(words.dtype)
    Node("Pack", x, opset=29, axis=axis, output_type=kind, **coding).gives(words)
    Node("Unpack", words, ints(x.shape[axis]), opset=29, axis=axis, **coding).gives(x)


def test_bad_codings():
    x = np.array([1, 4, 250], np.uint8)
    Node("Pack", x, opset=29).fails("either")
    Node("Pack", x, opset=29, bits=2, radix=4, group_size=1).fails("either")
    Node("Pack", x, opset=29, bits=9).fails("bits is 9")
    Node("Pack", x, opset=29, radix=2, group_size=63).fails("does not fit int64")
    Node("Pack", x, opset=29, bits=3).fails("X holds 250")
    Node("Unpack", x, ints(15), opset=29, radix=3, group_size=5).fails("the group 250")
    Node("Unpack", x, ints(9), opset=29, bits=3).fails("9 codes take 4")
    Node("Unpack", x, ints(-1), opset=29, bits=3).fails("count is -1")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_every_block_format_on_random_bytes(name):
    elements, size = FORMATS[name]
    blocks = 2 * 8192 // elements
    node = Node("DequantizePacked", codes(256, blocks * size), opset=29, format=f"gguf:{name}", shape=[2, 8192])
    node.matches_reference(tolerance=0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_the_result_is_rounded_once(dtype):
    scale, values = np.float16(0.1234), np.arange(-16, 16, dtype=np.int8) * 7
    block = np.frombuffer(scale.tobytes() + values.tobytes(), np.uint8)
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    node = Node("DequantizePacked", block, opset=29, format="gguf:q8_0", shape=[32], output_dtype=kind)
    node.gives((np.float32(scale) * values).astype(dtype), tolerance=0)


def test_bad_blocks():
    def fails(message, name="q4_0", shape=(32,), **attributes):
        node = Node("DequantizePacked", codes(256, 18), opset=29, format=f"gguf:{name}", shape=shape, **attributes)
        node.fails(message)

    fails('"gguf:iq2_xs" is not supported', name="iq2_xs")
    fails("multiple of 32", shape=[2, 16])
    fails(r"need \[36\]", shape=[2, 32])
    fails("negative", shape=[-1, 32])
    fails("output_dtype", output_dtype=TensorProto.INT8)
