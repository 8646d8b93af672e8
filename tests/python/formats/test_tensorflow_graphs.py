"""A GraphDef as a whole: its inputs and outputs, what it fuses to, and what is refused."""

import numpy as np
import pytest

import strop
from graph_defs import assert_same, check, freeze, load, normal, run_strop, tf, trace, v1

X = normal(2, 3)


def names(ports):
    return [port.name for port in ports]


def graph_def_of(function):
    return trace(function, [X])[0].as_graph_def()


def test_inputs_and_outputs_are_discovered(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        v1.placeholder(tf.string, [], "unused")
        with tf.control_dependencies([tf.Assert(True, ["never"])]):
            tf.math.top_k(x, 2, name="best")
        tf.constant(1)
    engine = load(graph.as_graph_def(), tmp_path)
    assert (names(engine.inputs), names(engine.outputs)) == (["x"], ["best", "best:1"])


def test_inner_tensors_are_fed_and_fetched(tmp_path):
    def network(x):
        first, second = tf.split(tf.linalg.inv(x[:, :2]), 2, name="halves")
        return tf.exp(tf.add(first, tf.cast(tf.cast(second, tf.int32, "whole"), tf.float32), "sum"))

    shapes = {"halves:0": (1, 2), "whole": (1, 2)}
    engine = load(graph_def_of(network), tmp_path, shapes=shapes, outputs=["sum:0"])
    results = engine.run({"halves": np.float32([[1, 2]]), "whole:0": np.int32([[3, 4]])})
    np.testing.assert_array_equal(results["sum:0"], [[4, 6]])


@pytest.mark.parametrize("spelling", ["unknown rank", "no attribute", "old"])
def test_a_placeholder_without_a_shape_takes_any(spelling, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.reduce_sum(v1.placeholder(tf.float32, None, "x"), name="y")
    graph_def = graph.as_graph_def()
    if spelling == "no attribute":
        del graph_def.node[0].attr["shape"]
    if spelling == "old":
        graph_def.versions.producer = 21
        graph_def.node[0].attr["shape"].shape.unknown_rank = False
    engine = load(graph_def, tmp_path)
    for x in X, normal(4, 1):
        assert engine.run({"x": x})["y"] == pytest.approx(x.sum(), abs=1e-5)


def test_a_default_holds_until_it_is_fed(tmp_path):
    graph_def = graph_def_of(lambda x: x * v1.placeholder_with_default(2.0, [], "gain"))
    assert_same(run_strop(load(graph_def, tmp_path), {"x0": X}), [2 * X])
    engine = load(graph_def, tmp_path, shapes={"gain": ()})
    assert_same(run_strop(engine, {"x0": X, "gain": np.float32(3)}), [3 * X])


def test_a_fixed_batch_is_widened(tmp_path):
    graph_def = graph_def_of(lambda x: tf.nn.softmax(tf.reshape(x, [2, -1])))
    x = normal(6, 3)
    assert_same(run_strop(load(graph_def, tmp_path, shapes={"x0": x.shape}), {"x0": x}), [tf.nn.softmax(x)])


def test_open_batches_may_differ(tmp_path):
    samples = [[normal(a, 3), normal(b, 3)] for a, b in [(2, 2), (1, 4), (5, 2)]]
    check(tmp_path, lambda x, y: (tf.concat([x, y], 0), x @ tf.transpose(y)), *samples, open_axes=[0])


def test_a_long_chain(tmp_path):
    graph_def = graph_def_of(tf.negative)
    for index in range(100_000):
        graph_def.node.add(name=f"y{index + 1}", op="Identity", input=[f"y{index}"])
    assert_same(run_strop(load(graph_def, tmp_path), {"x0": X}), [-X])


def dilated(x, kernel, padding, layer=lambda y: y):
    def convolve(y, *_):
        if kernel.ndim == 4 and kernel.shape[-1] == 1:
            return layer(v1.nn.depthwise_conv2d_native(y, kernel, [1] * 4, "VALID"))
        return layer(tf.nn.convolution(y, kernel))

    spatial = kernel.shape[:-2]
    return tf.nn.with_space_to_batch(x, [3, 2][: len(spatial)], padding, convolve, spatial)


@pytest.mark.parametrize("open_axes", [(), (0, 1)], ids=["fixed", "open"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("kernel", [(3, 2, 4, 5), (3, 3, 4, 1), (3, 4, 5)], ids=["2d", "depthwise", "1d"])
def test_space_to_batch_becomes_dilation(kernel, padding, open_axes, tmp_path, layer_types):
    weights, x = normal(*kernel), normal(*(1, 11, 9)[: len(kernel) - 1], 4)
    check(
        tmp_path,
        lambda x: dilated(x, weights, padding, lambda y: tf.nn.relu(y + 1)),
        [x],
        open_axes=open_axes,
    )
    assert layer_types(tmp_path / "model.pb", "--shape", f"x0={'x'.join(map(str, x.shape))}") == ["Conv"]


def test_other_work_between_the_block_moves_is_kept(tmp_path):
    weights = normal(3, 3, 4, 5)
    check(tmp_path, lambda x: dilated(x, weights, "SAME", lambda y: tf.cumsum(y, 1)), [normal(2, 11, 9, 4)])


def test_keras_layers(tmp_path):
    layers = tf.keras.layers
    image = tf.keras.Input([8, 8, 3])
    y = layers.SeparableConv2D(4, 3, dilation_rate=2, padding="same", activation="gelu")(image)
    y = layers.GroupNormalization(2)(layers.Conv2DTranspose(4, 3, 2, activation="hard_silu")(y))
    y = layers.UpSampling2D(interpolation="bilinear")(layers.Cropping2D(6)(layers.PReLU()(y)))
    y = layers.LayerNormalization()(layers.Reshape([-1, 4])(layers.Dropout(0.5)(y)))
    y = layers.Conv1D(3, 2, padding="causal")(layers.MultiHeadAttention(2, 3)(y, y, use_causal_mask=True))
    model = tf.keras.Model(image, layers.GlobalMaxPooling1D()(y))
    x = normal(2, 8, 8, 3)
    graph_def, _ = freeze(model, tf.TensorSpec([None, 8, 8, 3], name="x"))
    assert_same(run_strop(load(graph_def, tmp_path), {"x": x}), [model(x)])


def edited(function, name, edit):
    graph_def = graph_def_of(function)
    edit(next(node for node in graph_def.node if node.name == name))
    return graph_def


def rewired(*inputs):
    return lambda: edited(lambda x: x + x, "add", lambda node: node.input.__setitem__(slice(None), inputs))


def recursive():
    graph_def = graph_def_of(tf.function(lambda x: -x, autograph=False))
    function = graph_def.library.function[0]
    function.node_def[0].op = function.signature.name
    return graph_def


REFUSALS = {
    "(?s)Cholesky.*MatrixInverse": lambda: graph_def_of(
        lambda x: tf.linalg.cholesky(tf.linalg.inv(x[:, :2]))
    ),
    "not frozen: node 'w.*convert_variables": lambda: graph_def_of(lambda x: x * tf.Variable(1.0, name="w")),
    "(?s)DecodeRaw.*feed": lambda: graph_def_of(
        lambda x: tf.io.decode_raw(v1.placeholder(tf.string), tf.uint8)
    ),
    r"node 'Neg' \(Neg\): .* attribute 'twist'": lambda: edited(
        tf.negative, "Neg", lambda node: setattr(node.attr["twist"], "i", 1)
    ),
    "along the batch or the channels": lambda: graph_def_of(
        lambda x: tf.nn.max_pool(x[None, None], [1, 1, 1, 3], [1, 1, 1, 3], "VALID")
    ),
    "soft suppression": lambda: graph_def_of(
        lambda x: tf.image.non_max_suppression_with_scores(tf.ones([3, 4]), x[0], 2, soft_nms_sigma=0.5)
    ),
    "a complex tensor is not supported": lambda: graph_def_of(lambda x: tf.abs(tf.exp(tf.complex(x, x)))),
    "node 'add'.*no tensor named 'gone'": rewired("x0", "gone"),
    "node 'add'.*input 1 is missing": rewired("x0"),
    "no tensor named 'x0:2'": rewired("x0", "x0:2"),
    "node 'add'.*has no output 2": lambda: edited(
        lambda x: x + x, "y0", lambda node: node.input.__setitem__(0, "add:2")
    ),
    "depends on itself": rewired("x0", "add"),
    "two nodes are named 'x0'": lambda: edited(tf.negative, "y0", lambda node: setattr(node, "name", "x0")),
    "nested more than": recursive,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message, tmp_path):
    with pytest.raises(strop.Error, match=message):
        load(REFUSALS[message](), tmp_path, outputs=["y0"])


def test_a_file_cut_short_is_refused(tmp_path):
    content = graph_def_of(lambda x: x @ normal(3, 300)).SerializeToString()
    (tmp_path / "model.pb").write_bytes(content[: len(content) // 2])
    with pytest.raises(strop.Error, match=r"model\.pb: .*truncated"):
        strop.load(tmp_path / "model.pb")
