"""Whole architectures, as GraphDef and as TFLite, against Keras."""

import numpy as np
import pytest

import strop
from graph_defs import freeze, tf

pytestmark = pytest.mark.slow

# The sides of the images: the least that each takes.
SIZES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}


def pictures(count, size, seed):
    return np.random.default_rng(seed).uniform(0, 255, (count, size, size, 3)).astype(np.float32)


def lively_model(name):
    """Random weights, with batch norms that know their inputs, so activations neither die nor explode."""
    keras, size = tf.keras, SIZES[name]
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(size, size, 3), classes=20, classifier_activation=None
    )
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:  # biases and scales start as constants, which would hide mistakes
            is_scale = "gamma" in weight.name or "variable" in weight.name
            weight.assign(random.normal(0.5 if is_scale else 0.2, 0.1, weight.shape))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
            if not layer.scale:  # at unit scale, a small shift lets depth multiply every rounding error
                layer.beta.assign_add(np.full(layer.beta.shape, 0.6, np.float32))
        elif isinstance(layer, keras.layers.Dropout):
            layer.rate = 0
    model(pictures(32, size, seed=1), training=True)
    return model


def convert(name, folder):
    """Writes the two files and Keras's results, unless they are there."""
    if (folder / "expected.npy").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    model, size = lively_model(name), SIZES[name]
    graph_def, frozen = freeze(model, tf.TensorSpec([None, size, size, 3], name="x"))
    (folder / "model.pb").write_bytes(graph_def.SerializeToString())
    (folder / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())
    np.save(folder / "expected.npy", model(pictures(2, size, seed=2)))


@pytest.mark.parametrize("file", ["model.pb", "model.tflite"])
@pytest.mark.parametrize("name", SIZES)
def test_architecture(name, file, generated_models):
    folder = generated_models / "keras" / name
    convert(name, folder)
    expected, x = np.load(folder / "expected.npy"), pictures(2, SIZES[name], seed=2)
    norm = np.linalg.norm(expected)
    assert np.linalg.norm(expected[0] - expected[1]) > 0.01 * norm, "the result hardly depends on the picture"

    engine = strop.load(folder / file, cache=False, tune=False)
    (result,) = engine.run({engine.inputs[0].name: x}).values()
    assert np.linalg.norm(result - expected) <= 1e-4 * norm
