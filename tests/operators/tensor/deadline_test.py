"""One large operator stops at a deadline, without finishing first."""

import numpy as np
import pytest

from caffe2_lite import Interrupted
from single_node import Node, ints

SIZE = 1 << 22
ONES = np.ones(SIZE, np.float32)
PLACES = np.arange(SIZE) * 1_000_003 % SIZE
BYTES = np.zeros(9 * SIZE // 2, np.uint8)
NODES = {
    "Gather": ((ONES, PLACES), {}),
    "GatherElements": ((ONES, PLACES), {}),
    "GatherND": ((ONES, PLACES[:, None]), {}),
    "ScatterElements": ((ONES, PLACES, ONES), {}),
    "ScatterND": ((ONES, PLACES[:, None], ONES), {"reduction": "mean"}),
    "LogCumSumExp": ((ONES,), {}),
    "GroupedMatMul": ((ONES.reshape(-1, 512), ONES.reshape(16, 512, 512), PLACES[:8192, None] % 16), {}),
    "Pack": ((BYTES,), {"bits": 3}),
    "Unpack": ((BYTES, ints(2 * BYTES.size)), {"bits": 4}),
    "DequantizePacked": ((BYTES,), {"format": "gguf:q4_0", "shape": [8 * SIZE]}),
}


@pytest.mark.parametrize("op", NODES)
def test_a_deadline_that_passes_inside_an_operator(op):
    inputs, attributes = NODES[op]
    predictor = Node(op, *inputs, opset=29, **attributes).load(threads=1)
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    predictor.run(feeds)  # Planning would notice the deadline too.
    with pytest.raises(Interrupted, match="deadline"):
        predictor.run(feeds, timeout=0.001)
