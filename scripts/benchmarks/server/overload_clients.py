"""The clients of the overload. Each checks its answers, and fails if it loses its connection without cause."""

import asyncio
import gzip
import itertools
import socket
import struct
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np

from scripts.benchmarks.engines import Array
from scripts.benchmarks.server.clients import READ_BYTES
from scripts.benchmarks.server.overload_models import TABLE, TABLE_ROWS, Publisher, looked_up, repeated, totalled
from scripts.benchmarks.server.processes import HANG_SECONDS, HOST
from scripts.benchmarks.server.protocol import (
    ENCODINGS,
    JSON_LENGTH,
    MINILM,
    Request,
    Response,
    ResponseReader,
    ServerError,
    get,
    infer,
    read_cases,
    require,
)

# The server's limits. These are lower than its defaults, so that each is met often.
MAX_BODY = 4 << 20
MAX_SEQUENCES = 64
CLIENT_TIMEOUT = 5
SEQUENCE_TIMEOUT = 5
# How long after a limit of time the server must have acted, on a machine that is overloaded.
GRACE_SECONDS = 4
CUT_OFF = "cut off"


class Line:
    """A connection that reads only when it is told to, so that a slow reader does hold the server's response up."""

    def __init__(self, raw: socket.socket) -> None:
        self.socket = raw
        self._loop = asyncio.get_running_loop()

    async def send(self, data: bytes) -> None:
        await self._loop.sock_sendall(self.socket, data)

    async def receive_some(self) -> bytes:
        return await self._loop.sock_recv(self.socket, READ_BYTES)

    async def receive(self, seconds_per_byte: float = 0) -> Response:
        reader = ResponseReader()
        while not (response := reader.feed(data := await self.receive_some())):
            await asyncio.sleep(len(data) * seconds_per_byte)
        return response

    async def ask(self, request: bytes | Request) -> Response:
        await self.send(bytes(request))
        return await self.receive()


