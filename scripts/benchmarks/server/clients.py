"""Light clients, which send prepared requests over raw sockets and leave the checking for afterwards."""

import selectors
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import cycle, islice

from scripts.benchmarks.server.processes import HANG_SECONDS, HOST, Server
from scripts.benchmarks.server.protocol import Case, Response, ResponseReader, get, infer, require

# malloc would map each larger buffer afresh.
READ_BYTES = 120_000


class Connection:
    """It is kept alive, and has one request in flight at a time."""

    def __init__(self, server: Server) -> None:
        self.socket = socket.create_connection((HOST, server.port), HANG_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._reader = ResponseReader()

    def close(self) -> None:
        self.socket.close()

    def send(self, request: bytes) -> None:
        self.socket.sendall(request)
        self._reader = ResponseReader()

    def receive_some(self) -> Response | None:
        return self._reader.feed(self.socket.recv(READ_BYTES))

    def ask(self, request: bytes) -> Response:
        self.send(request)
        while not (response := self.receive_some()):
            pass
        return response


def fetch(server: Server, path: str) -> Response:
    with closing(Connection(server)) as connection:
        response = connection.ask(bytes(get(path)))
    response.require_success()
    return response


@dataclass(frozen=True)
class Load:
    """Clients in a closed loop: each sends the next request as soon as it has an answer."""

    model: str
    cases: Sequence[Case]
    binary: bool
    clients: int = 16

    def rate(self, servers: Sequence[Server], count: int) -> float:
        """The requests a second over `count` of them, with the clients spread evenly. Every answer is checked."""
        requests = [bytes(infer(self.model, case.inputs, self.binary)) for case in self.cases]
        unsent = islice(cycle(zip(self.cases, requests, strict=True)), count)
        in_flight: dict[Connection, Case] = {}
        answers: list[tuple[Case, Response]] = []

        def send_next(connection: Connection) -> None:
            if work := next(unsent, None):
                in_flight[connection], request = work
                connection.send(request)

        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            connections = [stack.enter_context(closing(Connection(to))) for to in islice(cycle(servers), self.clients)]
            start = time.perf_counter()
            for connection in connections:
                selector.register(connection.socket, selectors.EVENT_READ, connection)
                send_next(connection)
            while in_flight:
                ready = selector.select(HANG_SECONDS)
                require(ready, "the server hangs")
                for key, _ in ready:
                    if response := key.data.receive_some():
                        answers.append((in_flight.pop(key.data), response))
                        send_next(key.data)
            seconds = time.perf_counter() - start
        for case, response in answers:
            response.check(case.outputs)
        return count / seconds
