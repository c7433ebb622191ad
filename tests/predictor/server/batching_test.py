"""Dynamic batching. The tests fill a queue while every slot is taken, and so do not depend on timing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from serving import SPIN, add_model, adder, answer, arrays_in, wait_until

CENTRED = "g (float[N, W] x) => (float[N, W] y) { mean = ReduceMean<axes = [0]>(x) y = Sub(x, mean) }"
ROWS = [np.random.default_rng(rows).normal(size=(rows, 3)).astype(np.float32) for rows in (1, 2, 3, 4)]


@pytest.fixture
def together(serve):
    """Sends requests that all wait at once. Returns the server, the answers, and the rows of each call."""

    def run(graph, requests, *flags, config=None):
        add_model("m", graph, config=config)
        add_model("spin", SPIN)
        add_model("spin2", SPIN)
        server = serve("--concurrency=1", *flags)
        connections = []
        with server.all_slots_taken():
            for inputs in requests:
                connections.append(server.begin("m", *(inputs if isinstance(inputs, tuple) else [inputs])))
                server.await_queue("m", len(connections))
        answers = [
            arrays_in(content) if status == 200 else content["error"] for status, content in map(answer, connections)
        ]
        [stats] = server.get("/v2/models/m/stats")["model_stats"]
        calls = [batch["batch_size"] for batch in stats["batch_stats"] for _ in range(batch["compute_infer"]["count"])]
        return server, answers, calls

    return run


@pytest.mark.parametrize(
    ("flags", "config", "calls"),
    [
        ([], None, [10]),
        (["--max_batch=6"], None, [4, 6]),
        ([], "max_batch_size: 5", [3, 3, 4]),
        (["--max_batch=1"], None, [1, 1, 1, 1]),
        ([], "max_batch_size: 0", [1, 1, 1, 1]),
    ],
)
def test_independent_rows_share_a_call_up_to_the_limit(together, flags, config, calls):
    _, answers, made = together(adder(1), [{"x": x} for x in ROWS], *flags, config=config)
    assert made == calls
    for x, outputs in zip(ROWS, answers, strict=True):
        assert_array_equal(outputs["y"].astype(np.float32), x + 1)


@pytest.mark.parametrize("config", [None, "max_batch_size: 16 dynamic_batching {}"])
def test_rows_that_mix_never_share_a_call(together, config):
    server, answers, calls = together(CENTRED, [{"x": x} for x in ROWS], config=config)
    assert len(calls) == 4
    for x, outputs in zip(ROWS, answers, strict=True):
        assert_allclose(outputs["y"], x - x.mean(0), atol=1e-6)
    assert "may make a row depend on the others" in server.log
    assert ("have no effect: dynamic_batching" in server.log) == (config is not None)
    assert "dynamic_batching" not in server.get("/v2/models/m/config")


def test_the_owner_may_vouch_for_the_rows(together):
    _, answers, calls = together(
        CENTRED,
        [{"x": x} for x in ROWS],
        config='parameters { key: "independent_rows" value { string_value: "true" } }',
    )
    assert calls == [10]
    assert_allclose(answers[0]["y"], ROWS[0] - np.concatenate(ROWS).mean(0), atol=1e-6)


def test_only_requests_of_one_shape_and_the_same_outputs_are_joined(together):
    graph = """g (float[N, W] x) => (float[N, W] y, string[N, W] text) {
        y = Neg(x)
        whole = Cast<to = 7>(x)
        text = Cast<to = 8>(whole)
    }"""
    requests = [({"x": np.full((1, 2 + i % 2), i, np.float32)}, ["y"] if i == 4 else None) for i in range(6)]
    _, answers, calls = together(graph, requests)
    assert calls == [1, 2, 3]
    for i, outputs in enumerate(answers):
        assert_array_equal(outputs.pop("y"), np.full((1, 2 + i % 2), -i))
        assert {name: value.tolist() for name, value in outputs.items()} == (
            {} if i == 4 else {"text": [[str(i)] * (2 + i % 2)]}
        )


def test_a_bad_request_fails_alone(together):
    graph = "g (int64[N] index) => (float[N] y) <float[3] table = {10, 20, 30}> { y = Gather(table, index) }"
    server, [first, bad, last], calls = together(graph, [{"index": np.array([index])} for index in (0, 99, 2)])
    assert "dynamic_batching" in server.get("/v2/models/m/config")
    assert calls == [1, 1]
    assert (first, last) == ({"y": 10}, {"y": 30})
    assert "99" in bad


def test_a_batch_is_cancelled_when_all_its_clients_have_gone(serve):
    summing = SPIN.replace("(int64 trips)", "(int64[N] rows)").replace(
        "y = Loop", "trips = ReduceSum<keepdims = 0>(rows) y = Loop"
    )
    add_model("m", summing, config='parameters { key: "independent_rows" value { string_value: "true" } }')
    add_model("spin", SPIN)
    add_model("spin2", SPIN)
    server = serve("--concurrency=1", "--timeout=1000")
    with server.all_slots_taken():
        clients = [server.begin("m", {"rows": np.array([1 << 60])}) for _ in range(3)]
        server.await_queue("m", 3)
    server.await_queue("m", 0)
    for client in clients:
        client.close()
    wait_until(lambda: server.metric("nv_inference_request_failure", "m") == 3)
