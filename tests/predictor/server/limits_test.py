"""Queues, memory, time, clients that are slow or gone, and stopping."""

import contextlib
import json
import re
import resource
import signal
import socket

import numpy as np
import psutil
import pytest

from programs import BUILD, HANG_SECONDS, c2l
from serving import FOR_EVER, SPIN, add_model, adder, answer, arrays_in, read_to_end, request_for, wait_until

ONE = {"x": np.ones((1, 1), np.float32)}
ONES = "g (int64[1] size) => (float[S] y) { y = ConstantOfShape<value = float[1] {1}>(size) }"
UPLOAD = b"POST /v2/models/m/infer HTTP/1.1\r\nContent-Length: 50000000\r\n\r\n"


@pytest.fixture(autouse=True)
def _models(_work_in_an_empty_folder):
    for name, graph in {"m": adder(1), "spin": SPIN, "spin2": SPIN, "ones": ONES}.items():
        add_model(name, graph)


def posted(model, request) -> bytes:
    body = json.dumps(request).encode()
    return b"POST /v2/models/%s/infer HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (model.encode(), len(body), body)


def test_it_listens_on_loopback_unless_a_host_is_named(serve):
    server = serve("--http=:0")
    assert [listening.laddr.ip for listening in psutil.Process(server.process.pid).net_connections()] == ["127.0.0.1"]
    assert "(default: 127.0.0.1:8000)" in c2l("help", "serve").stdout
    assert "Address already in use" in c2l("serve", "models", f"--http={server.address}", status=1).stderr


@pytest.mark.parametrize("flag", ["--http=here", "--http=:70000", "--max_body=lots", "--max_queue=0", "--poll=-1"])
def test_a_bad_flag_is_named(flag):
    assert flag.split("=")[0] in c2l("serve", "models", flag, status=2).stderr


def test_a_full_queue_refuses_and_leaves_other_models_alone(serve):
    server = serve("--concurrency=1", "--max_queue=3")
    with server.occupied("spin"):
        waiting = [server.begin("spin", {"trips": np.array(1)}) for _ in range(2)]
        server.await_queue("spin", 3)
        assert server.refusal("spin", FOR_EVER) == '503 the queue of "spin" is full, with 3 requests'
        assert server.infer("m", ONE) == {"y": 2}
    assert [arrays_in(answer(connection)[1]) for connection in waiting] == [{"y": 1}] * 2


def test_the_deadline_ends_a_call_and_a_client_cannot_extend_it(serve):
    server = serve("--timeout=0.05")
    for timeout in None, (1 << 63) - 1:
        assert server.refusal("spin", FOR_EVER, timeout=timeout).startswith("504 the deadline has passed")


def test_the_deadline_ends_a_wait_while_the_slots_are_still_taken(serve):
    queue = "dynamic_batching { default_queue_policy { default_timeout_microseconds: 1000 } }"
    add_model("impatient", adder(1), config=queue)
    server = serve("--concurrency=1")
    with server.all_slots_taken():
        for refusal in server.refusal("m", ONE, timeout=1000), server.refusal("impatient", ONE):
            assert refusal == "504 the deadline has passed while the request was in the queue"


def test_memory(serve):
    terabytes = {"size": np.array([1 << 40])}
    assert re.match("503 .* exceeds the memory limit", serve().refusal("ones", terabytes))

    server = serve("--limits=memory=10M", "--max_buffered=1M")
    assert server.refusal("ones", {"size": np.array([3 << 20])}).startswith("503 ")
    assert "exceed the server's limit of 1048576" in server.refusal("ones", {"size": np.array([1 << 20])})
    assert server.ask("/v2/models/m/infer", bytes(2 << 20))[0] == 503
    assert server.infer("ones", {"size": np.array([2])})["y"].tolist() == [1, 1]
    wait_until(lambda: server.metric("c2l_buffered_bytes") == 0)


