import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

__version__: str

_Picture: TypeAlias = str | os.PathLike[str] | ArrayLike
_Shapes: TypeAlias = dict[str, list[int | str | None]]

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

_Feeds: TypeAlias = Mapping[str, ArrayLike | _SupportsDLPack]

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

class DeviceArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __dlpack__(self, *, stream: int | None = None, **rest: Any) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Context:
    def enqueue(
        self, inputs: Mapping[str, Any], *, stream: int = 0, outputs: Mapping[str, Any] | None = None
    ) -> dict[str, Any]: ...
    def run(self, inputs: _Feeds) -> dict[str, NDArray[Any]]: ...
    def reset(self) -> None: ...

class Engine:
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...
    def run(self, inputs: _Feeds) -> dict[str, NDArray[Any]]: ...
    def context(self, seed: int | None = None) -> Context: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    @property
    def precision_report(self) -> dict[str, Any]: ...
    def preprocess(self, picture: _Picture, input: str | None = None) -> NDArray[Any]: ...
    def classify(
        self, picture: _Picture, *, top_k: int = 5, threshold: float = 0.0
    ) -> list[dict[str, Any]]: ...
    def bench(
        self,
        inputs: _Feeds | None = None,
        *,
        duration: float = 1.0,
        runs: int | None = None,
        warm_up: float = 0.2,
        streams: int = 1,
        rate: float = 0.0,
    ) -> dict[str, Any]: ...
    def profile(
        self,
        inputs: _Feeds | None = None,
        *,
        duration: float = 1.0,
        runs: int | None = None,
        warm_up: float = 0.2,
    ) -> dict[str, Any]: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    def to_bytes(self) -> bytes: ...

class ShapeRange:
    def __init__(self, min: Sequence[int], opt: Sequence[int], max: Sequence[int], /) -> None: ...

class LayerPrecision:
    def __init__(self, node: str, precision: str, /) -> None: ...

class Options:
    shapes: dict[str, list[int]]
    ranges: dict[str, ShapeRange]
    outputs: list[str]
    signature: str
    metadata: dict[str, str]
    threads: int
    precision: str
    device: str
    seed: int | None
    strict_precision: bool
    layer_precisions: list[LayerPrecision]
    guard: bool
    tolerance: float | None
    sample_path: str | os.PathLike[str]
    calibration_method: str
    calibration: str | os.PathLike[str]
    save_calibration: str | os.PathLike[str]
    timing_only: bool
    tune: bool
    tune_budget: float
    workspace_limit: int
    cache: bool
    timing_cache: str | os.PathLike[str]
    plugins: list[str]

def onnx_header(model: str | os.PathLike[str] | bytes, /) -> tuple[dict[str, Any], _Shapes, _Shapes]: ...
def external_files(path: str | os.PathLike[str], /) -> dict[Path, bytes]: ...
def check_device(name: str, /) -> None: ...
def memory_limit() -> int: ...
def set_memory_limit(size: int, /) -> None: ...
def memory_in_use() -> int: ...
def expand_recipe(options: Mapping[str, str], /) -> dict[str, str]: ...
def read_labels(path: str | os.PathLike[str], /) -> list[str]: ...
def labels_as_metadata(labels: Sequence[str], /) -> dict[str, str]: ...
def load(
    model: str | bytes,
    options: Options,
    samples: Iterator[Mapping[str, ArrayLike]] | None,
    verbose: bool,
    /,
) -> tuple[Engine, list[str]]: ...
def compare(
    engine: Engine,
    against: str | Engine | Mapping[str, ArrayLike],
    inputs: Iterator[Mapping[str, ArrayLike]] | str | None,
    tolerance: float | None,
    /,
) -> dict[str, Any]: ...
