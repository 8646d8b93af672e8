"""A model for each TFLite operator that needs no subgraph, and for each of its variants."""

import struct

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation
from ai_edge_litert.schema_py_generated import MirrorPadMode, Padding, TensorType
from flatbuffers import flexbuffers

from tflite_file import table
from tflite_models import RANDOM, Case, bias, constant, normal, scaling, state, weights

BOOL, INT32, INT64, COMPLEX = [np.bool_], [np.int32], [np.int64], [np.complex64]


def positive(*shape):
    return np.abs(normal(*shape)) + np.float32(0.1)


def integers(*shape, low=-9, high=10, dtype=np.int32):
    return RANDOM.integers(low, high, shape).astype(dtype)


def truths(*shape):
    return normal(*shape) > 0


def spectrum(*shape):
    return normal(*shape) + np.complex64(1j) * normal(*shape)


def elementwise():
    for kind in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "NEG",
        "RELU",
        "RELU6",
    ]:
        yield Case(kind, [4 * normal(2, 19)])
    for kind in ["RELU_0_TO_1", "RELU_N1_TO_1", "SIGN", "SIN", "SQUARE", "TANH", "ZEROS_LIKE"]:
        yield Case(kind, [2 * normal(2, 19)])
    for kind in ["LOG", "RSQRT", "SQRT"]:
        yield Case(kind, [positive(2, 19)])
    yield Case("ROUND", [np.arange(-6, 7, dtype=np.float32) / 2])
    yield Case("LEAKY_RELU", [normal(2, 19)], table("LeakyReluOptions", alpha=0.3))
    for approximate in [False, True]:
        yield Case("GELU", [2 * normal(2, 19)], table("GeluOptions", approximate=approximate))
    yield Case("PRELU", [normal(1, 3, 4, 5), constant(normal(1, 1, 5))])
    yield Case("FAKE_QUANT", [2 * normal(40)], table("FakeQuantOptions", min=-1.1, max=2.3, numBits=5))
    yield Case("BUCKETIZE", [normal(3, 9)], table("BucketizeOptions", boundaries=[-1, 0, 0.5]), INT32)

    for kind in ["Add", "Sub", "Mul", "Div"]:
        options = table(f"{kind}Options", fusedActivationFunction=Activation.RELU_N1_TO_1)
        yield Case(kind.upper(), [normal(2, 3, 5), normal(3, 1)], options)
        yield Case(kind.upper(), [integers(4, 5), integers(5, low=1)], table(f"{kind}Options"), INT32)
    for kind in ["ATAN2", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]:
        yield Case(kind, [normal(3, 7), normal(3, 7)])
    for kind in ["FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR"]:
        yield Case(kind, [integers(6, 4), np.int32([-3, -2, 2, 5])], outputs=INT32)
    yield Case("RIGHT_SHIFT", [integers(6, 3) * 9, np.int32([0, 1, 3])], outputs=INT32)
    yield Case("POW", [positive(3, 4), normal(4)])
    yield Case("ADD_N", [normal(3, 4), normal(3, 4), normal(3, 4)])
    for kind in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield Case(kind, [np.round(normal(5, 6)), np.round(normal(6))], outputs=BOOL)
    for kind in ["LOGICAL_AND", "LOGICAL_OR"]:
        yield Case(kind, [truths(3, 6), truths(6)], outputs=BOOL)
    yield Case("LOGICAL_NOT", [truths(9)], outputs=BOOL)
    yield Case("SELECT", [truths(4), normal(4, 4), normal(4, 4)])
    yield Case("SELECT_V2", [truths(4), normal(4, 4), normal(4, 1)])


