"""--precision and --keep_exact, and what c2l compare says of them."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import caffe2_lite
from programs import c2l, fetched, save_model, words_by_line
from rounded_models import needs_int16, normal, with_weights

X = normal(24, 256)


@pytest.fixture(autouse=True)
def _input(_work_in_an_empty_folder: None) -> None:
    np.save("x.npy", X)


def compare(model: Path, *flags: str, status: int = 0) -> str:
    return c2l("compare", model, "x=x.npy", "--precision=fast", *flags, status=status).stdout


def layers(report: str) -> dict[str, list[str]]:
    """The own error, the total error and the operator, by the layer's name."""
    table = report.split("operator")[1].split("The outputs")[0]
    return {row[3]: row[:3] for row in words_by_line(table) if len(row) == 4}


def relative(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual.astype("f8") - expected) / np.linalg.norm(expected))


@pytest.mark.parametrize(
    "command", [["run", "--random"], ["bench", "--runs=1"], ["compare"], ["shell", "--commands=feed --random; run"]]
)
def test_every_command_takes_the_flags_and_names_a_bad_value(command: list[str]) -> None:
    words = [command[0], str(with_weights()), *command[1:]]
    c2l(*words, "--precision=fast", "--keep_exact=first,sec*")
    assert '--precision is "Fast" but must be exact or fast' in c2l(*words, "--precision=Fast", status=2).stderr
    assert 'no layer "third"' in c2l(*words, "--precision=fast", "--keep_exact=first,third", status=1).stderr


def test_the_shell_appends_a_head_that_lacks_the_kept_layer() -> None:
    save_model("h (float[N, 256] y) => (float[N, 256] z) { z = Neg(y) }", "head.onnx")
    c2l("shell", with_weights(), "--precision=fast", "--keep_exact=first", "--commands=append head.onnx")


@needs_int16
def test_run_rounds_but_for_the_kept_layers() -> None:
    exact = fetched(with_weights(), "x=x.npy")
    assert fetched("model.onnx", "x=x.npy", "--precision=fast") != exact
    assert fetched("model.onnx", "x=x.npy", "--precision=fast", "--keep_exact=first,second") == exact


@needs_int16
def test_compare_gives_the_errors_that_separate_runs_show() -> None:
    report = compare(with_weights())
    fast = caffe2_lite.Predictor("model.onnx", precision="fast")
    exact = caffe2_lite.Predictor("model.onnx").run({"x": X}, ["hidden", "y"])
    first, total = (relative(result, exact[name]) for name, result in fast.run({"x": X}, ["hidden", "y"]).items())
    second = relative(fast.run({"hidden": exact["hidden"]})["y"], exact["y"])
    assert layers(report) == {
        "first": [f"{first:.1e}", f"{first:.1e}", "PackedFC"],
        "second": [f"{second:.1e}", f"{total:.1e}", "PackedFC"],
    }
    assert [f"{total:.1e}", "y"] in words_by_line(report)
    assert compare(Path("model.onnx"), "--against=exact") == report
    assert "over the tolerance of 1e-05" in compare(Path("model.onnx"), "--rtol=1e-5", status=1)


@needs_int16
@pytest.mark.parametrize("name", ["a b", "it's", "a,b", "a[0]", "red\x1b[31m\n", "$(x)"])
def test_the_suggestion_can_be_pasted(name: str) -> None:
    model = onnx.load(with_weights())
    model.graph.node[0].name = name
    onnx.save(model, "model.onnx")
    report = compare(Path("model.onnx"), "--keep_exact=second")
    assert layers(report)["second"][0] == "kept"
    assert "\x1b" not in report
    [flag] = shlex.split(report.splitlines()[-1])
    report = compare(Path("model.onnx"), flag, "--rtol=0", "--atol=0")
    assert "Rounding changes 0 of 2 layers" in report
    assert "--keep_exact" not in report


@needs_int16
def test_compare_sees_into_loops_and_repeats_random_draws() -> None:
    graph = """g (float[24, 256] x) => (float[24, 256] y) <int64 three = {3}> {
        noise = RandomNormalLike(x)
        noisy = Add(x, noise)
        y = Loop(three, , noisy) <body = l (int64 i, bool go, float[24, 256] h) => (bool on, float[24, 256] z) {
            on = Identity(go) more = RandomNormalLike(h) sum = Add(h, more) [inner] z = MatMul(sum, w) }>
    }"""
    own, total, _ = layers(compare(with_weights(graph)))["inner"]
    assert 0 < float(own) < float(total) < 2e-3


@needs_int16
def test_a_layer_whose_shape_rounding_changes_has_no_total() -> None:
    """It has a row for each element in which two forms of one product differ by more than float32 would."""
    graph = """g (float[24, 256] x) => (float[M, 256] y) <float limit = {1e-4}, int64[1] zero = {0}> {
        [rounded] a = MatMul(x, w)
        t = Transpose(w)
        [kept] c = Gemm<transB = 1>(x, t)
        gap = Sub(a, c) far = Greater(gap, limit) places = NonZero(far) rows = Gather(places, zero)
        picked = Gather(x, rows) more = Squeeze(picked, zero) all = Concat<axis = 0>(x, more)
        [last] y = MatMul(all, v)
    }"""
    report = compare(with_weights(graph), "--keep_exact=kept", status=1)
    assert layers(report)["last"][1] == "-"
    assert ["differs", "y"] in [words[:2] for words in words_by_line(report)]


def test_a_small_layer_is_listed_as_exact_and_integers_must_agree() -> None:
    graph = "g (float[24, 256] x) => (int64[24, 1] y) { [small] p = MatMul(x, few) y = ArgMax<axis = 1>(p) }"
    report = compare(with_weights(graph, few=(256, 2)))
    assert layers(report) == {"small": ["exact", "0", "PackedFC"]}
    assert ["agrees", "y"] in words_by_line(report)


@needs_int16
def test_any_other_reference_is_exact() -> None:
    model = with_weights()
    for reference in "plain", "cpu", "model.onnx":
        report = compare(model, f"--against={reference}", "--keep_exact=first", "--rtol=1e-5", status=1)
        assert 'The first that differs is "y"' in report
    assert "needs --precision=fast" in c2l("compare", model, "--against=exact", status=2).stderr
