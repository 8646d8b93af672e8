"""The cases of the operator sweep: single ONNX operators, small and large, at friendly and odd sizes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    """Seeded numbers from `low` to `high`, which are fed at run time unless they are constant."""

    shape: Shape
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    constant: bool = False


@dataclass(frozen=True)
class Case:
    """An input is an operand, the shape of a plain one, a constant array, or None where it is left out."""

    operator: str
    inputs: tuple[Operand | Shape | NDArray[Any] | None, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 23

    @property
    def name(self) -> str:
        words = [self.operator]
        for item in self.inputs:
            if isinstance(item, np.ndarray):
                words.append(str(item.tolist()))
            elif item is not None:
                operand = item if isinstance(item, Operand) else Operand(item)
                sizes = "x".join(map(str, operand.shape)) or "scalar"
                words.append(sizes if operand.dtype == "float32" else f"{operand.dtype}:{sizes}")
        words += [f"{key}={value}" for key, value in self.attributes.items() if key != "auto_pad"]
        return " ".join(word.replace(" ", "") for word in words)


def case(
    operator: str, *inputs: Operand | Shape | NDArray[Any] | None, outputs: int = 1, **attributes: Any
) -> Case:
    return Case(operator, inputs, attributes, outputs)


def weights(*shape: int) -> Operand:
    return Operand(shape, low=-0.1, high=0.1, constant=True)


def positive(*shape: int, constant: bool = False) -> Operand:
    return Operand(shape, low=0.1, constant=constant)


def indices(*shape: int, below: int) -> Operand:
    return Operand(shape, "int64", 0, below)


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def floats(*values: float) -> NDArray[np.float32]:
    return np.array(values, np.float32)


IMAGE = (1, 64, 56, 56)
ODD_IMAGE = (1, 19, 37, 41)
TOKENS = (1, 197, 768)


def arithmetic() -> Iterator[Case]:
    for operator in (
        "Relu",
        "Sigmoid",
        "Tanh",
        "Exp",
        "Erf",
        "Gelu",
        "HardSwish",
        "HardSigmoid",
        "LeakyRelu",
        "Elu",
        "Softplus",
        "Mish",
        "Abs",
        "Floor",
        "Sin",
    ):
        yield case(operator, IMAGE)
    for operator in ("Log", "Sqrt", "Reciprocal"):
        yield case(operator, positive(*IMAGE))
    yield case("Relu", (1, 100))
    yield case("Relu", (8, 64, 112, 112))
    yield case("Clip", IMAGE, np.array(0, np.float32), np.array(1, np.float32))
    yield case("PRelu", IMAGE, weights(64, 1, 1))
    for exponent in (2, 3, 0.3):
        yield case("Pow", positive(*IMAGE), np.array(exponent, np.float32))
    for left, right in [
        (IMAGE, IMAGE),
        (ODD_IMAGE, (19, 1, 1)),
        (TOKENS, (768,)),
        ((50000, 3), (3,)),
        ((50000, 4), (50000, 1)),
        ((500, 1), (1, 500)),
        ((16, 1, 33, 8), (16, 20, 1, 8)),
    ]:
        yield case("Add", left, right)
    yield case("Mul", IMAGE, ())
    yield case("Div", TOKENS, positive(1, 197, 1))
    yield case("Max", IMAGE, IMAGE)
    yield case("BatchNormalization", IMAGE, *[weights(64)] * 3, positive(64, constant=True))


def other_types() -> Iterator[Case]:
    mask = Operand(IMAGE, "bool", 0, 2)
    small = Operand(IMAGE, "uint8", 0, 256)
    yield case("Greater", IMAGE, ())
    yield case("Equal", indices(*IMAGE, below=3), indices(*IMAGE, below=3))
    yield case("And", mask, mask)
    yield case("Not", mask)
    yield case("Where", mask, IMAGE, IMAGE)
    yield case("Where", Operand((128, 128), "bool", 0, 2), (12, 128, 128), ())
    yield case("Add", indices(*IMAGE, below=100), indices(56, below=100))
    yield case("Cast", small, to=1)
    yield case("Resize", small, None, floats(1, 1, 2, 2))
    yield case("MaxPool", small, kernel_shape=[2, 2], strides=[2, 2])
    yield case("ReduceSum", indices(256, 512, below=2), ints(1))
    yield case("ArgMax", Operand((64, 1000), "int32", 0, 1000), axis=1)
    yield case("DynamicQuantizeLinear", IMAGE, outputs=3)
    yield case("Cast", IMAGE, to=7)
    yield case("Cast", IMAGE, to=10)
    yield case("Cast", Operand(IMAGE, "float16"), to=1)
    yield case("QuantizeLinear", IMAGE, np.array(0.125, np.float32), np.array(128, np.uint8))
    yield case("DequantizeLinear", small, np.array(0.125, np.float32), np.array(128, np.uint8))


def movement() -> Iterator[Case]:
    for shape, order in [
        ((1, 3, 224, 224), [0, 2, 3, 1]),
        ((1, 224, 224, 3), [0, 3, 1, 2]),
        (IMAGE, [0, 2, 3, 1]),
        (ODD_IMAGE, [0, 2, 3, 1]),
        ((1024, 1024), [1, 0]),
        ((1, 197, 12, 64), [0, 2, 1, 3]),
        ((784, 2, 58), [0, 2, 1]),
        ((5, 7, 9, 11, 13), [4, 2, 0, 3, 1]),
    ]:
        yield case("Transpose", shape, perm=order)
    yield case("Transpose", Operand((1, 224, 224, 3), "uint8", 0, 256), perm=[0, 3, 1, 2])
    yield case("Concat", IMAGE, IMAGE, axis=1)
    yield case("Concat", (20000, 2), (20000, 3), axis=1)
    yield case("Split", (197, 2304), axis=1, num_outputs=3, outputs=3)
    yield case("Slice", IMAGE, ints(0, 1), ints(56, 56), ints(2, 3), ints(2, 2))
    yield case("Slice", IMAGE, ints(-1), ints(-57), ints(3), ints(-1))
    yield case("Expand", (64, 1, 1), ints(*IMAGE))
    yield case("Tile", (64, 100), ints(4, 8))
    yield case("DepthToSpace", (1, 12, 128, 128), blocksize=2, mode="CRD")
    yield case("SpaceToDepth", (1, 3, 256, 256), blocksize=2)
    for mode in ("constant", "reflect", "edge"):
        yield case("Pad", IMAGE, ints(0, 0, 2, 2, 0, 0, 2, 2), mode=mode)
    yield case("Gather", weights(10000, 384), indices(1, 256, below=10000))
    yield case("Gather", (256, 1000), indices(300, below=1000), axis=1)
    yield case("GatherElements", (256, 1000), indices(256, 300, below=1000), axis=1)
    yield case("GatherND", (100, 100, 16), indices(5000, 2, below=100))
    yield case(
        "ScatterElements", (256, 1000), indices(256, 100, below=1000), (256, 100), axis=1, reduction="add"
    )
    yield case("ScatterND", (1000, 256), indices(1, 1, below=1000), (1, 256))
    yield case("Trilu", (12, 128, 128))


def reductions() -> Iterator[Case]:
    for shape, axis in [
        ((1, 1000), 1),
        ((12, 197, 197), 2),
        ((8000, 2), 1),
        ((8000, 21), 1),
        (ODD_IMAGE, 1),
        ((4, 50000), 1),
    ]:
        yield case("Softmax", shape, axis=axis)
    yield case("LogSoftmax", (64, 1000))
    for shape, axes in [
        (TOKENS, [2]),
        (TOKENS, [1]),
        ((50000, 3), [1]),
        ((50000, 3), [0]),
        (IMAGE, [0, 1, 2, 3]),
        (ODD_IMAGE, [1, 3]),
    ]:
        yield case("ReduceSum", shape, ints(*axes))
    for operator in ("ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp"):
        yield case(operator, TOKENS, ints(2))
    yield case("ArgMax", (64, 1000), axis=1)
    yield case("ArgMax", (1, 21, 128, 128), axis=1)
    yield case("TopK", (16, 10000), ints(5), outputs=2)
    yield case("TopK", (1, 8400), ints(300), outputs=2)
    yield case("CumSum", (256, 512), np.array(1))
    yield case("CumSum", (256, 512), np.array(0))
    yield case("LayerNormalization", TOKENS, weights(768), weights(768))
    yield case("LayerNormalization", (3136, 24), weights(24), weights(24))
    yield case("RMSNormalization", TOKENS, weights(768))
    yield case("InstanceNormalization", IMAGE, weights(64), weights(64))
    yield case("GroupNormalization", IMAGE, weights(64), weights(64), num_groups=8)


def convolution(shape: Shape, outputs: int, *window: int, group: int = 1, **attributes: Any) -> Case:
    attributes |= {"group": group} if group > 1 else {}
    attributes |= {} if "pads" in attributes else {"auto_pad": "SAME_UPPER"}
    return case("Conv", shape, weights(outputs, shape[1] // group, *window), weights(outputs), **attributes)


def windows() -> Iterator[Case]:
    yield convolution(IMAGE, 64, 3, 3)
    yield convolution(IMAGE, 256, 1, 1)
    yield convolution(IMAGE, 128, 3, 3, strides=[2, 2])
    yield convolution(IMAGE, 64, 3, 3, dilations=[2, 2], pads=[2, 2, 2, 2])
    yield convolution(IMAGE, 64, 3, 3, group=64)
    yield convolution(IMAGE, 64, 7, 7, group=64)
    yield convolution(IMAGE, 128, 3, 3, group=64)
    yield convolution(IMAGE, 64, 3, 3, group=2)
    yield convolution(IMAGE, 64, 3, 3, group=16)
    yield convolution(IMAGE, 1, 3, 3)
    yield convolution(ODD_IMAGE, 23, 5, 5)
    yield convolution(ODD_IMAGE, 23, 1, 7)
    yield convolution((1, 3, 224, 224), 32, 3, 3, strides=[2, 2])
    yield convolution((1, 1, 28, 28), 8, 5, 5)
    yield convolution((1, 512, 7, 7), 512, 3, 3)
    yield convolution((1, 80, 1000), 128, 3)
    yield convolution((1, 1, 16000), 64, 256, strides=[128])
    yield convolution((1, 256, 500), 256, 31, group=256)
    yield convolution((1, 16, 16, 24, 24), 16, 3, 3, 3)
    yield case("ConvTranspose", (1, 64, 28, 28), weights(64, 32, 2, 2), strides=[2, 2])
    yield case("ConvTranspose", (1, 64, 28, 28), weights(64, 32, 4, 4), strides=[2, 2], pads=[1, 1, 1, 1])
    yield case("ConvTranspose", (1, 128, 200), weights(128, 64, 16), strides=[8])
    for operator in ("MaxPool", "AveragePool"):
        yield case(operator, IMAGE, kernel_shape=[2, 2], strides=[2, 2])
        yield case(operator, ODD_IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    yield case("MaxPool", (1, 64, 2000), kernel_shape=[4], strides=[4])
    yield case("MaxPool", (1, 16, 16, 24, 24), kernel_shape=[2, 2, 2], strides=[2, 2, 2])
    yield case("GlobalAveragePool", (1, 1280, 7, 7))
    yield case("GlobalMaxPool", IMAGE)
    for mode in ("nearest", "linear", "cubic"):
        yield case("Resize", (1, 64, 28, 28), None, floats(1, 1, 2, 2), mode=mode)
    yield case("Resize", (1, 28, 28, 64), None, floats(1, 2, 2, 1), mode="linear")
    yield case("Resize", (1, 3, 480, 640), None, None, ints(1, 3, 224, 224), mode="linear")
    yield case("GridSample", (1, 32, 56, 56), Operand((1, 56, 56, 2), low=-1, high=1))


def products() -> Iterator[Case]:
    for rows, depth, columns in [
        (1, 1024, 1000),
        (1, 64, 10),
        (16, 384, 1536),
        (197, 768, 768),
        (37, 113, 59),
        (5000, 16, 3),
    ]:
        yield case("MatMul", (rows, depth), weights(depth, columns))
    for left, right in [
        ((256, 256), (256, 256)),
        ((12, 197, 64), (12, 64, 197)),
        ((1000, 4, 4), (1000, 4, 4)),
        ((1, 1024), (1024, 512)),
        ((512, 1024), (1024, 1)),
    ]:
        yield case("MatMul", left, right)
    yield case("Gemm", (8, 512), weights(1000, 512), weights(1000), transB=1)
    yield case("Einsum", (8, 64, 96), (8, 80, 96), equation="bik,bjk->bij")
    for heads, queries, keys, depth in [
        (12, 16, 16, 32),
        (12, 197, 197, 64),
        (2, 1500, 1500, 64),
        (8, 1, 2048, 64),
    ]:
        yield case("Attention", (1, heads, queries, depth), *[(1, heads, keys, depth)] * 2)
    yield case("Attention", *[(1, 8, 256, 64)] * 3, is_causal=1)
    for operator, gates in [("LSTM", 4), ("GRU", 3)]:
        for steps, batch, units in [(1, 1, 128), (200, 1, 8), (50, 1, 256), (20, 16, 100)]:
            matrix = weights(1, gates * units, units)
            yield case(operator, (steps, batch, units), matrix, matrix, hidden_size=units)


def detection_and_signals() -> Iterator[Case]:
    yield case("NonZero", Operand((256, 256), "bool", 0, 2))
    yield case("Compress", (20000, 4), Operand((20000,), "bool", 0, 2), axis=0)
    for boxes, classes, least_score in [(2000, 1, 0.1), (8400, 80, 1.99)]:
        limits = ints(200), floats(0.5), floats(least_score)
        yield case("NonMaxSuppression", (1, boxes, 4), (1, classes, boxes), *limits)
    corners = Operand((100, 4), high=50, low=0)
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield Case("RoiAlign", ((1, 128, 50, 50), corners, indices(100, below=1)), bins, opset=16)
    yield case("OneHot", indices(256, below=500), np.array(500), floats(0, 1))
    yield case("LRN", IMAGE, size=5)
    yield case("LpNormalization", (256, 512))
    for length in (512, 400):
        yield case("DFT", (100, length, 1), None, np.array(1), onesided=1)
    yield case("DFT", (1, 1024, 2), None, np.array(1), inverse=1)
    yield case("STFT", (1, 16000, 1), np.array(128), weights(512))


def all_cases() -> list[Case]:
    return [
        *arithmetic(),
        *other_types(),
        *movement(),
        *reductions(),
        *windows(),
        *products(),
        *detection_and_signals(),
    ]
