"""Sequences, which are Streams."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

from serving import FOR_EVER, SPIN, add_model, answer, arrays_in, wait_until

STATE = 'sequence_batching { state { input_name: "state" output_name: "next" } %s }'


def digits(base=10):
    """Its result spells the requests so far, in their order. A digit over 9 is an error."""
    return f"""g (int64[1] x, int64[1] state) => (int64[1] y, int64[1] next)
        <int64 base = {{{base}}}, int64[10] table = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}> {{
            digit = Gather(table, x)
            shifted = Mul(state, base)
            next = Add(shifted, digit)
            y = Identity(next)
        }}"""


def digit(value):
    return {"x": np.array([value])}


@pytest.fixture(autouse=True)
def _model(_work_in_an_empty_folder):
    add_model("m", digits(), config=STATE % "")


@pytest.mark.parametrize("first", [{}, {"h": np.ones((1, 1, 4), np.float32)}])
def test_a_recurrent_model_needs_no_configuration(serve, first):
    graph = "g (float[T, 1, 3] x %s) => (float[T, 1, 1, 4] y) { y = LSTM<hidden_size = 4>(x, w, r %s) }"
    add_model("lstm", graph % ((", float[1, 1, 4] h", ", , , h") if first else ("", "")))
    random = np.random.default_rng(0)
    model = onnx.load(path := "models/lstm/1/model.onnx")
    for name, shape in {"w": (1, 16, 3), "r": (1, 16, 4)}.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(size=shape).astype(np.float32), name))
    onnx.save(model, path)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    server = serve()

    inputs = {identity: random.normal(size=(9, 1, 3)).astype(np.float32) for identity in (1, 2)}
    for start, end in (0, 1), (1, 5), (5, 9):
        for identity, x in inputs.items():
            y = server.infer(
                "lstm",
                {"x": x[start:end]} | (first if start == 0 else {}),
                sequence_id=identity,
                sequence_start=start == 0,
                sequence_end=end == 9,
            )["y"]
            assert_allclose(y, session.run(None, {"x": x} | first)[0][start:end], atol=1e-5)
    wait_until(lambda: server.metric("c2l_open_sequences") == 0)


def test_the_state_is_the_servers(serve):
    server = serve()
    metadata = server.get("/v2/models/m")
    assert [[port["name"] for port in metadata[side]] for side in ("inputs", "outputs")] == [["x"], ["y"]]
    assert "needs the parameter sequence_id" in server.refusal("m", digit(1))
    assert 'no input "state"' in server.refusal(
        "m", digit(1) | {"state": np.array([5])}, sequence_id=1, sequence_start=True
    )


def test_a_refused_request_changes_nothing_and_a_second_start_begins_again(serve):
    server = serve()
    assert server.refusal("m", digit(99), sequence_id=1, sequence_start=True).startswith("400 ")
    assert "is not open" in server.refusal("m", digit(1), sequence_id=1)

    assert server.infer("m", digit(1), sequence_id=1, sequence_start=True) == {"y": 1}
    for marks in {}, {"sequence_end": True}:
        assert "99" in server.refusal("m", digit(99), sequence_id=1, **marks)
    assert server.infer("m", digit(2), sequence_id=1) == {"y": 12}
    assert server.infer("m", digit(3), sequence_id=1, sequence_start=True) == {"y": 3}
    assert "99" in server.refusal("m", digit(99), sequence_id=1, sequence_start=True)
    assert "is not open" in server.refusal("m", digit(4), sequence_id=1)


@pytest.mark.parametrize(("restarts", "message"), [(False, "the request before this one"), (True, "is not open")])
def test_a_step_never_runs_on_the_state_before_one_that_failed(serve, restarts, message):
    add_model("spin", SPIN)
    add_model("spin2", SPIN)
    server = serve("--concurrency=1")
    server.infer("m", digit(1), sequence_id=1, sequence_start=True)
    with server.all_slots_taken():
        failing = server.begin("m", digit(2), sequence_id=1, sequence_start=restarts)
        server.await_queue("m", 1)
        behind = server.begin("m", digit(3), sequence_id=1)
        server.await_queue("m", 2)
        failing.close()
        server.await_queue("m", 1)
    status, content = answer(behind)
    assert (status, message in content["error"]) == (400, True)

    server.infer("m", digit(2), sequence_id=1, sequence_start=restarts)
    assert server.infer("m", digit(3), sequence_id=1) == {"y": 23 if restarts else 123}


def test_requests_run_in_the_order_of_their_arrival_and_do_not_expire_in_the_queue(serve):
    add_model("spin", SPIN)
    add_model("spin2", SPIN)
    server = serve("--concurrency=1", "--sequence_timeout=0.001", "--poll=0.001")
    connections = []
    with server.all_slots_taken():
        for value in range(1, 6):
            connections.append(server.begin("m", digit(value), sequence_id="s", sequence_start=value == 1))
            server.await_queue("m", value)
    assert [arrays_in(answer(connection)[1])["y"] for connection in connections] == [1, 12, 123, 1234, 12345]


def test_a_step_waits_for_the_one_before_it_though_slots_are_free(serve):
    add_model("spin", SPIN, config="sequence_batching {}")
    server = serve("--concurrency=4")
    server.infer("spin", {"trips": np.array(1)}, sequence_id=1, sequence_start=True)
    for _ in range(3):
        server.begin("spin", FOR_EVER, sequence_id=1)
    server.await_queue("spin", 2)
    assert server.infer("spin", {"trips": np.array(1)}, sequence_id=2, sequence_start=True) == {"y": 1}
    assert server.metric("nv_inference_pending_request_count", "spin") == 2


def test_steps_from_many_connections_are_each_taken_once(serve):
    add_model("sum", digits(base=1), config=STATE % "")
    server = serve("--concurrency=4")
    server.infer("sum", digit(0), sequence_id=1, sequence_start=True)
    connections = [server.begin("sum", digit(1), sequence_id=1) for _ in range(100)]
    assert sorted(arrays_in(answer(connection)[1])["y"] for connection in connections) == list(range(1, 101))


def test_their_number_is_bounded(serve):
    server = serve("--max_sequences=2")
    for identity in 1, 2:
        server.infer("m", digit(identity), sequence_id=identity, sequence_start=True)
    assert (
        server.refusal("m", digit(3), sequence_id=3, sequence_start=True)
        == "503 the server's limit of 2 open sequences is reached"
    )
    assert server.infer("m", digit(0), sequence_id=1, sequence_end=True) == {"y": 10}
    assert server.infer("m", digit(3), sequence_id=3, sequence_start=True) == {"y": 3}


def test_their_states_are_bounded(serve):
    graph = """g (int64[1] x, float[P] state) => (int64 y, float[Q] next) {
        more = ConstantOfShape(x)
        next = Concat<axis = 0>(state, more)
        y = Size(next)
    }"""
    add_model("cache", graph, config=STATE % "")
    server = serve("--max_buffered=1M")
    server.infer("m", digit(1), sequence_id=1, sequence_start=True)
    assert server.infer("cache", digit(1 << 17), sequence_id=1, sequence_start=True) == {"y": 1 << 17}
    assert server.infer("cache", digit(1 << 17), sequence_id=1) == {"y": 1 << 18}
    assert server.refusal("cache", digit(1), sequence_id=1).startswith("503 the open sequences hold 1048584 bytes")
    assert server.refusal("m", digit(1), sequence_id=2, sequence_start=True).startswith("503 ")
    assert server.infer("m", digit(2), sequence_id=1) == {"y": 12}  # Its state does not grow.
    server.infer("cache", digit(1), sequence_id=1, sequence_end=True)
    assert server.infer("cache", digit(1), sequence_id=2, sequence_start=True) == {"y": 1}


def test_an_idle_one_expires(serve):
    add_model("brief", digits(), config=STATE % "max_sequence_idle_microseconds: 1000")
    server = serve("--poll=0.01")
    for model in "m", "brief":
        server.infer(model, digit(1), sequence_id=1, sequence_start=True)
    wait_until(lambda: server.metric("c2l_open_sequences") == 1)
    assert "is not open" in server.refusal("brief", digit(2), sequence_id=1)
    assert server.infer("m", digit(2), sequence_id=1) == {"y": 12}


def test_it_stays_with_the_version_that_it_began_on(serve):
    server = serve("--poll=0.01")
    server.infer("m", digit(1), sequence_id=1, sequence_start=True)
    add_model("m", digits(base=100), version=2)
    wait_until(lambda: server.get("/v2/models/m")["versions"] == ["2"])
    server.infer("m", digit(1), sequence_id=2, sequence_start=True)

    assert [server.infer("m", digit(2), sequence_id=identity)["y"] for identity in (1, 2)] == [12, 102]
    assert server.infer("m/versions/1", digit(3), sequence_id=1) == {"y": 123}
    assert "began on version 1" in server.refusal("m/versions/2", digit(4), sequence_id=1)


def test_control_inputs_and_the_first_state(serve):
    graph = """g (float[N, 1] x, int32[N, 1] start, float[N, 1] end, uint64[N, 1] id, float[N, P] state)
        => (float[N, 3] marks, float[N, Q] next) {
            start_float = Cast<to = 1>(start)
            id_float = Cast<to = 1>(id)
            marks = Concat<axis = 1>(start_float, end, id_float)
            next = Concat<axis = 1>(state, x)
        }"""
    config = """max_batch_size: 4
        output [ { name: "marks" }, { name: "next" } ]
        sequence_batching {
            control_input [
                { name: "start" control [ { kind: CONTROL_SEQUENCE_START int32_false_true: [ 5, 6 ] } ] },
                { name: "end" control [ { kind: CONTROL_SEQUENCE_END fp32_false_true: [ 0, 1 ] } ] },
                { name: "id" control [ { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } ] }
            ]
            state [ { input_name: "state" output_name: "next" data_type: TYPE_FP32 dims: [ -1 ]
                      initial_state { name: "first" data_type: TYPE_FP32 dims: [ 2 ] zero_data: true } } ]
        }"""
    add_model("controlled", graph, config=config)
    server = serve()

    def step(value, **marks):
        outputs = server.infer("controlled", {"x": np.array([[value]], np.float32)}, sequence_id=77, **marks)
        return outputs["marks"].tolist(), outputs["next"].tolist()

    assert step(8, sequence_start=True) == ([[6, 0, 77]], [[0, 0, 8]])
    assert step(9, sequence_end=True) == ([[5, 1, 77]], [[0, 0, 8, 9]])


def test_unloading_ends_them(serve):
    server = serve("--model_control")
    server.infer("m", digit(1), sequence_id=1, sequence_start=True)
    server.get("/v2/repository/models/m/unload", b"")
    assert server.metric("c2l_open_sequences") == 0


def test_a_free_size_without_a_name_begins_as_one(serve):
    graph = "g (int64[1] x, int64[2, ?] state) => (int64[2, ?] next) { next = Add(state, x) }"
    add_model("nameless", graph, config=STATE % "")
    assert serve().infer("nameless", digit(7), sequence_id=1, sequence_start=True)["next"].tolist() == [[7], [7]]
