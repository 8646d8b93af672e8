"""A reference network as a PyTorch module."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from builder import Value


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
