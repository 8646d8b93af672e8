"""ONNX Runtime's Python interface over a Strop engine. The `strop` package has all these names too.

>>> import strop as ort
>>> session = ort.InferenceSession("model.onnx")
>>> (scores,) = session.run(None, {"image": array})
"""

from .binding import IOBinding, OrtValue
from .description import ModelMetadata, NodeArg
from .options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    set_default_logger_severity,
    set_seed,
)
from .providers import get_all_providers, get_available_providers, get_device
from .session import InferenceSession

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_seed",
]
