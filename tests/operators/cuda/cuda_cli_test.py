"""c2l with --device=cuda."""

import pytest

import caffe2_lite
from programs import BIN, CASES, ROOT, c2l, save_model, words_by_line

MIXED = """g (float[batch, 4] x) => (float[1] y) <int64 axis = {1}> {
    wide = Tanh(x)
    [running] sums = CumSum(wide, axis)
    shape = Shape(x)
    same = Reshape(sums, shape)
    places = NonZero(same)
    numbers = Cast<to = 1>(places)
    y = Shrink(numbers)
}"""


@pytest.mark.cuda_library
def test_inspect_shows_the_placement_without_a_gpu():
    lines = words_by_line(c2l("inspect", save_model(MIXED), "--device=cuda:5").stdout)
    labels = {line[1]: line[0] for line in lines if line[2:3] == ["="]}
    assert labels == {
        "wide": "cuda:5",
        "sums": "cpu",
        "shape": "-",
        "same": "-",
        "places": "cpu",
        "numbers": "cuda:5?",
        "y": "?",
    }
    assert ["CumSum", "running", "no", "CUDA", "kernel"] in lines
    assert ["Placement,", "with", "2", "copies"] in [line[:4] for line in lines]


@pytest.mark.cuda_library
@pytest.mark.parametrize(
    "model", [ROOT / "examples/digits/model.onnx", CASES / "field/gru_linear_before_reset_without_bias"]
)
def test_recurrent_models_need_no_fallback(model):
    assert "No operator falls back to the CPU." in c2l("inspect", model, "--device=cuda").stdout


@pytest.mark.cuda_library
def test_inspect_says_where_free_dimensions_stop_fitting():
    model = save_model("g (float[2, n] a, float[3, 4] b) => (float[2, 4] y) { [product] y = MatMul(a, b) }")
    shown = c2l("inspect", model, "--device=cuda").stdout
    assert 'BatchMatMul "product"' in shown.partition("stop fitting")[2]
    assert "No operator" not in shown
    assert "No operator falls back" in c2l("inspect", model, "--device=cuda", "--dims=n=3").stdout
    assert 'named "m"' in c2l("inspect", model, "--device=cuda", "--dims=m=3", status=1).stderr


@pytest.mark.parametrize("flag", ["--rewritten", pytest.param("--device=cuda", marks=pytest.mark.cuda_library)])
def test_inspect_refuses_fixed_shapes_that_do_not_fit(flag):
    model = save_model("g (float[2, 2] a, float[3, 4] b) => (float[2, 4] y) { y = MatMul(a, b) }")
    assert "A has 2 columns but B has 3 rows" in c2l("inspect", model, flag, status=1).stderr


def test_a_missing_gpu_is_an_error_and_not_a_move_to_the_cpu():
    device = "cuda:99" if caffe2_lite.Predictor.supports_device("cuda") else "cuda"
    result = c2l("bench", save_model(MIXED), f"--device={device}", status=1)
    assert f'the device "{device}" is not available: ' in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("program", [BIN / "c2l", BIN.parent / "lib" / "libcaffe2_lite_engine.so"])
def test_the_engine_links_none_of_nvidias_libraries(program):
    assert not [name for name in (b"libcudart.so", b"libcublas.so", b"libcudnn.so") if name in program.read_bytes()]


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [(), ("--nooptimize",)])
def test_whole_models_give_their_expected_outputs(flags):
    assert (
        "FAILED"
        not in c2l("test", "--device=cuda", *flags, *(CASES / kind for kind in ("field", "untidy", "zip"))).stdout
    )


@pytest.mark.gpu
def test_bench_profiles_each_operator():
    shown = c2l("bench", save_model(MIXED), "--device=cuda", "--runs=3").stdout
    assert {"Tanh", "CumSum", "NonZero"} <= set(shown.split())


@pytest.mark.cuda_library
def test_inspect_computes_weights_without_a_gpu():
    model = save_model("""g (float[2, 2] x) => (float[2, 2] y) <int64 count = {3}, float[2, 2] seed = {1, 2, 3, 4}> {
        w = Loop(count, , seed) <body = step (int64 i, bool go, float[2, 2] a) => (bool on, float[2, 2] b) {
            on = Identity(go)
            b = Tanh(a)
        }>
        y = Add(x, w)
    }""")
    assert ["cuda:0", "y", "="] in [line[:3] for line in words_by_line(c2l("inspect", model, "--device=cuda").stdout)]
