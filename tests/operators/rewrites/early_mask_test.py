"""The first attention's mask is computed before its projections, unless a subnet is among what it follows from."""

import numpy as np
import onnx

import caffe2_lite
from single_node import noise, run_in_onnxruntime
from text_models import with_noise


def test_a_mask_may_take_its_size_from_a_recurrent_layer():
    graph = """g (float[T, 1, 8] x) => (float[1, T, 8] y) <int64[3] shape = {1, -1, 8}> {
        h = LSTM<hidden_size = 8>(x, w, r)
        tokens = Reshape(h, shape)
        queries = MatMul(tokens, q)
        length = Shape<start = 1, end = 2>(tokens)
        square = Concat<axis = 0>(length, length)
        low = ConstantOfShape<value = float[1] {-2}>(square)
        mask = Trilu(low)
        y = Attention<q_num_heads = 1, kv_num_heads = 1>(queries, tokens, tokens, mask)
    }"""
    model = with_noise(graph, {"w": (1, 32, 8), "r": (1, 32, 8), "q": (8, 8)}, 23)
    feeds = {"x": noise(5, 1, 8)}
    [expected] = run_in_onnxruntime(onnx.load_from_string(model), feeds)
    np.testing.assert_allclose(caffe2_lite.Predictor(model).run(feeds)["y"], expected, atol=1e-5)
