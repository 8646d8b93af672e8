"""What `strop run` takes besides .npy files."""

import re
import subprocess
import sys
import wave

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from toy_models import identity, noise, write_model

RATE = 8000


@pytest.fixture
def echo(tmp_path, command):
    """What an input of this shape and type gets from these words."""

    def run(shape, dtype, *words):
        command("run", identity(tmp_path / "m.onnx", shape, dtype), "--input", *words, "--save", tmp_path)
        return np.load(tmp_path / "output_0.npy")

    return run


def write_wav(path, samples, rate=RATE, width=2):
    """`samples` are integers, frames x channels."""
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i4").reshape(-1, 1).view(np.uint8)[:, :width].tobytes())
    return path


def read_wav(path):
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return samples.reshape(-1, file.getnchannels()), file.getframerate()


def speech(frames, channels=1, bits=16):
    return np.random.RandomState(0).randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (frames, channels))


@pytest.mark.parametrize(
    ("shape", "dtype", "text", "expected"),
    [
        ([1, 1, 1, 1], np.float32, "x=30.5", [[[[30.5]]]]),
        ([], np.float64, "x=-1e-3", -1e-3),
        (["batch", "n"], np.int64, f"x=101, +7,{2**62 + 1}", [[101, 7, 2**62 + 1]]),
        ([2], np.bool_, "true,0", [True, False]),
        (["batch", 2], np.int32, "zeros", [[0, 0]]),
    ],
)
def test_numbers_take_the_inputs_type_and_shape(echo, shape, dtype, text, expected):
    np.testing.assert_array_equal(echo(shape, dtype, text), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "text", "message"),
    [
        (np.float32, "30,5,1", "takes 2 numbers, not 3"),
        (np.int32, "1,2.5", "cannot hold 2.5"),
        (np.uint8, "-1,0", "cannot hold -1"),
        (np.bool_, "1,2", "cannot hold 2"),
        (np.float32, "1,two", "cannot open 1,two"),
    ],
)
def test_numbers_that_do_not_fit_are_refused(tmp_path, command, dtype, text, message):
    model = identity(tmp_path / "m.onnx", [2], dtype)
    assert message in command("run", model, "--input", f"x={text}", status=1).stderr


def test_noise_is_standard_normal_and_follows_the_seed(echo):
    first, again, other = (echo([10000], np.float32, "noise", "--seed", seed) for seed in (1, 1, 2))
    assert (first.mean(), first.std()) == pytest.approx((0, 1), abs=0.05)
    assert (first == again).all()
    assert (first != other).any()


def test_raw_bytes_must_fill_the_input(tmp_path, command, echo):
    x = noise(5, 3)
    x.tofile(tmp_path / "x.dat")
    np.testing.assert_array_equal(echo(["n", 3], np.float32, tmp_path / "x.dat"), x, strict=True)
    done = command("run", identity(tmp_path / "m.onnx", [4, 4]), "--input", tmp_path / "x.dat", status=1)
    assert "it has 60 bytes, and input 'x' takes 64" in done.stderr
    (tmp_path / "x.raw").write_bytes(b"P6 1")
    assert echo([4], np.uint8, tmp_path / "x.raw").tobytes() == b"P6 1"


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("x.csv", "numpy.save"), ("x.npz", "numpy.save"), ("x.HEIC", "JPEG"), ("x.m4a", "WAV")],
)
def test_files_of_other_formats_do_not_pass_for_raw_bytes(tmp_path, command, name, remedy):
    (tmp_path / name).write_text("1.0,2.0,3.0\n")
    model = identity(tmp_path / "m.onnx", ["n"])
    assert remedy in command("run", model, "--input", tmp_path / name, status=1).stderr


def test_a_picture_follows_the_printed_recipe(tmp_path, command, echo):
    Image.new("RGB", (5, 4), (10, 20, 30)).save(tmp_path / "p.png")
    got = echo([1, 3, "h", "w"], np.float32, tmp_path / "p.png", "--channels", "bgr", "--mean", "1,2,3")
    np.testing.assert_array_equal(got, np.broadcast_to(np.reshape([29, 18, 7], (3, 1, 1)), (1, 3, 4, 5)))
    words = ["run", tmp_path / "m.onnx", "--input", tmp_path / "p.png"]
    assert "Preprocessing of x: unit (" in command(*words, "--recipe", "unit").stderr
    assert "inception" in command(*words, status=1).stderr


