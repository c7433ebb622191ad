"""c2l inspect."""

import re

from programs import CASES, c2l, save_model, words_by_line

MODEL = """g (float[batch, 2] x, float[3] bias) => (float[batch, 3] y)
    <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[3] bias = {1, 2, 3}> {
    hidden = Gemm<transB = 1>(x, w, bias)
    [squash] y = LeakyRelu<alpha = 0.25>(hidden)
}"""


def test_lists_inputs_outputs_operators_and_weights() -> None:
    lines = words_by_line(c2l("inspect", save_model(MODEL)).stdout)
    for line in [
        "x float32[batch,2]",
        "bias float32[3] has a default",
        "y float32[batch,3]",
        "Predict net: 2 operators",
        "y = LeakyRelu(hidden) alpha=0.25 # squash",
        "Weights: 2 tensors, 9 elements, 36 B",
        "24 B float32[3,2] w",
    ]:
        assert line.split() in lines


def test_rewritten_shows_what_runs() -> None:
    model = save_model("""g (float[2, 3] x) => (float[2, 3] y) {
        there = Transpose<perm = [1, 0]>(x)
        back = Transpose<perm = [1, 0]>(there)
        y = Abs(back)
    }""")
    assert "there = Transpose(x)" in c2l("inspect", model).stdout
    assert "1 operator after rewrites\n  y = Abs(x)" in c2l("inspect", model, "--rewritten").stdout


def test_lstm_is_an_fc_and_a_recurrent_network_with_a_step_net() -> None:
    text = c2l("inspect", CASES / "zip" / "lstm_stored" / "model.zip").stdout
    operators = " ".join(f"{len(margin)}:{kind}" for margin, kind in re.findall(r"^( +).*? = (\w+)\(", text, re.M))
    assert re.search(r"2:FC .*2:RecurrentNetwork 6:FC .*6:LSTMUnit", operators), text
    assert "LSTM(" not in text