def conversions():
    yield Case("CAST", [5 * normal(9)], outputs=INT32)
    yield Case("CAST", [integers(20, low=-1, high=2)], outputs=BOOL)
    yield Case("CAST", [integers(9, low=0, high=256, dtype=np.uint8)])
    yield Case("CAST", [normal(5)], outputs=COMPLEX)
    yield Case("CAST", [spectrum(5)])
    yield Case("BITCAST", [normal(9)], outputs=INT32)
    yield Case("BITCAST", [integers(9)], outputs=[np.uint32])
    yield Case("QUANTIZE", [3 * normal(50)], outputs=[{"dtype": np.int8, **scaling(0.03, -5)}])
    yield Case("DEQUANTIZE", [constant(integers(9, dtype=np.int8), **scaling(0.5, 3))])
    yield Case("DEQUANTIZE", [constant(normal(9).astype(np.float16))])


def windows():
    image, strides = normal(2, 9, 8, 6), {"strideH": 2, "strideW": 3}
    dilations = {"strideH": 1, "strideW": 1, "dilationHFactor": 2, "dilationWFactor": 3}
    for padding, activation in [(Padding.SAME, Activation.RELU6), (Padding.VALID, Activation.NONE)]:
        common = {"padding": padding, "fusedActivationFunction": activation}
        for steps in [strides, dilations]:
            yield Case(
                "CONV_2D", [image, weights(4, 3, 2, 6), bias(4)], table("Conv2DOptions", **common, **steps)
            )
            options = table("DepthwiseConv2DOptions", **common, **steps, depthMultiplier=2)
            yield Case("DEPTHWISE_CONV_2D", [image, weights(1, 3, 2, 12, channel_axis=3), bias(12)], options)
        for kind in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]:
            yield Case(
                kind, [image], table("Pool2DOptions", **common, **strides, filterHeight=4, filterWidth=3)
            )
        shape = [2, 17, 24, 4] if padding == Padding.SAME else [2, 21, 23, 4]
        options = table("TransposeConvOptions", **common, **strides)
        yield Case("TRANSPOSE_CONV", [shape, weights(4, 4, 2, 6), image, bias(4)], options)

        options = table("Conv3DOptions", **common, strideD=2, strideH=1, strideW=3, dilationHFactor=2)
        yield Case("CONV_3D", [normal(1, 5, 6, 7, 2), weights(3, 2, 2, 2, 4), bias(4)], options)
        shape = [1, 4, 3, 6, 4] if padding == Padding.SAME else [1, 5, 5, 5, 4]
        yield Case(
            "CONV_3D_TRANSPOSE", [shape, weights(3, 2, 2, 4, 3), normal(1, 2, 3, 2, 3), bias(4)], options
        )
    yield Case("CONV_2D", [image, weights(4, 3, 3, 3), bias(4)], table("Conv2DOptions", **strides))
    yield Case(
        "TRANSPOSE_CONV",
        [[2, 18, 24, 4], weights(4, 5, 5, 6), image],
        table("TransposeConvOptions", **strides),
    )
    for padding in [1, 2]:
        operands = [image, weights(4, 2, 4, 6), bias(4)]
        outputs = [{"shape": [2, 18, 16 if padding == 1 else 18, 4]}]
        yield Case(
            "Convolution2DTransposeBias", operands, struct.pack("<3i", padding, 2, 2), outputs, xnnpack=True
        )

    for mode in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]:
        yield Case("RESIZE_BILINEAR", [image, [14, 5]], table("ResizeBilinearOptions", **mode))
        yield Case("RESIZE_NEAREST_NEIGHBOR", [image, [14, 5]], table("ResizeNearestNeighborOptions", **mode))
    options = table("LocalResponseNormalizationOptions", radius=2, bias=1.5, alpha=0.3, beta=0.75)
    yield Case("LOCAL_RESPONSE_NORMALIZATION", [image], options)


