"""c2l bench: what it reports, never how long anything takes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from programs import c2l, save_model, words_by_line


@pytest.fixture(autouse=True)
def _model() -> None:
    save_model("""g (float[rows, width] table, int64[batch] ids, float16[batch, ?] unused) => (float[batch, width] y) {
        [look_up] found = Gather(table, ids)
        [normalize] y = Softmax(found)
    }""")
    np.save("ids.npy", np.array([0, 1, 0]))


def test_reports_inputs_latency_and_operators() -> None:
    text = c2l("bench", "model.onnx", "ids=ids.npy", "--dims=rows=7,width=5", "--runs=4").stdout
    lines = words_by_line(text)
    for line in [
        "ids int64[3]",
        "table float32[7,5] made up for float32[rows,width]",
        "unused float16[3,1] made up for float16[batch,?]",
        "Latency of 4 runs",
        "min p50 p90 p99 max mean",
    ]:
        assert line.split() in lines
    rows = re.findall(r"^ +[\d.]+ [num]?s +[\d.]+% +(\w+) +(\w+)$", text, re.MULTILINE)
    assert rows[:2] == [("Gather", "look_up"), ("Softmax", "normalize")]
    assert sorted(rows[2:]) == [("1", "Gather"), ("1", "Softmax")]


@pytest.mark.parametrize(
    ("dims", "message"),
    [("bacth=2", 'no input has a dimension named "bacth"'), ("batch=2", 'sets batch to 2 but "ids" has 3')],
)
def test_dims_must_suit_the_model_and_the_inputs(dims: str, message: str) -> None:
    assert message in c2l("bench", "model.onnx", "ids=ids.npy", f"--dims={dims}", status=1).stderr


def test_says_which_input_it_cannot_make_up() -> None:
    save_model("g (string[1] text) => (string[1] y) { y = Identity(text) }")
    assert 'cannot make up the input "text"' in c2l("bench", "model.onnx", status=1).stderr


def test_trace_nests_each_operator_in_its_run() -> None:
    model = save_model("g (float[64] x) => (float[64] y) { [first] t = Sin(x) [second] y = Softmax(t) }")
    c2l("bench", model, "--runs=1", "--trace=traces/trace.json")
    events = json.loads(Path("traces/trace.json").read_text())["traceEvents"]
    assert {event["ph"] for event in events} == {"X"}
    run, first, second = events[:3]
    assert [(event["name"], event["cat"]) for event in (first, second)] == [("first", "Sin"), ("second", "Softmax")]
    assert run["ts"] <= first["ts"] <= second["ts"] <= run["ts"] + run["dur"] <= events[3]["ts"]
