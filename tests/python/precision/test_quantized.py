"""Networks that ONNX Runtime's tools have quantised run in integer layers, and give its answers."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

import strop
from onnx_models import constant, floats, make_model, oracle, weights

STATIC_FORMS = {
    "int8 for each tensor": {},
    "uint8 and channels": {"activation_type": QuantType.QUInt8, "per_channel": True},
    "uint8 weights": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "QLinear operators": {"activation_type": QuantType.QUInt8, "quant_format": QuantFormat.QOperator},
}


class OneSample(CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def save_network(path):
    """A stem, a pool, a gated depthwise block with a residual, a join and a head. Its batch is open."""
    same = {"pads": [1, 1, 1, 1]}
    nodes = [
        make_node("Conv", ["x", "stem_weights", "bias"], ["stem"], "stem", strides=[2, 2], **same),
        make_node("Relu", ["stem"], ["active"]),
        make_node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Conv", ["pooled", "depthwise_weights"], ["depthwise"], "depthwise", group=96, **same),
        make_node("Sigmoid", ["depthwise"], ["gate"]),
        make_node("Mul", ["depthwise", "gate"], ["gated"]),
        make_node("Conv", ["gated", "wide_weights"], ["wide"], "wide", **same),
        make_node("Add", ["wide", "pooled"], ["sum"]),
        make_node("Concat", ["sum", "pooled"], ["joined"], axis=1),
        make_node("Conv", ["joined", "head_weights"], ["y"], "head"),
    ]
    inputs = {
        "x": floats(2, 3, 52, 44),
        "stem_weights": weights(96, 3, 3, 3),
        "bias": weights(96),
        "depthwise_weights": weights(96, 1, 3, 3),
        "wide_weights": constant(0.05 * floats(96, 96, 3, 3)),
        "head_weights": weights(10, 192, 1, 1),
    }
    model, feeds = make_model(nodes, inputs, ["y"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return feeds


def assert_quantised_alike(path, feeds):
    engine = strop.load(path, cache=False)
    engine.save(path.with_suffix(".engine"))
    reopened = strop.load(path.with_suffix(".engine"))
    for batch in (2, 1):
        some = {"x": feeds["x"][:batch]}
        (expected,) = oracle(path).run(None, some)
        got = engine.run(some)["y"]
        # A step in a few early results moves a few of the last.
        assert np.linalg.norm(got - expected) <= 5e-3 * np.linalg.norm(expected)
        np.testing.assert_array_equal(reopened.run(some)["y"], got)
    convolutions = [layer for layer in strop.compare(engine, feeds)["layers"] if "Conv" in layer["type"]]
    assert [layer["precision"] for layer in convolutions] == ["int8"] * 4


@pytest.mark.parametrize("form", STATIC_FORMS)
def test_static_quantisation(form, tmp_path):
    feeds = save_network(tmp_path / "float.onnx")
    quantize_static(tmp_path / "float.onnx", tmp_path / "model.onnx", OneSample(feeds), **STATIC_FORMS[form])
    assert_quantised_alike(tmp_path / "model.onnx", feeds)


def test_dynamic_quantisation(tmp_path):
    feeds = save_network(tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "model.onnx", weight_type=QuantType.QUInt8)
    assert_quantised_alike(tmp_path / "model.onnx", feeds)
