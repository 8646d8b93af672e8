"""Each UFF operation against the TensorFlow operation that it stands for, and the layout of inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import strop
from graph_defs import assert_same, normal, tf, uniform
from write_uff import Graph

IMAGE, MATRIX = normal(2, 7, 6, 4), normal(3, 4)
KERNEL = normal(3, 2, 4, 5)
FLOAT = np.dtype("float32")


@dataclass
class Case:
    operation: str
    x: np.ndarray
    constants: list
    fields: dict
    expected: Callable

    def add_to(self, graph, source):
        fields = dict(self.fields)
        if "orders" in fields:
            fields["inputs_orders"] = graph.orders(*fields.pop("orders").split())
        constants = [graph.constant(np.int32(c) if isinstance(c, list) else c) for c in self.constants]
        return graph.node(self.operation, source, *constants, name="y", **fields)


def case(operation, x, *constants, expected, **fields):
    return Case(operation, x, list(constants), fields, expected)


def in_both_layouts(operation, x, *constants, expected, orders="", **fields):
    yield case(operation, x, *constants, orders=f"N+C {orders}", expected=expected, **fields)
    if operation == "ConvTranspose":
        constants = constants[0], [constants[1][axis] for axis in (0, 3, 1, 2)]

    def transposed(x):
        return np.moveaxis(expected(np.moveaxis(x, 1, -1)), -1, 1)

    yield case(
        operation, np.moveaxis(x, -1, 1), *constants, orders=f"NC+ {orders}", expected=transposed, **fields
    )


def padded(x):
    return tf.pad(x, [[0, 0], [1, 1], [2, 2], [0, 0]])


def layers():
    nn, same = tf.nn, {"strides": [2, 2], "implicit_padding": "same"}

    def conv(expected, **fields):
        return in_both_layouts("Conv", IMAGE, KERNEL, orders="+CK", expected=expected, **fields)

    yield from conv(lambda x: nn.conv2d(x, KERNEL, 2, "SAME"), **same)
    yield from conv(lambda x: nn.conv2d(x, KERNEL, [1, 2], "VALID"), strides=[1, 2])
    yield from conv(
        lambda x: nn.conv2d(padded(x), KERNEL, 1, "VALID", dilations=2), padding=[1, 2], dilation=[2, 2]
    )
    yield from conv(lambda x: nn.depthwise_conv2d(x, KERNEL, [1, 2, 2, 1], "SAME"), number_groups=4, **same)
    shape = [2, 13, 12, 4]
    yield from in_both_layouts(
        "ConvTranspose",
        normal(2, 7, 6, 5),
        KERNEL,
        shape,
        orders="+KC",
        expected=lambda x: nn.conv2d_transpose(x, KERNEL, shape, 2),
        **same,
    )
    for func, pool in [("max", nn.max_pool2d), ("avg", nn.avg_pool2d)]:
        window = {"func": func, "kernel": [3, 3]}
        yield from in_both_layouts(
            "Pool", IMAGE, expected=lambda x, f=pool: f(x, 3, 2, "SAME"), **window, **same
        )
        yield from in_both_layouts(
            "Pool",
            IMAGE - 2,
            padding=[1, 2],
            expected=lambda x, f=pool: f(padded(x), 3, 1, "VALID"),
            **window,
        )
    scale, shift, mean, variance = statistics = abs(normal(4, 4))
    yield from in_both_layouts(
        "BatchNorm",
        IMAGE,
        *statistics,
        epsilon=0.1,
        expected=lambda x: nn.batch_normalization(x, mean, variance, shift, scale, 0.1),
    )
    response = {"window_size": 1, "k": 2.0, "alpha": 0.3, "beta": 0.75}
    yield case("LRN", IMAGE, orders="NC+", expected=lambda x: nn.lrn(x, 1, 2, 0.3, 0.75), **response)
    yield case("Softmax", normal(2, 3, 4), orders="NC+", axis=0, expected=nn.softmax)
    w = normal(4, 5)
    yield case("FullyConnected", MATRIX, w, orders="NC CK", expected=lambda x: x @ w)
    yield case("FullyConnected", MATRIX.T, w.T, orders="CN KC", expected=lambda x: x.T @ w)
    yield case(
        "_FusedBatchNormV3",
        IMAGE,
        *statistics,
        T=FLOAT,
        epsilon=0.1,
        is_training=False,
        data_format="NHWC",
        expected=lambda x: nn.batch_normalization(x, mean, variance, shift, scale, 0.1),
    )


def arithmetic():
    for func in [
        "exp",
        "log",
        "abs",
        "sqrt",
        "rsqrt",
        "square",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "asin",
        "acos",
        "atan",
        "asinh",
        "atanh",
        "ceil",
        "floor",
    ]:
        yield case("Unary", uniform(0.1, 0.9, 2, 3), func=func, expected=getattr(tf.math, func))
    yield case("Unary", MATRIX, func="neg", expected=tf.negative)
    yield case("Unary", uniform(1, 9, 2, 3), func="acosh", expected=tf.acosh)
    for func in ["relu", "relu6", "tanh", "sigmoid", "elu", "selu", "softsign", "softplus"]:
        yield case("Activation", 5 * MATRIX, func=func, expected=getattr(tf.nn, func))
    yield case("LeakyRelu", MATRIX, alpha=0.3, expected=lambda x: tf.nn.leaky_relu(x, 0.3))
    row = normal(4)
    binary = {"add": tf.add, "sub": tf.subtract, "mul": tf.multiply, "div": tf.divide, "pow": tf.pow}
    for func, function in (binary | {"min": tf.minimum, "max": tf.maximum}).items():
        yield case("Binary", abs(MATRIX), row, func=func, expected=lambda x, f=function: f(x, row))
    for func in ["sum", "mean", "prod", "min", "max"]:
        function = getattr(tf, f"reduce_{func}")
        yield case("Reduce", MATRIX, func=func, axes=[1], expected=lambda x, f=function: f(x, 1))
    yield case(
        "Reduce", MATRIX, func="sum", axes=[0], keepdims=True, expected=lambda x: x.sum(0, keepdims=True)
    )
    yield case("ArgMax", MATRIX, axis=1, expected=lambda x: tf.argmax(x, 1))
    yield case("ArgMin", MATRIX, expected=tf.argmin)
    yield case("_BatchMatMulV2", MATRIX, MATRIX, T=FLOAT, adj_y=True, expected=lambda x: x @ x.T)


def movement():
    x = normal(2, 1, 5)
    yield case("Identity", x, expected=tf.identity)
    yield case("Shape", x, expected=tf.shape)
    yield case("Reshape", x, [-1, 2], expected=lambda x: x.reshape(-1, 2))
    yield case("Flatten", IMAGE, expected=lambda x: x.reshape(2, -1))
    yield case("ExpandDims", x, axis=-1, expected=lambda x: x[..., None])
    yield from (case("Squeeze", x, axes=axes, expected=tf.squeeze) for axes in [[], [1]])
    yield case("Transpose", x, permutation=[2, 0, 1], expected=lambda x: tf.transpose(x, [2, 0, 1]))
    yield case("Concat", x, -x, axis=-2, expected=lambda x: tf.concat([x, -x], -2))
    yield case("Stack", x, -x, axis=1, expected=lambda x: tf.stack([x, -x], 1))
    masks = {"begin_mask": 1, "end_mask": 5, "shrink_axis_mask": 2}
    yield case(
        "StridedSlice", x, [9, 0, -2], [1, 1, 0], [1, 1, -2], expected=lambda x: x[:, 0, -2::-2], **masks
    )
    yield case("Pad", IMAGE, [[0, 0], [1, 1], [2, 2], [0, 0]], expected=padded)
    types = {"params_dtype": FLOAT, "indices_dtype": np.dtype("int32")}
    yield case("Gather", x, [1, 1, 0], validate_indices=True, expected=lambda x: x[[1, 1, 0]], **types)
    yield case("GatherV2", x, [4, 0], axis=2, expected=lambda x: x[..., [4, 0]], **types)


CASES = [*layers(), *arithmetic(), *movement()]


def load(graph, folder, *marked, **options):
    graph.save(folder / "model.uff", *marked)
    return strop.load(folder / "model.uff", cache=False, tune=False, **options)


def with_input(shape):
    graph = Graph()
    graph.node("Input", name="x", shape=shape)
    return graph


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.operation)
def test_operation(case, tmp_path):
    graph = with_input([-1, *case.x.shape[1:]])
    engine = load(graph, tmp_path, case.add_to(graph, "x"))
    is_channels_last = case.x.ndim == 4 and not (case.fields.get("orders", "").startswith("NC+ "))
    buffer = np.moveaxis(case.x, -1, 1) if is_channels_last else case.x
    assert_same(engine.run({"x": buffer}).values(), [case.expected(case.x)])


def test_every_operation_has_a_case(supported_operators):
    in_every_case = {"Input", "Const", "MarkOutput"}
    assert supported_operators("UFF") <= {case.operation for case in CASES} | in_every_case


@pytest.mark.parametrize(
    ("declared", "buffer"),
    [
        ([-1, 7, 6, 4], (0, 3, 1, 2)),
        ([], (0, 3, 1, 2)),
        ([-1, 7, 6, 4], (0, 1, 2, 3)),
        ([1, 7, 6, 4], (0, 3, 1, 2)),
    ],
    ids=["declared", "shapeless", "fits only channels last", "another batch"],
)
def test_image_buffers(declared, buffer, tmp_path):
    graph = with_input(declared)
    y = CASES[0].add_to(graph, "x")
    x = IMAGE.transpose(buffer)
    assert_same(
        load(graph, tmp_path, y, shapes={"x": x.shape}).run({"x": x}).values(), [CASES[0].expected(IMAGE)]
    )


def test_a_graph_that_transposes_its_input_takes_it_as_declared(tmp_path):
    graph = with_input([-1, 4, 7, 6])
    y = CASES[0].add_to(graph, graph.node("Transpose", "x", permutation=[0, 2, 3, 1]))
    results = load(graph, tmp_path, y).run({"x": np.moveaxis(IMAGE, -1, 1)})
    assert_same(results.values(), [CASES[0].expected(IMAGE)])


def test_a_vector_may_come_with_extra_axes(tmp_path):
    graph = with_input([-1, 4])
    engine = load(graph, tmp_path, graph.node("Softmax", "x"), shapes={"x": (3, 1, 4, 1)})
    assert_same(engine.run({"x": MATRIX.reshape(3, 1, 4, 1)}).values(), [tf.nn.softmax(MATRIX)])


def test_outputs_and_inner_nodes(tmp_path):
    def chain():
        graph = with_input([-1, 4])
        return graph, [
            graph.node("Unary", source, name=func, func=func)
            for source, func in [("x", "abs"), ("abs", "neg")]
        ]

    graph, names = chain()
    assert [port.name for port in load(graph, tmp_path, *names).outputs] == ["abs", "neg"]
    engine = load(chain()[0], tmp_path, "neg", shapes={"abs": (3, 4)}, outputs=["MarkOutput_0"])
    np.testing.assert_array_equal(engine.run({"abs": MATRIX})["MarkOutput_0"], -MATRIX)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda g: g.node("_NMS_TRT", "x", name="nms"), r"(?s)_NMS_TRT.*plug-in"),
        (lambda g: g.node("RNN", "x", name="cell"), r"(?s)RNN.*cell"),
        (lambda g: g.node("Unary", "x", name="u", func="gamma"), r"node 'u' \(Unary\): func 'gamma'"),
        (lambda g: g.node("Identity", "x", outputs_orders=g.orders("NC")), "attribute 'outputs_orders'"),
        (lambda g: g.node("Softmax", "x", axis=1), "axis other than 0"),
        (lambda g: g.node("Identity", "gone"), "no tensor named 'gone'"),
        (lambda g: g.node("Identity", "self", name="self"), "depends on itself"),
        (lambda g: g.node("Binary", "x", func="add"), "input 1 is missing"),
        (lambda g: g.constant(np.zeros(0, np.int64)), "lost the value"),
        (lambda g: g.node("Const", shape=[9], values=g.refer("loop", g.refer("loop", b""))), "never end"),
        (lambda g: g.node("_TopKV2", "x", g.constant(np.int32(2))), "cannot tell apart"),
    ],
)
def test_refusals(write, message, tmp_path):
    graph = with_input([1, 4])
    output = write(graph)
    with pytest.raises(strop.Error, match=message):
        load(graph, tmp_path, output)
