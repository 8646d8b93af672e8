#!/usr/bin/env python3
"""Writes the reference networks into a folder: make.py FOLDER FORMAT [NETWORK...].

FORMAT is onnx (needs onnx), tensorflow (.pb and .tflite; needs tensorflow), or uff (name the
networks: ssrnet, resnet_dream and h_classifier can be written).
All formats of a network hold the same weights and compute the same function.
"""

from __future__ import annotations

import argparse
import importlib
from pathlib import Path

from builder import Builder
from networks import NETWORKS

SUFFIXES = {"onnx": ".onnx", "tensorflow": ".pb", "uff": ".uff"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("format", choices=SUFFIXES)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    parser.add_argument("--batch", type=int, default=1, help="for ONNX and TFLite; the others leave it open")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    writer = importlib.import_module(f"write_{args.format}")
    for name in args.networks:
        builder = Builder()
        NETWORKS[name](builder)
        path = args.folder / (name + SUFFIXES[args.format])
        writer.write(builder.steps, path, args.batch)
        print(
            f"{path}: {path.stat().st_size / 1e6:.2f} MB, {builder.multiply_adds / 1e6:.0f} M multiply-adds"
        )


if __name__ == "__main__":
    main()
