"""The operators that ONNX Runtime's optimisers and quantisers add, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_models import check, constant, floats, integers, one_node, weights

TOKENS = floats(2, 3, 32)
PADDING = np.array([[1, 1, 1, 1, 1], [0, 1, 1, 1, 0]], np.int32)
ANGLES = floats(9, 8)
TABLES = constant(np.cos(ANGLES)), constant(np.sin(ANGLES))


def contrib(op_type, *inputs, **attributes):
    return one_node(op_type, 21, *inputs, domain="com.microsoft", **attributes)


def octets(*shape):
    return integers(0, 256, *shape, dtype=np.uint8)


def small_codes(*shape):
    """Few enough bits that ONNX Runtime's 16-bit pair sums cannot saturate."""
    return constant(integers(-63, 64, *shape, dtype=np.int8))


def int32(values):
    return np.array(values, np.int32)


def attention(*more, **attributes):
    return contrib("Attention", TOKENS, weights(32, 96), weights(96), *more, num_heads=2, **attributes)


def grouped(length, past, totals, *more, **attributes):
    caches = [floats(len(totals), 2, past, 16) for _ in range(2)]
    projections = [floats(len(totals), length, heads * 16) for heads in (4, 2, 2)]
    lengths = int32(totals) - 1, int32(max(totals))
    return contrib(
        "GroupQueryAttention",
        *projections,
        *caches,
        *lengths,
        *more,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


def n_bits(bits, *more):
    packed = constant(octets(6, 2, 2 * bits))
    return contrib(
        "MatMulNBits", floats(2, 3, 30), packed, weights(6, 2), *more, K=30, N=6, bits=bits, block_size=16
    )


FLOAT_CASES = {
    "attention": attention(PADDING[:, :3]),
    "attention by lengths": attention(int32([3, 2]), None, floats(1, 2, 3, 3), scale=0.1),
    "attention by ends and starts": attention(int32([3, 2, 1, 0])),
    "attention with a past": attention(PADDING, floats(2, 2, 2, 2, 16), outputs=2, unidirectional=1),
    "attention with narrow values": contrib(
        "Attention", TOKENS, weights(32, 80), weights(80), num_heads=2, qkv_hidden_sizes=[32, 32, 16]
    ),
    "bias gelu": contrib("BiasGelu", TOKENS, weights(32)),
    "cross attention": contrib(
        "MultiHeadAttention", TOKENS, floats(2, 5, 32), floats(2, 5, 16), weights(80), PADDING, num_heads=2
    ),
    "cross attention to a cache": contrib(
        "MultiHeadAttention", TOKENS, floats(2, 2, 5, 16), floats(2, 2, 5, 16), num_heads=2
    ),
    "causal attention": contrib(
        "MultiHeadAttention",
        TOKENS,
        floats(2, 3, 32),
        floats(2, 3, 32),
        None,
        None,
        floats(2, 2, 3, 5),
        floats(2, 2, 2, 16),
        floats(2, 2, 2, 16),
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    "embedding": contrib(
        "EmbedLayerNormalization",
        int32([[1, 4, 2], [0, 3, 3]]),
        int32([[0, 0, 1], [0, 1, 1]]),
        weights(5, 8),
        weights(6, 8),
        weights(2, 8),
        weights(8),
        weights(8),
        int32([[1, 1, 1], [1, 1, 0]]),
        outputs=3,
        epsilon=1e-5,
    ),
    "fast gelu": contrib("FastGelu", TOKENS, weights(32)),
    "fused conv": contrib(
        "FusedConv",
        floats(1, 2, 5, 5),
        weights(3, 2, 3, 3),
        weights(3),
        floats(1, 3, 3, 3),
        activation="Clip",
        activation_params=[-0.5, 1.0],
    ),
    "fused gemm": contrib(
        "FusedGemm",
        floats(2, 4),
        weights(3, 4),
        weights(3),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.3,
    ),
    "fused product": contrib(
        "FusedMatMul", floats(4, 2, 3), floats(2, 5, 4), transA=1, transBatchA=1, transB=1, alpha=0.5
    ),
    "gather of bytes": contrib(
        "GatherBlockQuantized",
        constant(octets(5, 16)),
        np.array([[4, 0]]),
        weights(5, 2),
        constant(octets(5, 1)),
        block_size=16,
    ),
    "gather of int4": contrib(
        "GatherBlockQuantized",
        helper.make_tensor("", TensorProto.INT4, [5, 20], integers(-8, 8, 100)),
        np.array([3, 1]),
        weights(5, 2),
        block_size=16,
    ),
    "gelu": contrib("Gelu", TOKENS),
    "grouped prompt": grouped(4, 0, [4], *TABLES, do_rotary=1),
    "grouped step": grouped(1, 5, [6, 6], *TABLES, do_rotary=1, rotary_interleaved=1, softcap=2.0),
    "grouped window": grouped(3, 4, [7], local_window_size=3),
    "product of eight bits": n_bits(8),
    "product of four bits": n_bits(4, constant(octets(6, 1)), None, weights(6)),
    "product with float zeros": n_bits(4, weights(6, 2)),
    "quick gelu": contrib("QuickGelu", TOKENS),
    "rotation": contrib("RotaryEmbedding", TOKENS, np.array([[0, 1, 2], [4, 6, 8]]), *TABLES),
    "rotation from an offset": contrib(
        "RotaryEmbedding",
        floats(1, 2, 3, 20),
        np.array([2]),
        *TABLES,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    ),
    "simplified norm": one_node("SimplifiedLayerNormalization", 14, TOKENS, weights(32), axis=-1),
    "skip norm": contrib(
        "SkipLayerNormalization",
        TOKENS,
        floats(2, 3, 32),
        weights(32),
        weights(32),
        weights(32),
        outputs=["y", "", "", "sum"],
    ),
    "skip simplified norm": contrib(
        "SkipSimplifiedLayerNormalization",
        TOKENS,
        floats(2, 3, 32),
        weights(32),
        outputs=["y", "", "", "sum"],
        epsilon=1e-3,
    ),
    "dynamic product": contrib(
        "DynamicQuantizeMatMul", TOKENS, small_codes(32, 5), weights(5), None, weights(5)
    ),
    "integer product": contrib(
        "MatMulIntegerToFloat",
        octets(2, 3, 8),
        small_codes(8, 5),
        floats(),
        weights(5),
        octets(),
        small_codes(5),
        weights(5),
    ),
    "quantised attention": contrib(
        "QAttention",
        octets(2, 3, 32),
        small_codes(32, 96),
        weights(96),
        constant(0.01),
        constant(0.01),
        PADDING[:, :3],
        constant(120, np.uint8),
        num_heads=2,
    ),
}


def scale(step, zero):
    return constant(step), constant(zero, np.uint8)


def quantised(*shape):
    return octets(*shape), *scale(0.03, 120)


OUT = scale(0.05, 110)
PER_CHANNEL = constant([0.002, 0.003, 0.001]), constant([0, 0, 0], np.int8)
BIAS = constant([9000, -700, 30], np.int32)

QUANTISED_CASES = {
    "add": contrib("QLinearAdd", *quantised(2, 9), *quantised(9), *OUT),
    "average": contrib("QLinearAveragePool", *quantised(1, 2, 6, 6), *OUT, kernel_shape=[3, 3], pads=[1] * 4),
    "concat": contrib("QLinearConcat", *OUT, *quantised(2, 3), *quantised(2, 4), axis=1),
    "conv": one_node(
        "QLinearConv",
        17,
        *quantised(1, 2, 6, 6),
        small_codes(3, 2, 3, 3),
        *PER_CHANNEL,
        *OUT,
        BIAS,
        pads=[1] * 4,
    ),
    "gemm": contrib(
        "QGemm", *quantised(4, 8), small_codes(3, 8), *PER_CHANNEL, BIAS, *OUT, transB=1, alpha=2.0
    ),
    "global average": contrib("QLinearGlobalAveragePool", *quantised(1, 3, 3, 8), *OUT, channels_last=1),
    "leaky relu": contrib("QLinearLeakyRelu", *quantised(40), *OUT, alpha=0.2),
    "multiply": contrib("QLinearMul", *quantised(2, 9), *quantised(9), *OUT),
    "sigmoid": contrib("QLinearSigmoid", *quantised(40), *scale(1 / 256, 0)),
    "softmax": contrib("QLinearSoftmax", *quantised(4, 5), *scale(1 / 256, 0), opset=13, axis=-1),
    "where": contrib("QLinearWhere", octets(9) > 128, *quantised(9), *quantised(9), *OUT),
}


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_float_results_match(name, tmp_path):
    check(*FLOAT_CASES[name], tmp_path)


@pytest.mark.parametrize("name", QUANTISED_CASES)
def test_quantised_results_are_within_a_step(name, tmp_path):
    check(*QUANTISED_CASES[name], tmp_path, steps=1)


def test_quantised_lstm_differs_only_by_the_rounding_of_activations(tmp_path):
    parameters = constant(np.full((2, 16), 0.01)), constant(np.zeros((2, 16)), np.int8)
    inputs = [floats(5, 2, 3), small_codes(2, 3, 16), small_codes(2, 4, 16), weights(2, 32), *[None] * 4]
    case = contrib(
        "DynamicQuantizeLSTM", *inputs, *parameters * 2, outputs=3, hidden_size=4, direction="bidirectional"
    )
    check(*case, tmp_path, tolerance=0.02)
