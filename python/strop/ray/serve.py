"""A Ray Serve application that joins requests into batches."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike, NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import strop

from .batching import Arrays, Batcher
from .shipment import Shipment


def _to_json(array: NDArray[Any]) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    cells = array.astype(object)
    cells[~np.isfinite(array)] = None
    return cells.tolist()


class Replica:
    """One engine, and the queue of requests for it."""

    def __init__(self, shipment: Shipment, batch_size: int, batch_wait: float) -> None:
        self._batcher = Batcher(shipment.load(ray.get_runtime_context().get_assigned_resources()))
        self._run_batch.set_max_batch_size(batch_size)
        self._run_batch.set_batch_wait_timeout_s(batch_wait)

    async def run(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """As `Engine.run`."""
        answer: Arrays | strop.Error = await self._run_batch(self._batcher.convert(inputs))
        if isinstance(answer, strop.Error):
            raise answer
        return answer

    async def __call__(self, request: Request) -> JSONResponse:
        """`run` over HTTP, with JSON objects of names and nested lists."""
        try:
            inputs = await request.json()
            if not isinstance(inputs, dict):
                raise ValueError("the body must be a JSON object of input names and nested lists")
            results = await self.run(inputs)
        except (strop.Error, ValueError, OverflowError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({name: _to_json(array) for name, array in results.items()})

    @serve.batch
    async def _run_batch(self, requests: list[Arrays]) -> list[Arrays | strop.Error]:
        # On another thread, so that the next batch gathers meanwhile and health checks are answered.
        return await asyncio.to_thread(self._batcher.run_each, requests)


def application(
    model: str | os.PathLike[str],
    *,
    batch_size: int = 16,
    batch_wait: float = 0.002,
    replicas: int | str | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    shared_disk: bool = False,
    deployment: Mapping[str, Any] | None = None,
    **options: Any,
) -> serve.Application:
    """An application for `serve.run`, or for another deployment to call.

    Its handle's `run.remote(inputs)` gives what `Engine.run` would, and so does a POST of JSON.

    Args:
        model: A model in any format, or an engine file.
        batch_size: The most requests in one run.
        batch_wait: The seconds that a request waits for others to join it.
        replicas: How many engines run, or "auto". By default, one.
        num_cpus: The cores of each replica, and so the threads of its engine.
        num_gpus: The GPUs of each replica. With any, the device is "cuda".
        shared_disk: Whether the replicas read the model from its path, and are not sent its files.
        deployment: Arguments of `serve.deployment`, which override those that the others imply.
        **options: Go to `strop.load` on each replica.
    """
    settings = {
        "name": "strop",
        "num_replicas": replicas,
        "ray_actor_options": {"num_cpus": num_cpus, "num_gpus": num_gpus},
        "max_ongoing_requests": 2 * batch_size,  # one batch running, and one gathering
    }
    # The files go in the arguments, which Serve keeps. An object in Ray's store dies with its driver.
    shipment = Shipment(model, options, shared_disk=shared_disk)
    return serve.deployment(Replica, **settings | dict(deployment or {})).bind(
        shipment, batch_size, batch_wait
    )
