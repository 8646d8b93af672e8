"""Records a network as a list of steps, with seeded weights, for the writers to turn into files.

Shapes leave out the batch: (channels, height, width) for images, (features,) for vectors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(eq=False)
class Value:
    """One step and its result."""

    op: str
    name: str
    shape: tuple[int, ...]
    inputs: list[Value] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)


def same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    """TensorFlow's SAME rule: an odd cell goes at the end."""
    total = max((math.ceil(size / stride) - 1) * stride + kernel - size, 0)
    return total // 2, total - total // 2


class Builder:
    def __init__(self) -> None:
        self.steps: list[Value] = []
        self.multiply_adds = 0
        self._random = np.random.default_rng(0)

    def _step(self, op: str, shape: tuple[int, ...], *inputs: Value, name: str = "", **attrs: Any) -> Value:
        self.steps.append(Value(op, name or f"{op}_{len(self.steps)}", shape, list(inputs), attrs))
        return self.steps[-1]

    def _normal(self, shape: tuple[int, ...], spread: float, mean: float = 0.0) -> np.ndarray:
        return self._random.standard_normal(shape, np.float32) * np.float32(spread) + np.float32(mean)

    def _window(
        self, x: Value, kernel: tuple[int, int], stride: int, pad: int | None
    ) -> tuple[tuple[int, ...], dict[str, Any]]:
        strides = (stride, stride if x.shape[2] > 1 else 1)
        axes = list(zip(x.shape[1:], kernel, strides, strict=True))
        pads = [same_padding(*axis) if pad is None else (pad, pad) for axis in axes]
        size = tuple((n + sum(p) - k) // s + 1 for (n, k, s), p in zip(axes, pads, strict=True))
        return size, {"kernel": kernel, "strides": strides, "pads": pads, "same": pad is None}

    def image(self, name: str, channels: int, height: int, width: int) -> Value:
        return self._step("input", (channels, height, width), name=name)

    def output(self, name: str, x: Value) -> None:
        x.name = name

    def conv(
        self,
        name: str,
        x: Value,
        width: int,
        kernel: tuple[int, int],
        stride: int = 1,
        pad: int | None = None,
        gain: float = 1.0,
    ) -> Value:
        """Weights are (out, in, height, width); no `pad` means SAME."""
        size, window = self._window(x, kernel, stride, pad)
        fan_in = x.shape[0] * math.prod(kernel)
        self.multiply_adds += math.prod(size) * width * fan_in
        weight = self._normal((width, x.shape[0], *kernel), gain * math.sqrt(2 / fan_in))
        return self._step(
            "conv", (width, *size), x, name=name, weight=weight, bias=self._normal((width,), 0.05), **window
        )

    def depthwise(self, name: str, x: Value) -> Value:
        size, window = self._window(x, (3, 3), 1, None)
        self.multiply_adds += math.prod(x.shape) * 9
        return self._step(
            "depthwise",
            (x.shape[0], *size),
            x,
            name=name,
            weight=self._normal((x.shape[0], 1, 3, 3), 1 / 3),
            **window,
        )

    def conv_transpose(self, name: str, x: Value, width: int, kernel: int, gain: float = 1.0) -> Value:
        """Doubles the height. Weights are (in, out, kernel, 1)."""
        channels, height, _ = x.shape
        self.multiply_adds += height * channels * width * kernel
        weight = self._normal((channels, width, kernel, 1), gain * math.sqrt(2 / (channels * kernel)))
        pads = [same_padding(2 * height, kernel, 2), (0, 0)]
        return self._step(
            "conv_transpose",
            (width, 2 * height, 1),
            x,
            name=name,
            weight=weight,
            bias=self._normal((width,), 0.05),
            pads=pads,
        )

    def pool(self, kind: str, x: Value, kernel: int, stride: int, same: bool = False) -> Value:
        size, window = self._window(x, (kernel, kernel), stride, None if same else 0)
        return self._step("pool", (x.shape[0], *size), x, kind=kind, **window)

    def batch_norm(self, name: str, x: Value) -> Value:
        """Some scales are negative, as in trained networks: they do not commute with max pooling."""
        n = (x.shape[0],)
        sign = np.where(self._random.random(n) < 0.1, -1, 1).astype(np.float32)
        stats = [
            self._normal(n, 0.1, 1.0) * sign,
            self._normal(n, 0.1),
            self._normal(n, 0.1),
            self._normal(n, 0.1, 1.0),
        ]
        return self._step("batch_norm", x.shape, x, name=name, stats=stats)

    def dense(self, name: str, x: Value, width: int, gain: float = 1.0, bias: float = 0.0) -> Value:
        """Weights are (out, in)."""
        self.multiply_adds += width * x.shape[0]
        weight = self._normal((width, x.shape[0]), gain / math.sqrt(x.shape[0]))
        return self._step(
            "dense", (width,), x, name=name, weight=weight, bias=self._normal((width,), 0.05, bias)
        )

    def scale(self, name: str, x: Value, mean: float) -> Value:
        return self._step("scale", x.shape, x, name=name, weight=self._normal((x.shape[0],), 0.05, mean))

    def unary(self, kind: str, x: Value) -> Value:
        return self._step("unary", x.shape, x, kind=kind)

    def binary(self, kind: str, x: Value, y: Value | float) -> Value:
        if isinstance(y, Value):
            return self._step("binary", x.shape, x, y, kind=kind)
        return self._step("binary", x.shape, x, kind=kind, scalar=np.float32(y))

    def concat(self, parts: list[Value]) -> Value:
        return self._step("concat", (sum(p.shape[0] for p in parts), *parts[0].shape[1:]), *parts)

    def flatten(self, x: Value) -> Value:
        """Flattens channels first; a channels-last writer reorders the next weights to match."""
        return self._step("flatten", (math.prod(x.shape),), x)

    def reshape(self, x: Value, shape: tuple[int, ...]) -> Value:
        return self._step("reshape", shape, x)

    def sum_last(self, x: Value) -> Value:
        return self._step("sum_last", x.shape[:-1], x)


def channels_last_weight(dense: Value) -> np.ndarray:
    """A dense step's weights as (in, out), for an input that was flattened channels last."""
    weight, source = dense.attrs["weight"], dense.inputs[0]
    if source.op == "flatten":
        weight = weight.reshape(-1, *source.inputs[0].shape).transpose(0, 2, 3, 1).reshape(weight.shape)
    return np.ascontiguousarray(weight.T)
