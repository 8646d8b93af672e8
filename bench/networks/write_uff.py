"""Writes a recorded network as channels-first UFF, following docs/uff.md.

It covers the steps of ssrnet, resnet_dream and h_classifier. NVIDIA's converter did not write
these files: published .uff files are the check on the reader.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import numpy as np

from builder import Value, channels_last_weight

INCREMENT = 2**31 - 1
AXES = {"N": [0], "K": [0], "C": [1], "+": [2, INCREMENT]}
DTYPES = {"float32": 0x20020, "int32": 0x10020, "int64": 0x10040}


def _varint(n: int) -> bytes:
    n &= 2**64 - 1
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    payload = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _integers(values: Any) -> bytes:
    return _field(1, b"".join(_varint(int(v)) for v in values))


def _order(name: str) -> bytes:
    """A layout such as "N+C"."""
    return _integers(axis for letter in name for axis in AXES[letter])


def _data(value: Any) -> bytes:
    """A Data message; bytes are one already."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.dtype):
        return _field(101, DTYPES[value.name])
    if isinstance(value, (tuple, list)):
        return _field(8, _integers(value))
    return _field({str: 1, float: 3, bool: 5, int: 7}[type(value)], value)


def _entries(number: int, entries: dict[str, Any]) -> bytes:
    return b"".join(
        _field(number, _field(1, key) + _field(2, _data(value))) for key, value in entries.items()
    )


class Graph:
    def __init__(self) -> None:
        self.nodes: list[bytes] = []
        self.referenced: dict[str, bytes] = {}

    def node(self, operation: str, *inputs: str, name: str = "", **fields: Any) -> str:
        name = name or f"{operation}_{len(self.nodes)}"
        sources = b"".join(_field(2, source) for source in inputs)
        self.nodes.append(_field(1, name) + sources + _field(3, operation) + _entries(4, fields))
        return name

    def refer(self, key: str, data: bytes) -> bytes:
        self.referenced[key] = data
        return _field(100, key)

    def constant(self, array: np.ndarray) -> str:
        values = self.refer(f"weights_{len(self.nodes)}", _field(9, array.tobytes()))
        return self.node("Const", dtype=array.dtype, shape=array.shape, values=values)

    def orders(self, *names: str) -> bytes:
        orders = (_field(1, _field(1, _field(1, -1) + _field(2, _order(n)))) for n in names)
        return self.refer("_".join(("orders", *names)), _field(104, b"".join(orders)))

    def save(self, path: Path, *outputs: str) -> None:
        for index, output in enumerate(outputs):
            self.node("MarkOutput", output, name=f"MarkOutput_{index}")
        nodes = b"".join(_field(2, node) for node in reversed(self.nodes))
        header = _field(1, 1) + _field(2, 1) + _field(3, _field(1, "tensorflow_extension") + _field(2, 1))
        path.write_bytes(header + _field(4, _field(1, "main") + nodes) + _entries(5, self.referenced))

    def add(self, v: Value) -> None:
        a, inputs, name = v.attrs, [x.name for x in v.inputs], v.name
        if "pads" in a:
            padding = {"implicit_padding": "same"} if a["same"] else {"padding": [p[0] for p in a["pads"]]}
        match v.op:
            case "input":
                self.node("Input", name=name, dtype=np.dtype("float32"), shape=(-1, *v.shape))
            case "conv":
                weight = self.constant(a["weight"].transpose(2, 3, 1, 0))
                y = self.node(
                    "Conv",
                    *inputs,
                    weight,
                    inputs_orders=self.orders("NC+", "+CK"),
                    strides=a["strides"],
                    **padding,
                )
                self.node("Binary", y, self.constant(a["bias"].reshape(-1, 1, 1)), name=name, func="add")
            case "pool":
                self.node(
                    "Pool",
                    *inputs,
                    name=name,
                    inputs_orders=self.orders("NC+"),
                    func=a["kind"],
                    kernel=a["kernel"],
                    strides=a["strides"],
                    **padding,
                )
            case "batch_norm":
                self.node(
                    "BatchNorm",
                    *inputs,
                    *map(self.constant, a["stats"]),
                    name=name,
                    inputs_orders=self.orders("NC+"),
                    epsilon=1e-3,
                )
            case "dense":
                y = self.node(
                    "FullyConnected",
                    *inputs,
                    self.constant(channels_last_weight(v)),
                    inputs_orders=self.orders("NC", "CK"),
                )
                self.node("Binary", y, self.constant(a["bias"]), name=name, func="add")
            case "unary" if a["kind"] == "softmax":
                self.node("Softmax", *inputs, name=name, inputs_orders=self.orders("NC+"), axis=0)
            case "unary":
                self.node("Unary" if a["kind"] == "abs" else "Activation", *inputs, name=name, func=a["kind"])
            case "binary":
                scalar = [self.constant(np.asarray(a["scalar"]))] if "scalar" in a else []
                self.node("Binary", *inputs, *scalar, name=name, func=a["kind"])
            case "concat":
                self.node("Concat", *inputs, name=name, axis=1)
            case "flatten":
                self.node("Flatten", self.node("Transpose", *inputs, permutation=(0, 2, 3, 1)), name=name)
            case "reshape":
                self.node("Reshape", *inputs, self.constant(np.array((-1, *v.shape), np.int32)), name=name)
            case "sum_last":
                self.node("Reduce", *inputs, name=name, func="sum", axes=[len(v.shape) + 1], keepdims=False)
            case _:
                raise SystemExit(f"the UFF writer has no '{v.op}' step")


def write(steps: list[Value], path: Path, batch: int = 1) -> None:
    graph = Graph()
    for v in steps:
        graph.add(v)
    graph.save(path, steps[-1].name)