def products_and_reductions():
    x = normal(2, 3, 8)
    options = table("FullyConnectedOptions", fusedActivationFunction=Activation.RELU)
    yield Case("FULLY_CONNECTED", [x, weights(5, 8), bias(5)], options)
    yield Case("FULLY_CONNECTED", [x, weights(5, 24), None], table("FullyConnectedOptions"))
    yield Case(
        "FULLY_CONNECTED", [x, weights(5, 8), bias(5)], table("FullyConnectedOptions", keepNumDims=True)
    )
    yield Case("BATCH_MATMUL", [x, normal(8, 4)], table("BatchMatMulOptions"))
    yield Case("BATCH_MATMUL", [x, normal(2, 4, 3)], table("BatchMatMulOptions", adjX=True, adjY=True))
    for beta in [1.0, 0.4]:
        yield Case("SOFTMAX", [x], table("SoftmaxOptions", beta=beta))
    yield Case("LOG_SOFTMAX", [x])
    yield Case("L2_NORMALIZATION", [x], table("L2NormOptions"))
    for kind in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
        yield Case(kind, [x, [0, -1]], table("ReducerOptions"))
        yield Case(kind, [x, 1], table("ReducerOptions", keepDims=True))
    for kind in ["REDUCE_ALL", "REDUCE_ANY"]:
        yield Case(kind, [truths(9, 2), [1]], table("ReducerOptions"), BOOL)
    yield Case("ARG_MAX", [x, 1], table("ArgMaxOptions", outputType=TensorType.INT32), INT32)
    yield Case("ARG_MIN", [x, [-1]], table("ArgMinOptions", outputType=TensorType.INT64), INT64)
    yield Case("CUMSUM", [x, 1], table("CumsumOptions"))
    yield Case("CUMSUM", [x, -1], table("CumsumOptions", exclusive=True, reverse=True))
    yield Case("TOPK_V2", [x, 3], outputs=[np.float32, np.int32])
    yield Case("SEGMENT_SUM", [normal(5, 2), np.int32([0, 0, 1, 2, 2])])
    for kind in ["MAX", "MIN", "PROD", "SUM"]:
        yield Case(f"UNSORTED_SEGMENT_{kind}", [normal(5, 2), np.int32([2, 0, -1, 1, 2]), 3])


def movement():
    x, image = normal(2, 3, 4), normal(4, 4, 6, 8)
    yield Case("RESHAPE", [x, [-1, 6]])
    yield Case("RESHAPE", [x], table("ReshapeOptions", newShape=[4, -1]))
    yield Case("RESHAPE", [normal(1, 1)], table("ReshapeOptions", newShape=[0]))
    yield Case("RESHAPE", [x, np.int32([6, -1])])
    yield Case("SQUEEZE", [normal(1, 3, 1)], table("SqueezeOptions", squeezeDims=[-1]))
    yield Case("SQUEEZE", [normal(1, 3, 1)], table("SqueezeOptions"))
    yield Case("EXPAND_DIMS", [x, -2])
    yield Case("TRANSPOSE", [x, [2, 0, 1]])
    yield Case("CONCATENATION", [x, normal(2, 1, 4), x], table("ConcatenationOptions", axis=-2))
    yield Case("PACK", [x, -x], table("PackOptions", valuesCount=2, axis=2))
    yield Case("UNPACK", [x], table("UnpackOptions", num=3, axis=1), [np.float32] * 3)
    yield Case("SPLIT", [-1, x], table("SplitOptions", numSplits=2), [np.float32] * 2)
    yield Case("SPLIT_V", [x, [1, -1], 2], table("SplitVOptions", numSplits=2), [np.float32] * 2)
    yield Case("SLICE", [x, [1, 0, 1], [1, -1, 2]])
    for bounds, masks in [
        ([[0, -1, 1], [9, -9, -1], [1, -2, 1]], {}),
        ([[1, 1, 3], [2, 0, 0], [1, 1, -1]], {"shrinkAxisMask": 1, "endMask": 6, "beginMask": 4}),
        ([[0, 0, 1], [0, 0, 3], [1, 1, 1]], {"newAxisMask": 1, "ellipsisMask": 2}),
        ([np.int32([1, 1, 2]), [1, 2, 2], [1, 1, 1]], {"offset": True}),
    ]:
        yield Case("STRIDED_SLICE", [x, *bounds], table("StridedSliceOptions", **masks))
    pads = [[0, 1], [2, 1], [1, 3]]
    yield Case("PAD", [x, pads])
    yield Case("PADV2", [x, pads, constant(np.float32(0.5))])
    for mode in [MirrorPadMode.REFLECT, MirrorPadMode.SYMMETRIC]:
        yield Case("MIRROR_PAD", [x, pads], table("MirrorPadOptions", mode=mode))
    yield Case("TILE", [x, [2, 1, 3]])
    yield Case("BROADCAST_TO", [normal(3, 1), [2, 3, 4]])
    yield Case("REVERSE_V2", [x, [1]])
    yield Case(
        "REVERSE_SEQUENCE", [x, np.int32([4, 1, 3])], table("ReverseSequenceOptions", seqDim=2, batchDim=1)
    )
    yield Case("DEPTH_TO_SPACE", [image], table("DepthToSpaceOptions", blockSize=2))
    yield Case("SPACE_TO_DEPTH", [image], table("SpaceToDepthOptions", blockSize=2))
    yield Case("SPACE_TO_BATCH_ND", [image, [3, 2], [[2, 0], [1, 1]]])
    yield Case("BATCH_TO_SPACE_ND", [image, [2, 2], [[1, 0], [2, 1]]])


