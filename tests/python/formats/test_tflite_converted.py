"""Models as TensorFlow's converter spells and quantises them, against LiteRT."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tflite_models import LiteRT, assert_same, load, normal

pytestmark = pytest.mark.slow

layers = tf.keras.layers
WITH_FLEX = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]


def sequential(*stack):
    return tf.keras.Sequential(list(stack))


def vision():
    return sequential(
        layers.Conv2D(8, 3, strides=2, padding="same", activation="relu6"),
        layers.SeparableConv2D(8, 3, dilation_rate=2, padding="same", activation="hard_silu"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Conv2DTranspose(16, 3, strides=2, padding="same"),
        layers.PReLU(shared_axes=[1, 2]),
        layers.MaxPool2D(),
        layers.Conv2D(64, 3),
        layers.GlobalAveragePooling2D(),
        layers.Dense(32),
    )


def speech():
    stack = sequential(
        layers.Conv1D(8, 3, dilation_rate=2, padding="causal"),
        layers.Bidirectional(layers.GRU(6, return_sequences=True)),
        layers.LSTM(5),
    )
    return lambda x: stack(tf.math.log1p(tf.abs(tf.signal.stft(x, 32, 8))))


def text():
    embed, attend = layers.Embedding(50, 16), layers.MultiHeadAttention(2, 8)
    head = sequential(layers.LayerNormalization(), layers.Dense(32, activation="gelu"), layers.Dense(4))

    def network(x):
        tokens = embed(tf.cast(tf.abs(x) * 7, tf.int32))
        return head(tokens + attend(tokens, tokens, use_causal_mask=True))

    return network


def convert(network, shape, **settings):
    tf.keras.utils.set_random_seed(0)
    network(normal(*[size or 8 for size in shape]))
    function = tf.function(lambda x: network(x), autograph=False).get_concrete_function(
        tf.TensorSpec(shape, name="x")
    )
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.target_spec = tf.lite.TargetSpec(**settings.pop("target", {}))
    for name, value in settings.items():
        setattr(converter, name, value)
    return converter.convert()


@pytest.mark.parametrize(
    ("make", "shape"),
    [(vision, [1, 16, 16, 3]), (vision, [None, None, None, 3]), (speech, [2, 240]), (text, [1, 9])],
)
def test_float_model(make, shape, tmp_path):
    content = convert(make(), shape)
    feeds = {"x": normal(*[size or 12 for size in shape])}
    assert_same(load(content, tmp_path).run(feeds), LiteRT(content).run(feeds), tolerance=1e-4)


def test_model_with_flex_operators(tmp_path):
    network = text()
    content = convert(network, [None, None], target={"supported_ops": WITH_FLEX})
    assert b"Flex" in content
    engine = load(content, tmp_path)
    for x in [normal(2, 5), normal(1, 9)]:
        assert_same(engine.run({"x": x}), {"Identity": network(x).numpy()}, tolerance=1e-4)


def test_recurrent_layers_that_keep_their_tensor_lists(tmp_path):
    network = sequential(layers.Bidirectional(layers.LSTM(4, return_sequences=True)), layers.GRU(5))
    target = {"supported_ops": WITH_FLEX}
    content = convert(network, [None, None, 3], target=target, _experimental_lower_tensor_list_ops=False)
    assert b"FlexTensorListSetItem" in content
    engine = load(content, tmp_path)
    for x in [normal(2, 5, 3), normal(1, 30, 3)]:
        assert_same(engine.run({"x": x}), {"Identity": network(x).numpy()})


def calibration():
    return ([normal(1, 16, 16, 3)] for _ in range(8))


OPTIMIZED = {"optimizations": [tf.lite.Optimize.DEFAULT]}
CALIBRATED = OPTIMIZED | {"representative_dataset": calibration}
SIXTEEN_BY_EIGHT = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
FORMS = {
    "float16": (OPTIMIZED | {"target": {"supported_types": [tf.float16]}}, 1e-4),
    "dynamic range": (OPTIMIZED, 0.02),
    "int8": (CALIBRATED, 0.02),
    "int16": (
        CALIBRATED | {"target": {"supported_ops": [SIXTEEN_BY_EIGHT, tf.lite.OpsSet.TFLITE_BUILTINS]}},
        0.002,
    ),
    "buffers outside": ({"_experimental_use_buffer_offset": True}, 1e-4),
}


@pytest.mark.parametrize("form", FORMS)
def test_stored_form_at_its_own_batch_and_another(form, tmp_path):
    settings, tolerance = FORMS[form]
    content, x = convert(vision(), [1, 16, 16, 3], **settings), normal(3, 16, 16, 3)
    expected = [LiteRT(content).run({"x": sample[None]})["Identity"] for sample in x]
    for batch in [1, 3]:
        (y,) = load(content, tmp_path, shapes={"x": x[:batch].shape}).run({"x": x[:batch]}).values()
        wanted = np.concatenate(expected[:batch])
        assert np.abs(y - wanted).max() <= tolerance * np.abs(wanted).max()


def test_streaming_model_with_a_variable(tmp_path):
    class Stream(tf.Module):
        def __init__(self):
            self.past = tf.Variable(normal(1, 4, 2))

        @tf.function(input_signature=[tf.TensorSpec([1, 1, 2])], autograph=False)
        def step(self, x):
            window = tf.concat([self.past, x], 1)
            self.past.assign(window[:, 1:])
            return {"mean": tf.reduce_mean(window, 1)}

    stream = Stream()
    tf.saved_model.save(stream, tmp_path / "saved", {"step": stream.step})
    content = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
    oracle = LiteRT(content).interpreter.get_signature_runner("step")
    context = load(content, tmp_path, signature="step").context()
    for x in normal(6, 1, 1, 2):
        assert_same(context.run({"x": x}), oracle(x=x))
