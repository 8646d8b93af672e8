#!/usr/bin/env python3
"""Times Strop against PyTorch on an NVIDIA GPU, and holds it to its targets.

Both sides have their inputs on the GPU and replay one CUDA graph a run; a figure is the median of 30 samples
of 10 runs, by CUDA events. PyTorch is at its best: channels last, cuDNN's autotuning and, where it is
compiled, frozen weights and max-autotune. Every one of Strop's results is checked against its CPU back end.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parent / "networks"))

import numpy as np
import torch

import strop
import write_onnx
import zoo
from builder import Builder
from networks import NETWORKS
from torch_network import Network

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
# Compiling these takes minutes each, so their times on an H100 with PyTorch 2.11 are kept.
COMPILED_ON_H100_MS = {
    "ssrnet": 0.206,
    "h_classifier": 0.110,
    "resnet_dream": 0.262,
    "segan": 0.670,
    "separable_vgg": 0.447,
}


@dataclass(frozen=True)
class Contest:
    networks: tuple[str, ...]
    precision: str
    batch: int
    compiled: bool
    least_mean: float
    least_row: float


def random_minilm() -> zoo.Network:
    import transformers

    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    return zoo.text_encoder(transformers.BertModel(config), 128)


EXPORTED: dict[str, Callable[[], zoo.Network]] = {
    "resnet50": partial(zoo.from_torchvision, "resnet50"),
    "minilm": random_minilm,
}
CONTESTS = {
    "fp16": Contest(tuple(NETWORKS), "fp16", 1, True, 3, 2),
    "exported": Contest(tuple(EXPORTED), "fp16", 1, True, 1.5, 1.5),
    "batch32": Contest(tuple(NETWORKS), "fp16", 32, False, 2, 0),
    "fp32": Contest(tuple(NETWORKS), "fp32", 1, False, 2, 0),
}


def described(name: str) -> Builder:
    builder = Builder()
    NETWORKS[name](builder)
    return builder


def torch_network(name: str, batch: int) -> zoo.Network:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if name in EXPORTED:
        return EXPORTED[name]()
    steps = described(name).steps
    return zoo.Network(
        Network(steps), {v.name: torch.randn(batch, *v.shape) for v in steps if v.op == "input"}
    )


def model_file(folder: Path, name: str, batch: int) -> Path:
    path = folder / f"{name}_{batch}.onnx"
    if path.exists():
        return path
    if name in EXPORTED:
        zoo.write(torch_network(name, batch), path)
    else:
        write_onnx.write(described(name).steps, path, batch)
    return path


def capture(name: str, contest: Contest) -> tuple[Any, Any]:
    """PyTorch's CUDA graph of the network, and what must stay alive with it."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    network = torch_network(name, contest.batch)
    dtype = torch.half if contest.precision == "fp16" else torch.float
    form = {"dtype": dtype, "memory_format": torch.channels_last}
    module = network.module.eval().to("cuda", **form)
    if contest.compiled:
        module = torch.compile(module, dynamic=False, options={"freezing": True, "max_autotune": True})
    feeds = [x.to("cuda", **form) if x.is_floating_point() else x.cuda() for x in network.inputs.values()]
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            module(*feeds)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module(*feeds)
    return graph, (module, feeds)


def torch_ms(name: str, contest: Contest, all_ready: Any, turn: Any) -> float:
    """Networks are prepared side by side, and timed one at a time once all are ready."""
    try:
        graph, _kept = capture(name, contest)
    finally:
        all_ready.wait()
    samples = []
    with turn:
        for _ in range(30):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(10):
                graph.replay()
            end.record()
            end.synchronize()
            samples.append(start.elapsed_time(end) / 10)
    return float(statistics.median(samples))


def baselines(contest: Contest, recorded: bool) -> list[float]:
    if recorded and contest.compiled and all(name in COMPILED_ON_H100_MS for name in contest.networks):
        return [COMPILED_ON_H100_MS[name] for name in contest.networks]
    count = len(contest.networks)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        timer = partial(torch_ms, contest=contest, all_ready=manager.Barrier(count), turn=manager.Lock())
        return list(pool.map(timer, contest.networks))


def random_feeds(engine: strop.Engine) -> dict[str, Any]:
    random = np.random.default_rng(0)
    feeds: dict[str, Any] = {}
    for port in engine.inputs:
        shape = [int(size) for size in port.shape or ()]
        if port.dtype.kind == "f":
            feeds[port.name] = random.standard_normal(shape, np.float32)
        else:
            feeds[port.name] = (
                np.ones(shape, np.int64) if "mask" in port.name else random.integers(1000, 30000, shape)
            )
    return feeds


@dataclass
class Showing:
    ms: float
    build_seconds: float
    error: float
    sent_back: int  # layers that the guard left in fp32


def strop_showing(path: Path, precision: str) -> Showing:
    start = time.perf_counter()
    engine = strop.load(path, device="cuda", precision=precision, cache=False)
    build_seconds = time.perf_counter() - start
    feeds = random_feeds(engine)
    (result,) = engine.run(feeds).values()
    (expected,) = strop.load(path, cache=False, tune=False).run(feeds).values()
    error = float(np.linalg.norm(result - expected) / np.linalg.norm(expected))
    sent_back = sum(len(check["fallbacks"]) for check in engine.precision_report["checks"])
    return Showing(engine.bench(feeds, duration=0.05)["gpu_ms"]["compute"], build_seconds, error, sent_back)


def hold(title: str, contest: Contest, folder: Path, recorded: bool) -> bool:
    """Prints the contest's table, and says whether Strop met its targets."""
    with ProcessPoolExecutor(len(contest.networks), multiprocessing.get_context("spawn")) as pool:
        paths = list(pool.map(partial(model_file, folder, batch=contest.batch), contest.networks))
    peer = "torch.compile" if contest.compiled else "eager PyTorch"
    print(f"\n{title}: {contest.precision}, batch {contest.batch}, on {torch.cuda.get_device_name()}\n")
    print(
        f"| Network | Strop ms | {peer} ms | Speed-up | Build s | Error | In fp32 |\n{'| --- ' * 7}|",
        flush=True,
    )
    ratios, errors = [], []
    for name, path, peer_ms in zip(contest.networks, paths, baselines(contest, recorded), strict=True):
        ours = strop_showing(path, contest.precision)
        ratios.append(peer_ms / ours.ms)
        errors.append(ours.error)
        cells = (
            f"{ours.ms:.4f} | {peer_ms:.4f} | {ratios[-1]:.2f} | {ours.build_seconds:.1f} | {ours.error:.1e}"
        )
        print(f"| {name} | {cells} | {ours.sent_back} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f} (target {contest.least_mean}), least {min(ratios):.2f}", flush=True)
    is_right = all(error <= TOLERANCES[contest.precision] for error in errors)
    return is_right and mean >= contest.least_mean and min(ratios) >= contest.least_row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("contests", nargs="*", help=f"of {', '.join(CONTESTS)}; by default, all")
    parser.add_argument(
        "--recorded", action="store_true", help="take the H100's kept times for torch.compile"
    )
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    met = [hold(title, CONTESTS[title], args.folder, args.recorded) for title in args.contests or CONTESTS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
