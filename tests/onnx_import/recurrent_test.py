"""What the backend suite and the random graphs leave out of RNN, LSTM and GRU."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import caffe2_lite
import caffe2_lite.backend
from single_node import Node, noise

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, SIZE, HIDDEN = 4, 3, 2, 5


def inputs_of(op, directions=2):
    rows = GATES[op] * HIDDEN
    states = [noise(directions, BATCH, HIDDEN, seed=i) for i in range(2 if op == "LSTM" else 1)]
    weights = [noise(directions, rows, SIZE), noise(directions, rows, HIDDEN) / 2, noise(directions, 2 * rows)]
    return [noise(STEPS, BATCH, SIZE), *weights, np.array([4, 1, 2], np.int32), *states]


def node_of(op, inputs, **attributes):
    attributes = {"direction": "bidirectional", "hidden_size": HIDDEN} | attributes
    return Node(op, *inputs, opset=22, outputs=3 if op == "LSTM" else 2, **attributes)


@pytest.mark.parametrize("op", GATES)
def test_layout_1_moves_the_batch_to_the_front(op):
    inputs = inputs_of(op)
    y, *states = node_of(op, inputs).onnxruntime()
    batch_first = [value.swapaxes(0, 1) if i == 0 or i > 4 else value for i, value in enumerate(inputs)]
    node_of(op, batch_first, layout=1).gives(y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states])


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 2e-5), (np.float16, 2e-2)])
def test_other_float_types(op, dtype, tolerance):
    inputs = inputs_of(op)
    expected = [result.astype(dtype) for result in node_of(op, inputs).onnxruntime()]
    converted = [value.astype(dtype) if value.dtype == np.float32 else value for value in inputs]
    node_of(op, converted).gives(*expected, tolerance=tolerance)


@pytest.mark.parametrize(("op", "attributes"), [("LSTM", {}), ("GRU", {"linear_before_reset": 1}), ("GRU", {})])
@pytest.mark.parametrize(("batch", "hidden"), [(1, 1), (3, 17), (50, 47), (2, 200), (13, 170)])
@pytest.mark.parametrize("has_lengths", [False, True])
def test_threads_may_share_samples_or_units(op, attributes, batch, hidden, has_lengths):
    rows = GATES[op] * hidden
    weights = [noise(2, rows, SIZE), noise(2, rows, hidden) / hidden**0.5, noise(2, 2 * rows)]
    lengths = np.arange(batch, dtype=np.int32) % 8 + 1 if has_lengths else None
    states = [noise(2, batch, hidden, seed=i) for i in range(2 if op == "LSTM" else 1)]
    node = node_of(op, [noise(9, batch, SIZE), *weights, lengths, *states], hidden_size=hidden, **attributes)
    node.matches_onnxruntime()
    alone, shared = (node.run(constants=["x1", "x2", "x3"], threads=threads) for threads in (1, 3))
    np.testing.assert_equal(alone, shared)


def test_only_activations_with_a_parameter_take_one():
    activations = ["HardSigmoid", "Tanh", "LeakyRelu", "Sigmoid", "Elu", "ScaledTanh"]
    parameters = {"activation_alpha": [0.3, 0.2, 0.9, 1.5], "activation_beta": [0.4, 0.6]}
    node_of("LSTM", inputs_of("LSTM"), activations=activations, **parameters).matches_onnxruntime()


def test_hidden_size_may_be_left_to_the_shape_of_r():
    inputs = inputs_of("GRU")
    node_of("GRU", inputs, hidden_size=None).gives(*node_of("GRU", inputs).onnxruntime())


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"activations": ["Tanh", "Cosh"]}, '"Cosh" is not supported'),
        ({"activations": ["Tanh"]}, "1 activations but there must be 2"),
        ({"direction": "forward"}, 'W = "x1" has size 2 along axis 0'),
        ({"hidden_size": 4}, 'W = "x1" has size 5 along axis 1'),
        ({"clip": -1.0}, "clip is -1"),
        ({"input_forget": 1}, '"input_forget" is not supported'),
    ],
)
def test_bad_attributes_are_named(attributes, message):
    node_of("RNN", inputs_of("RNN"), **attributes).fails(message)


def lstm_over(steps):
    _, w, r, *_ = inputs_of("LSTM", directions=1)
    graph = helper.make_graph(
        [helper.make_node("LSTM", ["x", "w", "r"], ["y"], hidden_size=HIDDEN)],
        "lstm",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [steps, 1, SIZE])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(w, "w"), numpy_helper.from_array(r, "r")],
    )
    return helper.make_model(graph)


def test_nothing_is_unrolled():
    (_, short), (_, long) = (caffe2_lite.backend.onnx_graph_to_caffe2_net(lstm_over(steps)) for steps in (2, 10**6))
    assert [op.type for op in long.op] == ["FC", "RecurrentNetwork", "ExpandDims"]
    assert long.op == short.op
