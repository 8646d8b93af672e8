#!/usr/bin/env python3
"""Times strop beside its peers on whole sets of models, and prints a Markdown table for each.

    A          the five reference networks
    B          well-known architectures, exported from PyTorch
    C          the float models in the folder that STROP_TEST_MODELS names
    batch      set A at batch 16
    avx2       set A with strop and OpenVINO both held to AVX2
    operators  single operators beside ONNX Runtime

Models are generated once. The exit status is 1 if an answer of strop's misses the accuracy bound.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import versus
from runtimes import PEERS, Setup, fresh_feeds, read_case, shapes_of

BENCH = Path(__file__).parent
SETS = ("A", "B", "C", "batch", "avx2", "operators")
NETWORKS = ("ssrnet", "h_classifier", "resnet_dream", "segan", "separable_vgg")
PEER_NAMES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "litert": "LiteRT"}


@dataclass(frozen=True)
class Result:
    row: versus.Row
    roofline: float  # the least time of the plain algorithms, layer by layer, over strop's
    reference: float  # the share of the time spent in reference kernels


def run_script(script: str, *arguments: object) -> list[str]:
    command = [sys.executable, str(BENCH / script), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def reference_networks(folder: Path, batch: int) -> list[Path]:
    for writer, suffix in (("onnx", ".onnx"), ("tensorflow", ".tflite")):
        if missing := [name for name in NETWORKS if not (folder / (name + suffix)).exists()]:
            run_script("networks/make.py", folder, writer, *missing, "--batch", batch)
    return [folder / f"{name}.onnx" for name in NETWORKS]


def published_float_models() -> list[Path]:
    folder = os.environ.get("STROP_TEST_MODELS")
    models = sorted(Path(folder).glob("*/model.*")) if folder else []
    return [model for model in models if not (read_case(model) or {}).get("quantized")]


def models_of(name: str, folder: Path) -> list[Path]:
    if name == "B":
        return [
            Path(case, "model.onnx") for case in run_script("zoo.py", folder / "zoo") if Path(case).is_dir()
        ]
    if name == "C":
        return published_float_models()
    return (
        reference_networks(folder / "batch16", 16)
        if name == "batch"
        else reference_networks(folder / "reference", 1)
    )


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    saved = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)


def profile(strop: Path, path: Path, threads: int) -> tuple[float, float]:
    """A Result's roofline and reference."""
    feeds = fresh_feeds(path)[2]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "profile.json")
        command = [
            strop,
            "profile",
            path,
            "--no-cache",
            "--threads",
            threads,
            "--json",
            report,
            "--duration",
            0.3,
        ]
        for index, (name, array) in enumerate(feeds.items()):
            np.save(Path(folder, f"{index}.npy"), array)
            command += ["--input", f"{name}={folder}/{index}.npy"]
            command += ["--shape", f"{name}={'x'.join(map(str, array.shape))}"] if array.ndim else []
        for name in Setup(path, shapes_of(feeds), threads).outputs or ():
            command += ["--output", name]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        layers = json.loads(report.read_text())["layers"]
    roofline = sum(layer["share"] * layer["of_roofline"] for layer in layers)
    return roofline, sum(layer["share"] for layer in layers if layer["tactic"] == "reference")


def measure_set(name: str, args: argparse.Namespace) -> Iterator[Result]:
    limits = {"STROP_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"} if name == "avx2" else {}
    peers = ["openvino"] if name == "avx2" else PEERS
    for path in models_of(name, args.models):
        for threads in args.threads:
            with environment(**limits):
                if row := versus.measure(path, threads, peers=peers, rounds=args.rounds):
                    print(row, file=sys.stderr, flush=True)
                    yield Result(row, *profile(args.strop, path, threads))


def three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"


def table(results: Sequence[Result]) -> str:
    """A line for each model, with its thread counts side by side."""
    by_model: dict[str, list[Result]] = {}
    for result in results:
        by_model.setdefault(result.row.name, []).append(result)
    peers = [peer for peer in PEERS if any(peer in result.row.times for result in results)]
    lines = [["Model", *(PEER_NAMES[peer] for peer in peers), "Strop", "Speed-up", "Roofline"]]
    lines.append(["---"] * len(lines[0]))
    for name, runs in by_model.items():
        times = [
            [three_digits(run.row.times[r]) for run in runs if r in run.row.times] for r in (*peers, "strop")
        ]
        speedups = [f"{run.row.speedup:.2f}" + ("*" if run.row.fault else "") for run in runs]
        cells = [*times, speedups, [f"{run.roofline:.0%}" for run in runs]]
        lines.append([name, *(" / ".join(cell) or "-" for cell in cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report_set(results: Sequence[Result]) -> None:
    print(table(results), "", versus.summary([result.row.speedup for result in results]), sep="\n")
    worst = max(results, key=lambda result: result.reference)
    print(f"Most time in reference kernels: {worst.reference:.1%} ({worst.row.name})")
    for result in results:
        if result.row.fault:
            print(f"* {result.row.name}, {result.row.threads} thread(s): strop {result.row.fault}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="*", metavar="SET", help="by default, all")
    parser.add_argument("--strop", type=Path, default=Path("strop"), help="the executable")
    parser.add_argument(
        "--models", type=Path, default=Path("build/models"), help="where generated models are kept"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="where to write every figure, for chart.py")
    args = parser.parse_args()
    if unknown := set(args.sets) - set(SETS):
        parser.error(f"no set is called {', '.join(unknown)}")

    figures: dict[str, list[Result]] = {}
    for name in args.sets or SETS:
        print(f"\n## {name}\n", flush=True)
        if name == "operators":
            print(*run_script("operators.py", "--threads", *args.threads), sep="\n")
        elif results := list(measure_set(name, args)):
            figures[name] = results
            report_set(results)
        else:
            print("Skipped: STROP_TEST_MODELS names no models.")
    if args.json:
        args.json.write_text(
            json.dumps({name: [asdict(r) for r in results] for name, results in figures.items()})
        )
    return int(any(result.row.fault for results in figures.values() for result in results))


if __name__ == "__main__":
    sys.exit(main())