def test_a_call_may_take_more_than_its_share_of_memory(serve):
    graph = """g (int64[1] size) => (float y) {
        all = ConstantOfShape<value = float[1] {1}>(size)
        y = ReduceMax<keepdims = 0>(all)
    }"""
    add_model("large", graph)
    server = serve("--concurrency=32")
    reserve = int(re.search(r"limit of (\d+)", server.refusal("large", {"size": np.array([1 << 40])}))[1])
    share = reserve // 4 // 64
    assert server.infer("large", {"size": np.array([share // 4 + 1])}) == {"y": 1}


def test_waiting_requests_leave_room_for_responses(serve):
    server = serve("--max_buffered=1M", "--client_timeout=1000")
    server.socket(UPLOAD + bytes(1000000))
    wait_until(lambda: server.metric("c2l_buffered_bytes") == 1000000)
    assert server.infer("ones", {"size": np.array([50000])})["y"].sum() == 50000


@pytest.mark.skipif("sanitize" in BUILD.name, reason="a sanitizer keeps freed memory")
def test_an_idle_model_gives_back_its_working_memory(serve):
    graph = """g (float[N, 1] a, float[1, N] b) => (float y) {
        all = Add(a, b)
        soft = Softmax(all)
        y = ReduceMax<keepdims = 0>(soft)
    }"""
    add_model("large", graph)
    inputs = {"a": np.ones((5000, 1), np.float32), "b": np.ones((1, 5000), np.float32)}
    keeping, trimming = serve("--trim_after=1000"), serve("--trim_after=0.01", "--poll=0.01")
    for server in keeping, trimming:
        server.infer("large", inputs)

    def resident(server):
        return psutil.Process(server.process.pid).memory_info().rss

    wait_until(lambda: resident(trimming) < resident(keeping) - 90e6)


def test_a_client_that_has_gone_frees_its_slot_and_its_place_in_the_queue(serve):
    server = serve("--concurrency=1", "--timeout=1000")
    with server.occupied("spin"):
        pass
    assert server.infer("spin", {"trips": np.array(1)}) == {"y": 1}
    wait_until(lambda: '{model="spin",version="1",reason="CANCELED"} 2' in server.get("/metrics"))


def test_a_client_that_has_only_stopped_sending_is_answered(serve):
    server = serve("--concurrency=1")
    with server.all_slots_taken():
        client = server.socket(posted("m", request_for(ONE)))
        client.shutdown(socket.SHUT_WR)
        assert client.recv(1, socket.MSG_PEEK) == b"H"  # The server has tried whether it is there.
    response = read_to_end(client)
    assert response.startswith(b"HTTP/1.1 200 OK\r\n")
    assert response.endswith(b'"data":[2.0]}]}')


def test_a_body_counts_as_it_arrives_and_goes_with_its_client(serve):
    server = serve("--client_timeout=1000")
    client = server.socket(UPLOAD + bytes(1000))
    wait_until(lambda: server.metric("c2l_buffered_bytes") == 1000)
    client.close()
    wait_until(lambda: server.metric("c2l_buffered_bytes") == 0)


def test_slow_senders_and_readers_are_cut_off(serve):
    server = serve("--client_timeout=0.3")
    stalled = [server.socket(sent) for sent in (b"POST /v2/mod", UPLOAD + bytes(1000))]
    reader = server.socket(posted("ones", request_for({"size": np.array([10 << 20])}, binary_data_output=True)))
    trickler = server.socket(UPLOAD)

    def is_cut_off():
        with contextlib.suppress(ConnectionError):
            return trickler.send(b" ") == 0
        return True

    wait_until(is_cut_off)
    for client in stalled:
        assert read_to_end(client).startswith(b"HTTP/1.1 408 ")
    assert reader.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: server.metric("c2l_buffered_bytes") == 0)
    assert len(read_to_end(reader)) < 40 << 20


@pytest.mark.parametrize(("flags", "files"), [(["--max_connections=20"], 1024), ([], 64)])
def test_idle_clients_cannot_shut_others_out(serve, flags, files):
    server = serve(*flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (files, files)))
    idle = [server.socket() for _ in range(100)]
    assert server.infer("m", ONE) == {"y": 2}
    idle[0].settimeout(60)  # Less than the time after which it is closed in any case.
    assert idle[0].recv(1) == b""


def is_refusing(server) -> bool:
    with contextlib.suppress(ConnectionError):
        server.socket().close()
        return False
    return True


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_requests_that_have_begun_finish(serve, stop):
    server = serve("--concurrency=1")
    idle = server.socket()
    stalled = server.socket(b"POST /v2/mod")
    with server.all_slots_taken():
        waiting = [server.begin("m", ONE) for _ in range(3)]
        server.await_queue("m", 3)
        server.process.send_signal(stop)
        wait_until(lambda: is_refusing(server))
        assert idle.recv(1) == b""
        assert server.process.poll() is None

    assert [arrays_in(answer(connection)[1]) for connection in waiting] == [{"y": 2}] * 3
    assert read_to_end(stalled).startswith(b"HTTP/1.1 408 ")
    assert server.process.wait(HANG_SECONDS) == 0


def test_a_second_signal_does_not_wait(serve):
    server = serve("--concurrency=1", "--timeout=1000")
    with server.occupied("spin"):
        server.process.terminate()
        wait_until(lambda: is_refusing(server))
        server.process.terminate()
        assert server.process.wait(HANG_SECONDS) == 0
