"""Uses of each TensorFlow operator."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from graph_defs import integers, normal, tf, uniform


@dataclass
class Case:
    operation: str
    function: Callable
    arrays: list
    oracle: Callable | None = None  # another spelling, where TensorFlow has no CPU kernel for this one


def use(operation, *arguments, results=None, **attributes):
    """One node. Arrays become placeholders, tuples lists of inputs, and anything else constants."""
    raw_op = getattr(tf.raw_ops, operation)
    names = list(inspect.signature(raw_op).parameters)[: len(arguments)]
    flat = [x for argument in arguments for x in (argument if isinstance(argument, tuple) else [argument])]

    def function(*placeholders):
        remaining = iter(placeholders)

        def convert(x):
            if isinstance(x, tuple):
                return [convert(part) for part in x]
            return next(remaining) if isinstance(x, np.ndarray) else x

        inputs = dict(zip(names, map(convert, arguments), strict=True))
        return tf.nest.flatten(raw_op(**inputs, **attributes))[:results]

    return Case(operation, function, [x for x in flat if isinstance(x, np.ndarray)])


def weights(*shape):
    return (normal(*shape) / 2).tolist()


def channels_first(operation, x, *arguments, **attributes):
    """The node in NCHW, given as for NHWC, whose result is the oracle."""
    last = use(operation, x, *arguments, **attributes)
    for name in attributes.keys() & {"strides", "dilations", "ksize"}:
        batch, *spatial, depth = attributes[name]
        attributes[name] = [batch, depth, *spatial]
    data_format = "NCHW" if x.ndim == 4 else "NCDHW"
    first = use(operation, np.moveaxis(x, -1, 1), *arguments, data_format=data_format, **attributes)
    move = tf.experimental.numpy.moveaxis
    return replace(first, oracle=lambda x: move(last.function(move(x, 1, -1))[0], -1, 1))


def array(values, dtype=None):
    result = np.array(values, dtype)
    narrow = {"float64": np.float32, "int64": np.int32}
    return result if dtype else result.astype(narrow.get(result.dtype.name, result.dtype))


X = normal(2, 3, 4)
IMAGE = normal(2, 9, 8, 4)
VOLUME = normal(1, 5, 6, 4, 2)
SPECIAL = array([0, -0.0, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan])
DIVIDENDS, DIVISORS = array([7, -7, 7, -7, 6, 0]), array([2, 2, -2, -2, 3, 5])
FLAGS = integers(0, 2, 2, 3, 4, dtype=bool)


def arithmetic():
    anywhere = """Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv Neg Reciprocal Relu Relu6 Selu
        Sigmoid Sign Sin Sinh Softplus Softsign Square Tanh LeakyRelu"""
    yield from (use(name, 4 * X) for name in anywhere.split())
    yield from (use(name, uniform(-0.9, 0.9, 7)) for name in ["Acos", "Asin", "Atanh", "Tan", "Log1p"])
    yield from (use(name, uniform(1, 9, 7)) for name in ["Acosh", "Log", "Rsqrt", "Sqrt"])
    yield from (use(name, SPECIAL) for name in ["IsFinite", "IsInf", "IsNan", "Rint", "Round"])
    yield from (use(name, DIVIDENDS) for name in ["Abs", "Neg", "Sign", "Square", "Invert", "Round", "Relu"])
    yield use("LeakyRelu", X, alpha=1.5)
    yield use("LogicalNot", FLAGS)

    numeric = """Add AddV2 Div FloorDiv FloorMod Maximum Minimum Mod Mul SquaredDifference Sub TruncateDiv
        TruncateMod Equal NotEqual Less LessEqual Greater GreaterEqual"""
    for name in numeric.split():
        yield use(name, 5 * X, normal(3, 1))
        yield use(name, DIVIDENDS, DIVISORS)
    yield from (use(name, X, normal(4)) for name in ["Atan2", "RealDiv"])
    yield from (use(name, DIVIDENDS, DIVISORS) for name in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"])
    yield from (use(name, DIVIDENDS, abs(DIVISORS)) for name in ["LeftShift", "RightShift", "Pow"])
    yield from (use(name, FLAGS, FLAGS[::-1]) for name in ["LogicalAnd", "LogicalOr", "Equal"])
    yield use("Pow", abs(X), normal(4))
    yield from (
        use(name, array([0.0, 0, 2, 3]), array([0.0, 2, 0, 4])) for name in ["DivNoNan", "Xdivy", "Xlogy"]
    )
    yield use("MulNoNan", SPECIAL, array([1.0, 1, 2, 0, 3, 0, 1, 0]))
    yield use("AddN", (X, 2 * X, X * X))
    yield use("ClipByValue", X, -0.5, 0.25)
    yield use("Select", FLAGS, X, -X)
    yield use("Select", array([True, False, True]), normal(3, 3), normal(3, 3))
    yield use("SelectV2", FLAGS[0], X, 7.0)
    yield use("Bucketize", array([-5, 0, 0.5, 1, 9]), boundaries=[0, 1, 2])
    yield from (use("Cast", abs(9 * X), DstT=to) for to in [tf.int32, tf.uint8, tf.float16, tf.float64])
    yield use("Cast", array([0, 0.5, -2]), DstT=tf.bool)
    yield use("Cast", FLAGS, DstT=tf.float32)


def sources():
    yield from (use(name, X) for name in ["Identity", "Snapshot", "StopGradient", "PreventGradient"])
    yield from (use(name, X) for name in ["Shape", "Size", "Rank", "ZerosLike", "OnesLike"])
    yield use("Shape", X, out_type=tf.int64)
    yield from (use(name, (X, IMAGE)) for name in ["ShapeN", "IdentityN"])
    yield use("CheckNumerics", X, message="finite")
    yield use("Print", X, (1.0,), first_n=0)
    yield from (use(name, X, shape=[None, 3, 4]) for name in ["EnsureShape", "PlaceholderWithDefault"])
    yield use("BroadcastArgs", array([2, 1, 4]), array([3, 1]))
    yield use("Fill", array([2, 3]), array(1.5))
    yield use("Range", array(9), array(-2), array(-3))
    yield use("Range", array(0.5), 2.1, 0.25)
    yield from (use("LinSpace", array(1.0), array(3.0), count) for count in [1, 5])
    types = [
        "float16",
        "float32",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "bool",
    ]
    for dtype in types:
        values = [[[3, 0, 5]], 7, 0]  # as bytes, as one repeated element, and as none
        yield Case(
            "Const", lambda t=dtype, v=values: [tf.constant(np.array(x, t), shape=[1, 3]) for x in v], []
        )


def movement():
    yield use("Reshape", X, [-1, 6, 2])
    yield use("Reshape", X, array([4, -1]))
    yield use("ExpandDims", X, -2)
    yield from (use("Squeeze", normal(1, 3, 1), axis=axes) for axes in [[], [-1]])
    yield use("Transpose", X, [2, 0, 1])
    yield use("Transpose", X, array([1, 0, 2]))
    yield use("Slice", X, [0, 1, 1], [-1, 2, -1])
    yield use("Slice", X, array([1, 0, 2]), array([1, -1, 2]))
    yield use("StridedSlice", X, [0, -1, 3], [9, 0, 0], [1, -1, -2], end_mask=2)
    yield use(
        "StridedSlice",
        X,
        [0, 0, -1],
        [0, 0, 0],
        [1, 1, 1],
        ellipsis_mask=1,
        new_axis_mask=2,
        shrink_axis_mask=4,
    )
    yield use("StridedSlice", X, array([1]), array([-1]), [1], end_mask=1)
    yield use("Concat", 1, (X, -X))
    yield use("ConcatV2", (X, normal(2, 3, 0), normal(2, 3, 1)), -1)
    yield use("Pack", (X, -X), axis=-2)
    yield use("Unpack", X, num=3, axis=1)
    yield use("Split", -1, X, num_split=2)
    yield use("SplitV", X, [1, -1, 1], 2, num_split=3)
    yield use("Pad", X, [[0, 1], [2, 0], [1, 1]])
    yield use("PadV2", X, [[0, 0], [2, 0], [1, 3]], array(5.0))
    yield from (use("MirrorPad", X, [[0, 0], [2, 1], [1, 3]], mode=mode) for mode in ["REFLECT", "SYMMETRIC"])
    yield use("Tile", X, [2, 1, 3])
    yield use("BroadcastTo", normal(3, 1), [2, 3, 4])
    yield use("ReverseV2", X, [0, -1])
    yield use("ReverseSequence", X, array([3, 2]), seq_dim=2)
    yield use("Roll", X, [1, -5, 0], [0, 2, 1])
    for name, x in [("DepthToSpace", normal(2, 2, 3, 8)), ("SpaceToDepth", normal(2, 4, 6, 3))]:
        yield use(name, x, block_size=2)
        yield channels_first(name, x, block_size=2)
    yield use("SpaceToBatchND", IMAGE, [2, 3], [[1, 0], [2, 2]])
    yield use("BatchToSpaceND", normal(12, 2, 3, 2), [2, 3], [[1, 0], [2, 2]])
    yield use("SpaceToBatch", IMAGE, [[1, 0], [2, 2]], block_size=2)
    yield use("BatchToSpace", normal(8, 2, 3, 2), [[1, 0], [0, 2]], block_size=2)


def indexing():
    yield use("Gather", X, array([[1, 0, 1]]))
    yield use("GatherV2", X, array(2), -1)
    yield use("GatherV2", X, integers(0, 4, 2, 5), 2, batch_dims=1)
    yield use("GatherNd", X, array([[1, 2], [0, 0]]))
    yield use("ScatterNd", array([[1], [3], [1]]), normal(3, 2), [4, 2])
    for name in ["Add", "Sub", "Min", "Max", "Update"]:
        yield use(f"TensorScatter{name}", X, array([[1, 2], [0, 0]]), normal(2, 4))
    yield use("SparseToDense", array([[0, 1], [2, 0]]), [3, 2], normal(2), -1.0)
    yield use("SparseToDense", array([0, 2]), [4], 1.0, 0.0)
    yield from (use("OneHot", array([[0, -1], [3, 2]]), 3, 5.0, -1.0, axis=axis) for axis in [-1, 1])
    yield from (use("Where", x) for x in [FLAGS, np.maximum(X, 0), FLAGS & False])
    yield from (use(name, array([4, 1, 4, 7, 1, 4])) for name in ["Unique", "UniqueWithCounts"])
    yield use("ListDiff", array([4, 1, 4, 7, 2]), array([1, 7]))
    yield from (use("Bincount", array([1, 4, 1, 0]), 3, each) for each in [normal(4), normal(0)])
    yield from (use(name, array([[1, 3, 3, 7]]), array([[0, 3, 9]])) for name in ["LowerBound", "UpperBound"])
    yield use("InvertPermutation", array([2, 0, 3, 1]))
    yield use("DynamicPartition", X, array([[0, 2, 0], [2, 2, 0]]), num_partitions=3)
    yield use("DynamicStitch", (array([[2, 0]]), array([1, 0])), (normal(1, 2, 3), normal(2, 3)))
    for name in ["Sum", "Prod", "Min", "Max", "Mean"]:
        yield use(f"Segment{name}", normal(5, 2), array([0, 0, 2, 3, 3]))
    for name, data in product(["Sum", "Prod", "Min", "Max"], [X, integers(-5, 5, 2, 3)]):
        yield use(f"UnsortedSegment{name}", data, array([[2, 0, 2], [-1, 3, 0]]), 5)
    yield from (use("MatrixBandPart", X, *band) for band in [(-1, 0), (1, -1), (0, 1)])
    yield use("MatrixDiag", X)
    yield from (use("MatrixDiagV3", X, 0, rows, -1, 9.0) for rows in [-1, 5])
    yield use("MatrixDiagPart", X)
    yield use("MatrixDiagPartV3", normal(2, 5, 3), 0, 0.0)
    yield use("MatrixSetDiag", X, normal(2, 3))
    yield use("MatrixSetDiagV3", normal(2, 5, 3), normal(2, 3), 0)


def reductions():
    for name in ["Sum", "Mean", "Prod", "Min", "Max", "EuclideanNorm"]:
        yield use(name, X, [0, -1])
        yield use(name, X, 1, keep_dims=True)
    yield use("Sum", X, np.zeros(0, np.int32))
    yield use("Mean", integers(-9, 9, 3, 4), 1)
    yield from (use(name, FLAGS, 1) for name in ["All", "Any"])
    yield use("ArgMax", X, -1)
    yield use("ArgMin", X, 1, output_type=tf.int32)
    for name, exclusive, reverse in product(["Cumsum", "Cumprod"], [False, True], [False, True]):
        yield use(name, X, 1, exclusive=exclusive, reverse=reverse)
    yield from (use(name, X) for name in ["Softmax", "LogSoftmax"])
    yield use("TopKV2", array([[1.0, 3, 3, 2]]), 3)
    yield use("TopKV2", X, array(2))
    for first, second in product([False, True], repeat=2):
        yield use("MatMul", normal(4, 4), normal(4, 4), transpose_a=first, transpose_b=second)
        yield use("BatchMatMulV2", normal(2, 1, 4, 4), normal(3, 4, 4), adj_x=first, adj_y=second)
    yield use("MatMul", normal(2, 4), weights(3, 4), transpose_b=True)
    yield use("BatchMatMul", X, normal(2, 4, 5))
    yield use("BatchMatMulV3", *integers(-99, 99, 2, 2, 3, 3, dtype=np.int8), Tout=tf.int32)
    yield use("Einsum", (X, normal(4, 2, 5)), equation="abc,cde->abde")
    yield use("Einsum", (X, X), equation="...qd,...kd->...qk")
    yield use("MatrixDeterminant", normal(2, 3, 3))


def convolutions():
    for name, padding in product(["Conv2D", "DepthwiseConv2dNative"], ["SAME", "VALID"]):
        kernel = weights(3, 2, 4, 2)
        yield use(name, IMAGE, kernel, strides=[1, 2, 2, 1], padding=padding)
        yield channels_first(name, IMAGE, kernel, strides=[1, 2, 2, 1], padding=padding)
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
    yield use("Conv2D", IMAGE, normal(3, 2, 4, 5), strides=[1, 1, 3, 1], **pads)
    yield use("Conv2D", IMAGE, weights(3, 3, 4, 5), strides=[1] * 4, padding="SAME", dilations=[1, 2, 3, 1])
    yield use("Conv2D", IMAGE, weights(3, 3, 2, 6), strides=[1] * 4, padding="SAME")
    volume = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
    yield use("Conv3D", VOLUME, weights(2, 3, 3, 2, 3), **volume)
    yield channels_first("Conv3D", VOLUME, weights(2, 3, 3, 2, 3), **volume)
    mirrored = [[0, 0], [1, 1], [2, 1], [0, 0]], weights(3, 3, 4, 2)
    plain = {"strides": [1] * 4, "padding": "VALID", "mode": "REFLECT"}
    # TensorFlow's kernels for these two give the first image's result for every image of a batch.
    yield use("FusedPadConv2D", IMAGE[:1], *mirrored, **plain)
    yield use("FusedResizeAndPadConv2D", IMAGE[:1], [12, 11], *mirrored, **plain)

    def backwards(name, shape, kernel, x, stride, **attributes):
        return use(name, shape, weights(*kernel), normal(*x), strides=[1, stride, stride, 1], **attributes)

    for size in [1, 2, 3, 4]:
        yield backwards(
            "Conv2DBackpropInput", [2, 7, 8, 3], (size, size, 3, 2), (2, 4, 4, 2), 2, padding="SAME"
        )
    yield backwards("Conv2DBackpropInput", [9, 10], (3, 3, 3, 2), (2, 4, 4, 2), 2, padding="VALID")
    yield backwards("Conv2DBackpropInput", [1, 7, 8, 3], (3, 3, 3, 2), (1, 4, 4, 2), 2, **pads)
    yield backwards(
        "DepthwiseConv2dNativeBackpropInput", [1, 7, 8, 3], (3, 3, 3, 2), (1, 4, 4, 6), 2, padding="SAME"
    )
    yield use("Conv3DBackpropInputV2", [1, 9, 6, 8, 3], weights(2, 3, 3, 3, 2), VOLUME, **volume)


def layers():
    for name, padding in product(["MaxPool", "AvgPool"], ["SAME", "VALID"]):
        window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "padding": padding}
        yield use(name, IMAGE, **window)
        yield channels_first(name, IMAGE, **window)
        yield use(f"{name}3D", VOLUME, ksize=[1, 2, 3, 2, 1], strides=[1, 2, 2, 1, 1], padding=padding)
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
    yield use("MaxPool", IMAGE - 5, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], **pads)
    yield use("MaxPoolV2", IMAGE, [1, 3, 2, 1], [1, 2, 2, 1], padding="SAME")
    yield use(
        "ExtractImagePatches",
        IMAGE,
        ksizes=[1, 3, 2, 1],
        strides=[1, 2, 3, 1],
        rates=[1, 1, 2, 1],
        padding="SAME",
    )
    strided = {"strides": [1, 2, 3, 1], "padding": "SAME"}
    yield use("Dilation2D", IMAGE, weights(3, 2, 4), rates=[1, 2, 1, 1], **strided)
    for in_batch in [False, True]:
        yield use(
            "MaxPoolWithArgmax", IMAGE.round(), ksize=[1, 3, 2, 1], include_batch_in_index=in_batch, **strided
        )
    yield use("BiasAdd", X, weights(4))
    yield channels_first("BiasAdd", IMAGE, weights(4))
    yield use("BiasAddV1", X, weights(4))
    statistics = weights(4), weights(4), weights(4), [0.5, 1.0, 2.0, 3.0]
    for name, is_training in product(
        ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], [False, True]
    ):
        for layout in [use, channels_first]:
            yield layout(name, IMAGE, *statistics, results=1, epsilon=0.01, is_training=is_training)
    yield use("LRN", normal(1, 2, 3, 9), depth_radius=2, bias=2.0, alpha=0.3, beta=0.75)

    state = normal(2, 5), normal(2, 5), weights(9, 20), weights(5), weights(5), weights(5), weights(20)
    yield use("LSTMBlockCell", normal(2, 4), *state)
    yield use("LSTMBlockCell", normal(2, 4), *state, use_peephole=True, cell_clip=0.5, forget_bias=0.0)
    yield use("BlockLSTM", 20, normal(20, 2, 4), *state, use_peephole=True)
    yield use("BlockLSTMV2", 3, normal(3, 2, 4), *state)
    yield use(
        "GRUBlockCell", normal(2, 4), normal(2, 5), weights(9, 10), weights(9, 5), weights(10), weights(5)
    )


def images():
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for kind, mode, size in product(
        ["Bilinear", "NearestNeighbor", "Bicubic"], modes, [[18, 24], [5, 13], [1, 4]]
    ):
        yield use(f"Resize{kind}", IMAGE, size, **mode)
    yield from (use("ResizeNearestNeighbor", IMAGE, [18, 32], **mode) for mode in modes)
    yield from (use("ResizeArea", IMAGE, size, **mode) for mode in modes[:2] for size in [[4, 3], [13, 8]])
    yield use("ResizeBilinear", integers(0, 256, 1, 4, 4, 3, dtype=np.uint8), array([7, 3]))
    regions = array([[0.1, 0.2, 0.8, 0.9], [0.9, -0.3, 0.2, 1.2]]), array([1, 0])
    for method in ["bilinear", "nearest"]:
        yield use("CropAndResize", IMAGE, *regions, [4, 5], method=method, extrapolation_value=7.0)

    corners = uniform(-0.1, 0.6, 2, 30, 3, 2)
    all_boxes = np.concatenate([corners, corners + uniform(0.2, 0.6, 2, 30, 3, 2)], -1)
    boxes, scores = all_boxes[0, :, 0], normal(30)
    yield use("NonMaxSuppression", boxes, scores, 30, iou_threshold=0.3)
    yield use("NonMaxSuppressionV2", boxes, scores, 5, 0.4)
    yield use("NonMaxSuppressionV3", boxes, scores, array(20), array(0.4), array(0.1))
    for pad in [False, True]:
        yield use("NonMaxSuppressionV4", boxes, scores, 25, 0.4, 0.1, pad_to_max_output_size=pad)
        yield use("NonMaxSuppressionV5", boxes, scores, 25, 0.4, 0.1, 0.0, pad_to_max_output_size=pad)
        yield use(
            "CombinedNonMaxSuppression", all_boxes, normal(2, 30, 3), 4, 15, 0.4, 1.0, pad_per_class=pad
        )
    yield use(
        "CombinedNonMaxSuppression", all_boxes[:, :, :1], normal(2, 30, 3), 9, 6, 0.4, 0.0, clip_boxes=False
    )


def quantization():
    yield use("FakeQuantWithMinMaxArgs", 4 * X)
    yield use("FakeQuantWithMinMaxArgs", X, min=0.2, max=1.3, num_bits=4, narrow_range=True)
    yield from (use("FakeQuantWithMinMaxVars", X, *bounds) for bounds in [(-1.1, 0.7), (0.0, 0.0)])
    lows, highs = [-1.0, -0.3, 0.0, -2.0], [1.5, 0.4, 2.0, 1.0]
    yield use("FakeQuantWithMinMaxVarsPerChannel", X, lows, highs)
    yield use("QuantizeAndDequantizeV2", X, 0.0, 0.0, num_bits=4)
    yield use(
        "QuantizeAndDequantizeV2", X, 0.0, 1.5, range_given=True, signed_input=False, round_mode="HALF_UP"
    )
    yield use("QuantizeAndDequantizeV3", X, -1.0, 1.5, 5, narrow_range=True)
    yield use("QuantizeAndDequantizeV3", X, lows, highs, 8, axis=2)
    yield use("QuantizeAndDequantizeV4", X, lows[:3], highs[:3], axis=1)
    for mode, dtype in product(["MIN_COMBINED", "MIN_FIRST", "SCALED"], [tf.quint8, tf.qint8]):

        def restore(mode=mode, dtype=dtype):
            stored = tf.constant(np.uint8([0, 1, 77, 127, 128, 255]).view(dtype.as_numpy_dtype), dtype)
            return tf.raw_ops.Dequantize(input=stored, min_range=-1.3, max_range=2.1, mode=mode)

        yield Case("Dequantize", restore, [])


def signals():
    def parts(z):
        return tf.math.real(z), tf.math.imag(z), tf.abs(z), tf.math.angle(z)

    pair = [normal(2, 6), normal(2, 6)]
    yield Case("FFT", lambda x, y: parts(tf.signal.fft(tf.complex(x, y))), pair)
    yield Case("IFFT", lambda x, y: parts(tf.transpose(tf.signal.ifft(tf.complex(x, y)))[1:]), pair)
    yield Case("IRFFT", lambda x, y: tf.signal.irfft(tf.complex(x, y)), pair)
    yield Case("RFFT", lambda x: tf.abs(tf.signal.stft(x, 12, 4, 16)), [normal(2, 50)])
    for squared in [False, True]:
        yield use(
            "AudioSpectrogram", normal(100, 2) / 4, window_size=24, stride=10, magnitude_squared=squared
        )
    yield use("Mfcc", uniform(0, 1, 1, 3, 257), 16000, dct_coefficient_count=10)
    yield use(
        "Mfcc", uniform(0, 1, 2, 2, 129), array(8000), lower_frequency_limit=300, filterbank_channel_count=20
    )


GROUPS = [
    arithmetic,
    sources,
    movement,
    indexing,
    reductions,
    convolutions,
    layers,
    images,
    quantization,
    signals,
]
CASES = [case for group in GROUPS for case in group()]
