"""Trained models in all four formats, against the outputs of each format's own runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from check_cases import check

from onnx_models import assert_same, declare, load, oracle
from real_models import CHAOTIC, FOLDERS, MODELS

pytestmark = pytest.mark.skipif(not MODELS, reason="STROP_TEST_MODELS is not set")


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_outputs_match(folder, request):
    if folder.name == CHAOTIC:
        reason = (
            "the last bit of a float decides a rounding, and moves ONNX Runtime too by more than the bound"
        )
        request.applymarker(pytest.mark.xfail(reason=reason, raises=ValueError))
    check(folder)


def test_dynamic_quantisation_matches_between_roundings(tmp_path):
    """Each stretch from one DynamicQuantizeLinear to the next starts from ONNX Runtime's own values."""
    model = onnx.load(Path(MODELS, CHAOTIC, "model.onnx"))
    feeds = {"input": np.load(Path(MODELS, CHAOTIC, "input_0.npy"))}
    roundings = [
        n for n in model.graph.node if n.op_type == "DynamicQuantizeLinear" and n.input[0] != "input"
    ]
    model.graph.output.extend(onnx.ValueInfoProto(name=node.input[0]) for node in roundings)
    expected = oracle(model).run(None, feeds)

    for node, value in zip(roundings, expected[1:], strict=True):
        node.input[0] += " as given"
        model.graph.input.append(declare(node.input[0], value))
        feeds[node.input[0]] = value
    assert_same(load(model, tmp_path).run(feeds), expected)
