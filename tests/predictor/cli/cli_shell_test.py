"""c2l shell, from scripts. cli_terminal_test.py has it on a terminal."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from programs import ROOT, c2l, save_model, words_by_line

MODEL = """g (float[2] x) => (float[2] y) <float[2] w = {2, -3}> {
    [scale] layer_product = Mul(x, w)
    layer_relu = Relu(layer_product)
    y = Neg(layer_relu)
}"""
SUMS = "g (float[1] x, float[1] sum) => (float[1] y, float[1] next) { next = Add(sum, x) y = Neg(next) }"


def shell(commands: str, *arguments, graph: str = MODEL) -> list[str]:
    return c2l("shell", save_model(graph), *arguments, stdin=commands).stdout.splitlines()


def values(lines: list[str]) -> list[str]:
    return [line.split(" = ")[1] for line in lines if " = " in line]


def test_feeds_runs_and_fetches() -> None:
    assert shell("feed x=[1, 2]\nrun\nfetch\nfetch layer_*\n") == [
        "y: float32[2] = [-2, -0]",
        "layer_product: float32[2] = [2, -6]",
        "layer_relu: float32[2] = [2, 0]",
    ]


def test_a_fetch_is_never_stale() -> None:
    commands = [
        "feed x=[1,-1]; run; fetch y",
        "feed x=[2,-2]; fetch y",
        "feed w=[1,-1]; fetch y",
        "feed layer_relu=[7,8]; fetch y",
        "reset layer_relu w; fetch y",
        "replace w=[10,-10]; fetch y",
    ]
    assert values(shell("\n".join(commands))) == [
        "[-2, -3]",
        "[-4, -6]",
        "[-2, -2]",
        "[-7, -8]",
        "[-4, -6]",
        "[-20, -20]",
    ]
    assert '"x" was not fed' in c2l("shell", "model.onnx", stdin="feed x=[1,1]; run; reset; fetch y", status=1).stderr


def test_lists_blobs_nets_and_statistics() -> None:
    lines = words_by_line("\n".join(shell("feed x=[1,2]; run --until=scale; blobs; nets; nets predict; stats; device")))
    for line in [
        "weight float32[2] w",
        "fed float32[2] x",
        "computed float32[2] layer_product",
        "- float32[2] layer_relu",
        "predict 3 operators",
        "0 layer_product = Mul(x, w) # scale",
        "-6 2 -2 4 0 0 0 float32[2] layer_product",
        "cpu",
    ]:
        assert line.split() in lines


def test_help_and_the_manual_list_every_command() -> None:
    commands = [words[0] for words in words_by_line(c2l("shell", "--commands=help").stdout)]
    assert {"load", "feed", "run", "fetch", "blobs", "nets", "stats", "save", "restore", "reset", "device"} < set(
        commands
    )
    manual = (ROOT / "docs/cli.md").read_text()
    for command in commands:
        assert f"| `{command}" in manual
    assert "--until" in c2l("shell", "--commands=help run").stdout


def test_appends_a_head() -> None:
    save_model("g (float[2] f) => (float total) { total = ReduceSum<keepdims = 0>(f) }", "head.onnx")
    assert values(shell("feed x=[1,2]; append head.onnx f=layer_product; fetch")) == ["-4"]


def test_random_alone_makes_up_the_inputs_anew_and_home_is_expanded(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(Path.cwd() / "home"))
    Path("work").touch()
    first, second = values(
        shell("feed --random; fetch x; feed --random --seed=1; fetch x; save ~/w", "--workspace=work")
    )
    assert first != second
    assert Path("home/w").exists()


def test_streams() -> None:
    commands = "stream next=sum; feed x=1; run; run; fetch y; save s; run; fetch y; restore s; run; fetch y sum"
    assert values(shell(f"{commands}; reset; feed x=5; run; fetch y", graph=SUMS)) == [
        "[-2]",
        "[-3]",
        "[-3]",
        "[3]",
        "[-5]",
    ]


@pytest.mark.gpu
def test_moves_to_a_gpu_with_its_feeds_and_state() -> None:
    lines = shell(
        "stream next=sum; feed x=1; run; device cuda; run; device; save s; device cpu; run; fetch y", graph=SUMS
    )
    assert lines == ["cuda", "y: float32[1] = [-3]"]


def test_a_script_may_be_saved_on_windows() -> None:
    save_model(MODEL, "my model.onnx")
    Path("script").write_bytes(
        b'\xef\xbb\xbf# A try.\r\nload "my model.onnx"\r\n\r\nfeed x=[1,2]  # Two.\r\nfetch y\r\n'
    )
    assert values(c2l("shell", "--script=script").stdout.splitlines()) == ["[-2, -0]"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fecth y", 'Did you mean "fetch"'),
        ("fetch layer_rleu", 'Did you mean "layer_relu"'),
        ("fetch y", '"x" was not fed'),
        ("feed x=[1,2,3]", "float32[3]"),
        ("feed x=[1,2", "never closed"),
        ("feed x=-", "standard input"),
        ("run --bogus", "no flag --bogus"),
        ("replace x=[1,2]", "is no weight"),
        ("restore model.onnx", "no saved workspace"),
        ("save /proc/nowhere/file", "/proc/nowhere"),
        ("save model.onnx", "exists and is no saved workspace"),
        ("device tpu", "tpu"),
        ("load", "one MODEL"),
    ],
)
def test_a_script_stops_at_its_first_error(line: str, message: str) -> None:
    output = c2l("shell", save_model(MODEL), "--workspace=work", stdin=f"device\n{line}\ndevice\n", status=1)
    assert output.stdout == "cpu\n"
    assert "line 2" in output.stderr
    assert message in output.stderr
    assert not Path("work").exists()


@pytest.mark.parametrize(
    "line", ["run", "fetch", "blobs", "nets", "stats", "save f", "stream", "feed x=1", "replace x=1"]
)
def test_commands_that_need_a_model_say_so(line: str) -> None:
    assert "no model yet" in c2l("shell", f"--commands={line}", status=1).stderr


def test_separate_invocations_share_a_saved_workspace() -> None:
    np.save("x.npy", np.array([1, -1], np.float32))
    c2l("shell", save_model(MODEL), "--workspace=work", "--commands=feed x.npy; replace w=[5,-5]")
    Path("model.onnx").unlink()
    Path("x.npy").unlink()
    c2l("shell", "--workspace=work", "--commands=run")
    assert c2l("shell", "--workspace=work", "--commands=blobs y").stdout.split()[0] == "computed"
    c2l("shell", "--workspace=work", "--commands=fetch y --out=out")
    assert np.load("out/output_0.npy").tolist() == [-5, -5]
    assert values(c2l("run", "work", "x=[2,-2]").stdout.splitlines()) == ["[-10, -10]"]
    assert "has a model of its own" in c2l("shell", "work", "--workspace=work", "--commands=run", status=1).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["out", "work"]


def test_odd_names_are_quoted_and_survive_saving() -> None:
    odd = '../a b;"#\\=é\n'
    model = onnx.load(save_model(MODEL))
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = odd
    onnx.save(model, "model.onnx")
    quoted = json.dumps(odd, ensure_ascii=False)
    assert quoted in c2l("shell", "model.onnx", "--workspace=work", f"--commands=feed {quoted}=[3,4]; blobs").stdout
    results = c2l("shell", "--workspace=work", f"--commands=fetch {quoted} y --format=json").stdout.splitlines()
    assert [(blob["name"], blob["data"]) for blob in map(json.loads, results)] == [(odd, [3, 4]), ("y", [-3, -4])]


def test_version_one_still_opens() -> None:
    """The samples are never regenerated: what one release wrote, every later one must read."""
    folder = ROOT / "tests/data/formats/v1"
    commands = f"restore '{folder}/workspace.zip'; fetch y; run; fetch y; restore '{folder}/stream.zip'; run; fetch y"
    results = c2l("shell", "--commands=" + commands.replace("fetch y", "fetch y --format=json")).stdout.splitlines()
    # y is minus the sum of the runs' x, which is 0, 1, ..., 255. The workspace has seen 2 runs, and the stream 5.
    assert [json.loads(line)["data"] for line in results] == [[-runs * i for i in range(256)] for runs in (2, 3, 6)]
