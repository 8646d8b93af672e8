import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

__version__: str

class Error(RuntimeError): ...

class TensorInfo:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int | str, ...] | None: ...
    @property
    def quantization(self) -> tuple[float, int] | None: ...

class Context:
    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]: ...
    def reset(self) -> None: ...

class Engine:
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...
    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]: ...
    def context(self, seed: int | None = None) -> Context: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...

class ShapeRange:
    def __init__(self, min: Sequence[int], opt: Sequence[int], max: Sequence[int], /) -> None: ...

class Options:
    shapes: dict[str, list[int]]
    ranges: dict[str, ShapeRange]
    outputs: list[str]
    signature: str
    threads: int
    precision: str
    device: str
    seed: int | None
    tune: bool
    tune_budget: float
    workspace_limit: int
    cache: bool
    timing_cache: str | os.PathLike[str]

def load(path: str | os.PathLike[str], options: Options, verbose: bool, /) -> tuple[Engine, list[str]]: ...