def indexing():
    x, picks = normal(2, 3, 4), integers(2, 5, low=0, high=3)
    yield Case("GATHER", [x, picks], table("GatherOptions", axis=1))
    yield Case("GATHER", [x, picks.astype(np.int16)], table("GatherOptions", axis=-1, batchDims=1))
    yield Case("GATHER_ND", [x, np.int32([[1, 2], [0, 1], [1, 0]])])
    yield Case("EMBEDDING_LOOKUP", [picks[0], weights(3, 4)])
    yield Case("SCATTER_ND", [np.int32([[3], [0], [3]]), normal(3, 2), [5, 2]])
    yield Case(
        "SPARSE_TO_DENSE",
        [np.int32([[0, 1], [2, 0]]), [3, 2], normal(2), normal()],
        table("SparseToDenseOptions"),
    )
    for update, starts in [((1, 2, 4), [1, 1, 0]), ((2, 2, 3), [5, -1, 9]), ((2, 3, 4), [0, 0, 0])]:
        yield Case("DYNAMIC_UPDATE_SLICE", [x, normal(*update), np.int32(starts)])
    yield Case("ONE_HOT", [picks - 1, 3, normal(), normal()], table("OneHotOptions", axis=1))
    yield Case("MATRIX_DIAG", [x])
    yield Case("MATRIX_SET_DIAG", [x, normal(2, 3)])
    yield Case("WHERE", [truths(3, 4)], outputs=INT64)
    yield Case("UNIQUE", [integers(12, low=0, high=5)], table("UniqueOptions"), INT32 * 2)
    yield Case("SHAPE", [x], table("ShapeOptions", outType=TensorType.INT32), INT32)
    yield Case("RANK", [x], outputs=INT32)
    yield Case("BROADCAST_ARGS", [np.int32([3, 1]), np.int32([2, 1, 4])], outputs=INT32)
    yield Case("FILL", [[2, 3], normal()])
    yield Case("RANGE", [np.int32(9), np.int32(-2), np.int32(-3)], outputs=INT32)
    yield Case("RANGE", [np.float32(0.5), np.float32(3), np.float32(0.75)])

    corners = RANDOM.random((12, 2), np.float32)
    limits = [12, constant(np.float32(0.2)), constant(np.float32(0.1))]
    operands = [np.hstack([corners, corners + 0.5]), positive(12), *limits]
    yield Case("NON_MAX_SUPPRESSION_V4", operands, outputs=INT32 * 2)
    yield Case(
        "NON_MAX_SUPPRESSION_V5",
        [*operands, constant(np.float32(0))],
        outputs=[np.int32, np.float32, np.int32],
    )


