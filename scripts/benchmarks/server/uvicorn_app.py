"""Serves a model with ONNX Runtime behind a bare ASGI app, which knows only the protocol's infer and checks nothing."""

import argparse
import asyncio
import json
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import orjson
import uvicorn

from scripts.benchmarks.server.processes import HOST
from scripts.benchmarks.server.protocol import DATATYPES, DTYPES, JSON_LENGTH

Message = dict[str, Any]
Fields = dict[bytes, bytes]

JSON_LENGTH_FIELD = JSON_LENGTH.lower().encode()


class App:
    def __init__(self, model: Path, threads: int, spin: bool, pool: int, plain_json: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self._plain_json = plain_json
        self._pool = ThreadPoolExecutor(pool) if pool else None

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        body = (message := await receive())["body"]
        while message["more_body"]:
            body += (message := await receive())["body"]
        fields = dict(scope["headers"])
        if self._pool:
            fields, body = await asyncio.get_running_loop().run_in_executor(self._pool, self._infer, fields, body)
        else:
            fields, body = self._infer(fields, body)
        fields[b"content-length"] = b"%d" % len(body)
        await send({"type": "http.response.start", "status": 200, "headers": list(fields.items())})
        await send({"type": "http.response.body", "body": body})

    def _infer(self, fields: Fields, body: bytes) -> tuple[Fields, bytes]:
        offset = int(fields.get(JSON_LENGTH_FIELD, len(body)))
        request = (json.loads if self._plain_json else orjson.loads)(body[:offset])
        feeds = {}
        for tensor in request["inputs"]:
            if "data" in tensor:
                array = np.array(tensor["data"], DTYPES[tensor["datatype"]])
            else:
                start, offset = offset, offset + tensor["parameters"]["binary_data_size"]
                array = np.frombuffer(body[start:offset], DTYPES[tensor["datatype"]])
            feeds[tensor["name"]] = array.reshape(tensor["shape"])

        results = self._session.run(self._names, feeds)

        binary = request["parameters"]["binary_data_output"]
        outputs = [
            {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
            | ({"parameters": {"binary_data_size": array.nbytes}} if binary else {"data": array.ravel()})
            for name, array in zip(self._names, results, strict=True)
        ]
        response = {"model_name": "model", "outputs": outputs}
        if self._plain_json:
            text = json.dumps(response, default=np.ndarray.tolist).encode()
        else:
            text = orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY)
        if not binary:
            return {b"content-type": b"application/json"}, text
        fields = {b"content-type": b"application/octet-stream", JSON_LENGTH_FIELD: b"%d" % len(text)}
        return fields, b"".join([text, *results])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1, help="ONNX Runtime's for a call")
    parser.add_argument("--spin", action="store_true", help="let those spin while they wait")
    parser.add_argument("--pool", type=int, default=0, help="threads for requests; with none, they run inline")
    parser.add_argument("--plain-json", action="store_true", help="use the standard library's json, and not orjson")
    config = uvicorn.Config(
        App(**vars(parser.parse_args())),
        loop="uvloop",
        http="httptools",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again when it has drained.
    with socket.create_server((HOST, 0)) as listener:
        print(f"Serving on http://{HOST}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
