"""Builds TensorFlow graphs, and compares what Strop makes of them with TensorFlow's own results."""

import os
from contextlib import contextmanager

import numpy as np
import pytest

import strop

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # TensorFlow's own kernels are the reference
tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1

_random = np.random.default_rng(0)


def normal(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def uniform(low, high, *shape):
    return _random.uniform(low, high, shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int32):
    return _random.integers(low, high, shape).astype(dtype)


def trace(function, arrays, open_axes=()):
    """The GraphDef of `function`, with placeholders x0, x1... and outputs y0, y1..., and those names."""
    with tf.Graph().as_default() as graph:
        inputs = []
        for index, array in enumerate(arrays):
            shape = [None if axis in open_axes else size for axis, size in enumerate(array.shape)]
            inputs.append(v1.placeholder(array.dtype, shape, f"x{index}"))
        results = tf.nest.flatten(function(*inputs))
        outputs = [tf.identity(result, f"y{index}").op.name for index, result in enumerate(results)]
    return graph, outputs


def run_tensorflow(graph, outputs, feeds):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with v1.Session(graph=graph, config=config) as session:
        return session.run([f"{name}:0" for name in outputs], {f"{name}:0": x for name, x in feeds.items()})


def load(graph_def, folder, **options):
    path = folder / "model.pb"
    path.write_bytes(graph_def.SerializeToString())
    return strop.load(path, cache=False, tune=False, **options)


def feeds_of(arrays):
    return {f"x{index}": array for index, array in enumerate(arrays)}


def run_strop(engine, feeds):
    return list(engine.run({port.name: feeds[port.name] for port in engine.inputs}).values())


def assert_same(results, expected):
    for result, wanted in zip(results, map(np.asarray, expected), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-5)
        else:
            np.testing.assert_array_equal(result, wanted)


def check(folder, function, *samples, open_axes=()):
    """Runs one engine on each sample, a list of arrays, and returns the GraphDef."""
    graph, outputs = trace(function, samples[0], open_axes)
    engine = load(graph.as_graph_def(), folder, outputs=outputs)
    for feeds in map(feeds_of, samples):
        assert_same(run_strop(engine, feeds), run_tensorflow(graph, outputs, feeds))
    return graph.as_graph_def()


def freeze(function, spec, **options):
    """The GraphDef that TensorFlow 2 freezes a function or a Keras model into, and that as a function."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    traced = tf.function(lambda x: function(x), autograph=False).get_concrete_function(spec)
    frozen = convert_variables_to_constants_v2(traced, **options)
    return frozen.graph.as_graph_def(), frozen


@contextmanager
def dataflow_primitives():
    """Makes TensorFlow write Switch, Merge and tensor arrays, as its first version did."""
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()
