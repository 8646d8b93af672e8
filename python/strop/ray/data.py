"""Batch inference over a Ray Data set."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import ray
from ray.data import ActorPoolStrategy, Dataset

from .rows import RowPredictor
from .shipment import Shipment


class Predict(RowPredictor):
    """A worker. Ray names the data set's step after this class."""

    def __init__(
        self, shipment: ray.ObjectRef[Shipment], columns: Mapping[str, str], keep_inputs: bool
    ) -> None:
        engine = ray.get(shipment).load(ray.get_runtime_context().get_assigned_resources())
        super().__init__(engine, columns, keep_inputs)


def predict(
    dataset: Dataset,
    model: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    keep_inputs: bool = False,
    batch_size: int = 32,
    workers: int | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    shared_disk: bool = False,
    **options: Any,
) -> Dataset:
    """Adds a column for each output of the model. Like Ray's own steps, it runs when the result is read.

    A row is one sample. Its cell for an input either lacks the batch axis, and then so do its outputs, or is
    the whole input.

    Args:
        dataset: Has a column for each input. The others are passed on.
        model: A model in any format, or an engine file.
        columns: The column of each input that is not in the column of its own name.
        keep_inputs: Whether the inputs' columns are passed on too.
        batch_size: The most rows in one run.
        workers: How many engines run. By default, Ray adds workers while there are rows and resources.
        num_cpus: The cores of each worker, and so the threads of its engine.
        num_gpus: The GPUs of each worker. With any, the device is "cuda".
        shared_disk: Whether the workers read the model from its path, and are not sent its files.
        **options: Go to `strop.load` on each worker.
    """
    shipment = ray.put(Shipment(model, options, shared_disk=shared_disk))
    return dataset.map_batches(
        Predict,
        fn_constructor_args=(shipment, dict(columns or {}), keep_inputs),
        batch_size=batch_size,
        compute=ActorPoolStrategy(size=workers),
        num_cpus=num_cpus,
        num_gpus=num_gpus,
    )
