#!/usr/bin/env python3
"""Exports well-known architectures from PyTorch, each once, as FOLDER/NAME/model.onnx.

Beside each model lie its inputs and a case.json that names them. Transformers and ResNets have their
published weights. The others have seeded weights and batch-norm statistics measured on random images, so
that activations stay near unit size, as they do in a trained network.
"""

from __future__ import annotations

import argparse
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Exporter = Literal["torchscript", "dynamo"]


@dataclass
class Network:
    module: nn.Module
    inputs: dict[str, Tensor]
    open_axes: dict[str, dict[int, str]] = field(default_factory=dict)


class Adapter(nn.Module):
    """A module that is called through `call(module, *inputs)`, so that it takes and gives only tensors."""

    def __init__(self, module: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.module = module
        self.call = call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.module, *inputs)


def conv_block(inputs: int, outputs: int, size: int, activation: nn.Module, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation)


class UNet(nn.Module):
    """Four levels down by max pooling and up by transposed convolution, with skip connections."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        widths = [width << level for level in range(5)]
        rising = widths[-2::-1]
        self.down = nn.ModuleList(self.level(a, b) for a, b in zip([3, *widths], widths, strict=False))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in rising)
        self.up = nn.ModuleList(self.level(2 * w, w) for w in rising)
        self.head = nn.Conv2d(width, 2, 1)

    @staticmethod
    def level(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            conv_block(inputs, outputs, 3, nn.ReLU()), conv_block(outputs, outputs, 3, nn.ReLU())
        )

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for level in self.down:
            x = level(functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for enlarge, level, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([skip, enlarge(x)], 1))
        return self.head(x)


def silu_block(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return conv_block(inputs, outputs, size, nn.SiLU(), stride)


class CrossStage(nn.Module):
    """Sends half the channels through residual blocks, and merges every partial result."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = silu_block(inputs, outputs, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(silu_block(half, half, 3), silu_block(half, half, 3)) for _ in range(depth)
        )
        self.merge = silu_block((2 + depth) * half, outputs, 1)

    def forward(self, x: Tensor) -> Any:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.merge(torch.cat(parts, 1))


