"""The programs of examples/, copied out of the checkout and built against an installation."""

import shutil
import subprocess
import sys
import wave

import numpy as np
import pytest

import strop
from folders import ROOT
from onnx_models import oracle
from plugin_models import assert_stretches, stretched_model
from programs import output
from real_models import FOLDERS, model_path
from tflite_cases import Activation
from tflite_file import table
from tflite_models import Case, LiteRT, bias, state, weights
from toy_models import noise

EXAMPLES = ROOT / "examples"
STRICT = "-Wall -Wextra -Wpedantic -Werror"


@pytest.fixture(scope="module")
def built(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    source = shutil.copytree(EXAMPLES, folder / "source")
    settings = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_C_FLAGS=-std=c99 {STRICT}",
        f"-DCMAKE_CXX_FLAGS={STRICT}",
    ]
    output("cmake", "-S", source, "-B", folder, "-GNinja", *settings)
    output("cmake", "--build", folder)
    return folder


def test_ssrnets_yaw_goes_into_resnet_dream(built, generated_models, tmp_path):
    models = [model_path(generated_models, name, ".onnx") for name in ("ssrnet", "resnet_dream")]
    faces = {tmp_path / str(side): noise(1, 3, side, side) for side in (64, 224)}
    for path, face in faces.items():
        face.tofile(path)
    yaw, *embedding = map(float, output(built / "face_embedding", *models, *faces).split())

    small, large = faces.values()
    angles = oracle(models[0]).run(None, {"input_1": small})[0]
    (expected,) = oracle(models[1]).run(None, {"input_img": large, "input_yaw": angles[:, :1, None, None]})
    assert yaw == pytest.approx(angles[0, 0], abs=1e-2)
    np.testing.assert_allclose(embedding, expected[0], atol=1e-3 * abs(expected).max())


def test_sound_streams_through_a_model_with_state(built, tmp_path):
    frames = noise(20, 1, 32)
    frames[-1, :, 10:] = 0
    parameters = [weights(8, 32), weights(8, 8), bias(8), state(1, 8)]
    options = table("RNNOptions", fusedActivationFunction=Activation.TANH)
    model = Case("RNN", [frames[0], *parameters], options).file()
    (tmp_path / "m.tflite").write_bytes(model.to_bytes())
    sound = frames.reshape(-1)[:-22].tobytes()
    results = subprocess.check_output([built / "stream_audio", tmp_path / "m.tflite"], input=sound)

    lite = LiteRT(model)
    expected = [lite.run({"x0": frame})["y0"] for frame in frames]
    np.testing.assert_allclose(np.frombuffer(results, np.float32), np.ravel(expected), atol=1e-4)


def test_the_c_program_reports_a_failure(built):
    done = subprocess.run([built / "stream_audio", "absent.tflite"], capture_output=True, text=True)
    assert done.returncode == 1 and "absent.tflite: No such file" in done.stderr


def test_the_plugin_needs_only_the_installed_headers(built):
    assert_stretches(strop.load(stretched_model(), plugins=[built / "libstretch.so"]))


def test_the_voice_detector_carries_its_state(tmp_path):
    folder = next((folder for folder in FOLDERS if folder.name == "silero_voice_activity"), None)
    if folder is None:
        pytest.skip("STROP_TEST_MODELS has no Silero")
    samples = np.int16(np.tile(np.load(folder / "input_0.npy").ravel(), 4) * 32767)
    with wave.open(str(tmp_path / "speech.wav"), "w") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    program = shutil.copy(EXAMPLES / "voice_activity.py", tmp_path)
    lines = output(sys.executable, program, folder / "model.onnx", tmp_path / "speech.wav").splitlines()

    session, memory = oracle(folder / "model.onnx"), np.zeros((2, 1, 128), np.float32)
    padded = np.float32([np.pad(samples, (64, 0)) / 32768])
    assert len(lines) == len(samples) // 512
    for index, line in enumerate(lines):
        window = padded[:, index * 512 : index * 512 + 576]
        speech, memory = session.run(None, {"input": window, "state": memory, "sr": np.array(16_000)})
        assert float(line.split()[1]) == pytest.approx(speech.item(), abs=1e-3)
