#!/usr/bin/env python3
"""Quantises networks that zoo.py has exported, with ONNX Runtime's own tools, for versus.py to time.

Each becomes a case folder. Activations are uint8 and weights int8 with a scale for each channel, the form
that the peers run fastest. Ranges come from inputs like the case's own, so the files suit timing and
comparing runtimes, and say nothing of a network's accuracy.
"""

from __future__ import annotations

import argparse
import json
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from runtimes import Array, Feeds, usual_feeds

SAMPLES = 4


class Reader:
    """Gives ONNX Runtime the samples: all, or in parts, which bounds memory and lets their shapes differ."""

    def __init__(self, samples: Sequence[Feeds]) -> None:
        self.samples = samples
        self.rest = iter(samples)

    def __len__(self) -> int:
        return len(self.samples)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.rest = iter(self.samples[start_index:end_index])

    def get_next(self) -> Feeds | None:
        return next(self.rest, None)


def quantize_statically(
    model: Any,
    target: Path,
    samples: Sequence[Feeds],
    operators: list[str] | None,
    method: str = "MinMax",
    **options: Any,
) -> None:
    """Puts QuantizeLinear and DequantizeLinear around these operators of a file or a ModelProto, or all."""
    from onnxruntime import quantization

    quantization.quantize_static(
        model,
        target,
        Reader(samples),
        op_types_to_quantize=operators,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
        **options,
    )


def samples_for(model: Path) -> list[Feeds]:
    """The case's inputs, and others with the same elements in another order."""
    random = np.random.default_rng(0)

    def shuffled(x: Array) -> Array:
        return random.permutation(x.ravel()).reshape(x.shape)

    usual = usual_feeds(model)
    return [usual, *({name: shuffled(x) for name, x in usual.items()} for _ in range(SAMPLES - 1))]


def static(source: Path, target: Path, operators: list[str] | None = None) -> None:
    quantize_statically(source, target, samples_for(source), operators)


def dynamic(source: Path, target: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, target, per_channel=True)


# A transformer's sums and normalisations have outliers that 8 bits cannot hold, so they stay in floats.
products = partial(static, operators=["MatMul", "Gemm"])

RECIPES: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "resnet50_qdq": ("resnet50", static),
    "mobilenet_v2_qdq": ("mobilenet_v2", static),
    "minilm_16_qdq": ("minilm_16", products),
    "minilm_256_qdq": ("minilm_256", products),
    "minilm_256_dynamic": ("minilm_256", dynamic),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path, help="the folder that zoo.py filled")
    parser.add_argument("folder", type=Path, help="where the quantised cases go")
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=RECIPES)
    args = parser.parse_args()
    for name in args.only:
        network, quantize = RECIPES[name]
        source, target = args.zoo / network, args.folder / name
        target.mkdir(parents=True, exist_ok=True)
        quantize(source / "model.onnx", target / "model.onnx")
        inputs = json.loads((source / "case.json").read_text())["inputs"]
        for entry in inputs:
            shutil.copy(source / entry["file"], target)
        (target / "case.json").write_text(json.dumps({"quantized": True, "inputs": inputs}, indent=1))
        print(target, flush=True)


if __name__ == "__main__":
    main()
