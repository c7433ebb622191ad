"""Starting `c2l serve` on loopback, and speaking to it without Triton's client."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from programs import BIN, HANG_SECONDS, save_model

DATATYPES = {"float32": "FP32", "int64": "INT64", "int32": "INT32", "bool": "BOOL"}

# It runs until it is stopped, if `trips` is large.
SPIN = """g (int64 trips) => (float y) <float zero = {0}, bool go = {1}> {
    y = Loop(trips, go, zero) <body = b (int64 i, bool c, float a) => (bool c2, float a2) {
        c2 = Identity(c)
        a2 = Cos(a)
    }>
}"""
FOR_EVER = {"trips": np.array(1 << 62)}


def adder(amount) -> str:
    return f"g (float[N, W] x) => (float[N, W] y) <float amount = {{{amount}}}> {{ y = Add(x, amount) }}"


def add_model(name, graph, version=1, config=None) -> None:
    """To the repository in the working folder. A version appears whole."""
    save_model(graph, f"models/{name}/.new/model.onnx")
    if config is not None:
        Path(f"models/{name}/config.pbtxt").write_text(config)
    Path(f"models/{name}/.new").rename(f"models/{name}/{version}")


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.01)
    return result


def request_for(inputs, outputs=None, **parameters) -> dict:
    tensors = [
        {"name": name, "datatype": DATATYPES[value.dtype.name], "shape": value.shape, "data": value.ravel().tolist()}
        for name, value in inputs.items()
    ]
    return {"inputs": tensors, "outputs": outputs and [{"name": name} for name in outputs], "parameters": parameters}


def arrays_in(response) -> dict:
    return {output["name"]: np.reshape(output["data"], output["shape"]) for output in response["outputs"]}


def answer(connection) -> tuple:
    """The status, and the JSON or else the text."""
    response = connection.getresponse()
    body = response.read()
    return response.status, json.loads(body) if response.getheader(
        "Content-Type"
    ) == "application/json" else body.decode()


def read_to_end(client: socket.socket) -> bytes:
    with client.makefile("rb") as stream:
        return stream.read()


class Server:
    def __init__(self, *arguments, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._clients = []
        command = [BIN / "c2l", "serve", *arguments]
        if not any(str(argument).startswith("--http") for argument in arguments):
            command.append("--http=127.0.0.1:0")
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log, text=True, **options)
        line = self.process.stdout.readline()
        assert line.startswith("Serving on http://"), self.log
        self.address = line.strip().removeprefix("Serving on http://")

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text()

    def stop(self) -> None:
        """A sanitizer's report shows in the exit status."""
        for client in self._clients:
            client.close()
        self.process.terminate()
        try:
            assert self.process.wait(HANG_SECONDS) == 0, self.log
        finally:
            self.process.kill()
            self.process.stdout.close()

    def socket(self, first_bytes=b"") -> socket.socket:
        host, port = self.address.rsplit(":", 1)
        self._clients.append(client := socket.create_connection((host, port), HANG_SECONDS))
        client.sendall(first_bytes)
        return client

    def send(self, path, body=None, headers=None, method=None) -> http.client.HTTPConnection:
        """Without waiting for the answer."""
        self._clients.append(connection := http.client.HTTPConnection(self.address, timeout=HANG_SECONDS))
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        return connection

    def ask(self, path, body=None, headers=None, method=None) -> tuple:
        with contextlib.closing(self.send(path, body, headers, method)) as connection:
            return answer(connection)

    def get(self, path, body=None):
        status, content = self.ask(path, body)
        assert status == 200, content
        return content

    def begin(self, model, inputs, outputs=None, **parameters) -> http.client.HTTPConnection:
        return self.send(f"/v2/models/{model}/infer", request_for(inputs, outputs, **parameters))

    def infer(self, model, inputs, outputs=None, **parameters) -> dict:
        return arrays_in(self.get(f"/v2/models/{model}/infer", request_for(inputs, outputs, **parameters)))

    def refusal(self, model, inputs, outputs=None, **parameters) -> str:
        """Such as "400 the model has no ..."."""
        status, content = self.ask(f"/v2/models/{model}/infer", request_for(inputs, outputs, **parameters))
        return f"{status} {content['error']}"

    def index(self, model) -> dict:
        entries = self.get("/v2/repository/index", b"")
        return {
            entry.get("version"): (entry["state"], entry.get("reason")) for entry in entries if entry["name"] == model
        }

    def metric(self, name, model=None) -> int:
        labels = rf'{{model="{model}".*}}' if model else ""
        values = re.findall(rf"^{name}{labels} (\d+)$", self.get("/metrics"), re.MULTILINE)
        assert values
        return sum(map(int, values))

    def await_queue(self, model, length) -> None:
        wait_until(lambda: self.metric("nv_inference_pending_request_count", model) == length)

    @contextlib.contextmanager
    def occupied(self, model):
        """Under --concurrency=1, takes the slot of a SPIN model and one place in its queue."""
        with contextlib.closing(self.begin(model, FOR_EVER)), contextlib.closing(self.begin(model, FOR_EVER)):
            self.await_queue(model, 1)
            yield

    @contextlib.contextmanager
    def all_slots_taken(self):
        """Under --concurrency=1 there are two, which the models spin and spin2 take."""
        with self.occupied("spin"), self.occupied("spin2"):
            yield
