#!/usr/bin/env python3
"""Measures, as ratios, how the thread pool behaves and how time and memory grow with the work."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import strop
from runtimes import Call, Shapes, shapes_of, usual_feeds
from startup import isolated, peak_megabytes
from timing import median_seconds

SECONDS = 0.5


def caller(path: Path, threads: int, shapes: Shapes | None = None) -> Call:
    feeds = usual_feeds(path)
    if shapes:
        feeds = {name: np.resize(x, shapes[name]) for name, x in feeds.items()}
    engine = strop.load(path, shapes=shapes_of(feeds), threads=threads, cache=False)
    return lambda: engine.run(feeds).values()


def mean_milliseconds(call: Call) -> float:
    """The mean, since a scheduler's delays fall on few runs."""
    start, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 2 * SECONDS:
        call()
        runs += 1
    return elapsed / runs * 1e3


def pool_figures(paths: list[Path]) -> Iterator[str]:
    cores = len(os.sched_getaffinity(0))
    calls = [caller(path, cores) for path in paths]
    apart = sum(median_seconds([call], SECONDS) for call in calls)
    in_turn = median_seconds([lambda: [y for call in calls for y in call()]], SECONDS)
    yield f"{len(paths)} engines in turn, over the sum of their times: {in_turn / apart:.2f}"

    time.sleep(0.005)
    busy_before = time.process_time()
    time.sleep(SECONDS)
    yield f"CPU in use from 5 ms after a run: {(time.process_time() - busy_before) / SECONDS:.2%} of a core"

    for path, call in zip(paths, calls, strict=True):
        alone = mean_milliseconds(call)
        crowded = mean_milliseconds(caller(path, 4 * cores))
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                disturbed = mean_milliseconds(call)
            finally:
                neighbour.kill()
        fair = alone * (cores + 1) / cores
        yield f"{path.stem}: {4 * cores} threads on {cores} cores: {crowded / alone:.2f}"
        yield f"{path.stem}: beside a busy neighbour, over its fair share: {disturbed / fair:.2f}"


def time_and_memory(path: Path, shapes: Shapes) -> tuple[float, float]:
    return 1e3 * median_seconds([caller(path, 1, shapes)], SECONDS), peak_megabytes()


def growth_figures(path: Path, axis: int) -> str:
    usual = shapes_of(usual_feeds(path))
    tenfold = {name: (*shape[:axis], 10 * shape[axis], *shape[axis + 1 :]) for name, shape in usual.items()}
    small, large = (isolated(time_and_memory, path, shapes) for shapes in (usual, tenfold))
    growth = f"{large[0] / small[0]:.1f} in time, {large[1] / small[1]:.1f} in peak memory"
    return f"{path}, axis {axis} ten times as long: {growth}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="for the figures of the pool")
    parser.add_argument("--grow", nargs=2, action="append", default=[], metavar=("MODEL", "AXIS"))
    args = parser.parse_args()
    for line in pool_figures(args.models) if args.models else ():
        print(line, flush=True)
    for model, axis in args.grow:
        print(growth_figures(Path(model), int(axis)), flush=True)


if __name__ == "__main__":
    main()
