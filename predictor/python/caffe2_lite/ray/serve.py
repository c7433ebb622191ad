"""Online serving on Ray Serve."""

import asyncio
from collections.abc import Sequence
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import Response

from caffe2_lite import Error
from caffe2_lite.ray import _json
from caffe2_lite.ray._batching import Batcher, Blobs
from caffe2_lite.ray._recipe import Model, Recipe

__all__ = ["application"]

_STATUS = {
    "invalid_input": 400,
    "invalid_model": 500,
    "unsupported": 500,
    "internal": 500,
    "resource": 503,
    "deadline": 504,
    "cancelled": 504,
}


def application(
    model: Model,
    *,
    fetch: Sequence[str] | None = None,
    replicas: int = 1,
    max_batch_size: int = 32,
    batch_wait: float = 0.002,
    independent_rows: bool | None = None,
    threads: int = 1,
    **options: Any,
) -> serve.Application:
    """What `ray.serve.run` deploys. Its handle has `run(inputs)`, and over HTTP it takes and gives JSON.

    Up to `max_batch_size` requests that come within `batch_wait` seconds are joined along their first axis, where the
    engine proves its rows independent, or `independent_rows` says that they are. Each replica loads the model once,
    with `threads` and the `options` of a Predictor, of which `only_inputs` is set by default.
    """
    recipe = Recipe(model, threads, {"only_inputs": True} | options)
    deployment = serve.deployment(
        Replica,
        num_replicas=replicas,
        max_ongoing_requests=2 * max_batch_size,  # One batch gathers while another runs.
        ray_actor_options=recipe.resources(),
    )
    return deployment.bind(recipe, fetch, max_batch_size, batch_wait, independent_rows)


class Replica:
    """A replica, which Ray shows under this name."""

    def __init__(
        self,
        recipe: Recipe,
        fetch: Sequence[str] | None,
        max_batch_size: int,
        batch_wait: float,
        independent_rows: bool | None,
    ) -> None:
        predictor = recipe.load()
        batcher = Batcher(predictor, fetch, independent_rows)
        self._inputs = {info.name: info for info in predictor.inputs}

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
            answer, status = await self.run(_json.parse(await request.body(), self._inputs)), 200
        except (Error, TypeError, ValueError) as error:
            answer, status = {"error": str(error)}, _STATUS[error.code] if isinstance(error, Error) else 400
        return Response(_json.dump(answer), status, media_type="application/json")