def signals():
    for lengths in [[1, 16], [4, 8]]:
        yield Case("RFFT2D", [normal(2, 3, 12), lengths], outputs=COMPLEX)
    for kind in ["COMPLEX_ABS", "REAL", "IMAG"]:
        yield Case(kind, [spectrum(2, 5)])
    yield Case("RESHAPE", [spectrum(2, 1, 6), [3, -1]], outputs=COMPLEX)
    yield Case("SHAPE", [spectrum(2, 3)], table("ShapeOptions", outType=TensorType.INT32), INT32)

    options = flexbuffers.Dumps({"window_size": 48, "stride": 20, "magnitude_squared": True})
    yield Case("AudioSpectrogram", [normal(200, 2)], bytes(options))
    limits = {"lower_frequency_limit": 40, "upper_frequency_limit": 3800}
    options = flexbuffers.Dumps({**limits, "filterbank_channel_count": 12, "dct_coefficient_count": 7})
    yield Case("Mfcc", [positive(1, 3, 129), [8000]], bytes(options))


def lstm_parameters(coupled=False, peepholes=False, hidden=None):
    """For 3 features and 4 units; `hidden` is the size of a projection."""

    def gates(make, *shape, count=4):
        return [None if coupled else make(*shape), *(make(*shape) for _ in range(count - 1))]

    return [
        *gates(weights, 4, 3),
        *gates(weights, 4, hidden or 4),
        *(gates(weights, 4, count=3) if peepholes else [None] * 3),
        *gates(bias, 4),
        *([weights(hidden, 4), bias(hidden)] if hidden else [None] * 2),
    ]


def recurrent():
    tanh, relu = ({"fusedActivationFunction": kind} for kind in (Activation.TANH, Activation.RELU))
    batch_major, time_major = normal(2, 5, 3), normal(5, 2, 3)
    no_norm, memory = [None] * 4, [state(2, 4), state(2, 4)]
    for x, parameters, norm, options in [
        (batch_major, lstm_parameters(), no_norm, tanh),
        (batch_major, lstm_parameters(), [], {**tanh, "cellClip": 0.3}),
        (time_major, lstm_parameters(coupled=True), no_norm, {**tanh, "timeMajor": True}),
        (batch_major, lstm_parameters(peepholes=True), no_norm, relu),
        (batch_major, lstm_parameters(), [weights(4) for _ in range(4)], tanh),
        (
            batch_major,
            lstm_parameters(coupled=True, peepholes=True),
            [None, *(weights(4) for _ in range(3))],
            tanh,
        ),
    ]:
        options = table("UnidirectionalSequenceLSTMOptions", **options)
        yield Case("UNIDIRECTIONAL_SEQUENCE_LSTM", [x, *parameters, *memory, *norm], options)
    operands = [normal(2, 3), *lstm_parameters(hidden=6), state(2, 6), state(2, 4), *no_norm]
    yield Case("LSTM", operands, table("LSTMOptions", **tanh, projClip=0.8))

    def rnn():
        return [weights(4, 3), weights(4, 4), bias(4), state(2, 4)]

    yield Case("RNN", [normal(2, 3), *rnn()], table("RNNOptions", **relu))
    # LiteRT reads past an LSTM's state where outputs are both merged and batch-major.
    for x, merged in [(batch_major, False), (time_major, True)]:
        layout = {**tanh, "timeMajor": x is time_major}
        outputs = [np.float32] * (1 if merged else 2)
        yield Case("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn()], table("SequenceRNNOptions", **layout))
        options = table("BidirectionalSequenceRNNOptions", **layout, mergeOutputs=merged)
        yield Case("BIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn(), *rnn(), None, None, None], options, outputs)
        options = table("BidirectionalSequenceLSTMOptions", **layout, mergeOutputs=merged)
        operands = [x, *lstm_parameters(), *lstm_parameters(peepholes=True), *memory, *memory, *[None] * 9]
        yield Case("BIDIRECTIONAL_SEQUENCE_LSTM", operands, options, outputs)
    operands = [normal(2, 3), weights(8, 3), weights(8, 2), bias(4), state(2, 16)]
    yield Case("SVDF", operands, table("SVDFOptions", rank=2, **relu))


GROUPS = [elementwise, conversions, windows, products_and_reductions, movement, indexing, signals, recurrent]
CASES = [case for group in GROUPS for case in group()]


def kinds(names):
    """The operators that a text names, each of which has a case."""
    named = set(names.split())
    assert named <= {case.kind for case in CASES}
    return named