@pytest.mark.parametrize(
    ("shape", "channels"),
    [([64], 1), ([1, 1, 64, 1], 1), (["batch", 64, 2], 2), ([3, 2, 64], 2), ([2, 64], 2), (["b", "t"], 1)],
    ids=str,
)
@pytest.mark.parametrize("frames", [1, 192, 1000])
def test_a_recording_of_any_length_survives_its_windows(tmp_path, command, shape, channels, frames):
    samples = speech(frames, channels)
    words = ["--input", write_wav(tmp_path / "in.wav", samples), "--sample-rate", RATE, "--save", tmp_path]
    command("run", identity(tmp_path / "m.onnx", shape), *words)
    got, rate = read_wav(tmp_path / "output_0.wav")
    np.testing.assert_array_equal(got, samples)
    assert rate == RATE


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_pcm_is_scaled_to_one_and_other_outputs_are_stacked(tmp_path, command, width):
    nodes = [helper.make_node("ReduceMax", ["x", "time"], ["peaks"], keepdims=0)]
    model = write_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, 10]}, ["peaks"], {"time": np.array([2])})
    samples = speech(30, 2, 8 * width)
    sound = write_wav(tmp_path / "in.wav", samples + (128 if width == 1 else 0), width=width)
    command("run", model, "--input", sound, "--sample-rate", RATE, "--save", tmp_path)
    expected = samples.reshape(3, 1, 10, 2).max(2) / 2 ** (8 * width - 1)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), expected, rtol=1e-6)


def test_other_inputs_repeat_and_loud_results_clip(tmp_path, command):
    model = write_model(
        tmp_path / "m.onnx", [helper.make_node("Mul", ["x", "g"], ["y"])], {"x": [16], "g": []}, ["y"]
    )
    samples = speech(50)
    words = ["--input", f"x={write_wav(tmp_path / 'in.wav', samples)}", "--input", "g=2", "--save", tmp_path]
    assert "beyond full scale" in command("run", model, *words, "--sample-rate", RATE).stdout
    np.testing.assert_array_equal(read_wav(tmp_path / "output_0.wav")[0], np.clip(2 * samples, -32768, 32767))


@pytest.mark.parametrize("rate", [44100, RATE, 5000])
def test_rate_and_channels_are_converted_only_on_request(tmp_path, command, rate):
    def tone(rate):
        return 10000 * np.sin(2 * np.pi * 440 * np.arange(rate * 3 // 2) / rate)

    sound = write_wav(tmp_path / "in.wav", np.stack([2 * tone(rate), 0 * tone(rate)], 1), rate)
    model, engine = identity(tmp_path / "m.onnx", [1, 700]), tmp_path / "m.engine"
    assert "give that with --sample-rate" in command("run", model, "--input", sound, status=1).stderr
    command("build", model, "--sample-rate", RATE, "-o", engine)
    assert f"has {rate} Hz and 2 channel(s)" in command("run", engine, "--input", sound, status=1).stderr

    command("run", engine, "--input", sound, "--convert", "--save", tmp_path)
    got, got_rate = read_wav(tmp_path / "output_0.wav")
    assert (got_rate, got.shape) == (RATE, (RATE * 3 // 2, 1))
    np.testing.assert_allclose(got[300:-300, 0], tone(RATE)[300:-300], atol=3)


def test_a_long_recording_takes_no_more_memory(tmp_path, executable):
    def peak_kibibytes(frames):
        sound = write_wav(tmp_path / "in.wav", np.zeros((frames, 1), np.int16))
        words = [executable, "run", model, "--input", sound, "--sample-rate", str(RATE), "--save", tmp_path]
        # A child's peak starts from its parent's, so a small parent comes between.
        script = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        done = subprocess.run([sys.executable, "-S", "-c", script, *words], capture_output=True, text=True)
        assert done.stdout.startswith(f"{frames} frames")
        return int(re.findall(r"\d+", done.stdout)[-1])

    model = identity(tmp_path / "m.onnx", [1, 16384])
    assert peak_kibibytes(10_000_000) < peak_kibibytes(20_000) + 5000


def test_bad_sound_is_refused_and_leaves_no_file(tmp_path, command):
    model = write_model(tmp_path / "m.onnx", [helper.make_node("Sqrt", ["x"], ["y"])], {"x": [4]}, ["y"])
    (tmp_path / "text.wav").write_text("no sound")
    write_wav(tmp_path / "empty.wav", speech(0))
    write_wav(tmp_path / "negative.wav", np.arange(8, -8, -1)[:, None])
    for name, message in [("text", "as sound"), ("empty", "no sound in it"), ("negative", "nan in window 3")]:
        words = ["--input", tmp_path / f"{name}.wav", "--sample-rate", RATE, "--save", tmp_path / "out"]
        assert message in command("run", model, *words, status=1).stderr
    assert not list((tmp_path / "out").iterdir())
