#!/usr/bin/env python3
"""Times the reference networks in PyTorch on a GPU, at its best: the baseline for the CUDA back end.

Channels-last, cuDNN autotuning, inputs already on the device, one CUDA graph replayed per run.
`--compile` adds torch.compile with frozen weights and max-autotune.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from builder import Builder, Value
from networks import NETWORKS


class Network(torch.nn.Module):
    def __init__(self, steps: list[Value]) -> None:
        super().__init__()
        self.program, self.weights = [], torch.nn.ParameterList()
        index = {v: i for i, v in enumerate(steps)}
        for v in steps:
            arrays = v.attrs.get("stats") or [v.attrs[k] for k in ("weight", "bias") if k in v.attrs]
            slots = list(range(len(self.weights), len(self.weights) + len(arrays)))
            self.weights.extend(torch.nn.Parameter(torch.from_numpy(a), False) for a in arrays)
            attrs = {
                k: float(a) if k == "scalar" else a
                for k, a in v.attrs.items()
                if k != "stats" and not isinstance(a, np.ndarray)
            }
            self.program.append((v.op, v.shape, [index[x] for x in v.inputs], slots, attrs))

    def forward(self, *feeds: torch.Tensor) -> torch.Tensor:
        values: list[torch.Tensor] = []
        pending = list(feeds)
        for op, shape, sources, slots, a in self.program:
            xs, ws = [values[i] for i in sources], [self.weights[i] for i in slots]
            values.append(pending.pop(0) if op == "input" else apply(op, shape, xs, ws, a))
        return values[-1]


def apply(
    op: str, shape: tuple[int, ...], xs: list[torch.Tensor], ws: list[torch.Tensor], a: dict[str, Any]
) -> torch.Tensor:
    x = xs[0]
    if "pads" in a:
        (top, bottom), (left, right) = a["pads"]
    if op in ("conv", "depthwise"):
        if (top, left) != (bottom, right):
            x, top, left = F.pad(x, (left, right, top, bottom)), 0, 0
        return F.conv2d(
            x, *ws, stride=a["strides"], padding=(top, left), groups=shape[0] if op == "depthwise" else 1
        )
    if op == "conv_transpose":
        return F.conv_transpose2d(x, *ws, stride=(2, 1), padding=(top, 0))[:, :, : shape[1]]
    if op == "pool":
        return (F.max_pool2d if a["kind"] == "max" else F.avg_pool2d)(
            x, a["kernel"], a["strides"], ceil_mode=bottom > 0
        )
    if op == "batch_norm":
        return F.batch_norm(x, ws[2], ws[3], ws[0], ws[1], eps=1e-3)
    if op == "dense":
        return F.linear(x, *ws)
    if op == "scale":
        return x * ws[0][:, None, None]
    if op == "unary":
        return x.softmax(-1) if a["kind"] == "softmax" else getattr(torch, a["kind"])(x)
    if op == "binary":
        return getattr(torch, a["kind"])(x, a.get("scalar", xs[-1]))
    if op == "concat":
        return torch.cat(xs, 1)
    return x.sum(-1) if op == "sum_last" else x.reshape(-1, *shape)


def graph_replay_ms(run: Callable[[], torch.Tensor]) -> float:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    times = []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(10):
            graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 10)
    return float(statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    parser.add_argument("--precision", choices=("fp32", "tf32", "fp16"), nargs="+", default=["fp16"])
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    for name in args.networks:
        builder = Builder()
        NETWORKS[name](builder)
        for precision in args.precision:
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
            form = {
                "dtype": torch.half if precision == "fp16" else torch.float,
                "memory_format": torch.channels_last,
            }
            for batch in args.batch:
                network = Network(builder.steps).eval().to("cuda", **form)
                if args.compile:
                    torch.compiler.reset()
                    network = torch.compile(
                        network, dynamic=False, options={"freezing": True, "max_autotune": True}
                    )
                feeds = [
                    torch.randn(batch, *v.shape).to("cuda", **form) for v in builder.steps if v.op == "input"
                ]
                ms = graph_replay_ms(partial(network, *feeds))
                mode = "compiled" if args.compile else "eager"
                print(
                    f"{name:14} {precision} batch {batch:<3} {mode:8} {ms:.4f} ms",
                    flush=True,
                )


if __name__ == "__main__":
    main()
