"""Online serving on Ray Serve."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from caffe2_lite import Error, Interrupted
from caffe2_lite.ray._batching import Batcher, Blobs
from caffe2_lite.ray._recipe import Model, Recipe

__all__ = ["application"]


def application(
    model: Model,
    *,
    fetch: Sequence[str] | None = None,
    replicas: int = 1,
    max_batch_size: int = 32,
    batch_wait: float = 0.002,
    threads: int = 1,
    **options: Any,
) -> serve.Application:
    """What `ray.serve.run` deploys. Its handle has `run(inputs)`, and over HTTP it takes and gives JSON.

    Up to `max_batch_size` requests that come within `batch_wait` seconds are joined along their first axis. For a model
    whose first axis is not a batch of independent rows, it must be 1. Each replica loads the model once, with `threads`
    and the `options` of a Predictor.
    """
    recipe = Recipe(model, threads, options)
    deployment = serve.deployment(
        Replica,
        num_replicas=replicas,
        max_ongoing_requests=2 * max_batch_size,  # One batch gathers while another runs.
        ray_actor_options=recipe.resources(),
    )
    return deployment.bind(recipe, fetch, max_batch_size, batch_wait)


class Replica:
    """A replica, which Ray shows under this name."""

    def __init__(self, recipe: Recipe, fetch: Sequence[str] | None, max_batch_size: int, batch_wait: float) -> None:
        batcher = Batcher(recipe.load(), fetch)

        async def run_batch(requests: list[Blobs]) -> list[Blobs | Exception]:
            return await asyncio.to_thread(batcher.run, requests)

        self._submit = serve.batch(run_batch, max_batch_size=max_batch_size, batch_wait_timeout_s=batch_wait)

    async def run(self, inputs: Blobs) -> Blobs:
        """As Predictor.run."""
        answer: Blobs | Exception = await self._submit(inputs)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def __call__(self, request: Request) -> Response:
        try:
            outputs = await self.run(_parse(await request.body()))
        except (Error, TypeError, ValueError) as error:
            return JSONResponse({"error": str(error)}, status_code=504 if isinstance(error, Interrupted) else 400)
        return Response(json.dumps(outputs, default=lambda array: array.tolist()), media_type="application/json")


def _parse(body: bytes) -> Blobs:
    try:
        inputs = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Error(f"the body is not JSON: {error}") from None
    if not isinstance(inputs, dict):
        raise Error("the body must be a JSON object from the names of inputs to their values")
    for name, value in inputs.items():
        try:
            inputs[name] = np.array(value) if isinstance(value, list) else value
        except ValueError:
            raise Error(f'the input "{name}" has lists of unequal length, so it is no tensor') from None
    return inputs
