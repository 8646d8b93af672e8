#!/usr/bin/env python3
"""Shows how the time of a build grows with the size of the graph: import, passes and planning together.

Times are the processor's, of `strop build` without tuning or caches: the median of five, less that of
a one-node model. The exit status is 1 where ten times the nodes take more than 15 times as long.
"""

from __future__ import annotations

import argparse
import itertools
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

GROWTH = 10
MOST_SLOWDOWN = 15
ROUNDS = 5
WIDTH = 8


class Network:
    """An ONNX graph of small tensors, which starts with one input, `x`."""

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "scaling", [], [])
        self.random = np.random.default_rng(0)
        self.input("x")

    def input(self, name: str) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, WIDTH, 4, WIDTH]))
        return name

    def node(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32))

    def branches(self, count: int) -> Iterator[str]:
        """Different functions of `x`, of two nodes each."""
        return (self.node("Tanh", self.node("Add", "x", self.weights(WIDTH))) for _ in range(count))

    def save(self, path: Path, outputs: list[str]) -> None:
        self.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        onnx.save(helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def chain(net: Network, nodes: int) -> list[str]:
    y = "x"
    for operator in itertools.islice(itertools.cycle(["Tanh", "Neg", "Relu", "Softmax"]), nodes):
        y = net.node(operator, y)
    return [y]


def convolutions(net: Network, nodes: int) -> list[str]:
    y = "x"
    for _ in range(nodes // 2):
        y = net.node("Relu", net.node("Conv", y, net.weights(WIDTH, WIDTH, 1, 1)))
    return [y]


def fan(net: Network, nodes: int) -> list[str]:
    return [net.node("Concat", *net.branches(nodes // 2), axis=1)]


def many_outputs(net: Network, nodes: int) -> list[str]:
    return list(net.branches(nodes // 2))


def many_inputs(net: Network, nodes: int) -> list[str]:
    y = "x"
    for index in range(nodes // 2):
        y = net.node("Tanh", net.node("Add", y, net.input(f"x{index}")))
    return [y]


def shared_value(net: Network, nodes: int) -> list[str]:
    y = shared = net.node("Exp", "x")
    for _ in range(nodes // 2):
        y = net.node("Tanh", net.node("Mul", y, shared))
    return [y]


def shared_weights(net: Network, nodes: int) -> list[str]:
    y, weights = "x", net.weights(WIDTH, WIDTH)
    for _ in range(nodes // 2):
        y = net.node("Tanh", net.node("MatMul", y, weights))
    return [y]


def equal_branches(net: Network, nodes: int) -> list[str]:
    return [net.node("Sum", *(net.node("Exp", "x") for _ in range(nodes)))]


def shared_concat(net: Network, nodes: int) -> list[str]:
    """Many nodes write one tensor, and many read a little of it, so that the work grows as the nodes do."""
    joined = net.node("Concat", *net.branches(nodes // 4), axis=1)
    index = net.node("Cast", net.node("ReduceMax", "x", keepdims=0), to=TensorProto.INT64)
    places = (net.node("Add", index, net.constant(np.array([part]))) for part in range(nodes // 4))
    return [net.node("Gather", joined, place, axis=1) for place in places]


Shape = Callable[[Network, int], list[str]]
SHAPES: list[Shape] = [
    chain,
    convolutions,
    fan,
    many_outputs,
    many_inputs,
    shared_value,
    shared_weights,
    equal_branches,
    shared_concat,
]


def seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_run(words: list[str]) -> float:
    before = seconds_of_children()
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return seconds_of_children() - before


def seconds_to_build(strop: str, shape: Shape, sizes: list[int]) -> list[float]:
    """The sizes take turns, so that a noisy machine hits all alike."""
    with tempfile.TemporaryDirectory() as folder:
        models = [Path(folder, f"{nodes}.onnx") for nodes in sizes]
        for nodes, model in zip(sizes, models, strict=True):
            net = Network()
            net.save(model, shape(net, nodes))
        options = ["-o", f"{folder}/engine", "--tune", "off", "--no-cache"]
        rounds = [
            [seconds_to_run([strop, "build", str(model), *options]) for model in models]
            for _ in range(ROUNDS)
        ]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help="by default, all of them")
    parser.add_argument("--strop", default="build/release/strop")
    parser.add_argument("--nodes", type=int, default=10_000, help="of the smaller graph")
    args = parser.parse_args()

    [start_up] = seconds_to_build(args.strop, chain, [1])
    slowdowns = []
    print(f"{'graph':16}{args.nodes:>12,}{GROWTH * args.nodes:>12,}{'ratio':>8}")
    for shape in SHAPES:
        if not args.shapes or shape.__name__ in args.shapes:
            sizes = [args.nodes, GROWTH * args.nodes]
            small, large = (seconds - start_up for seconds in seconds_to_build(args.strop, shape, sizes))
            slowdowns.append(large / small)
            print(f"{shape.__name__:16}{small:10.2f} s{large:10.2f} s{large / small:8.1f}", flush=True)
    return int(max(slowdowns) > MOST_SLOWDOWN)


if __name__ == "__main__":
    sys.exit(main())
