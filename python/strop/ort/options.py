"""ONNX Runtime's options, and what they mean to `strop.load`."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

_VERBOSE = 0
_INHERITED = -1

# The arguments of `strop.load` that the process has set for all its sessions.
_defaults: dict[str, Any] = {}


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """How a session is built."""

    intra_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    log_severity_level: int = _INHERITED

    # These ask for files that Strop makes in other ways.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These steer parts of ONNX Runtime that Strop has no counterpart of. None changes what a model computes.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_per_session_threads: bool = True
    config_entries: dict[str, str] = field(default_factory=dict)

    named_sizes: dict[str, int] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' open sizes of this name, so that the engine is tuned for them."""
        self.named_sizes[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self.config_entries:
            raise RuntimeError(f"the session's options have no entry '{key}'")
        return self.config_entries[key]


@dataclass(slots=True)
class RunOptions:
    """How one run goes. A run that finds `terminate` set fails without starting."""

    terminate: bool = False
    log_severity_level: int = _INHERITED
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    config_entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value


def set_default_logger_severity(severity: int) -> None:
    """At 0, later sessions tell the story of their build on standard error."""
    _defaults["verbose"] = severity == _VERBOSE


def set_seed(seed: int) -> None:
    """Makes the random operators of later sessions repeat their sequence."""
    _defaults["seed"] = seed


def disable_telemetry_events() -> None:
    """Strop has none."""


def load_arguments(options: SessionOptions) -> dict[str, Any]:
    """Reads only what ONNX Runtime's own SessionOptions have too."""
    if options.enable_profiling:
        warnings.warn("enable_profiling has no effect; call session.engine.profile()", stacklevel=4)
    if options.optimized_model_filepath:
        warnings.warn("optimized_model_filepath has no effect; call session.engine.save(path)", stacklevel=4)
    arguments = _defaults | {
        "threads": options.intra_op_num_threads,
        "tune": not options.use_deterministic_compute,
    }
    if options.log_severity_level != _INHERITED:
        arguments["verbose"] = options.log_severity_level == _VERBOSE
    return arguments
