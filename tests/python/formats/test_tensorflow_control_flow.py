"""Branches, loops and lists, in each of the three ways that TensorFlow writes them."""

from contextlib import nullcontext

import numpy as np
import pytest

import strop
from control_flow_cases import CASES, calls, with_effects
from graph_defs import assert_same, check, dataflow_primitives, freeze, load, normal, run_strop, tf, trace, v1

each_case = pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)


@each_case
def test_functional(function, tmp_path):
    check(tmp_path, function, *CASES[function], open_axes=[0])
    check(tmp_path, function, CASES[function][0])


@pytest.mark.parametrize(
    "function", [f for f in CASES if f not in (calls, with_effects)], ids=lambda f: f.__name__
)
def test_dataflow(function, tmp_path):
    with dataflow_primitives():
        check(tmp_path, function, *CASES[function], open_axes=[0])
        check(tmp_path, function, CASES[function][0])


@each_case
def test_lowered_by_freezing(function, tmp_path):
    graph_def, frozen = freeze(function, tf.TensorSpec([None, 4], name="x0"))
    engine = load(graph_def, tmp_path, outputs=[tensor.name for tensor in frozen.outputs])
    for (x,) in CASES[function]:
        assert_same(run_strop(engine, {"x0": x}), tf.nest.flatten(frozen(tf.constant(x))))


@pytest.mark.parametrize("lower_control_flow", [False, True])
def test_keras_recurrent_layers(lower_control_flow, tmp_path):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input([None, 3]),
            layers.Masking(),
            layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
            layers.GRU(5),
        ]
    )
    graph_def, _ = freeze(
        model, tf.TensorSpec([None, None, 3], name="x"), lower_control_flow=lower_control_flow
    )
    engine = load(graph_def, tmp_path)
    for x in normal(2, 3, 3), normal(1, 20, 3):
        x[0, -1] = 0
        assert_same(run_strop(engine, {"x": x}), [model(x)])


def test_a_dead_branch_may_hold_anything(tmp_path):
    def network(x):
        is_training = v1.placeholder_with_default(False, [], "is_training")
        return tf.cond(is_training, lambda: tf.linalg.inv(x), lambda: x + 1)

    with dataflow_primitives():
        check(tmp_path, network, [normal(2, 2)])


def test_a_tensor_inside_a_loop_cannot_be_fetched(tmp_path):
    with dataflow_primitives():
        graph, _ = trace(
            lambda x: tf.while_loop(lambda y: y < 9, lambda y: tf.add(y, y, "twice"), [x]), [normal()]
        )
    with pytest.raises(strop.Error, match=r"'while/twice'.*inside a loop"):
        load(graph.as_graph_def(), tmp_path, outputs=["while/twice"])


@pytest.mark.parametrize("style", [nullcontext, dataflow_primitives])
def test_a_flag_that_is_an_input_chooses_the_engine(style, tmp_path, capfd):
    with style():
        graph, _ = trace(lambda x, flag: tf.cond(flag, lambda: x + 1, lambda: -x), [normal(2), np.bool_(0)])
    engine, x = load(graph.as_graph_def(), tmp_path, outputs=["y0"], verbose=True), normal(2)
    for flag in False, True, False:
        assert_same(run_strop(engine, {"x0": x, "x1": np.bool_(flag)}), [x + 1 if flag else -x])
    assert capfd.readouterr().err.count("imported: 1 layers") == 2
