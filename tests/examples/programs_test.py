"""The small examples, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from programs import ROOT, run

MODEL = ROOT / "examples/digits/model.onnx"


def onnxruntime_result(model, **inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, inputs)[0]


def test_first_program():
    [expected] = onnxruntime_result(MODEL, images=np.zeros((1, 8, 8), "f4"))
    assert list(map(float, run("first_program", MODEL).stdout.split())) == pytest.approx(expected, abs=1e-4)


def test_service_loop_answers_every_request_and_survives_a_bad_one():
    pixels = np.loadtxt(MODEL.with_name("held_out.txt"), dtype="f4")[:, 1:]
    expected = onnxruntime_result(MODEL, images=pixels.reshape(-1, 8, 8)).argmax(axis=1)
    lines = ["1 2 3", *(" ".join(map(str, row)) for row in pixels)]
    answers = [line.split(" ", 1) for line in run("service_loop", MODEL, stdin="\n".join(lines)).stdout.splitlines()]
    refused, *digits = (answer for _, answer in sorted(answers, key=lambda answer: int(answer[0])))
    assert refused == "refused: shape [1,8,8] needs 64 values but 3 were given"
    assert list(map(int, digits)) == expected.tolist()


def test_streaming_rnn_gives_what_each_beginning_of_the_image_would():
    model = onnx.load(MODEL)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "rows"
    image = []
    for line in run("streaming_rnn", MODEL).stdout.splitlines():
        row, digit, probability = line.split()
        image.append([16 * (pixel == "#") for pixel in row])
        [expected] = onnxruntime_result(model.SerializeToString(), images=np.array([image], "f4"))
        assert (int(digit), float(probability)) == (expected.argmax(), pytest.approx(expected.max(), abs=1e-4))
    assert (len(image), digit) == (8, "7")


def test_hand_built_net():
    assert run("hand_built_net").stdout.splitlines()[-1] == "y: 0 1 1 0"
    assert onnxruntime_result("xor.onnx", x=np.array([[1, 1], [0, 1]], "f4")).tolist() == [[0], [1]]
