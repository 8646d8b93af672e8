"""Each operator that a GraphDef may hold, against TensorFlow's own result."""

import numpy as np
import pytest
from tensorflow.python.framework import op_def_registry

from control_flow_cases import CASES as CONTROL_FLOW
from graph_defs import (
    assert_same,
    check,
    dataflow_primitives,
    feeds_of,
    load,
    normal,
    run_strop,
    run_tensorflow,
    tf,
    trace,
)
from tensorflow_cases import CASES

RANDOM = {
    "Multinomial": (lambda: tf.random.categorical(np.log([[0.2, 0.1, 0.7]]), 10000), 1.5, 0.65**0.5),
    "RandomUniform": (lambda: tf.random.uniform([100, 100]), 0.5, 12**-0.5),
    "RandomStandardNormal": (lambda: tf.random.normal([100, 100]), 0, 1),
    "RandomUniformInt": (lambda: tf.random.uniform([100, 100], 3, 7, tf.int32), 4.5, 1.25**0.5),
}

SEVERAL_OUTPUTS = {
    case.operation: case
    for case in CASES
    if len(op_def_registry.get(case.operation).output_arg) > 1 and not case.oracle
}
RETIRED = {"BatchNormWithGlobalNormalization", "PlaceholderV2", "TopK"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.operation)
def test_operator(case, tmp_path):
    graph, outputs = trace(case.function, case.arrays)
    graph_def, feeds = graph.as_graph_def(), feeds_of(case.arrays)
    assert case.operation in {node.op for node in graph_def.node}
    expected = run_tensorflow(*trace(case.oracle, case.arrays) if case.oracle else (graph, outputs), feeds)
    assert_same(run_strop(load(graph_def, tmp_path, outputs=outputs), feeds), expected)

    for node in graph_def.node:
        for size in node.attr["shape"].shape.dim if node.op == "Placeholder" else []:
            size.size = -1
    assert_same(run_strop(load(graph_def, tmp_path, outputs=outputs), feeds), expected)


def test_every_operator_has_a_case(supported_operators):
    uses = [(function, samples[0], [0]) for function, samples in CONTROL_FLOW.items()]
    with dataflow_primitives():
        graphs = [trace(*use)[0] for use in uses]
    graphs += [trace(*use)[0] for use in uses]
    graphs += [trace(case.function, case.arrays)[0] for case in CASES if case.operation.endswith("FFT")]
    tested = {case.operation for case in CASES} | set(RANDOM) | RETIRED
    for graph_def in (graph.as_graph_def() for graph in graphs):
        tested |= {node.op for node in graph_def.node}
        tested |= {node.op for function in graph_def.library.function for node in function.node_def}
    assert supported_operators("GraphDef") - tested == set()


@pytest.mark.parametrize("operation", SEVERAL_OUTPUTS)
def test_outputs_have_their_names_inside_functions(operation, tmp_path):
    case = SEVERAL_OUTPUTS[operation]
    check(tmp_path, tf.function(case.function, autograph=False), case.arrays)


def test_retired_operators_match_their_successors(tmp_path):
    def network(x):
        mean, variance, shift, scale = [tf.constant(abs(normal(5)), name=name) for name in "mvbg"]
        return tf.math.top_k(
            tf.identity(tf.nn.batch_normalization(x, mean, variance, shift, scale, 0.1), "norm"), 3
        )

    feeds = {"x0": normal(1, 2, 2, 5)}
    graph, outputs = trace(network, feeds.values())
    graph_def = graph.as_graph_def()
    nodes = {node.name: node for node in graph_def.node}
    nodes["x0"].op = "PlaceholderV2"
    nodes["TopKV2"].op = "TopK"
    nodes["TopKV2"].input.pop()
    nodes["TopKV2"].attr["k"].i = 3
    nodes["norm"].op = "BatchNormWithGlobalNormalization"
    nodes["norm"].input[:] = ["x0", *"mvbg"]
    nodes["norm"].attr["variance_epsilon"].f = 0.1
    nodes["norm"].attr["scale_after_normalization"].b = True
    assert_same(
        run_strop(load(graph_def, tmp_path, outputs=outputs), feeds), run_tensorflow(graph, outputs, feeds)
    )


def test_nearest_neighbours_are_tensorflows_at_every_size(tmp_path):
    def resize(x, size):
        modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
        return [tf.raw_ops.ResizeNearestNeighbor(images=x, size=size, **mode) for mode in modes]

    sizes = [(2, 82), (14, 46), (26, 22), (6, 74), (7, 49), (3, 96), (10, 1)]
    check(tmp_path, resize, *[[normal(1, a, 2, 1), np.int32([b, 2])] for a, b in sizes], open_axes=[1])


@pytest.mark.parametrize("operation", RANDOM)
def test_random_numbers_have_their_distribution(operation, tmp_path):
    function, mean, deviation = RANDOM[operation]
    graph, outputs = trace(function, [])
    engine = load(graph.as_graph_def(), tmp_path, outputs=outputs, seed=1)
    first, second = engine.run({})["y0"], engine.run({})["y0"]
    assert first.dtype == run_tensorflow(graph, outputs, {})[0].dtype
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.04)
    assert not np.array_equal(first, second)
