"""What one client waits for the model mlp on a connection that is kept alive, and for an endpoint that does nothing."""

import argparse
import http.client
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tritonclient.http as triton

from scripts.benchmarks.report import duration, markdown
from scripts.benchmarks.server.clients import Connection
from scripts.benchmarks.server.processes import HOST, Server, c2l_serve, repository_of, running
from scripts.benchmarks.server.protocol import (
    DATATYPES,
    ENCODINGS,
    JSON_LENGTH,
    MLP,
    Case,
    Request,
    Response,
    check_arrays,
    get,
    infer,
    read_cases,
    require,
)
from scripts.models.case_files import Arrays

TARGET_SECONDS = 0.2e-3
CALLS_IN_A_TURN = 1000
NOTHING = "/v2/health/live"


@dataclass(frozen=True)
class Exchange:
    call: Callable[[], Any]
    check: Callable[[Any], None]

    def take_turn(self) -> list[float]:
        seconds, results = [], []
        for _ in range(CALLS_IN_A_TURN):
            start = time.perf_counter()
            results.append(self.call())
            seconds.append(time.perf_counter() - start)
        for result in results:
            self.check(result)
        return seconds


def prepared(case: Case, call_for: Callable[[Request], Callable[[], Response]]) -> dict[str, Exchange]:
    check = partial(Response.check, expected=case.outputs)
    return {NOTHING: Exchange(call_for(get(NOTHING)), Response.require_success)} | {
        name: Exchange(call_for(infer("mlp", case.inputs, binary)), check) for name, binary in ENCODINGS.items()
    }


@contextmanager
def by_socket(server: Server, case: Case) -> Iterator[dict[str, Exchange]]:
    with closing(Connection(server)) as connection:
        yield prepared(case, lambda request: partial(connection.ask, bytes(request)))


@contextmanager
def by_http_client(server: Server, case: Case) -> Iterator[dict[str, Exchange]]:
    def ask(request: Request) -> Response:
        connection.request(request.method, request.path, request.body or None, request.fields)
        response = connection.getresponse()
        json_length = response.getheader(JSON_LENGTH)
        return Response(response.status, response.read(), int(json_length) if json_length else None)

    with closing(http.client.HTTPConnection(HOST, server.port)) as connection:
        yield prepared(case, lambda request: partial(ask, request))


@contextmanager
def by_tritonclient(server: Server, case: Case) -> Iterator[dict[str, Exchange]]:
    def ask(binary: bool) -> Arrays:
        inputs = [
            triton.InferInput(name, array.shape, DATATYPES[array.dtype]).set_data_from_numpy(array, binary)
            for name, array in case.inputs.items()
        ]
        outputs = [triton.InferRequestedOutput(name, binary) for name in case.outputs]
        result = client.infer("mlp", inputs, outputs=outputs)
        return {name: result.as_numpy(name) for name in case.outputs}

    check = partial(check_arrays, expected=case.outputs)
    with triton.InferenceServerClient(f"{HOST}:{server.port}") as client:
        yield {NOTHING: Exchange(client.is_server_live, partial(require, complaint="the server is not live"))} | {
            name: Exchange(partial(ask, binary), check) for name, binary in ENCODINGS.items()
        }


CLIENTS = {"a socket": by_socket, "http.client": by_http_client, "tritonclient": by_tritonclient}


def row(client: str, seconds: dict[str, list[float]]) -> list[str]:
    cells = [duration(np.percentile(seconds[name], percent)) for name in ENCODINGS for percent in (50, 99)]
    met = [name for name in ENCODINGS if np.median(seconds[name]) < TARGET_SECONDS]
    verdict = "met" if len(met) == len(ENCODINGS) else f"met in {met[0]}" if met else "missed"
    return [client, *cells, duration(float(np.median(seconds[NOTHING]))), f"{duration(TARGET_SECONDS)}: {verdict}"]


def run(options: argparse.Namespace) -> str:
    [case] = read_cases(MLP)
    with ExitStack() as stack:
        repository = stack.enter_context(repository_of({"mlp": MLP}))
        server = stack.enter_context(running(c2l_serve(options, repository)))
        clients = {name: stack.enter_context(connect(server, case)) for name, connect in CLIENTS.items()}
        seconds: dict[str, dict[str, list[float]]] = {client: {} for client in clients}
        for _ in range(options.rounds):
            for client, exchanges in clients.items():
                for name, exchange in exchanges.items():
                    seconds[client].setdefault(name, []).extend(exchange.take_turn())
    columns = [f"{name}, {percentile}" for name in ENCODINGS for percentile in ("p50", "p99")]
    header = ["client", *columns, f"`{NOTHING}`, p50", "target for p50"]
    return markdown(header, [row(client, figures) for client, figures in seconds.items()])
