#!/usr/bin/env python3
"""Runs case folders through strop's Python API and compares the outputs.

A case folder holds a file model.*, .npy inputs and reference outputs, and a case.json that names them.
Float outputs must be within 1e-4 of the reference, relative to its largest value. Quantised models
may differ by 2 steps or 5%. Either bound widens to twice the spread that the format's own runtime
shows between its kernels, which case.json records.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import strop


def allowed_error(case: dict[str, Any], index: int, expected: NDArray[Any]) -> float:
    spreads = [s[index] for s in case.get("max_abs_diff_of_same_runtime", {}).values() if s]
    if expected.dtype.kind == "f":
        bound = float(np.abs(expected).max(initial=0)) * (0.05 if case["quantized"] else 1e-4)
    else:
        bound = 2 if case["quantized"] else 0
    return float(max([bound, *(2 * s for s in spreads)]))


def read_case(folder: Path) -> tuple[dict[str, Any], dict[str, NDArray[Any]], Callable[..., strop.Engine]]:
    """The case's description, its inputs, and a function that loads its model with further options."""
    case = json.loads((folder / "case.json").read_text())
    feeds = {i["name"]: np.load(folder / i["file"]) for i in case["inputs"]}
    shapes = {name: array.shape for name, array in feeds.items()}
    outputs = [o["name"] for o in case["outputs"]]
    return (
        case,
        feeds,
        partial(strop.load, next(folder.glob("model.*")), shapes=shapes, outputs=outputs, cache=False),
    )


def check(folder: Path, device: str = "cpu") -> None:
    case, feeds, load = read_case(folder)
    results = load(device=device).run(feeds)
    for index, output in enumerate(case["outputs"]):
        name, expected = output["name"], np.load(folder / output["file"])
        got = np.asarray(results[name])
        if (got.shape, got.dtype) != (expected.shape, expected.dtype):
            raise ValueError(f"{name} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}")
        error = np.abs(got.astype(np.float64) - expected).max(initial=0)
        bound = allowed_error(case, index, expected)
        if not error <= bound:
            raise ValueError(f"{name} is off by {error:.3g}; {bound:.3g} is allowed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="case folders, or folders of them")
    cases = sorted(p.parent for root in parser.parse_args().folders for p in root.rglob("case.json"))
    failed = []
    for folder in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            error = process.submit(check, folder).exception()
        print(f"{folder.name:28} {'ok' if error is None else repr(error)[:300]}", flush=True)
        if error is not None:
            failed.append(folder.name)
    print(f"{len(cases) - len(failed)} of {len(cases)} cases match", *failed)
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
