"""Quantised operators, and the ways in which a TFLite file stores its weights, against LiteRT."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import (
    DimensionType,
    QuantizationDetails,
    SparseIndexVector,
    TensorType,
)

import strop
from tflite_cases import CASES, integers, kinds
from tflite_file import File, Scaling, table
from tflite_models import (
    Case,
    LiteRT,
    Operand,
    assert_same,
    bias,
    check,
    constant,
    load,
    normal,
    scaling,
    weights,
)

MOVEMENT = kinds(
    """BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MAXIMUM
    MAX_POOL_2D MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX RESHAPE RESIZE_NEAREST_NEIGHBOR SELECT_V2
    SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SQUEEZE STRIDED_SLICE TRANSPOSE UNPACK"""
)
KEEPS_SCALE = {*MOVEMENT, "AVERAGE_POOL_2D", "RESIZE_BILINEAR"}
RESCALING = kinds(
    """ADD ARG_MAX CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED HARD_SWISH LEAKY_RELU LESS LOGISTIC MEAN MUL
    PRELU RELU RELU6 SOFTMAX SUB TANH TRANSPOSE_CONV L2_NORMALIZATION"""
)
OPERATORS = {
    np.uint8: {*KEEPS_SCALE, *RESCALING},
    np.int8: {*KEEPS_SCALE, *RESCALING, "ABS", "BATCH_MATMUL", "ELU", "GELU", "SQUARED_DIFFERENCE", "SUM"},
    np.int16: {
        "ADD",
        "CONCATENATION",
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "FULLY_CONNECTED",
        "MAX_POOL_2D",
        "MUL",
    },
}
# The ranges that LiteRT prescribes for some results.
FIXED_RANGES = {"SOFTMAX": (0, 255 / 256), "LOGISTIC": (0, 255 / 256), "TANH": (-1, 127 / 128)}
FIXED_RANGES["L2_NORMALIZATION"] = FIXED_RANGES["TANH"]


def scaling_for(low, high, dtype):
    limits = np.iinfo(dtype)
    if dtype == np.int16:
        return Scaling([max(-low, high) / limits.max], [0])
    scale = (max(high, 0) - min(low, 0)) / 255
    return Scaling([scale], [round(limits.min - min(low, 0) / scale)])


def quantized(operand, how, dtype):
    shape = [-1 if axis == how.axis else 1 for axis in range(operand.array.ndim)] or []
    scale, zero = (np.reshape(values, shape) for values in (how.scale, how.zero_point))
    array = np.clip(np.round(operand.array / scale) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return replace(operand, array=np.asarray(array).astype(dtype), fields={"scaling": how})


def per_channel(operand, largest=127):
    axis = operand.channel_axis
    peaks = np.abs(np.moveaxis(operand.array, axis, 0)).reshape(operand.array.shape[axis], -1).max(1)
    return quantized(operand, Scaling(list(peaks / largest), [0] * len(peaks), axis), np.int8)


def is_real(operand):
    return operand is not None and operand.array.dtype == np.float32


def quantized_case(case, dtype):
    """The case as a converter would quantise it."""
    results = list(LiteRT(case.file()).run(case.feeds()).values())
    everything = np.concatenate([operand.array.ravel() for operand in case.inputs if is_real(operand)])

    def fitting(array):
        array = everything if case.kind in KEEPS_SCALE else array
        return scaling_for(float(array.min()), float(array.max()), dtype)

    def convert(operand):
        if not is_real(operand) or operand.role == "bias":
            return operand
        if operand.role == "weights" and dtype != np.uint8:
            return per_channel(operand)
        return quantized(operand, fitting(operand.array), dtype)

    inputs = [convert(operand) for operand in case.inputs]
    if inputs[-1] and inputs[-1].role == "bias":
        first, second = (operand.fields["scaling"].scale for operand in inputs if operand.fields)
        scales = list(np.multiply(first, second))
        inputs[-1] = quantized(
            inputs[-1], Scaling(scales, [0] * len(scales)), np.int64 if dtype == np.int16 else np.int32
        )
    outputs = [
        {"dtype": dtype, "scaling": fitting(np.array(FIXED_RANGES.get(case.kind, result)))}
        if result.dtype == np.float32
        else result.dtype
        for result in results
    ]
    return replace(case, inputs=inputs, outputs=outputs)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{case.kind}-{dtype.__name__}")
        for dtype, kinds in OPERATORS.items()
        for case in CASES
        if case.kind in kinds and any(map(is_real, case.inputs))
    ],
)
def test_quantized_operator(case, dtype, tmp_path):
    case = quantized_case(case, dtype)
    check(case.file(), tmp_path, case.feeds(), steps=0 if case.kind in MOVEMENT else 1)


def test_parts_of_different_scales_are_rescaled(tmp_path):
    parts = [
        Operand(integers(2, 9, low=0, high=256, dtype=np.uint8), fields=scaling(*how))
        for how in [(0.1, 3), (0.07, 99)]
    ]
    case = Case(
        "CONCATENATION", parts, table("ConcatenationOptions"), [{"dtype": np.uint8, **scaling(0.13, 50)}]
    )
    check(case.file(), tmp_path, case.feeds())


def test_ports_keep_their_integers_and_say_what_they_mean(tmp_path):
    x = Operand(np.arange(256, dtype=np.uint8), fields=scaling(0.5, 128))
    case = Case("QUANTIZE", [x], outputs=[{"dtype": np.int8, **scaling(0.25, -3)}])
    check(case.file(), tmp_path, case.feeds())
    engine = load(case.file(), tmp_path)
    ports = [(port.dtype, port.quantization) for port in engine.inputs + engine.outputs]
    assert ports == [(np.uint8, (0.5, 128)), (np.int8, (0.25, -3))]


def test_a_scale_of_zero_means_plain_integers(tmp_path):
    operands = [Operand(integers(5), fields=scaling(0)), constant(integers(5), **scaling(0))]
    case = Case("ADD", operands, table("AddOptions"), [{"dtype": np.int32, **scaling(0)}])
    check(case.file(), tmp_path, case.feeds())


def dense_layer(weights, x):
    return Case("FULLY_CONNECTED", [x, weights, None], table("FullyConnectedOptions"))


def assert_computes_with(case, real_weights, tmp_path):
    """Strop is exact. LiteRT also rounds the activations to 8 bits, so it is only near."""
    results = load(case.file(), tmp_path).run(case.feeds())
    assert_same(results, {"y0": (case.feeds()["x0"] @ real_weights.T).astype(np.float32)})
    assert_same(results, LiteRT(case.file()).run(case.feeds()), tolerance=0.02)


def packed(operand, bits, **fields):
    """The operand's int8 numbers in `bits` bits each."""
    fields_of_bytes = (operand.array.view(np.uint8) & (2**bits - 1)).reshape(-1, 8 // bits)
    data = (fields_of_bytes << np.arange(0, 8, bits)).sum(1).astype(np.uint8)
    return constant(
        data, shape=operand.array.shape, type=getattr(TensorType, f"INT{bits}"), **operand.fields | fields
    )


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_dynamic_range_weights(bits, tmp_path):
    stored = per_channel(weights(6, 32), largest=2 ** (bits - 1) - 1)
    real = stored.array * np.reshape(stored.fields["scaling"].scale, (-1, 1))
    if bits == 2:
        case = Case("DEQUANTIZE", [packed(stored, bits)])
        check(case.file(), tmp_path, {})
    else:
        assert_computes_with(
            dense_layer(stored if bits == 8 else packed(stored, bits), normal(3, 32)), real, tmp_path
        )


def test_quantized_embeddings(tmp_path):
    case = Case("EMBEDDING_LOOKUP", [np.int32([4, 0, 4]), per_channel(weights(6, 8))])
    check(case.file(), tmp_path, case.feeds())


def test_weights_with_a_scale_for_each_block(tmp_path):
    numbers, scales = integers(4, 64, low=-8, high=8, dtype=np.int8), np.abs(normal(4, 2)).astype(np.float16)
    graph, feeds = File().subgraph(), {"x0": normal(3, 64)}
    blocks = table("BlockwiseQuantization", scales=graph.constant(scales), zeroPoints=-1, blockSize=32)
    details = table(
        "QuantizationParameters", detailsType=QuantizationDetails.BlockwiseQuantization, details=blocks
    )
    stored = packed(constant(numbers), 4, quantization=details)
    operands = graph.input([3, 64]), graph.constant(stored.array, **stored.fields), -1
    graph.outputs = [
        graph.apply(
            "FULLY_CONNECTED", *operands, options=table("FullyConnectedOptions"), name="y0", shape=[3, 4]
        )
    ]
    results = load(graph.file, tmp_path).run(feeds)
    assert_same(results, {"y0": feeds["x0"] @ (numbers * scales.astype(np.float32).repeat(32, 1)).T})
    assert_same(results, LiteRT(graph.file, xnnpack=True).run(feeds), tolerance=0.02)


def sparse_matrix(block, indices=None):
    """A 4 x 8 matrix with half of its blocks zero, as rows of blocks."""
    rows, columns = 4 // block[0], 8 // block[1]
    kept = (np.add.outer(np.arange(rows), np.arange(columns)) % 2).astype(bool)
    compressed = table(
        "DimensionMetadata",
        format=DimensionType.SPARSE_CSR,
        arraySegmentsType=SparseIndexVector.Int32Vector,
        arraySegments=table("Int32Vector", values=[0, *kept.sum(1).cumsum()]),
        arrayIndicesType=SparseIndexVector.Uint8Vector,
        arrayIndices=table("Uint8Vector", values=indices or list(kept.nonzero()[1])),
    )
    blocked = [axis for axis in range(2) if block[axis] > 1]
    levels = [table("DimensionMetadata", denseSize=rows), compressed]
    levels += [table("DimensionMetadata", denseSize=block[axis]) for axis in blocked]
    layout = table(
        "SparsityParameters", traversalOrder=list(range(len(levels))), blockMap=blocked, dimMetadata=levels
    )
    return constant(normal(16), shape=[4, 8], sparsity=layout)


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 2)], ids=str)
def test_sparse_weights(block, tmp_path):
    file = Case("DENSIFY", [sparse_matrix(block)]).file()
    (expected,) = LiteRT(file).run({}).values()  # LiteRT renames this output
    assert_same(load(file, tmp_path).run({}), {"y0": expected})


def test_a_dense_layer_reads_sparse_weights_directly(tmp_path):
    case = dense_layer(sparse_matrix((1, 4)), normal(3, 8))
    check(case.file(), tmp_path, case.feeds())


def test_sparse_weights_outside_their_tensor_are_refused(tmp_path):
    with pytest.raises(strop.Error, match=r"tensor 't0'.*sparse layout is damaged"):
        load(Case("DENSIFY", [sparse_matrix((1, 4), indices=[1, 0, 2, 0])]).file(), tmp_path)


def test_buffers_past_the_flatbuffer(tmp_path):
    case = Case("FULLY_CONNECTED", [normal(2, 8), weights(5, 8), bias(5)], table("FullyConnectedOptions"))
    content = case.file().to_bytes(buffers_outside=True)
    check(content, tmp_path, case.feeds())
    with pytest.raises(strop.Error, match="truncated"):
        load(content[:-4], tmp_path)
