#!/usr/bin/env python3
"""Measures how closely bf16 and int8 keep the answers of trained networks, and fails if they fall short.

The truth is ONNX Runtime's fp32. Strop is given a precision, samples for int8, and no other option.
ONNX Runtime's static quantisation gets the same samples, a scale for each channel, and each of its methods.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import natural_inputs
import strop
from natural_inputs import Split
from quantized import quantize_statically
from runtimes import Array, Feeds, onnxruntime_session

PEER_METHODS = ("MinMax", "Percentile", "Entropy")
OPSET = 17  # An old one has no scales by channel.
LAYER_TYPES = {"bf16": "bfloat16", "int8": "int8"}  # as a profile names them
LEAST_BF16_AGREEMENT = 0.99
LEAST_COSINE = {"bf16": 0.999, "int8": 0.99}


@dataclass(frozen=True)
class Task:
    model: Path
    feeds: Split[Feeds]
    classifies: bool


@dataclass(frozen=True)
class Score:
    top_1: float  # the share of inputs whose largest element is in the same place
    error: float  # relative, after each answer's mean is taken out, since softmax ignores that
    mean_cosine: float
    least_cosine: float

    def describe(self, task: Task) -> str:
        if task.classifies:
            return f"top-1 {self.top_1:7.2%}  error {self.error:.4f}"
        return f"cosine mean {self.mean_cosine:.5f}, least {self.least_cosine:.5f}"


def classifier(name: str, folder: Path) -> Task:
    def feeds_of(picture: Any) -> Feeds:
        levels = (np.asarray(picture) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        return {"image": np.ascontiguousarray(levels.transpose(2, 0, 1)[None], np.float32)}

    case = folder / "zoo" / name
    if not case.exists():
        import zoo

        zoo.export(name, case.parent)
    return Task(case / "model.onnx", natural_inputs.pictures(folder / "packages").map(feeds_of), True)


def minilm(folder: Path) -> Task:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    download = partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2")
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.no_padding()

    def feeds_of(text: str) -> Feeds:
        ids = np.array([tokenizer.encode(text).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    return Task(
        Path(download("onnx/model.onnx")), natural_inputs.prose(folder / "packages").map(feeds_of), False
    )


TASKS: dict[str, Callable[[Path], Task]] = {
    "resnet18": partial(classifier, "resnet18"),
    "resnet50": partial(classifier, "resnet50"),
    "minilm": minilm,
}


def answer_in(output: Array) -> Array:
    """A picture's scores, or a text's embedding, which is the mean over its tokens."""
    mean: Array = output.reshape(-1, output.shape[-1]).mean(0, np.float64)
    return mean


def score(answers: Array, truth: Array) -> Score:
    def centred(rows: Array) -> Any:
        return rows - rows.mean(1, keepdims=True)

    cosines = (answers * truth).sum(1) / np.linalg.norm(answers, axis=1) / np.linalg.norm(truth, axis=1)
    return Score(
        top_1=float((answers.argmax(1) == truth.argmax(1)).mean()),
        error=float(np.linalg.norm(centred(answers - truth)) / np.linalg.norm(centred(truth))),
        mean_cosine=float(cosines.mean()),
        least_cosine=float(cosines.min()),
    )


def quantized_by_peer(task: Task, method: str, path: Path) -> Path:
    import onnx

    quantize_statically(
        onnx.version_converter.convert_version(onnx.load(task.model), OPSET),
        path,
        task.feeds.calibration,
        # Quantising a transformer's other operators, as is the default, ruins it.
        operators=None if task.classifies else ["MatMul"],
        method=method,
        extra_options={"CalibStridedMinMax": 1, "MatMulConstBOnly": True},
    )
    return path


def peer_answers(task: Task, method: str | None, kept: Path) -> Array:
    """Of the model as it is, or as a method quantises it. They are computed once, and kept in a folder."""
    path = kept / f"{method or 'fp32'}.npy"
    if not path.exists():
        kept.mkdir(parents=True, exist_ok=True)
        model = quantized_by_peer(task, method, path.with_suffix(".onnx")) if method else task.model
        session = onnxruntime_session(model, 1)
        np.save(path, [answer_in(session.run(None, feeds)[0]) for feeds in task.feeds.test])
    answers: Array = np.load(path)
    return answers


def strop_answers(engine: strop.Engine, task: Task) -> Array:
    return np.array([answer_in(engine.run(feeds)[engine.outputs[0].name]) for feeds in task.feeds.test])


def share_in(precision: str, engine: strop.Engine, feeds: Feeds) -> float:
    """Of the arithmetic of a run."""
    layers = engine.profile(feeds, runs=1, warm_up=0)["layers"]
    lower = sum(layer["flops"] for layer in layers if layer["precision"] == LAYER_TYPES[precision])
    return float(lower / sum(layer["flops"] for layer in layers))


def speedup(engine: strop.Engine, baseline: strop.Engine, task: Task) -> float:
    """The median over some inputs, on which the two take turns. A first run plans for a new shape."""

    def seconds(timed: strop.Engine, feeds: Feeds) -> float:
        timed.run(feeds)
        start = time.perf_counter()
        timed.run(feeds)
        return time.perf_counter() - start

    return statistics.median(
        seconds(baseline, feeds) / seconds(engine, feeds) for feeds in task.feeds.test[:25]
    )


def holds(task: Task, precision: str, own: Score, peers: list[Score]) -> bool:
    if not task.classifies:
        return own.least_cosine >= LEAST_COSINE[precision]
    return own.top_1 >= (max(peer.top_1 for peer in peers) if precision == "int8" else LEAST_BF16_AGREEMENT)


def measure(name: str, args: argparse.Namespace) -> Iterator[bool]:
    """Prints a line for each way of running the model, and yields whether each of Strop's holds."""
    task = TASKS[name](args.folder)
    kept = args.folder / "onnxruntime" / name
    print(f"{name}: {len(task.feeds.calibration)} calibration samples, {len(task.feeds.test)} test inputs")
    truth = peer_answers(task, None, kept)
    peers = [score(peer_answers(task, method, kept), truth) for method in PEER_METHODS]
    for peer_method, peer in zip(PEER_METHODS, peers, strict=True):
        print(f"  {'onnxruntime int8 ' + peer_method:28} {peer.describe(task)}", flush=True)

    baseline = strop.load(task.model, threads=args.threads)
    for precision in args.precisions:
        for method in args.methods if precision == "int8" else [None]:
            engine = strop.load(
                task.model,
                threads=args.threads,
                precision=precision,
                samples=task.feeds.calibration if precision == "int8" else None,
                calibration_method=method,
                cache=False,
            )
            own = score(strop_answers(engine, task), truth)
            is_met = holds(task, precision, own, peers)
            spared = sum(len(check["fallbacks"]) for check in engine.precision_report["checks"])
            print(
                f"  {'strop ' + precision + ' ' + (method or ''):28} {own.describe(task)}"
                f"  {share_in(precision, engine, task.feeds.test[0]):.1%} in {precision},"
                f" {spared} layers sent back, {speedup(engine, baseline, task):.2f}x fp32"
                + ("" if is_met else "  SHORT"),
                flush=True,
            )
            yield is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the models, the inputs and ONNX Runtime's answers")
    parser.add_argument("--models", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--precisions", nargs="*", choices=LEAST_COSINE, default=list(LEAST_COSINE))
    parser.add_argument("--methods", nargs="+", default=[None], help="Strop's, in place of its default")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    verdicts = [is_met for name in args.models for is_met in measure(name, args)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
