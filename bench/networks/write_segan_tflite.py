#!/usr/bin/env python3
"""Writes segan as the TFLite file that its users run: write_segan_tflite.py FILE.

That file differs from the converter's twin of segan.onnx. Its tensors have rank 3 and are reshaped around
every convolution, the bias of a transposed convolution is a separate addition, and a Flex operator draws the
noise. Its weights are the twin's.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from builder import Builder, Value
from networks import segan
from tflite_file import File, flex_options, table

NOISE = "g_ae/z/RandomStandardNormal"
# The NodeDef of RandomStandardNormal with dtype float32 and T int32.
NOISE_NODE = b"\x12\x14RandomStandardNormal*\x0b\n\x05dtype\x12\x020\x01*\x07\n\x01T\x12\x020\x03"


class SeganWriter:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.graph = File().subgraph()
        self.tensors: dict[Value, int] = {}

    def integers(self, values: list[int]) -> int:
        return self.graph.constant(np.array(values, np.int32))

    def signal_shape(self, v: Value) -> list[int]:
        return [self.batch, v.shape[1], v.shape[0]]

    def image_shape(self, v: Value) -> list[int]:
        return [self.batch, v.shape[1], 1, v.shape[0]]

    def reshape(self, x: int, shape: list[int], name: str) -> int:
        return self.graph.apply("RESHAPE", x, self.integers(shape), shape=shape, name=name)

    def source(self, v: Value) -> int:
        shape = self.signal_shape(v)
        if v.name != "z":
            return self.graph.input(shape, name=v.name)
        options = flex_options("RandomStandardNormal", NOISE_NODE)
        return self.graph.apply(
            "FlexRandomStandardNormal", self.integers(shape), options=options, shape=shape, name=NOISE
        )

    def convolution(self, v: Value, x: int) -> int:
        g, weight, shape = self.graph, v.attrs["weight"], self.image_shape(v)
        x = self.reshape(x, self.image_shape(v.inputs[0]), f"{v.name}/ExpandDims")
        window = {"padding": Padding.SAME, "strideH": 2, "strideW": 1}
        bias = g.constant(v.attrs["bias"])
        result: dict[str, Any] = {"shape": shape, "name": f"{v.name}/BiasAdd"}
        if v.op == "conv":
            filters = g.constant(weight.transpose(0, 2, 3, 1))
            y = g.apply("CONV_2D", x, filters, bias, options=table("Conv2DOptions", **window), **result)
        else:
            operands = self.integers(shape), g.constant(weight.transpose(1, 2, 3, 0)), x
            options = table("TransposeConvOptions", **window)
            y = g.apply("TRANSPOSE_CONV", *operands, options=options, shape=shape, name=f"{v.name}/transpose")
            y = g.apply("ADD", y, bias, **result)
        return self.reshape(y, self.signal_shape(v), f"{v.name}/Reshape")

    def translate(self, v: Value) -> int:
        g, inputs = self.graph, [self.tensors[x] for x in v.inputs]
        result: dict[str, Any] = {"shape": self.signal_shape(v), "name": v.name}
        match v.op:
            case "input":
                return self.source(v)
            case "conv" | "conv_transpose":
                return self.convolution(v, inputs[0])
            case "scale":
                return g.apply("MUL", inputs[0], g.constant(v.attrs["weight"]), **result)
            case "unary" | "binary":
                scalar = [g.constant(np.array(v.attrs["scalar"]))] if "scalar" in v.attrs else []
                return g.apply(v.attrs["kind"].upper(), *inputs, *scalar, **result)
            case "concat":
                return g.apply(
                    "CONCATENATION", *inputs, options=table("ConcatenationOptions", axis=2), **result
                )
        raise ValueError(v.op)


def write(steps: list[Value], path: Path, batch: int = 1) -> None:
    writer = SeganWriter(batch)
    for v in steps:
        writer.tensors[v] = writer.translate(v)
    writer.graph.outputs = [writer.tensors[steps[-1]]]
    path.write_bytes(writer.graph.file.to_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    builder = Builder()
    segan(builder)
    write(builder.steps, parser.parse_args().file)


if __name__ == "__main__":
    main()
