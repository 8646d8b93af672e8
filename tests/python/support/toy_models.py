"""What the tests of the engine share: small ONNX models, and ONNX Runtime as their oracle."""

import resource

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def noise(*shape, seed=0):
    """The same in every release of NumPy, as the engine kept as a fixture needs."""
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def write_model(path, nodes, inputs, outputs, weights=None, **save_options):
    """`inputs` maps names to a shape, or to (dtype, shape); `outputs` are names."""

    def declare(name, form):
        dtype, shape = form if isinstance(form, tuple) else (np.float32, form)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "toy",
        [declare(name, form) for name, form in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, path, **save_options)
    return path


def identity(path, shape, dtype=np.float32):
    return write_model(path, [helper.make_node("Identity", ["x"], ["y"])], {"x": (dtype, shape)}, ["y"])


def classifier(path, shape=(1, 8, 8, 8), channels=96, classes=256, seed=0, **save_options):
    """Two convolutions and a dense layer, whose weights are large enough to be left unread in an engine."""
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["c1"], "conv1", pads=[1] * 4),
        helper.make_node("Relu", ["c1"], ["inner"], "relu"),
        helper.make_node("Conv", ["inner", "w2"], ["c2"], "conv2", pads=[1] * 4),
        helper.make_node("ReduceMean", ["c2", "axes"], ["mean"], "mean", keepdims=0),
        helper.make_node("MatMul", ["mean", "w3"], ["y"], "dense"),
    ]
    weights = {
        "w1": noise(16, 8, 3, 3, seed=seed) / 8,
        "w2": noise(channels, 16, 3, 3, seed=seed + 1) / 12,
        "w3": noise(channels, classes, seed=seed + 2) / 10,
        "axes": np.array([2, 3]),
    }
    return write_model(path, nodes, {"x": list(shape)}, ["y"], weights, **save_options)


HOSTILE_NAME = '</script>,"=1+1'


def named_layers(path, names):
    """A chain of layers that cannot be fused, one for each name."""
    tensors = ["x", *(f"t{index}" for index in range(len(names) - 1)), "y"]
    nodes = [
        helper.make_node("Softmax", [tensors[index]], [tensors[index + 1]], name)
        for index, name in enumerate(names)
    ]
    return write_model(path, nodes, {"x": [4, 16]}, ["y"])


def sum_over_given_axes(path, **save_options):
    """Cannot be lowered until the value of an input is known."""
    nodes = [
        helper.make_node("Mul", ["x", "gain"], ["scaled"]),
        helper.make_node("ReduceSum", ["scaled", "axes"], ["y"], keepdims=0),
    ]
    inputs = {"x": ["rows", 300], "axes": (np.int64, [1])}
    return write_model(path, nodes, inputs, ["y"], {"gain": noise(300)}, **save_options)


def careless_names(path):
    """Gives one name to two sizes that need not be equal."""
    nodes = [helper.make_node("Concat", ["a", "b"], ["y"], axis=0)]
    return write_model(path, nodes, {"a": ["n"], "b": ["n"]}, ["y"])


def assert_matches_oracle(engine, model, feeds):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for got, expected in zip(engine.run(feeds).values(), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4, strict=True)


def limit_file_size(size, fatal=False):
    """Options for a subprocess whose writes past `size` fail as on a full disk, or else kill it."""

    def apply():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    # Python ignores the signal that such a write raises, and a child inherits that unless it is restored.
    return {"preexec_fn": apply, "restore_signals": fatal}


def colour_meter(path, last=None, batch=1, gain=4.0):
    """A classifier whose three scores are `gain` times the channels' means, after the operator `last`."""
    nodes = [
        helper.make_node("ReduceMean", ["picture", "axes"], ["mean"], "mean", keepdims=0),
        helper.make_node("MatMul", ["mean", "gains"], ["logits"], "dense"),
        helper.make_node(last or "Identity", ["logits"], ["scores"], "last"),
    ]
    weights = {"axes": np.array([2, 3]), "gains": gain * np.eye(3, dtype=np.float32)}
    return write_model(path, nodes, {"picture": [batch, 3, 4, 4]}, ["scores"], weights)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()
