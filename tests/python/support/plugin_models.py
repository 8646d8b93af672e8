"""A model that needs the example plug-in."""

import numpy as np

from onnx_models import floats, parse

X = floats(2, 5)
STRETCHED = """stretched (float[N, {length}] x) => (float[N, ?] y) {{
    bent = Tanh(x)
    [stretcher] long = local.Stretch<times = {times}, gain = 0.5>(bent)
    y = Relu(long)
}}"""


def content(text):
    return parse(text).SerializeToString()


def stretched_model(length=5, times=3):
    return content(STRETCHED.format(length=length, times=times))


def assert_stretches(engine, x=X):
    expected = np.maximum(np.repeat(np.tanh(x), 3, -1) / 2, 0)
    np.testing.assert_allclose(engine.run({"x": x})["y"], expected, atol=1e-6)
