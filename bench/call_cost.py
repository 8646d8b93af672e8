#!/usr/bin/env python3
"""Times a Python call on a model of one tiny operator, which is all overhead, beside ONNX Runtime's.

The exit status is 1 unless `Engine.run` takes under half as long.
"""

from __future__ import annotations

import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import strop
from operator_cases import case
from operators import write_model
from runtimes import onnxruntime_session

CALLS = 20_000


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=CALLS, repeat=7)) / CALLS * 1e6


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        feeds = write_model(case("Relu", (1, 4)), path)
        ours = microseconds(partial(strop.load(path, threads=1, cache=False).run, feeds))
        stand_in = microseconds(partial(strop.InferenceSession(path).run, None, feeds))
        theirs = microseconds(partial(onnxruntime_session(path, 1).run, None, feeds))
    print(f"us a call: Engine {ours:.2f}, InferenceSession {stand_in:.2f}, ONNX Runtime {theirs:.2f}")
    return int(2 * ours >= theirs)


if __name__ == "__main__":
    sys.exit(main())
