"""Help, flags and exit statuses, which all commands share."""

import re
from pathlib import Path

import pytest

from programs import ROOT, c2l, save_model

COMMANDS = ["run", "convert", "inspect", "test", "bench", "serve", "shell", "compare", "ops"]


def test_overview_lists_every_command() -> None:
    overview = c2l("--help").stdout
    assert re.findall(r"^  (\w+)  ", overview, re.MULTILINE) == COMMANDS
    assert c2l("help").stdout == overview
    assert c2l(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_and_documented_flags(command: str) -> None:
    text = c2l("help", command).stdout
    assert text.startswith(f"usage: c2l {command} ")
    assert c2l(command, "absent.onnx", "--help").stdout == text
    flags = re.findall(r"^  (--\w+)", text, re.MULTILINE)
    assert flags
    assert set(flags) <= set(re.findall(r"--\w+", (ROOT / "docs" / "cli.md").read_text()))


def test_version() -> None:
    version, simd, devices = c2l("--version").stdout.splitlines()
    assert re.fullmatch(r"c2l \d+\.\d+\.\d+", version)
    features = Path("/proc/cpuinfo").read_text().split()
    known = {"avx512vl": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    assert simd == "SIMD: " + next((name for feature, name in known.items() if feature in features), "none")
    assert re.fullmatch(r"devices: cpu((, cuda:\d+)+| \(.* is not available: .*\))", devices)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate", 'no command "frobnicate"'),
        ("help frobnicate", 'no command "frobnicate"'),
        ("run", "MODEL"),
        ("run m --bogus", "no flag --bogus"),
        ("run m --rtol=1", "no flag --rtol"),
        ("run m --flagfile=f", "no flag --flagfile"),
        ("run m --nothreads", "no flag --nothreads"),
        ("run m --threads=many", '--threads cannot be "many"'),
        ("run m --threads=-1", "negative"),
        ("run m --threads", "--threads needs a value"),
        ("run m --out --nooptimize", "--out needs a value"),
        ("run m --out=", "--out needs a value"),
        ("run m --nooptimize=1", "takes no value"),
        ("run m --fetch=a --fetch=b", "--fetch is given twice"),
        ("run m --out=o --format=csv", "npy, pb, json"),
        ("run m --format=pb", "--format=pb needs --out"),
        ("convert m --to=zip", "OUT"),
        ("convert m out", "--to is needed"),
        ("convert m out --to=tar", "nets, text, zip, onnx"),
        ("convert m out --to=zip --fetch=y", "need --to=onnx"),
        ("inspect a b", "one MODEL"),
        ("inspect m --threads=1", "no flag --threads"),
        ("inspect m --json --dot=predict", "do not go together"),
        ("inspect m --dot=both", "predict, init"),
        ("inspect m --out=o", "--out needs --weight"),
        ("shell a b", "one MODEL"),
        ("shell --script=a --commands=b", "do not go together"),
        ("compare", "MODEL"),
        ("compare m --against=cpu", "both sides would be"),
        ("compare m --rtol=-1", "--rtol"),
        ("test", "DIR"),
        ("test d --atol=nan", "--atol"),
        ("ops Conv", "no argument"),
        ("bench", "MODEL"),
        ("bench m --runs=0", "--runs"),
        ("bench m --dims=batch", "NAME=SIZE"),
        ("bench m --dims=batch=2x", "NAME=SIZE"),
    ],
)
def test_wrong_usage_is_found_before_any_file_is_read(line: str, message: str) -> None:
    output = c2l(*line.split(), status=2)
    assert message in output.stderr
    assert not output.stdout


@pytest.mark.parametrize(
    "line",
    [
        "run absent",
        "convert absent o --to=zip",
        "inspect absent",
        "test absent",
        "bench absent",
        "shell absent",
        "compare absent",
    ],
)
def test_missing_model_is_a_failure(line: str) -> None:
    output = c2l(*line.split(), status=1)
    assert "absent" in output.stderr
    assert not output.stdout


@pytest.mark.parametrize("line", ["--fetch=w ./-m", "./-m --fetch w", "-fetch=w ./-m", "--fetch=w -- -m"])
def test_flags_are_spelled_as_in_gflags(line: str) -> None:
    save_model("g () => (float y) <float w = {2}> { y = Neg(w) }", "-m")
    assert c2l("run", *line.split()).stdout == "w: float32[] = 2\n"
