"""Whatever a client sends, it gets an error that names the culprit, and the server goes on."""

import gzip
import json
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

from programs import save_model
from serving import Server, add_model, adder, answer, read_to_end

INFER = "/v2/models/m/infer"
X = {"name": "x", "datatype": "FP32", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}
GOOD = json.dumps({"inputs": [X]}).encode()
ONE = {"x": np.ones((1, 1), np.float32)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    save_model(adder(1), folder / "models/m/1/model.onnx")
    save_model(adder(9), folder / "outside/1/model.onnx")
    started = Server(folder / "models", "--max_body=1M", "--model_control")
    yield started
    assert started.infer("m", ONE)["y"] == 2
    started.stop()


def with_x(**changes):
    return {"inputs": [X | changes]}


def head(length=None, fields=""):
    length = length or len(GOOD)
    return (
        f"POST {INFER} HTTP/1.1\r\nHost: here\r\nConnection: close\r\nContent-Length: {length}\r\n{fields}\r\n".encode()
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "has no JSON"),
        (b"[]", "the request must be an object"),
        (GOOD[:-1], "not valid JSON"),
        (GOOD + b"{}", "followed by more"),
        (GOOD.replace(b"1, 2", b"1 2"), "not valid JSON"),
        (b'{"id": "\xff", "inputs": []}', "UTF-8"),
        (GOOD[:-1] + b', "inputs": []}', '"inputs" twice'),
        ({}, 'has no "inputs"'),
        ({"inputs": {}}, "inputs must be an array"),
        ({"inputs": []}, 'lacks the input "x"'),
        ({"inputs": [X, X]}, 'the input "x" twice'),
        (with_x(name=None), "an input has no name"),
        (with_x(name="z"), 'no input "z"'),
        (with_x(name="x" * 5000), "longer than 4096"),
        ({"inputs": [X, X | {"name": "amount"}]}, 'no input "amount"'),
        (with_x(datatype="FP8"), 'the datatype is "FP8"'),
        (with_x(datatype="INT32"), '"x" is INT32 but the model takes FP32'),
        (with_x(shape=None), '"x" has no shape'),
        (with_x(shape=[6]), "has the shape [6] but the model takes [-1,-1]"),
        (with_x(shape=[-1, 3]), "is -1 but must be"),
        (with_x(shape=[2.5, 3]), "must be a whole number"),
        (with_x(shape=[1] * 65), "more than 64 axes"),
        (with_x(shape=[1 << 40, 1 << 40]), "overflows"),
        (with_x(shape=[1 << 20, 1 << 20]), "fewer than the 1099511627776 elements"),
        (with_x(shape=[0, 1 << 60], data=[]), "are too large"),
        (with_x(shape=[2, 4]), "has 6 elements but the shape [2,4] needs 8"),
        (with_x(shape=[2, 2]), "more than the 4 elements"),
        (with_x(data=None), 'either "data" or'),
        (with_x(data=[[1, 2], [3, 4], [5, 6]]), "does not follow the shape [2,3]"),
        (with_x(data=[1, [2, 3, 4], 5, 6]), "does not follow the shape [2,3]"),
        (GOOD.replace(b"[1, 2, 3, 4, 5, 6]", b"[" * 100000 + b"]" * 100000), "nests deeper"),
        (with_x(data=[1, 2, "3", 4, 5, 6]), 'element 2 is "3", which is no FP32'),
        (with_x(data=[1, None, 3, 4, 5, 6]), "element 1 is null"),
        (with_x(data=[1, 2, 3, 4, 5, 1e39]), "element 5 is 1e+39, which is no FP32"),
        (with_x(datatype="FP16", data=[65520] * 6), "which is no FP16"),
        (with_x(datatype="UINT8", data=[256] * 6), "element 0 is 256, which is no UINT8"),
        (with_x(datatype="INT64", data=[1.5] * 6), "element 0 is 1.5, which is no INT64"),
        (with_x(datatype="BOOL"), "element 1 is 2, which is no BOOL"),
        (with_x(datatype="BYTES"), "must be a string"),
        (with_x(parameters={"shared_memory_region": "r"}), "needs shared memory"),
        (with_x() | {"outputs": [{"name": "amount"}]}, 'no output "amount"'),
        (with_x() | {"outputs": [{"name": "*"}]}, 'no output "*"'),
        (with_x() | {"outputs": [{"name": "y"}] * 2}, 'the output "y" twice'),
        (with_x() | {"parameters": {"timeout": "1"}}, "timeout must be a whole number"),
        (with_x() | {"parameters": {"sequence_start": True}}, "need a sequence_id"),
        (with_x() | {"parameters": {"sequence_id": 1, "sequence_start": True}}, "cannot keep a sequence"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body(server, body, message):
    status, content = server.ask(INFER, body)
    assert (status, list(content)) == (400, ["error"])
    assert message in content["error"]


@pytest.mark.parametrize(
    ("datatype", "size", "data", "message"),
    [
        ("FP32", 24, bytes(20), "the body has only 20 more bytes"),
        ("FP32", 20, bytes(20), "binary_data_size is 20 but the shape [2,3] needs 24"),
        ("FP32", 24, bytes(28), "4 bytes of binary data that belong to no input"),
        ("BYTES", 22, bytes(22), "ends before element 5"),
        ("BYTES", 24, struct.pack("<I20x", 0xFFFFFFFF), "element 0 has a length of 4294967295"),
        ("BYTES", 25, bytes(25), "1 bytes after its last element"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_binary_data(server, datatype, size, data, message):
    text = json.dumps(with_x(datatype=datatype, data=None, parameters={"binary_data_size": size})).encode()
    status, content = server.ask(INFER, text + data, {"Inference-Header-Content-Length": len(text)})
    assert status == 400
    assert message in content["error"]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"unknown": [{"a": 1}], "inputs": [dict(reversed(X.items()))], "outputs": [], "id": None}, indent=2),
        json.dumps(with_x(data=[[1, 2, 3], [4, 5, 6]]) | {"parameters": {"priority": 3, "sequence_id": 0, "own": "x"}}),
        GOOD.replace(b"1, 2", b"1.0e0, 0.2E1"),
        b"\xef\xbb\xbf" + GOOD,
    ],
    ids=["any order", "nested", "exponents", "byte order mark"],
)
def test_other_spellings_of_a_good_body(server, body):
    assert server.get(INFER, body)["outputs"] == [
        {"name": "y", "datatype": "FP32", "shape": [2, 3], "data": [2, 3, 4, 5, 6, 7]}
    ]


def test_numbers_that_json_lacks_or_float32_cannot_hold(server):
    body = with_x(data=[float("nan"), float("inf"), "-Infinity", "NaN", 1e-60, -1])
    assert server.get(INFER, body)["outputs"][0]["data"] == ["NaN", "Infinity", "-Infinity", "NaN", 1, 0]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/", 404),
        ("GET", INFER, 405),
        ("DELETE", "/v2/models/m", 405),
        ("POST", "/v2/models/other/infer", 404),
        ("POST", "/v2/models/m/versions/2/infer", 404),
        ("POST", "/v2/models/m/versions/-1/infer", 400),
        ("GET", "/v2/models/%zz", 400),
        ("GET", "/v2/models/%6d?query", 200),
        ("POST", "/v2/repository/models/..%2Foutside/load", 404),
        ("POST", "/v2/repository/models/../outside/load", 404),
        ("POST", "/v2/repository/models/../load", 404),
        ("POST", "/v2/repository/models/m%00/load", 404),
        ("POST", "/v2/repository/models/m%2F1/load", 404),
    ],
)
def test_urls(server, method, path, status):
    assert server.ask(path, method=method)[0] == status
    assert [entry["name"] for entry in server.get("/v2/repository/index", b"")] == ["m"]


