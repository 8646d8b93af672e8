"""Runs many samples in one run, where that gives each the answer that it would get alone."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import strop

Arrays = dict[str, NDArray[Any]]

# Above what another order of sums does, even in half precision, and relative to the largest result.
_ROUNDING = 1e-3

_logger = logging.getLogger(__name__)


def has_batch_axis(engine: strop.Engine) -> bool:
    """Whether every input's first size is open, and every output's is one of those."""
    inputs = {port.shape[0] if port.shape else 0 for port in engine.inputs}
    outputs = {port.shape[0] if port.shape else 0 for port in engine.outputs}
    return outputs <= inputs and all(isinstance(size, str) for size in inputs)


def to_array(value: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Floats take the input's width, and Python's integers its type. The engine refuses any other."""
    array = np.asarray(value)
    is_plain_integer = array.dtype.kind == "i" and isinstance(value, int | list | tuple)
    return np.asarray(value, dtype) if is_plain_integer or array.dtype.kind == dtype.kind == "f" else array


def take_rows(arrays: Arrays, start: int, stop: int) -> Arrays:
    return {name: array[start:stop] for name, array in arrays.items()}


def _row_count(arrays: Arrays) -> int:
    """The first size that they all have, or else 0."""
    sizes = {array.shape[0] if array.ndim else 0 for array in arrays.values()}
    return sizes.pop() if len(sizes) == 1 else 0


def _agree(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    scale = float(np.abs(second[np.isfinite(second)]).max(initial=0))
    return np.allclose(first, second, rtol=0, atol=_ROUNDING * scale, equal_nan=True)


class Batcher:
    """Joins samples along the first axis. One thread at a time may use it.

    An open first axis need not be a batch: it may be time, or the model may scale by the whole input's range.
    So a first batch is compared with its end rows run alone, and a model that differs is never batched.
    """

    def __init__(self, engine: strop.Engine) -> None:
        self._engine = engine
        self._dtypes = {port.name: port.dtype for port in engine.inputs}
        self._may_join = has_batch_axis(engine)
        self._is_checked = False

    def convert(self, request: Mapping[str, ArrayLike]) -> Arrays:
        return {
            name: to_array(value, self._dtypes[name]) if name in self._dtypes else np.asarray(value)
            for name, value in request.items()
        }

    def run_batch(self, batch: Arrays) -> Arrays | None:
        """The results of one run on all the rows, or None if they must be run apart."""
        if not self._may_join:
            return None
        results = self._engine.run(batch)
        if not self._is_checked:
            self._check(batch, results)
        return results if self._may_join else None

    def run_each(self, requests: Sequence[Arrays]) -> list[Arrays | strop.Error]:
        """What `Engine.run` gives or raises for each. Those that differ only in their rows share a run."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            form = frozenset((name, array.dtype, array.shape[1:]) for name, array in request.items())
            groups[form if _row_count(request) else index].append(index)

        answers: dict[int, Arrays | strop.Error] = {}
        for indices in groups.values():
            alike = [requests[index] for index in indices]
            answers.update(zip(indices, self._run_joined(alike) or map(self._run_alone, alike), strict=True))
        return [answers[index] for index in range(len(requests))]

    def _run_joined(self, requests: Sequence[Arrays]) -> list[Arrays] | None:
        if len(requests) == 1 or not self._may_join:
            return None
        batch = {name: np.concatenate([request[name] for request in requests]) for name in requests[0]}
        with suppress(strop.Error):  # Run apart, only the request at fault will fail.
            if results := self.run_batch(batch):
                edges = accumulate(map(_row_count, requests), initial=0)
                return [take_rows(results, start, stop) for start, stop in pairwise(edges)]
        return None

    def _run_alone(self, request: Arrays) -> Arrays | strop.Error:
        try:
            return self._engine.run(request)
        except strop.Error as error:
            return error

    def _check(self, batch: Arrays, results: Arrays) -> None:
        last = _row_count(batch) - 1
        for row in (0, last):
            alone = self._engine.run(take_rows(batch, row, row + 1))
            if not all(_agree(results[name][row : row + 1], alone[name]) for name in alone):
                _logger.warning(
                    "This model's results depend on the other rows of a batch, so each runs alone"
                )
                self._may_join = False
                return
        # Rows that are the same can hide their effect on each other.
        self._is_checked = not all(np.array_equal(array[0], array[last]) for array in batch.values())