class Detector(nn.Module):
    """In the manner of YOLO: a cross-stage backbone, pyramid pooling, a two-way neck and three heads."""

    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        self.stem = silu_block(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(silu_block(w // 2, w, 3, 2), CrossStage(w, w, depth))
            for w, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.before_pools, self.after_pools = silu_block(256, 128, 1), silu_block(512, 256, 1)
        self.up = nn.ModuleList(CrossStage(3 * w, w) for w in (128, 64))
        self.shrink = nn.ModuleList(silu_block(w, w, 3, 2) for w in (64, 128))
        self.down = nn.ModuleList(CrossStage(3 * w, 2 * w) for w in (64, 128))
        self.heads = nn.ModuleList(
            nn.Sequential(silu_block(w, 80, 3), silu_block(80, 80, 3), nn.Conv2d(80, 4 + classes, 1))
            for w in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        pools = [self.before_pools(features.pop())]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        pyramid = [self.after_pools(torch.cat(pools, 1))]
        for stage in self.up:
            enlarged = functional.interpolate(pyramid[-1], scale_factor=2)
            pyramid.append(stage(torch.cat([enlarged, features.pop()], 1)))
        levels = [pyramid.pop()]
        for shrink, stage in zip(self.shrink, self.down, strict=True):
            levels.append(stage(torch.cat([shrink(levels[-1]), pyramid.pop()], 1)))
        cells = torch.cat([head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)], 2)
        return torch.cat([cells[:, :4], cells[:, 4:].sigmoid()], 1)


def calibrated(module: nn.Module, size: int = 224) -> Network:
    """Gives an untrained image network layers that keep the size of what passes through them."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, std=0.2)
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
    for name, parameter in module.named_parameters():
        if name.endswith(("layer_scale", "gamma")):
            nn.init.uniform_(parameter, 0.1, 0.3)
    module.eval()
    norms = [layer.train() for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    if norms:
        module(torch.randn(2, 3, size, size))
    return Network(module, {"image": torch.randn(1, 3, size, size)})


# The model libraries take seconds to import, so each is imported only by the networks that need it.


def from_torchvision(name: str) -> Network:
    import torchvision

    return calibrated(torchvision.models.get_model(name))


def from_timm(name: str) -> Network:
    import timm

    return Network(timm.create_model(name, pretrained=True), {"image": torch.randn(1, 3, 224, 224)})


def published(kind: str, name: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)


def image_classifier(name: str) -> Network:
    module = Adapter(published("AutoModelForImageClassification", name), lambda net, x: net(x).logits)
    return Network(module, {"image": torch.randn(1, 3, 224, 224)})


def minilm(length: int) -> Network:
    return text_encoder(published("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"), length)


def text_encoder(encoder: nn.Module, length: int) -> Network:
    module = Adapter(encoder, lambda net, ids, mask: net(ids, attention_mask=mask).last_hidden_state)
    ids = torch.randint(1000, 30000, (1, length))
    return Network(module, {"input_ids": ids, "attention_mask": torch.ones_like(ids)})


def whisper_encoder() -> Network:
    encoder = published("WhisperModel", "openai/whisper-tiny").encoder
    module = Adapter(encoder, lambda net, x: net(x).last_hidden_state)
    return Network(module, {"features": 0.5 * torch.randn(1, 80, 3000)})


def distilgpt2() -> Network:
    """One decoding step: takes each layer's past keys and values, and gives the logits and the new ones."""
    from transformers import DynamicCache

    def step(net: nn.Module, ids: Tensor, positions: Tensor, mask: Tensor, *past: Tensor) -> list[Tensor]:
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = net(ids, position_ids=positions, attention_mask=mask, past_key_values=cache).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    new = {"input_ids": torch.randint(50000, (2, 3)), "position_ids": torch.arange(5, 8).repeat(2, 1)}
    mask = {"attention_mask": torch.ones(2, 8, dtype=torch.int64)}
    past = {f"past_{part}_{i}": torch.randn(2, 12, 5, 64) for i in range(6) for part in ("key", "value")}
    open_axes = {name: {0: "batch", 1: "length"} for name in new}
    open_axes |= {name: {0: "batch", 1: "total"} for name in mask}
    open_axes |= {name: {0: "batch", 2: "past"} for name in past}
    module = Adapter(published("AutoModelForCausalLM", "distilbert/distilgpt2"), step)
    return Network(module, new | mask | past, open_axes)


def lstm() -> Network:
    module = Adapter(nn.LSTM(128, 256, num_layers=2), lambda net, x: net(x)[0])
    return Network(module, {"sequence": torch.randn(100, 1, 128)})


# What the benchmark times.
BENCHMARKED: dict[str, Callable[[], Network]] = {
    "resnet50": partial(image_classifier, "microsoft/resnet-50"),
    "mobilenet_v2": partial(from_torchvision, "mobilenet_v2"),
    "mobilenet_v3": partial(from_torchvision, "mobilenet_v3_large"),
    "efficientnet_b0": partial(from_torchvision, "efficientnet_b0"),
    "shufflenet_v2": partial(from_torchvision, "shufflenet_v2_x1_0"),
    "convnext_tiny": partial(from_torchvision, "convnext_tiny"),
    "densenet121": partial(from_torchvision, "densenet121"),
    "unet": lambda: calibrated(UNet(), 256),
    "yolo": lambda: calibrated(Detector(), 640),
    "vit_b16": partial(image_classifier, "google/vit-base-patch16-224"),
    "minilm_16": partial(minilm, 16),
    "minilm_256": partial(minilm, 256),
    "whisper_tiny_encoder": whisper_encoder,
    "lstm": lstm,
}

NETWORKS: dict[str, Callable[[], Network]] = BENCHMARKED | {
    "distilgpt2": distilgpt2,
    "resnet18": partial(from_timm, "resnet18.a1_in1k"),
    "regnet_y_400mf": partial(from_torchvision, "regnet_y_400mf"),
    "squeezenet": partial(from_torchvision, "squeezenet1_1"),
    "swin_tiny": partial(from_torchvision, "swin_t"),
    "resnext50": partial(from_torchvision, "resnext50_32x4d"),
}


def exporter_options(network: Network, exporter: Exporter) -> dict[str, Any]:
    if exporter == "torchscript":
        return {"dynamo": False, "opset_version": 17, "dynamic_axes": network.open_axes}
    # Only an Adapter has open axes, and it takes all its inputs as one argument.
    shapes = tuple(network.open_axes.get(name) for name in network.inputs)
    return {"dynamo": True, "dynamic_shapes": (shapes,) if network.open_axes else None}


def write(network: Network, path: Path, exporter: Exporter = "torchscript") -> None:
    torch.onnx.export(
        network.module.eval(),
        tuple(network.inputs.values()),
        path,
        input_names=list(network.inputs),
        verbose=False,
        **exporter_options(network, exporter),
    )


def export(name: str, folder: Path, exporter: Exporter = "torchscript") -> Path:
    """Returns the case folder of the named network, exporting it unless it is there already."""
    case = folder / (name if exporter == "torchscript" else f"{name}_{exporter}")
    if case.exists():
        return case
    partial_case = case.with_name(f".{case.name}")
    shutil.rmtree(partial_case, ignore_errors=True)
    partial_case.mkdir(parents=True)

    torch.manual_seed(0)
    with torch.no_grad():
        network = NETWORKS[name]()
        write(network, partial_case / "model.onnx", exporter)
    inputs = [{"name": port, "file": f"input_{i}.npy"} for i, port in enumerate(network.inputs)]
    for entry in inputs:
        np.save(partial_case / entry["file"], network.inputs[entry["name"]].numpy())
    (partial_case / "case.json").write_text(json.dumps({"quantized": False, "inputs": inputs}, indent=1))
    return partial_case.rename(case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NETWORKS)}; by default, the benchmark's")
    parser.add_argument("--exporter", choices=("torchscript", "dynamo"), default="torchscript")
    args = parser.parse_args()
    for name in args.names or BENCHMARKED:
        print(export(name, args.folder, args.exporter), flush=True)


if __name__ == "__main__":
    main()