def test_a_web_page_cannot_unload(server):
    assert server.ask("/v2/repository/models/m/unload", b"", {"Origin": "http://example.invalid"})[0] == 403


CHUNKED = f"POST {INFER} HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
BOMB = gzip.compress(bytes(100 << 20), 1)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n", 400),
        (head(-1), 400),
        (head(fields="Content-Length: 1\r\n") + GOOD, 400),
        (head(fields="Transfer-Encoding: chunked\r\n") + GOOD, 400),
        (CHUNKED.replace(b"chunked", b"gzip"), 400),
        (head(fields="Inference-Header-Content-Length: -1\r\n") + GOOD, 400),
        (head(fields="Inference-Header-Content-Length: 999\r\n") + GOOD, 400),
        (head(fields="Content-Encoding: gzip\r\n") + GOOD, 400),
        (head(fields="Content-Encoding: br\r\n") + GOOD, 415),
        (head(fields=f"Cookie: {'x' * 40000}\r\n"), 431),
        (CHUNKED + b"0\r\nTrailer: " + b"x" * 40000, 431),
        (head(1 << 60), 413),
        (head(2 << 20, "Expect: 100-continue\r\n"), 413),
        (head(20 << 20) + bytes(20 << 20), 413),
        (CHUNKED + (b"10000\r\n" + bytes(1 << 16) + b"\r\n") * 17, 413),
        (head(len(BOMB), "Content-Encoding: gzip\r\n") + BOMB, 413),
        (CHUNKED + b"5\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (GOOD[:5], len(GOOD) - 5, GOOD[5:]), 200),
        (b"GET /v2/health/live HTTP/1.0\r\n\r\n", 200),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_http(server, sent, status):
    header, body = read_to_end(server.socket(sent)).split(b"\r\n\r\n")
    assert header.startswith(b"HTTP/1.1 %d " % status)
    assert ("error" in json.loads(body)) == (status != 200)


def test_pipelined_requests_in_small_pieces_from_a_client_that_has_stopped_sending(server):
    client = server.socket()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    kept = head().replace(b"close", b"keep-alive") + GOOD
    for byte in kept:
        client.send(bytes([byte]))
    client.sendall(b"HEAD /v2 HTTP/1.1\r\n\r\n" + kept * 50)
    client.shutdown(socket.SHUT_WR)

    received = read_to_end(client)
    assert received.count(b"HTTP/1.1 200 OK") == 52
    assert received.count(b"[2.0,3.0,4.0,5.0,6.0,7.0]") == 51
    assert b"extensions" not in received


def test_a_body_may_be_just_the_bytes_of_the_one_input(server):
    raw = {"Inference-Header-Content-Length": 0}
    response = server.send(INFER, struct.pack("3f", 1, 2, 3), raw).getresponse()
    header = json.loads(response.read(int(response.getheader("Inference-Header-Content-Length"))))
    assert (header["outputs"][0]["shape"], struct.unpack("3f", response.read())) == ([1, 3], (2, 3, 4))

    status, content = server.ask(INFER, bytes(5), raw)
    assert (status, "5 bytes does not tell one shape" in content["error"]) == (400, True)


def test_many_large_bodies_at_once_each_get_their_turn(server):
    bodies = [json.dumps(with_x(data=[number] * 6)).encode() + b" " * (1 << 19) for number in range(30)]
    connections = [server.send(INFER, gzip.compress(body), {"Content-Encoding": "gzip"}) for body in bodies]
    assert [answer(connection)[1]["outputs"][0]["data"][0] for connection in connections] == list(range(1, 31))


def test_continue(server):
    client = server.socket(head(fields="Expect: 100-continue\r\n"))
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(GOOD)
    assert read_to_end(client).startswith(b"HTTP/1.1 200")


def test_any_blob_is_an_output_only_with_the_flag(serve):
    add_model("m", "g (float[N, W] x) => (float[N, W] y) <float w = {3}> { inner = Mul(x, w) y = Neg(inner) }")
    assert serve().refusal("m", ONE, ["inner"]).startswith('400 the model has no output "inner"')

    server = serve("--any_blob")
    assert server.infer("m", ONE, ["w", "y", "inner"]) == {"w": 3, "y": -3, "inner": 3}
    assert server.refusal("m", ONE | {"inner": ONE["x"]}).startswith('400 the model has no input "inner"')


def test_a_fault_of_the_servers_is_500_and_only_its_log_has_the_cause(serve):
    add_model("m", adder(1), config='output { name: "y" dims: 4 reshape { shape: [2, 2] } }')
    server = serve()
    refusal = server.refusal("m", ONE)
    assert refusal == "500 the server failed with the code invalid_model; its log has the cause"
    assert str(Path.cwd()) not in refusal
    assert 'the output "y" has the shape [1,1]' in server.log
