import contextlib
import json
import math
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import requests
from ml_dtypes import bfloat16
from ray import serve

import caffe2_lite
from caffe2_lite.ray import _json
from caffe2_lite.ray._batching import Batcher
from caffe2_lite.ray.serve import application
from programs import HANG_SECONDS
from text_models import load, ramp

# Each row of `rows` tells how many were in the call.
LOOK_UP = """g (int64[N] x) => (float[N] y, int64[N] rows) <float[3] table = {10, 11, 12}> {
    y = Gather(table, x)
    count = Shape(x)
    rows = Expand(count, count)
}"""


@pytest.fixture(scope="module")
def post(cluster):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})

    def send(route, **body):
        with requests.Session() as session:
            session.trust_env = False  # No proxy.
            return session.post(f"http://127.0.0.1:{port}/{route}", timeout=HANG_SECONDS, **body)

    yield send
    serve.shutdown()


def workers(title):
    """The processes of this cluster that have this in their title."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):  # It has just ended.
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def test_requests_are_batched_and_a_bad_one_fails_alone(post):
    app = application(load(LOOK_UP), max_batch_size=3, batch_wait=HANG_SECONDS, independent_rows=True)
    handle = serve.run(app, name="look_up", route_prefix=None)
    answers = [handle.run.remote({"x": np.array(x)}) for x in ([0], [2, 1], [1])]
    results = [{name: y.tolist() for name, y in answer.result().items()} for answer in answers]
    assert results == [{"y": [10], "rows": [4]}, {"y": [12, 11], "rows": [4, 4]}, {"y": [11], "rows": [4]}]

    first, bad, last = (handle.run.remote({"x": np.array([x])}) for x in (0, 7, 2))
    assert (first.result()["y"], last.result()["y"]) == (10, 12)
    with pytest.raises(caffe2_lite.Error, match="Gather"):
        bad.result()
    serve.delete("look_up")


def test_http_goes_on_when_a_replica_is_killed(post, digits):
    model, images, expected = digits
    serve.run(application(model, replicas=2), name="digits", route_prefix="/digits")
    for body, message in [
        ("{", "not JSON"),
        ("[1]", "must be a JSON object"),
        ('{"images": [[1], []]}', '"images" has lists of unequal length'),
        ('{"images": [1]}', "float32[batch,8,8]"),
        ('{"image": [1]}', '"images"'),
    ]:
        response = post("digits", data=body)
        assert (response.status_code, message in response.json()["error"]) == (400, True), response.text

    replicas = workers("ServeReplica:digits")
    assert len(replicas) == 2
    deadline = time.monotonic() + HANG_SECONDS

    def ask(number):
        if number == 50:
            replicas[0].kill()
        # What the replica was working on fails, and a client tries again.
        while (response := post("digits", json={"images": [images[number].tolist()]})).status_code >= 500:
            assert time.monotonic() < deadline, response.text
        return response.json()["probabilities"][0]

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_allclose(list(pool.map(ask, range(len(images)))), expected, atol=1e-5)
    while len(set(workers("ServeReplica:digits")) - {replicas[0]}) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_http_answers_in_valid_json_and_takes_no_weight(post):
    graph = "g (float[N] x) => (float[N] y) <float w = {0}> { y = Div(x, w) }"
    serve.run(application(load(graph)), name="divide", route_prefix="/divide")
    response = post("divide", json={"x": [0, 1, -1, "NaN", "-Infinity"]})
    answer = json.loads(response.text, parse_constant=pytest.fail)
    assert answer == {"y": ["NaN", "Infinity", "-Infinity", "NaN", "-Infinity"]}
    response = post("divide", json={"x": [1], "w": 2})
    assert (response.status_code, '"w" is a weight' in response.json()["error"]) == (400, True)
    serve.delete("divide")


def test_every_kind_of_result_is_valid_json():
    answer = {
        "maps": [{1: math.nan}],
        "complex": np.array([complex(1, math.inf)]),
        "half": np.array(math.inf, bfloat16),
    }
    assert json.loads(_json.dump(answer)) == {"maps": [{"1": "NaN"}], "complex": [[1, "Infinity"]], "half": "Infinity"}


def echo(declared, text):
    predictor = load(f"g ({declared} x) => (y) {{ y = Identity(x) }}")
    inputs = _json.parse(f'{{"x": {text}}}'.encode(), {info.name: info for info in predictor.inputs})
    return json.loads(_json.dump(predictor.run(inputs)["y"]))


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("string[N]", '["NaN", "a\\u0000"]', ["NaN", "a\0"]),
        ("float16[N]", '[0.1, "NaN"]', [819 / 8192, "NaN"]),
        ("bfloat16[N]", "[0.1]", [205 / 2048]),
        ("float[N]", "[16777217]", [16777216]),
        ("int32[N, M]", "[[]]", [[]]),
        ("string[N]", "[]", []),
        ("seq(float[N])", "[[1.5, 2], [3]]", [[1.5, 2], [3]]),
        ("map(int64, float)", '{"1": "NaN", "2": 3}', {"1": "NaN", "2": 3}),
    ],
)
def test_a_request_is_read_as_the_model_declares_it(declared, text, expected):
    assert echo(declared, text) == expected


@pytest.mark.parametrize(
    ("declared", "text", "message"),
    [
        ("string[N]", '["a", 2.50]', '"x" must hold only strings'),
        ("string[N, M]", '[["a"], ["b", "c"]]', '"x" has lists of unequal length'),
        ("float16[N]", "[1e6]", "cannot hold"),
        ("int32[N]", "[1.5]", "int32"),
        ("map(int64, float)", '{"a": 1}', "no integer"),
    ],
)
def test_a_request_that_would_be_changed_is_refused(declared, text, message):
    with pytest.raises(caffe2_lite.Error, match=message):
        echo(declared, text)


def run_together(graph, *inputs, independent_rows=True):
    answers = Batcher(load(graph), None, independent_rows).run([{"x": x} for x in inputs])
    return [answer["y"].tolist() for answer in answers]


def test_requests_are_joined_only_where_their_rows_are_independent():
    class Counted:
        def __init__(self, predictor):
            self.predictor, self.calls = predictor, 0

        def run(self, *arguments):
            self.calls += 1
            return self.predictor.run(*arguments)

    graph = "g (float[N, 2] x) => (float[N, 2] y) <int64[1] a = {%d}> { m = ReduceMax(x, a) \n y = Sub(x, m) }"
    for axis, calls, expected in [(1, 1, [[[-1, 0]], [[-10, 0]]]), (0, 2, [[[0, 0]], [[0, 0]]])]:
        batcher = Batcher(load(graph % axis), None)
        batcher._predictor = counted = Counted(batcher._predictor)
        answers = batcher.run([{"x": ramp(1, 2)}, {"x": 10 * ramp(1, 2)}])
        assert ([answer["y"].tolist() for answer in answers], counted.calls) == (expected, calls)


def test_only_requests_of_one_form_are_joined():
    graph = "g (float[N, L] x) => (int64[N, L] y) { s = Shape(x) \n n = Shape<end = 1>(x) \n y = Expand(n, s) }"
    assert run_together(graph, ramp(1, 1), ramp(1, 2), ramp(2, 1)) == [[[3]], [[1, 1]], [[3], [3]]]


@pytest.mark.parametrize(("rows", "independent_rows"), [(1, None), (2, None), (2, True)])
def test_results_without_a_row_for_each_row_are_not_cut(rows, independent_rows):
    graph = "g (float[N] x) => (float[K] y) { s = ReduceSum(x) \n y = Concat<axis = 0>(s, s) }"
    assert run_together(graph, np.ones(1, "f4"), np.full(rows, 2, "f4"), independent_rows=independent_rows) == [
        [1, 1],
        [2 * rows] * 2,
    ]
