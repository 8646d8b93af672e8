#!/usr/bin/env python3
"""Measures what it costs to get going: builds, the first result, memory, and the first run at a new shape.

Every figure comes from a fresh process, with imports left out and the files in the page cache. Strop
starts from an engine file and the peers from their model files; LiteRT takes part where a .tflite twin
lies beside the ONNX file. Peak memory is that of the whole Python process.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np

from runtimes import OPENERS, Feeds, Setup, fresh_feeds, peers_for, shapes_of

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
MODULES = {"litert": "ai_edge_litert.interpreter"}


def isolated(
    function: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args, **kwargs).result()


def seconds(call: Callable[Parameters, object], *args: Parameters.args, **kwargs: Parameters.kwargs) -> float:
    start = time.perf_counter()
    call(*args, **kwargs)
    return time.perf_counter() - start


def build(model: Path, feeds: Feeds, threads: int, engine: Path, timings: Path | None) -> float:
    """Saves an engine, tuned if there is a file for timings, and gives the seconds that building took."""
    import strop

    start = time.perf_counter()
    built = strop.load(
        model, shapes=shapes_of(feeds), threads=threads, cache=False, tune=bool(timings), timing_cache=timings
    )
    elapsed = time.perf_counter() - start
    built.save(engine)
    return elapsed


def peak_megabytes() -> float:
    """Of this process alone; getrusage would count the one that it was started from."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def first_result(runtime: str, path: Path, feeds: Feeds, threads: int) -> tuple[float, float]:
    """The milliseconds from opening the file to the first result, and the peak memory in MB."""
    importlib.import_module(MODULES.get(runtime, runtime))
    elapsed = seconds(lambda: OPENERS[runtime](Setup(path, shapes_of(feeds), threads))(feeds)())
    return elapsed * 1e3, peak_megabytes()


def latencies(engines: list[Path], feeds: Feeds, threads: int) -> list[float]:
    """The milliseconds that each engine takes. They take turns, so that a noisy machine hits all alike."""
    calls = [OPENERS["strop"](Setup(path, shapes_of(feeds), threads))(feeds) for path in engines]
    rounds = [[statistics.median(seconds(call) for _ in range(7)) for call in calls] for _ in range(15)]
    return [statistics.median(times) * 1e3 for times in zip(*rounds, strict=True)]


def report_builds(model: Path, feeds: Feeds, threads: int, count: int, folder: Path) -> Path:
    """Returns one of the tuned engines."""
    tuned = [folder / f"{index}.engine" for index in range(count)]
    cold = [isolated(build, model, feeds, threads, path, path.with_suffix(".timings")) for path in tuned]
    warm = isolated(build, model, feeds, threads, tuned[0], tuned[0].with_suffix(".timings"))
    untuned = isolated(build, model, feeds, threads, folder / "untuned.engine", None)
    print(
        f"  build, s: cold {statistics.median(cold):.2f}  warm timing cache {warm:.2f}  untuned {untuned:.2f}"
    )

    plain, *times = isolated(latencies, [folder / "untuned.engine", *tuned], feeds, threads)
    print(
        f"  latency, ms: untuned {plain:.3f}  {count} tuned builds {min(times):.3f} to {max(times):.3f}"
        f"  -> spread {max(times) / min(times) - 1:.1%}, slowest {max(times) / plain - 1:+.1%} on untuned"
    )
    return tuned[0]


def report_first_results(model: Path, engine: Path, feeds: Feeds, threads: int) -> float:
    """Returns the quickest peer's time over Strop's."""
    peers = peers_for(model)
    paths = dict.fromkeys(peers, model) | {"strop": engine}
    rounds = [[isolated(first_result, *entry, feeds, threads) for entry in paths.items()] for _ in range(3)]
    times, memory = np.median(rounds, axis=0).T
    for title, figures in (("first result, ms", times), ("peak memory, MB", memory)):
        row = "  ".join(f"{runtime} {figure:.1f}" for runtime, figure in zip(paths, figures, strict=True))
        print(f"  {title}: {row}  -> {figures[:-1].min() / figures[-1]:.2f}x the best peer", flush=True)
    return float(times[:-1].min() / times[-1])


def report_new_lengths(model: Path, threads: int) -> None:
    import strop

    names = [port.name for port in strop.load(model, cache=False, tune=False).inputs]
    ranges = dict.fromkeys(names, ((1, 1), (1, 128), (1, 512)))
    engine = strop.load(model, ranges=ranges, threads=threads, cache=False)

    def run(length: int) -> float:
        return (
            seconds(engine.run, {port.name: np.ones((1, length), port.dtype) for port in engine.inputs}) * 1e3
        )

    steady = statistics.median(run(128) for _ in range(50))
    first = [run(length) for length in range(120, 137) if length != 128]
    print(
        f"{model}: steady at 128 tokens {steady:.2f} ms; first run at 120 to 136, median"
        f" {statistics.median(first):.2f} ms, worst {max(first):.2f} ms -> {max(first) / steady:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="ONNX files")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--builds", type=int, default=10, help="how many tuned builds to compare")
    parser.add_argument(
        "--encoder", type=Path, help="a text model whose inputs are [batch, length], both open"
    )
    args = parser.parse_args()

    speedups = []
    for model in args.models:
        print(f"{model}, {args.threads} thread(s)", flush=True)
        feeds = fresh_feeds(model)[0]
        with tempfile.TemporaryDirectory() as folder:
            engine = report_builds(model, feeds, args.threads, args.builds, Path(folder))
            speedups.append(report_first_results(model, engine, feeds, args.threads))
    if speedups:
        print(f"first result: {statistics.geometric_mean(speedups):.2f}x the quickest peer (geometric mean)")
    if args.encoder:
        report_new_lengths(args.encoder, args.threads)


if __name__ == "__main__":
    main()
