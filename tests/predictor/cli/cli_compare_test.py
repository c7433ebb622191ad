"""c2l compare, and c2l run --finite."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from programs import ROOT, c2l, save_model

LAYERS = """g (float[1, 3, 8, 8] x) => (float[1, 4, 8, 8] y) {
    [first] a = Conv<pads = [1, 1, 1, 1]>(x, w1)
    b = Relu(a)
    [second] c = Conv<pads = [1, 1, 1, 1]>(b, w2)
    d = Relu(c)
    [third] y = Conv<pads = [1, 1, 1, 1]>(d, w3)
}"""
DENSE = """g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    [layer] product = MatMul(x, w)
    [flip] y = Neg(product)
}"""


def layers(path: str, wrong: str = "") -> str:
    """One element of the weight named `wrong` is off."""
    model = onnx.load(save_model(LAYERS, path))
    random = np.random.default_rng(0)
    for name, channels in (("w1", 3), ("w2", 4), ("w3", 4)):
        values = random.normal(size=(4, channels, 3, 3)).astype(np.float32)
        values[1, 2, 0, 1] += 0.05 * (name == wrong)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return path


def test_optimised_agrees_with_plain() -> None:
    assert "No difference in 5 blobs" in c2l("compare", layers("good.onnx")).stdout
    assert "No difference" in c2l("compare", ROOT / "examples/digits/model.onnx", "--dims=batch=3").stdout


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu() -> None:
    assert "No difference in 5 blobs" in c2l("compare", layers("good.onnx"), "--device=cuda", "--against=cpu").stdout


@pytest.mark.parametrize(
    ("weight", "operator", "blob"), [("w1", "first", "a"), ("w2", "second", "c"), ("w3", "third", "y")]
)
def test_names_the_operator_with_one_wrong_weight(weight: str, operator: str, blob: str) -> None:
    report = c2l("compare", layers("bad.onnx", weight), f"--against={layers('good.onnx')}", status=1).stdout
    assert f'The first that differs is "{blob}"' in report
    assert f'Conv "{operator}"' in report
    assert f'"{weight}" is a weight that differs' in report
    assert "relative error" in report


def test_tolerance_and_fetch_narrow_the_search() -> None:
    both = (layers("bad.onnx", "w2"), f"--against={layers('good.onnx')}")
    assert "No difference in 5 blobs" in c2l("compare", *both, "--rtol=0.1").stdout
    assert "No difference in 2 blobs" in c2l("compare", *both, "--fetch=[ab]").stdout


def test_an_npz_supplies_the_inputs_and_the_reference() -> None:
    model = save_model(DENSE)
    np.savez("good.npz", x=[[1, 1]], product=[[4.0, 6.0]], y=[[-4.0, -6.0]], extra=[0])
    report = c2l("compare", model, "--against=good.npz").stdout
    assert "No difference in 2 blobs" in report
    assert 'not compared: "extra"' in report
    for wrong in ([[-4.0, 6.0]], [[-4.0, np.nan]], [-4.0, -6.0]):
        np.savez_compressed("bad.npz", product=[[4.0, 6.0]], y=wrong)
        report = c2l("compare", model, "x=[[1,1]]", "--against=bad.npz", status=1).stdout
        assert 'Negative "flip"' in report
        assert '"product" agrees' in report


def test_a_mask_hides_no_difference() -> None:
    graph = "g (float[3] x) => (float[3] y) <float[3] m = {0, %d, -1e9}> { [mask] s = Add(x, m) y = Softmax(s) }"
    other = save_model(graph % 1, "other.onnx")
    assert 'Add "mask"' in c2l("compare", save_model(graph % 2), f"--against={other}", status=1).stdout


def test_says_what_it_does_not_compare_and_compares_an_npzs_weights() -> None:
    np.savez("reference.npz", x=[[1, 1]], product=[[4.0, 6.0]], w=[[1.0, 2.0], [3.0, 8.0]])
    report = c2l("compare", save_model(DENSE), "--against=reference.npz", status=1).stdout
    assert 'not compared: the output "y"' in report
    assert 'The first that differs is "w"' in report


def test_nothing_to_compare_is_no_success() -> None:
    np.savez("other.npz", x=[[1, 1]], logits=[0.0])
    assert "no computed blob in common" in c2l("compare", save_model(DENSE), "--against=other.npz", status=1).stderr
    np.savez("no_input.npz", y=[[0.0, 0.0]])
    assert '"x" was not fed' in c2l("compare", "model.onnx", "--against=no_input.npz", status=1).stderr


def test_models_with_other_names_are_compared_by_position() -> None:
    other = save_model("g (float[1, 2] a) => (float[1, 2] b) { b = Neg(a) }", "other.onnx")
    assert 'Negative "flip"' in c2l("compare", save_model(DENSE), f"--against={other}", status=1).stdout


def test_finds_a_difference_that_only_fusion_makes() -> None:
    """As written, rounding loses x. Once the two constants are folded into one, it does not."""
    model = save_model("""g (float[1, 1] x) => (float[1, 1] y)
        <float[1, 1] w = {1}, float[1] up = {1e9}, float[1] down = {-1e9}> {
        product = Gemm(x, w, up)
        [shift] shifted = Add(product, down)
        y = Reciprocal(shifted)
    }""")
    report = c2l("compare", model, "x=1", status=1).stdout
    assert "not when operators are fused" in report
    assert 'Add "shift"' in report


ROOTS = """g (float[2] x) => (float[2] y) <float one = {1}> {
    [root] a = Sqrt(x)
    [inverse] b = Div(one, a)
    y = Tanh(b)
}"""


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ("[1,-1]", ['Sqrt "root"', "first to give a NaN", 'reads "x" float32[2], from -1 to 1']),
        ("[1,0]", ['Div "inverse"', "first to give an infinity", "1 infinite"]),
        ("[1,NaN]", ['Sqrt "root"', "and it reads one"]),
    ],
)
def test_finite_names_the_first_operator_to_make_a_nan_or_an_infinity(x: str, words: list[str]) -> None:
    output = c2l("run", save_model(ROOTS), f"x={x}", "--finite", status=1)
    assert not output.stdout
    for word in words:
        assert word in output.stderr


def test_finite_passes_a_mask_of_minus_infinity() -> None:
    model = save_model("g (float[2] x, float[2] mask) => (float[2] y) { masked = Add(x, mask) y = Softmax(masked) }")
    assert c2l("run", model, "x=[1,2]", "mask=[0,-inf]", "--finite").stdout == "y: float32[2] = [1, 0]\n"
