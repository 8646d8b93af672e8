"""What ONNX's node tests leave out: old opsets, rare attributes, and sizes that are open."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_models import assert_same, check, constant, floats, integers, load, make_model, one_node, weights

IMAGE = floats(2, 4, 7, 6)
STEPS = floats(5, 2, 3)
LENGTHS = np.array([5, 2], np.int32)
NOTHING = constant([], np.float32)


def recurrent(op_type, gates, directions, *more, **attributes):
    parameters = [
        weights(directions, 4 * gates, 3),
        weights(directions, 4 * gates, 4),
        weights(directions, 8 * gates),
    ]
    direction = attributes.pop("direction", "bidirectional" if directions == 2 else "forward")
    outputs = 3 if op_type == "LSTM" else 2
    return one_node(
        op_type,
        14,
        STEPS,
        *parameters,
        *more,
        outputs=outputs,
        hidden_size=4,
        direction=direction,
        **attributes,
    )


def batch_norm(opset, *shape, **attributes):
    variance = constant(np.abs(floats(*shape)) + 0.1)
    return one_node(
        "BatchNormalization", opset, IMAGE, *(weights(*shape) for _ in range(3)), variance, **attributes
    )


def narrow(data_type, shape, low, high):
    return helper.make_tensor("", data_type, shape, integers(low, high, *shape).ravel())


OLD_OPSETS = {
    "batch norm for each place": batch_norm(7, 4, 7, 6, spatial=0),
    "batch norm": batch_norm(7, 4, spatial=1, momentum=0.5),
    "clip": one_node("Clip", 7, IMAGE, min=-0.5),
    "affine": one_node("Affine", 7, IMAGE, alpha=2.0, beta=0.5),
    "crop": one_node("Crop", 7, IMAGE, border=[1, 2, 0, 3]),
    "crop to a size": one_node("Crop", 7, IMAGE, border=[1, 2, 0, 0], scale=[3, 4]),
    "dynamic slice": one_node("DynamicSlice", 9, IMAGE, np.array([1]), np.array([-1]), constant([2])),
    "image scaler": one_node("ImageScaler", 7, IMAGE, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]),
    "scaled tanh": one_node("ScaledTanh", 7, IMAGE, alpha=2.0, beta=0.5),
    "dropout": one_node("Dropout", 7, IMAGE, ratio=0.3),
    "hardmax": one_node("Hardmax", 11, IMAGE, axis=2),
    "log softmax": one_node("LogSoftmax", 7, IMAGE, axis=2),
    "pad": one_node("Pad", 7, IMAGE, pads=[0, 0, 1, -2, 0, 1, 2, 0], value=1.5),
    "pad by reflection": one_node("Pad", 10, IMAGE, pads=[0, 0, 2, 1, 0, 0, 1, 3], mode="reflect"),
    "reduce": one_node("ReduceSum", 11, IMAGE, axes=[-1, 1], keepdims=0),
    "reduce all": one_node("ReduceL2", 7, IMAGE),
    "resize": one_node("Resize", 10, IMAGE, constant([1, 1, 0.6, 1.7])),
    "resize linearly": one_node("Resize", 10, IMAGE, constant([1, 1, 0.6, 1.7]), mode="linear"),
    "roi align": one_node(
        "RoiAlign", 10, IMAGE, constant([[0.5, 1, 4, 5.5]]), constant([1]), output_height=2
    ),
    "scatter": one_node("Scatter", 9, floats(3, 4), constant([[1, 3]]), floats(1, 2), axis=1),
    "slice": one_node("Slice", 9, IMAGE, starts=[1, -4], ends=[1000, -1], axes=[1, 3]),
    "softmax": one_node("Softmax", 11, IMAGE),
    "split": one_node("Split", 11, IMAGE, outputs=2, axis=2, split=[3, 4]),
    "split evenly": one_node("Split", 7, IMAGE, outputs=3, axis=3),
    "squeeze": one_node("Squeeze", 11, floats(1, 3, 1), axes=[-1]),
    "squeeze all": one_node("Squeeze", 7, floats(1, 3, 1)),
    "top k": one_node("TopK", 9, IMAGE, outputs=2, k=2, axis=1),
    "unsqueeze": one_node("Unsqueeze", 11, IMAGE, axes=[-1, 0]),
    "upsample": one_node("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
    "upsample linearly": one_node("Upsample", 9, IMAGE, constant([1, 1, 2.0, 3]), mode="linear"),
}


def overhanging(op_type, opset, **attributes):
    """The window is longer than the padded rows, and shorter than the columns."""
    return one_node(
        op_type,
        opset,
        floats(2, 3, 2, 7),
        kernel_shape=[5, 2],
        strides=[3, 2],
        pads=[1, 0, 0, 0],
        **attributes,
    )


WINDOWS = {
    "overhanging maximum": overhanging("MaxPool", 17, outputs=2),
    "overhanging average": overhanging("AveragePool", 17),
    "overhang that counts as padding": overhanging("AveragePool", 17, count_include_pad=1),
    "overhang beyond the padding": overhanging("AveragePool", 19, count_include_pad=1),
    "overhanging norm": overhanging("LpPool", 18),
    "average past the pads": one_node(
        "AveragePool",
        19,
        IMAGE,
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        count_include_pad=1,
    ),
    "conv of one axis": one_node(
        "Conv", 17, floats(2, 4, 9), weights(6, 2, 3), weights(6), group=2, dilations=[2]
    ),
    "conv of three axes": one_node(
        "Conv", 17, floats(1, 2, 4, 5, 6), weights(3, 2, 2, 3, 2), auto_pad="SAME_LOWER", strides=[1, 2, 2]
    ),
    "conv with fed weights": one_node("Conv", 17, IMAGE, floats(3, 4, 3, 3), auto_pad="VALID"),
    "maxima and their places": one_node(
        "MaxPool",
        17,
        IMAGE,
        outputs=2,
        kernel_shape=[3, 2],
        strides=[2, 1],
        pads=[1, 1, 1, 0],
        dilations=[1, 2],
    ),
    "places by column": one_node(
        "MaxPool", 17, IMAGE.round(), outputs=2, kernel_shape=[2, 3], storage_order=1
    ),
    "transposed in groups": one_node(
        "ConvTranspose",
        17,
        IMAGE,
        weights(4, 3, 3, 2),
        weights(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 0, 1],
        output_padding=[1, 2],
    ),
    "transposed same lower": one_node(
        "ConvTranspose", 17, IMAGE, weights(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"
    ),
    "transposed to a shape": one_node(
        "ConvTranspose", 17, IMAGE, weights(4, 2, 4, 4), strides=[2, 2], output_shape=[13, 12]
    ),
}

RESIZES = {
    f"{mode} {coordinates}": one_node(
        "Resize",
        13,
        IMAGE,
        NOTHING,
        NOTHING,
        constant([2, 4, 11, 5]),
        mode=mode,
        coordinate_transformation_mode=coordinates,
    )
    for mode in ("nearest", "linear", "cubic")
    for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
} | {
    "channels last": one_node("Resize", 13, IMAGE, None, constant([1, 2, 1.5, 1]), mode="linear"),
    "inexact scale": one_node(
        "Resize", 13, floats(1, 1, 10, 10), None, constant([1, 1, 0.7, 1.3]), mode="linear"
    ),
}

RECURRENT = {
    "gru": recurrent("GRU", 3, 2, None, floats(2, 2, 4), linear_before_reset=1),
    "gru that resets first": recurrent("GRU", 3, 1, direction="reverse"),
    "gru of short sequences": recurrent("GRU", 3, 2, LENGTHS, linear_before_reset=1),
    "gru with other activations": recurrent(
        "GRU", 3, 1, activations=["HardSigmoid", "Softsign"], activation_alpha=[0.3], activation_beta=[0.4]
    ),
    "lstm": recurrent("LSTM", 4, 2, constant([5, 5], np.int32), floats(2, 2, 4), floats(2, 2, 4)),
    "lstm of short sequences": recurrent("LSTM", 4, 2, LENGTHS, floats(2, 2, 4)),
    "lstm with peepholes": recurrent("LSTM", 4, 2, None, None, None, weights(2, 12)),
    "lstm that clips": recurrent("LSTM", 4, 1, clip=0.4, input_forget=1),
    "rnn": recurrent("RNN", 1, 2, LENGTHS, activations=["Relu", "Tanh"]),
}


def codes(*shape, dtype=np.uint8):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def high_codes(*shape):
    """Sums of their products pass 2 ** 24, beyond which float32 is no longer exact."""
    return integers(200, 256, *shape, dtype=np.uint8)


INTEGERS = {
    "deep product": one_node("MatMulInteger", 17, high_codes(3, 1000), constant(high_codes(1000, 5))),
    "product": one_node(
        "MatMulInteger", 17, codes(2, 3, 40), constant(codes(40, 5)), codes(), constant(codes(5))
    ),
    "deep conv": one_node(
        "ConvInteger", 17, high_codes(1, 64, 8, 8), constant(high_codes(16, 64, 3, 3)), pads=[1] * 4
    ),
    "conv": one_node(
        "ConvInteger",
        17,
        codes(2, 3, 9, 8),
        constant(codes(4, 3, 3, 2)),
        codes(),
        constant(codes()),
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 2, 0, 1],
    ),
    "depthwise conv": one_node(
        "ConvInteger", 17, codes(1, 8, 6, 6), constant(codes(8, 1, 3, 3)), codes(), group=8, pads=[1] * 4
    ),
    "grouped conv": one_node(
        "ConvInteger", 17, codes(1, 8, 6, 6), constant(codes(4, 4, 3, 3)), codes(), group=2
    ),
    "four-bit blocks": one_node(
        "DequantizeLinear",
        21,
        narrow(TensorProto.INT4, [3, 37], -8, 8),
        floats(3, 3),
        narrow(TensorProto.INT4, [3, 3], -8, 8),
        axis=1,
        block_size=16,
    ),
    "eight-bit floats": one_node(
        "DequantizeLinear", 21, narrow(TensorProto.FLOAT8E4M3FN, [40], -300, 300), floats()
    ),
    "zeros alone": one_node("DynamicQuantizeLinear", 17, np.zeros((2, 3), np.float32), outputs=3),
}

CASES = {
    f"{family}: {name}": case
    for family, cases in {
        "old": OLD_OPSETS,
        "window": WINDOWS,
        "resize": RESIZES,
        "recurrent": RECURRENT,
        "integer": INTEGERS,
    }.items()
    for name, case in cases.items()
}


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_onnx_runtime(name, tmp_path):
    check(*CASES[name], tmp_path)


def test_four_bit_quantisation_saturates_at_four_bits(tmp_path):
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    inputs = {
        "x": floats(50),
        "scale": constant(0.1),
        "zero": helper.make_tensor("", TensorProto.UINT4, [], [5]),
    }
    check(*make_model(nodes, inputs, ["y"], 21), tmp_path)


@pytest.mark.parametrize("target", [[0, -1, 2], [-1, 0, 6], [2, 1, 12]])
def test_reshape_reads_marks_that_only_a_run_reveals(target, tmp_path):
    nodes = [
        helper.make_node("Cast", ["s"], ["t"], to=TensorProto.INT64),
        helper.make_node("Reshape", ["x", "t"], ["y"]),
    ]
    check(*make_model(nodes, {"x": floats(4, 2, 3), "s": np.float32(target)}, ["y"]), tmp_path)


def test_opset_6_broadcasts_along_an_axis(tmp_path):
    bias = floats(4)
    model, feeds = one_node("Add", 6, IMAGE, bias, broadcast=1, axis=1)
    assert_same(load(model, tmp_path).run(feeds), [IMAGE + bias[:, None, None]])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constant(indices, tmp_path):
    parts = [numpy_helper.from_array(np.array(x)) for x in ([3.0, 4.0], indices)]
    model, _ = one_node("Constant", 17, sparse_value=helper.make_sparse_tensor(*parts, [2, 3]))
    assert load(model, tmp_path).run({})["y0"].tolist() == [[0, 3, 0], [0, 0, 4]]


@pytest.mark.parametrize(
    ("case", "mean", "deviation"),
    [
        (one_node("RandomNormal", 17, shape=[20000], mean=3.0, scale=2.0, seed=1.0), 3, 2),
        (one_node("RandomUniformLike", 17, floats(20000), low=1.0, high=4.0), 2.5, 0.866),
        (one_node("Bernoulli", 17, np.full(20000, 0.2, np.float32)), 0.2, 0.4),
        (one_node("Multinomial", 17, np.log(np.float32([[2, 1, 1]])), sample_size=20000), 0.75, 0.829),
        (one_node("Dropout", 17, np.ones(20000, np.float32), constant(0.2), constant(True)), 1, 0.5),
    ],
)
def test_random_operators_draw_afresh_from_their_distribution(case, mean, deviation, tmp_path):
    model, feeds = case
    engine = load(model, tmp_path)
    first, second = (engine.run(feeds)["y0"] for _ in range(2))
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.04 * deviation)
    assert not np.array_equal(first, second)
