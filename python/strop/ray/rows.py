"""The rows of a table as a model's samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import strop

from .batching import Arrays, Batcher


def _lacks_first_axis(cell: NDArray[Any], port: strop.TensorInfo) -> bool:
    return port.shape is not None and cell.ndim == len(port.shape) - 1


def _to_column(cells: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Cells of different shapes make an array of objects, as Ray's ragged columns are."""
    if len({cell.shape for cell in cells}) == 1:
        return np.stack(cells)
    column = np.empty(len(cells), object)
    for row, cell in enumerate(cells):
        column[row] = cell
    return column


class RowPredictor:
    """Maps a table of columns to one with the model's outputs. `strop.ray.data.predict` has the contract."""

    def __init__(self, engine: strop.Engine, columns: Mapping[str, str], keep_inputs: bool) -> None:
        self._batcher = Batcher(engine)
        self._inputs = {port.name: port for port in engine.inputs}
        self._outputs = {port.name: port for port in engine.outputs}
        self._columns = {name: columns.get(name, name) for name in self._inputs}
        self._dropped = set() if keep_inputs else set(self._columns.values())
        if unknown := columns.keys() - self._inputs.keys():
            raise strop.Error(f"there is no input '{min(unknown)}'; the model takes {list(self._inputs)}")

    def __call__(self, table: Arrays) -> Arrays:
        for name, column in self._columns.items():
            if column not in table:
                raise strop.Error(
                    f"input '{name}' needs a column '{column}', and the data has {list(table)}; "
                    f"choose one with columns={{'{name}': ...}}"
                )
        kept = {name: column for name, column in table.items() if name not in self._dropped}
        if taken := kept.keys() & self._outputs.keys():
            raise strop.Error(f"output '{min(taken)}' would replace a column; rename or drop that column")

        feeds = self._batcher.convert({name: table[column] for name, column in self._columns.items()})
        return kept | (self._run_whole(feeds) or self._run_rows(feeds))

    def _run_whole(self, feeds: Arrays) -> Arrays | None:
        is_batch = all(
            column.dtype != object and _lacks_first_axis(column[0], self._inputs[name])
            for name, column in feeds.items()
        )
        return self._batcher.run_batch(feeds) if is_batch else None

    def _run_rows(self, feeds: Arrays) -> Arrays:
        rows = [
            self._batcher.convert(dict(zip(feeds, cells, strict=True)))
            for cells in zip(*feeds.values(), strict=True)
        ]
        widened = {name for name, cell in rows[0].items() if _lacks_first_axis(cell, self._inputs[name])}
        requests = [
            {name: cell[None] if name in widened else cell for name, cell in row.items()} for row in rows
        ]

        cells: dict[str, list[NDArray[Any]]] = {name: [] for name in self._outputs}
        narrowed = self._outputs_batched_as(widened)
        for answer in self._batcher.run_each(requests):
            if isinstance(answer, strop.Error):
                raise answer
            for name, array in answer.items():
                cells[name].append(array[0] if name in narrowed else array)
        return {name: _to_column(column) for name, column in cells.items()}

    def _outputs_batched_as(self, inputs: set[str]) -> set[str]:
        """The outputs that are declared to have the first size of one of these inputs."""
        sizes = {port.shape[0] for name, port in self._inputs.items() if name in inputs and port.shape}
        return {name for name, port in self._outputs.items() if port.shape and port.shape[0] in sizes}
