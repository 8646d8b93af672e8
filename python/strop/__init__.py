"""Strop runs ONNX, TFLite, TensorFlow and UFF models, tuned for the machine at hand.

>>> engine = strop.load("model.onnx")
>>> results = engine.run({"x": array})
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native, _options, ort
from ._native import (
    Context,
    DeviceArray,
    Engine,
    Error,
    TensorInfo,
    __version__,
    memory_in_use,
    memory_limit,
    set_memory_limit,
)
from .ort import *  # noqa: F403

__all__ = ["Context", "DeviceArray", "Engine", "Error", "TensorInfo", "__version__", "compare", "load"]
__all__ += ["memory_in_use", "memory_limit", "set_memory_limit"]
__all__ += ort.__all__

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    _Sample: TypeAlias = Mapping[str, ArrayLike] | ArrayLike
    _Samples: TypeAlias = str | os.PathLike[str] | Mapping[str, ArrayLike] | Iterable[_Sample]


def _each_sample(samples: Mapping[str, ArrayLike] | Iterable[_Sample]) -> Iterator[Mapping[str, ArrayLike]]:
    """A model's only input goes under the empty name."""
    for sample in [samples] if isinstance(samples, Mapping) else samples:
        yield sample if isinstance(sample, Mapping) else {"": sample}


def load(
    path: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    ranges: Mapping[str, tuple[Sequence[int], Sequence[int], Sequence[int]]] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    plugins: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    recipe: _options.Recipe | None = None,
    labels: _options.Labels | None = None,
    scores: str | None = None,
    threads: int | None = None,
    precision: str = "fp32",
    strict_precision: bool = False,
    layer_precisions: Mapping[str, str] | None = None,
    guard: bool = True,
    tolerance: float | None = None,
    samples: _Samples | None = None,
    calibration_method: str | None = None,
    calibration: str | os.PathLike[str] | None = None,
    save_calibration: str | os.PathLike[str] | None = None,
    timing_only: bool = False,
    device: str = "cpu",
    seed: int | None = None,
    tune: bool = True,
    tune_budget: float | None = None,
    workspace_limit: int | None = None,
    cache: bool = True,
    timing_cache: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Engine:
    """Builds an engine from a model in any format, or opens an engine file.

    Args:
        path: The file, or its content as bytes. Its format is known from its content.
        shapes: Replaces declared input shapes; a size that is None, -1 or a name stays open. A name
            that is an inner tensor becomes an input, and what fed it is dropped.
        ranges: For inputs that vary in size, (min, opt, max) shapes. The engine is tuned for opt.
        outputs: The tensors to compute, inner ones too. By default, the model's own outputs.
        signature: Which signature of a TFLite model to run. By default, the first.
        plugins: Libraries of custom operators. An engine file needs its own again.
        recipe: How `preprocess` and `classify` prepare a picture: a name such as "imagenet", or a dict of
            recipe, size, crop, filter, channels, scale, mean and std. A saved engine keeps it.
        labels: A file with the name of a class on each line, a list of them, or a dict between names and
            indices. A saved engine keeps them.
        scores: "logits" or "probabilities". By default, the output's last operator tells.
        threads: The most threads that a run uses. By default, every core the process may use.
        precision: What layers may use where it is quicker: "fp32", "tf32", "bf16", "fp16", "int8", a pair
            such as "int8+fp16", or "fastest", which takes int8 only if it can calibrate.
        strict_precision: Makes layers use the precision even where fp32 is quicker.
        layer_precisions: Forces precisions by the names of the model's nodes, in which one * stands for
            any text. Later entries win.
        guard: Whether the build is compared with fp32, and layers that spoil its results are made more
            precise. `Engine.precision_report` tells what was done.
        tolerance: The relative error that the guard allows each output. Each precision has a default.
        samples: Typical inputs, for the guard and for int8's calibration: a folder of pictures, .npy or
            .npz files, or an iterable of what `run` takes. For a model of one input, the items
            may be bare arrays.
        calibration_method: "minmax", "percentile", "entropy" or, by default, "mse".
        calibration: A file of int8's ranges: one that Strop saved, or TensorRT's calibration cache.
        save_calibration: Where to write the ranges.
        timing_only: Lets int8 do without samples or ranges. The results then mean nothing.
        device: "cpu", "cuda", or a GPU's number as in "cuda:1".
        seed: Makes random operators repeat their sequence.
        tune: Whether tactics are timed. If not, estimates choose, the same every time.
        tune_budget: The seconds that timing may take in all.
        workspace_limit: The most scratch memory that one layer may use, in bytes.
        cache: Whether engines and timings are kept in the user's cache folder.
        timing_cache: A file of timings to read and update instead of the cache folder's.
        verbose: Logs each step of the build on standard error.

    Raises:
        Error: The message gives the cause and the remedy.
        KeyboardInterrupt: Ctrl-C stops the build.
    """
    options = _options.make(
        shapes=shapes,
        ranges=ranges,
        outputs=outputs,
        signature=signature,
        plugins=plugins,
        threads=threads,
        precision=precision,
        strict_precision=strict_precision,
        layer_precisions=layer_precisions,
        guard=guard,
        tolerance=tolerance,
        calibration_method=calibration_method,
        calibration=calibration,
        save_calibration=save_calibration,
        timing_only=timing_only,
        device=device,
        seed=seed,
        tune=tune,
        tune_budget=tune_budget,
        workspace_limit=workspace_limit,
        cache=cache,
        timing_cache=timing_cache,
    )
    options.metadata = _options.metadata(recipe, labels, scores)
    stream = None
    if isinstance(samples, str | os.PathLike):
        options.sample_path = samples
    elif samples is not None:
        stream = _each_sample(samples)

    model = bytes(path) if isinstance(path, bytes | bytearray | memoryview) else os.fspath(path)
    engine, messages = _native.load(model, options, stream, verbose)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return engine


def compare(
    model: Engine | str | os.PathLike[str] | bytes,
    inputs: _Samples | None = None,
    *,
    against: Engine | Mapping[str, ArrayLike] | str | os.PathLike[str] = "fp32",
    tolerance: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Measures the error at each output and layer, and returns the dict that `strop compare --json` writes.

    Args:
        model: An engine, or a file to load.
        inputs: A dict for `run`, or several as `load` takes its `samples`. By default they are those samples,
            if they can be read again, and otherwise made up.
        against: "fp32", a device, another engine or model, a dict of the expected outputs, or a folder that
            holds them as .npy files.
        tolerance: The relative error that an output may have. By default 1e-4, or the guard's for a lower
            precision. It is also the guard's, where the model is loaded here.
        **options: Go to `load`.
    """
    if isinstance(model, Engine) and options:
        raise TypeError(f"an engine is loaded already, so it takes no {min(options)}")
    engine = model if isinstance(model, Engine) else load(model, tolerance=tolerance, **options)
    if inputs is None and not isinstance(options.get("samples"), Iterator):
        inputs = options.get("samples")
    reference = os.fspath(against) if isinstance(against, os.PathLike) else against
    if isinstance(inputs, str | os.PathLike):
        return _native.compare(engine, reference, os.fspath(inputs), tolerance)
    return _native.compare(engine, reference, None if inputs is None else _each_sample(inputs), tolerance)
