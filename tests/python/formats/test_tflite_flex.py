"""Flex operators, and the segan file whose noise one draws. LiteRT's package cannot run these."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import networks
import strop
import write_onnx
import write_segan_tflite
from builder import Builder
from tflite_file import File, flex_options
from tflite_models import assert_same, load, normal
from write_segan_tflite import NOISE

FLEX_NOISE = Path(networks.__file__).with_name("flex_noise.tflite")


def draws(runner, count=3):
    x = normal(1, 8, 64)
    results = np.stack([runner.run({"x": x})["y"] for _ in range(count)])
    assert (results[..., 64:] == x).all()
    return results[..., :64]


def test_noise_is_standard_normal_and_fresh_on_every_run():
    noise = draws(strop.load(FLEX_NOISE, cache=False, tune=False, seed=0), 40)
    assert (noise.mean(), noise.std(), (noise**4).mean() / 3) == pytest.approx((0, 1, 1), abs=0.06)
    assert len({draw.tobytes() for draw in noise}) == len(noise)


def test_a_seed_repeats_the_sequence():
    first, again, other, unseeded = (
        strop.load(FLEX_NOISE, cache=False, tune=False, seed=seed) for seed in [1, 1, 2, None]
    )
    sequence = draws(first)
    assert np.array_equal(draws(again), sequence)
    assert not np.array_equal(draws(other), sequence)
    assert not np.array_equal(draws(unseeded), sequence)

    context = other.context(seed=7)
    sequence = draws(context)
    context.reset()
    assert np.array_equal(draws(context), sequence)


def test_complex_numbers_pass_between_flex_and_built_in_operators(tmp_path):
    graph, x = File().subgraph(), normal(3, 1, 16)

    def flex(operation, z):
        options = flex_options(operation, b"\x12" + bytes([len(operation)]) + operation.encode())
        return graph.apply(f"Flex{operation}", z, graph.constant(np.int32([16])), options=options, name="y")

    z = graph.apply("RFFT2D", graph.input(x.shape), graph.constant(np.int32([1, 16])), dtype=np.complex64)
    graph.outputs = [flex("IRFFT", z)]
    assert_same(load(graph.file, tmp_path).run({"x0": x}), {"y": x})


def layers_of(path, capfd, **options):
    """How many layers a model fuses to, and those among them that carry fused arithmetic."""
    strop.load(path, cache=False, tune=False, verbose=True, **options)
    story = capfd.readouterr().err.rpartition("after fuse: ")[2]
    return int(story.split()[0]), Counter(re.findall(r": (Conv\w* with .*)", story))


@pytest.mark.parametrize("narrowing", [8, pytest.param(1, marks=pytest.mark.slow)])
def test_segan_as_its_users_have_it_matches_its_onnx_twin(narrowing, tmp_path, capfd):
    network, file, twin = Builder(), tmp_path / "segan.tflite", tmp_path / "segan.onnx"
    networks.segan(network, narrowing)
    write_segan_tflite.write(network.steps, file)
    write_onnx.write(network.steps, twin)

    wav = normal(1, 16384, 1)
    engine = strop.load(file, outputs=["g_ae/Tanh", NOISE], cache=False, tune=False)
    clean, noise = engine.run({"wav": wav}).values()
    feeds = {name: x.transpose(0, 2, 1)[..., None] for name, x in [("wav", wav), ("z", noise)]}
    expected = onnxruntime.InferenceSession(twin).run(None, feeds)[0].reshape(clean.shape)
    assert np.linalg.norm(clean - expected) <= 1e-4 * np.linalg.norm(expected)

    fed = strop.load(file, shapes={NOISE: noise.shape}, cache=False, tune=False)
    assert_same(fed.run({"wav": wav, NOISE: noise}), {"g_ae/Tanh": expected}, tolerance=1e-4)

    count, fused = layers_of(twin, capfd)
    assert fused.total() == 22
    assert layers_of(file, capfd, shapes={NOISE: noise.shape}) == (count, fused)
    # One more layer draws the noise, and one counts the runs.
    assert layers_of(file, capfd) == (count + 2, fused)
