#!/usr/bin/env python3
"""Times single operators in strop and in ONNX Runtime, through Python, and checks that they agree."""

from __future__ import annotations

import argparse
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import strop
from operator_cases import Case, Operand, all_cases
from runtimes import Array, Feeds, onnxruntime_session
from timing import median_seconds

ROUNDS = 2
SECONDS_A_ROUND = 0.02
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Row:
    """The median seconds that each runtime takes for a case."""

    name: str
    threads: int
    strop: float
    onnxruntime: float

    @property
    def speedup(self) -> float:
        return self.onnxruntime / self.strop

    def __str__(self) -> str:
        times = f"{self.strop * 1e6:9.1f} {self.onnxruntime * 1e6:9.1f}"
        return f"{self.speedup:7.2f}x {times} {self.threads:7}  {self.name}"


HEADING = "speed-up strop, us   ORT, us threads  case"


def write_model(case: Case, path: Path) -> Feeds:
    """Writes the case as a model of one node, and gives its inputs."""
    random = np.random.default_rng(0)
    feeds: Feeds = {}
    constants: Feeds = {}
    names = ["" if item is None else f"x{index}" for index, item in enumerate(case.inputs)]
    for name, item in zip(names, case.inputs, strict=True):
        if isinstance(item, np.ndarray):
            constants[name] = item
        elif item is not None:
            operand = item if isinstance(item, Operand) else Operand(item)
            values = random.uniform(operand.low, operand.high, operand.shape)
            values = values if "float" in operand.dtype else np.floor(values)
            (constants if operand.constant else feeds)[name] = np.asarray(values, operand.dtype)

    helper = onnx.helper
    outputs = [f"y{index}" for index in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.operator, names, outputs, **case.attributes)],
        case.operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", case.opset)]), path)
    return feeds


def norm(values: Array) -> float:
    """Not NumPy's own, whose BLAS threads would go on spinning through the next timing."""
    return float(np.sqrt(np.square(values, dtype=float).sum()))


def check(case: Case, actual: Sequence[Array], expected: Sequence[Array]) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        allowed = TOLERANCE * norm(theirs) if theirs.dtype.kind == "f" else 0
        alike = ours.shape == theirs.shape and ours.dtype == theirs.dtype
        if not (alike and norm(ours.astype(float) - theirs) <= allowed):
            raise RuntimeError(f"{case.name}: the answer differs from ONNX Runtime's")


def measure(case: Case, path: Path, feeds: Feeds, threads: int) -> Row:
    engine = strop.load(path, threads=threads, cache=False)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(median_seconds([partial(engine.run, feeds)], SECONDS_A_ROUND))
        session = onnxruntime_session(path, threads)
        theirs.append(median_seconds([partial(session.run, None, feeds)], SECONDS_A_ROUND))
        expected = session.run(None, feeds)
        del session  # whose threads would go on spinning in strop's turn
    check(case, list(engine.run(feeds).values()), expected)
    return Row(case.name, threads, min(ours), min(theirs))


def sweep(thread_counts: Sequence[int] = (1, 2), pattern: str = "") -> Iterator[Row]:
    """Measures the cases whose names hold a match of the regular expression. A wrong answer raises."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.onnx")
        for case in all_cases():
            if re.search(pattern, case.name):
                feeds = write_model(case, path)
                yield from (measure(case, path, feeds, threads) for threads in thread_counts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="a regular expression that picks cases by name")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--worst", type=float, default=0.0, help="the speed-up that every row must reach")
    args = parser.parse_args()
    print(HEADING)
    speedups = []
    for row in sweep(args.threads, args.filter):
        print(row, flush=True)
        speedups.append(row.speedup)
    if not speedups:
        parser.error(f"no case matches '{args.filter}'")
    mean = statistics.geometric_mean(speedups)
    print(f"{mean:.2f}x ONNX Runtime (geometric mean of {len(speedups)}), worst {min(speedups):.2f}x")
    return 0 if min(speedups) >= args.worst else 1


if __name__ == "__main__":
    sys.exit(main())
