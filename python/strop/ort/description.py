"""A model's inputs, outputs and properties, in ONNX Runtime's terms."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _native

Size = int | str | None

_NO_VERSION = 2**63 - 1
_C_NAMES = {"float32": "float", "float64": "double"}


def type_name(dtype: np.dtype[Any]) -> str:
    """Such as "tensor(float)"."""
    return f"tensor({_C_NAMES.get(dtype.name, dtype.name)})"


@dataclass
class NodeArg:
    """An input or output. An open size is its name, or None; an open rank is an empty shape."""

    name: str
    type: str
    shape: list[Size]


@dataclass
class ModelMetadata:
    """What an ONNX file says about itself."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class Header:
    """What an ONNX file declares and an engine does not keep. Empty for any other file."""

    def __init__(self, model: str | os.PathLike[str] | bytes) -> None:
        try:
            fields, self._inputs, self._outputs = _native.onnx_header(model)
        except _native.Error:  # Loading will report it, if it is more than another format.
            fields, self._inputs, self._outputs = {}, {}, {}
        self.metadata = ModelMetadata(**fields)
        self._size_names = {size for shape in self._inputs.values() for size in shape}

    def shapes_with(self, sizes: Mapping[str, int]) -> dict[str, list[Size]]:
        """The shapes of the inputs that have any of these named sizes."""
        return {
            name: [sizes.get(size, size) if isinstance(size, str) else size for size in shape]
            for name, shape in self._inputs.items()
            if sizes.keys() & shape
        }

    def describe(self, port: _native.TensorInfo) -> NodeArg:
        """The sizes that the engine knows, and the file's own names for the others."""
        declared = self._inputs.get(port.name) or self._outputs.get(port.name) or []
        if port.shape is None:
            return NodeArg(port.name, type_name(port.dtype), list(declared))
        if len(declared) != len(port.shape):
            declared = [None] * len(port.shape)
        return NodeArg(port.name, type_name(port.dtype), list(map(self._size, port.shape, declared)))

    def _size(self, inferred: int | str, declared: Size) -> Size:
        if isinstance(inferred, int):
            return inferred
        # The engine also names sizes that the file does not, by their place or their formula.
        is_known_name = inferred in self._size_names or (inferred.isidentifier() and not self._inputs)
        return declared or (inferred if is_known_name else None)
