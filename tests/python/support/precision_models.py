"""Small models that one precision or another gets wrong."""

import numpy as np
import onnxruntime
from onnx import helper

from toy_models import noise, write_model

WIDTH = 64
ROWS = 32


def node(op_type, inputs, name, **attributes):
    return helper.make_node(op_type, inputs, [name], name, **attributes)


def dense_weights(seed, gain=1.0, rows=WIDTH):
    return noise(rows, WIDTH, seed=seed) * np.float32(gain / np.sqrt(rows))


def healthy(path, rows=ROWS, layers=3):
    nodes, weights, tensor = [], {}, "x"
    for index in range(layers):
        weights[f"w{index}"] = dense_weights(index, np.sqrt(2))
        nodes += [
            node("MatMul", [tensor, f"w{index}"], f"dense{index}"),
            node("Relu", [f"dense{index}"], f"relu{index}"),
        ]
        tensor = f"relu{index}"
    return write_model(path, nodes, {"x": [rows, WIDTH]}, [tensor], weights)


def layer_norm(path, usual):
    """Its variance is near 1e6. The passes know the usual spelling, but not epsilon outside the root."""
    nodes = [
        node("MatMul", ["x", "w1"], "embed"),
        node("ReduceMean", ["embed", "last"], "norm/mean"),
        node("Sub", ["embed", "norm/mean"], "norm/centred"),
        node("Mul", ["norm/centred", "norm/centred"], "norm/square"),
        node("ReduceMean", ["norm/square", "last"], "norm/variance"),
        node("Add", ["norm/variance", "epsilon"], "norm/a")
        if usual
        else node("Sqrt", ["norm/variance"], "norm/a"),
        node("Sqrt", ["norm/a"], "norm/b") if usual else node("Add", ["norm/a", "epsilon"], "norm/b"),
        node("Div", ["norm/centred", "norm/b"], "norm/result"),
        node("MatMul", ["norm/result", "w2"], "head"),
    ]
    weights = {
        "w1": dense_weights(1, 1000),
        "w2": dense_weights(2),
        "last": np.array([-1]),
        "epsilon": np.array(1e-5, np.float32),
    }
    # A GPU keeps smaller tensors in float32, where the squares would not overflow.
    return write_model(path, nodes, {"x": [8 * ROWS, WIDTH]}, ["head"], weights)


def cancelling(path, rows=ROWS, gain=3000):
    """The layer "fragile" reads two copies of its input, with large weights that must cancel."""
    first, large = dense_weights(1), dense_weights(2, gain)
    nodes = [
        node("MatMul", ["x", "w1"], "before"),
        node("Tanh", ["before"], "bounded"),
        node("MatMul", ["bounded", "w2"], "fragile"),
        node("Tanh", ["fragile"], "squashed"),
        node("MatMul", ["squashed", "w3"], "after"),
    ]
    weights = {
        "w1": np.hstack([first, first]),
        "w2": np.vstack([large + dense_weights(3), -large]),
        "w3": dense_weights(4),
    }
    return write_model(path, nodes, {"x": [rows, WIDTH]}, ["after"], weights)


def outlier_channel(path):
    """One channel that "victim" reads is a thousand times the others, and weighs a thousandth as much."""
    first, second = dense_weights(1, np.sqrt(2)), dense_weights(2, np.sqrt(2))
    first[:, 5] *= 1000
    second[5] /= 1000
    nodes = [
        node("MatMul", ["x", "w1"], "source"),
        node("Relu", ["source"], "outlying"),
        node("MatMul", ["outlying", "w2"], "victim"),
        node("Relu", ["victim"], "hidden"),
        node("MatMul", ["hidden", "w3"], "head"),
    ]
    return write_model(
        path, nodes, {"x": [ROWS, WIDTH]}, ["head"], {"w1": first, "w2": second, "w3": dense_weights(3)}
    )


def samples(count=8, rows=ROWS):
    return [{"x": noise(rows, WIDTH, seed=100 + index)} for index in range(count)]


def error_of(engine, model, feeds=None):
    """Relative to ONNX Runtime's result, by default on an input that no build has seen."""
    rows = engine.inputs[0].shape[0]
    feeds = feeds or {"x": noise(rows if isinstance(rows, int) else ROWS, WIDTH, seed=7)}
    expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)[0]
    return np.linalg.norm(next(iter(engine.run(feeds).values())) - expected) / np.linalg.norm(expected)


def fallbacks(engine):
    """The first node of the model in each layer that the guard sent back."""
    checks = engine.precision_report["checks"]
    return [fallback["layer"].split(" + ")[0] for check in checks for fallback in check["fallbacks"]]
