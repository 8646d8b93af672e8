"""Builds small TFLite files, and runs them in LiteRT and in Strop."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import strop
from tflite_file import File, Scaling

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@dataclass
class Operand:
    """An operator's input. A bare array is a fed one, a list holds constant int32, and None is left out."""

    array: np.ndarray
    role: str = "fed"  # or "constant", "weights", "bias", "state"
    channel_axis: int = 0
    fields: dict[str, Any] = field(default_factory=dict)


def constant(array, **fields):
    return Operand(np.asarray(array), "constant", fields=fields)


def weights(*shape, channel_axis=0):
    return Operand(normal(*shape) / 2, "weights", channel_axis)


def bias(size):
    return Operand(normal(size), "bias")


def state(*shape):
    return Operand(np.zeros(shape, np.float32), "state")


def as_operand(given):
    if isinstance(given, list | int):
        return constant(np.array(given, np.int32))
    return Operand(np.asarray(given)) if isinstance(given, np.ndarray | np.generic) else given


@dataclass
class Case:
    """A model of one operator. Each output is a type, or the arguments of `Subgraph.tensor`."""

    kind: str
    inputs: list
    options: Any = None
    outputs: tuple = (np.float32,)
    xnnpack: bool = False

    def __post_init__(self):
        self.inputs = [as_operand(given) for given in self.inputs]
        self.outputs = [output if isinstance(output, dict) else {"dtype": output} for output in self.outputs]

    def feeds(self):
        fed = [operand.array for operand in self.inputs if operand and operand.role == "fed"]
        return {f"x{i}": array for i, array in enumerate(fed)}

    def file(self, open_sizes=False):
        graph = File().subgraph()

        def add(operand):
            if operand is None:
                return -1
            array = operand.array
            if operand.role == "fed":
                shape = [-1] * array.ndim if open_sizes else array.shape
                return graph.input(shape, array.dtype, **operand.fields)
            if operand.role == "state":
                return graph.tensor(array.shape, array.dtype, isVariable=True, **operand.fields)
            return graph.constant(array, **operand.fields)

        inputs = [add(operand) for operand in self.inputs]
        graph.outputs = [graph.tensor(name=f"y{i}", **output) for i, output in enumerate(self.outputs)]
        graph.operator(self.kind, inputs, graph.outputs, self.options)
        return graph.file


def scaling(scale, zero_point=0):
    return {"scaling": Scaling([scale], [zero_point])}


def content_of(model):
    return model.to_bytes() if isinstance(model, File) else model


class LiteRT:
    """Runs as a Strop context does: by name, and keeping its state."""

    def __init__(self, model, xnnpack=False):
        kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.interpreter = Interpreter(
            model_content=content_of(model), experimental_op_resolver_type=kernels, num_threads=1
        )

    def run(self, feeds):
        interpreter = self.interpreter
        inputs = [(port, feeds[port["name"]]) for port in interpreter.get_input_details()]
        for port, array in inputs:
            if tuple(port["shape"]) != array.shape:
                interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
        for port, array in inputs:
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        return {
            port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()
        }


def load(model, folder, **options):
    path = folder / "model.tflite"
    path.write_bytes(content_of(model))
    return strop.load(path, cache=False, tune=False, threads=1, **options)


def as_pairs(array):
    """Strop's form of a complex tensor."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def assert_same(results, expected, steps=0, tolerance=1e-5):
    """Integers may differ by `steps`, and floats by `tolerance` of the largest."""
    assert list(results) == list(expected)
    for name, result in results.items():
        wanted = as_pairs(expected[name])
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), name
        bound = (
            tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            if wanted.dtype.kind == "f"
            else steps
        )
        np.testing.assert_allclose(result.astype(np.float64), wanted, rtol=0, atol=bound, err_msg=name)


def check(model, folder, *runs, xnnpack=False, steps=0, tolerance=1e-5):
    """Compares the results of a sequence of runs, each given by its feeds."""
    oracle, context = LiteRT(model, xnnpack), load(model, folder).context()
    for feeds in runs:
        results = context.run({name: as_pairs(array) for name, array in feeds.items()})
        assert_same(results, oracle.run(feeds), steps, tolerance)
