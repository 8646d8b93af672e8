"""A network is the same engine whichever format it came in."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

import strop
from networks import NETWORKS
from real_models import model_path

QUICK = ["ssrnet", "h_classifier"]
WITH_UFF = ["ssrnet", "resnet_dream", "h_classifier"]
CASES = [
    pytest.param(name, suffix, marks=[] if name in QUICK else [pytest.mark.slow])
    for name in NETWORKS
    for suffix in [".pb", ".tflite", ".uff"]
    if suffix != ".uff" or name in WITH_UFF
]


@cache
def onnx_runtime_results(path):
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(port.shape, np.float32) for port in session.get_inputs()]
    feeds = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return feeds, session.run(None, feeds)[0]


@pytest.mark.parametrize(("name", "suffix"), CASES)
def test_outputs_match_the_onnx_twin(name, suffix, generated_models):
    feeds, expected = onnx_runtime_results(model_path(generated_models, name, ".onnx"))
    if suffix != ".uff":
        feeds = {key: np.moveaxis(x, 1, -1) for key, x in feeds.items()}
        expected = np.moveaxis(expected, 1, -1) if expected.ndim == 4 else expected
    engine = strop.load(model_path(generated_models, name, suffix), cache=False, tune=False)
    (result,) = engine.run(feeds).values()
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize(("name", "suffix"), CASES)
def test_layers_match_the_onnx_twin(name, suffix, generated_models, layer_types):
    twin = model_path(generated_models, name, ".onnx")
    feeds, output = onnx_runtime_results(twin)
    own, twins = Counter(layer_types(model_path(generated_models, name, suffix))), Counter(layer_types(twin))
    images = sum(x.ndim == 4 for x in [*feeds.values(), output])
    # An input's transpose may write straight into a concatenation, which otherwise is the copy.
    copies = [types.pop("Transpose", 0) + types.pop("Concat", 0) for types in (own, twins)]
    assert abs(copies[0] - copies[1]) <= images
    assert own == twins