def bad_requests() -> dict[str, tuple[bytes, int]]:
    """Each with the status that it deserves."""
    rows = {"rows": np.arange(3)}
    text, binary = (infer("lookup", rows, binary) for binary in ENCODINGS.values())
    large = bytes(MAX_BODY + 1)
    chunks = b"%x\r\n%b\r\n" % (1 << 16, bytes(1 << 16)) * (MAX_BODY // (1 << 16) + 1) + b"0\r\n\r\n"
    requests: dict[str, tuple[bytes | Request, int]] = {
        "not HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400),
        "half of the JSON": (replace(text, body=text.body[: len(text.body) // 2]), 400),
        "deep JSON": (replace(text, body=b'{"inputs":' + b"[" * 100_000), 400),
        "too little binary data": (replace(binary, body=binary.body[:-1]), 400),
        "a wrong length of the JSON": (replace(binary, fields={JSON_LENGTH: "99999"}), 400),
        "a huge shape": (replace(text, body=text.body.replace(b"[3]", b"[1000000000000]")), 400),
        "another rank": (infer("lookup", {"rows": np.zeros([2, 2], np.int64)}, True), 400),
        "another type": (infer("lookup", {"rows": TABLE[0]}, True), 400),
        "a weight as an input": (infer("lookup", rows | {"version": np.array(0, np.float32)}, False), 400),
        # It may join a batch, whose other requests must not suffer.
        "an index out of range": (infer("lookup", {"rows": np.array([TABLE_ROWS])}, True), 400),
        "a sequence that is not open": (infer("total", {"x": TABLE[0]}, True, sequence_id="none"), 400),
        "a load without the flag": (Request("POST", "/v2/repository/models/lookup/load", {}), 403),
        "an unknown model": (infer("none", rows, True), 404),
        "a large body": (replace(text, body=large), 413),
        "large chunks": (replace(text, fields={"Transfer-Encoding": "chunked"}, body=chunks), 413),
        "a body that inflates": (replace(text, fields={"Content-Encoding": "gzip"}, body=gzip.compress(large)), 413),
        "a large header": (replace(text, fields={"Cookie": "x" * 100_000}), 431),
    }
    return {name: (bytes(request), status) for name, (request, status) in requests.items()}


class Crowd:
    """What the clients share. Its visits return their outcomes, which are statuses or CUT_OFF."""

    def __init__(self, port: int, repository: Path, publisher: Publisher) -> None:
        self._port = port
        self._repository = str(repository)
        self._publisher = publisher
        self._random = Random(0)
        self._cases = read_cases(MINILM)
        self._sentences = [
            (bytes(infer("minilm", case.inputs, binary)), case.outputs)
            for case in self._cases
            for binary in ENCODINGS.values()
        ]
        self._bad = itertools.cycle(bad_requests().items())
        self._sequence_ids = itertools.count(1)
        self.versions: set[int] = set()  # Those of lookup that have answered.
        self.outcomes: defaultdict[str, Counter[int | str]] = defaultdict(Counter)

    async def keep_visiting(self, kind: "Kind", until: float) -> None:
        await self._pause(2)
        try:
            while time.monotonic() < until:
                async with self._connect(kind.receive_buffer) as line:
                    for _ in range(kind.visits_per_connection):
                        async with asyncio.timeout(HANG_SECONDS):
                            outcomes = await kind.visit(self, line)
                        self.outcomes[kind.name].update(outcomes)
                        await self._pause(kind.longest_pause)
                        if time.monotonic() >= until:
                            return
        except (ServerError, OSError) as error:
            raise ServerError(f"a client that {kind.name}: {error!r}") from error

    async def embed(self, line: Line) -> list[int | str]:
        request, expected = self._random.choice(self._sentences)
        response = await line.ask(request)
        if not self._is_refusal(response, 503):
            response.check(expected)
        return [response.status]

    async def hurry(self, line: Line) -> list[int | str]:
        case = self._random.choice(self._cases)
        microseconds = int(10 ** self._random.uniform(0, 6.5))
        start = time.monotonic()
        response = await line.ask(infer("minilm", case.inputs, True, timeout=microseconds))
        seconds = time.monotonic() - start
        require(seconds < microseconds / 1e6 + GRACE_SECONDS, f"a timeout of {microseconds} µs took {seconds:.1f} s")
        require(response.status != 504 or seconds > microseconds / 1e6, "a 504 came before its time")
        if not self._is_refusal(response, 503, 504):
            response.check(case.outputs)
        return [response.status]

    async def look_up(self, line: Line) -> list[int | str]:
        rows, oldest_allowed = self._rows(), max(self.versions, default=0)
        response = await line.ask(infer("lookup", {"rows": rows}, self._random.random() < 0.5))
        version = self._version_of(response)
        require(version >= oldest_allowed, f"version {version} answered after version {oldest_allowed}")
        response.check(looked_up(rows, version))
        self.versions.add(version)
        return [response.status]

    async def keep_sequence(self, line: Line) -> list[int | str]:
        """A fifth of the sequences are abandoned. Each stays with the version that it began on."""
        steps, sequence_id, is_abandoned = TABLE[self._rows()], next(self._sequence_ids), self._random.random() < 0.2
        outcomes: list[int | str] = []
        version, last_sent = 0, time.monotonic()
        for count, x in enumerate(steps, 1):
            ends = {"sequence_start": count == 1, "sequence_end": count == len(steps) and not is_abandoned}
            sent = time.monotonic()
            response = await line.ask(infer("total", {"x": x}, True, sequence_id=sequence_id, **ends))
            outcomes.append(response.status)
            if count == 1 and self._is_refusal(response, 503):
                break
            if time.monotonic() - last_sent > SEQUENCE_TIMEOUT and self._is_refusal(response, 400):
                break
            version, last_sent = version or self._version_of(response), sent
            require(self._version_of(response) == version, "a sequence changed its version")
            response.check(totalled(steps[:count], version))
            await self._pause(0.2)
        return outcomes

    async def watch(self, line: Line) -> list[int | str]:
        paths = [
            "/v2/health/ready",
            "/v2/models/lookup/ready",
            "/v2/models/total/config",
            "/v2/models/stats",
            "/metrics",
        ]
        response = await line.ask(get(self._random.choice(paths)))
        response.require_success()
        return [response.status]

    async def send_slowly(self, line: Line) -> list[int | str]:
        rows = self._rows()
        request = bytes(infer("lookup", {"rows": rows}, False))
        cuts = sorted(self._random.sample(range(1, len(request)), 8))
        for begin, end in itertools.pairwise([0, *cuts, len(request)]):
            await self._pause(CLIENT_TIMEOUT / 20)
            await line.send(request[begin:end])
        response = await line.receive()
        response.check(looked_up(rows, self._version_of(response)))
        return [response.status]

    async def send_too_slowly(self, line: Line) -> list[int | str]:
        """It stalls or it trickles. A byte that crosses the server's refusal may reset the connection."""
        request, _ = self._random.choice(self._sentences)
        cut, trickles = self._random.randrange(1, len(request) - 100), self._random.random() < 0.5
        await line.send(request[:cut])
        answer = asyncio.create_task(line.receive())
        try:
            async with asyncio.timeout(CLIENT_TIMEOUT + GRACE_SECONDS):
                while not (await asyncio.wait([answer], timeout=0.5))[0]:
                    if trickles:
                        await line.send(request[cut : (cut := cut + 1)])
            response = answer.result()
        except ConnectionError:
            require(trickles, "the connection ended without a refusal")
            return [CUT_OFF]
        finally:
            answer.cancel()
        require(self._is_refusal(response, 408), f"the status is {response.status}")
        return [response.status]

    async def read_slowly(self, line: Line) -> list[int | str]:
        x = self._random.choice(TABLE)
        await line.send(bytes(infer("repeat", {"x": x}, True)))
        response = await line.receive(seconds_per_byte=self._random.uniform(1e-6, 8e-6))
        response.check(repeated(x))
        return [response.status]

    async def never_read(self, line: Line) -> list[int | str]:
        await line.send(bytes(infer("repeat", {"x": TABLE[0]}, True)))
        await asyncio.sleep(CLIENT_TIMEOUT + GRACE_SECONDS)
        with suppress(ConnectionError):
            await line.receive()
            raise ServerError("the server held the response for longer than its limit")
        return [CUT_OFF]

    async def vanish(self, line: Line) -> list[int | str]:
        """Before, within or after its request, or within its response, by a close or by a reset."""
        requests = [
            self._random.choice(self._sentences)[0],
            bytes(infer("repeat", {"x": TABLE[0]}, self._random.random() < 0.9)),
            bytes(infer("total", {"x": TABLE[0]}, True, sequence_id=next(self._sequence_ids), sequence_start=True)),
        ]
        [request] = self._random.choices(requests, [10, 5, 1])
        cut = self._random.choice([0, self._random.randrange(len(request)), len(request), len(request)])
        await line.send(request[:cut])
        if cut == len(request) and self._random.random() < 0.5:
            await line.receive_some()
        await self._pause(self._random.choice([0, 0.01, 1]))
        line.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", self._random.randrange(2), 0))
        return ["gone"]

    async def ask_badly(self, line: Line) -> list[int | str]:
        name, (request, status) = next(self._bad)
        response = await line.ask(request)
        require(self._is_refusal(response, status), f"{name} gets {response.status}, with {response.body[:300]!r}")
        return [response.status]

    @asynccontextmanager
    async def _connect(self, receive_buffer: int | None) -> AsyncIterator[Line]:
        with socket.socket() as raw:
            raw.setblocking(False)
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if receive_buffer:
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
            await asyncio.get_running_loop().sock_connect(raw, (HOST, self._port))
            yield Line(raw)

    async def _pause(self, longest: float) -> None:
        await asyncio.sleep(self._random.uniform(0, longest))

    def _rows(self) -> Array:
        return np.array(self._random.choices(range(TABLE_ROWS), k=self._random.randint(1, 8)))

    def _version_of(self, response: Response) -> int:
        response.require_success()
        version = int(response.json["model_version"])
        require(version in self._publisher.good, f"version {version} answered, which is no good one")
        return version

    def _is_refusal(self, response: Response, *statuses: int) -> bool:
        """Whether it has one of those statuses. If so, it must give a reason, and no path of the server's."""
        if response.status not in statuses:
            return False
        reason = response.json.get("error")
        require(isinstance(reason, str) and reason, f"a refusal has the body {response.body[:300]!r}")
        require(self._repository not in reason, f"a refusal shows a path: {reason}")
        return True


@dataclass(frozen=True)
class Kind:
    name: str
    clients: int
    visit: Callable[[Crowd, Line], Awaitable[list[int | str]]]
    # A run in which one of these never happens has not tested it.
    needed: tuple[int | str, ...]
    visits_per_connection: int = 1
    longest_pause: float = 0.2
    receive_buffer: int | None = None


KINDS = [
    # The queue holds 256.
    Kind("calls MiniLM", 1000, Crowd.embed, (200, 503), visits_per_connection=50, longest_pause=2),
    Kind("calls it with a short timeout", 32, Crowd.hurry, (504,), visits_per_connection=50),
    Kind("calls a model with new versions", 16, Crowd.look_up, (200,), visits_per_connection=200),
    Kind("keeps or abandons sequences", 32, Crowd.keep_sequence, (200, 503), visits_per_connection=10),
    Kind("polls health and metrics", 2, Crowd.watch, (200,), visits_per_connection=100),
    Kind("sends slowly", 16, Crowd.send_slowly, (200,), visits_per_connection=3),
    Kind("stalls or trickles", 64, Crowd.send_too_slowly, (408,)),
    Kind("reads 1 MB slowly", 8, Crowd.read_slowly, (200,), visits_per_connection=3, receive_buffer=64 << 10),
    Kind("does not read", 8, Crowd.never_read, (CUT_OFF,), receive_buffer=64 << 10),
    Kind("vanishes", 32, Crowd.vanish, ("gone",)),
    Kind("sends bad requests", 4, Crowd.ask_badly, (400, 403, 404, 413, 431)),
]
