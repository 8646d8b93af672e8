"""Calibration as a user meets it: where samples come from, and the files that keep ranges."""

import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

import strop
from folders import RELEASED
from onnx_models import constant, floats, make_model, weights

# Made by the first release that could calibrate, and never to be made again. The model gives its input back
# through two layers: `first` doubles it, and `second` halves that.
FORMAT_1_MODEL = RELEASED / "calibration_1.onnx"
FORMAT_1 = RELEASED / "calibration_1.json"

PLAIN = {"precision": "int8", "guard": False, "tune": False, "cache": False}


def saved(folder, nodes, inputs, outputs=("y",), **options):
    onnx.save(make_model(nodes, inputs, outputs)[0], folder / "model.onnx", **options)
    return folder / "model.onnx"


@pytest.fixture
def convolutions(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["sums"], "first", pads=[1] * 4),
        helper.make_node("Relu", ["sums"], ["hidden: 1"], "relu"),
        helper.make_node("Conv", ["hidden: 1", "w2"], ["y"], "second"),
    ]
    return saved(
        tmp_path, nodes, {"x": floats(1, 3, 8, 8), "w1": weights(8, 3, 3, 3), "w2": weights(4, 8, 1, 1)}
    )


@pytest.fixture
def two_inputs(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["a", "wa"], ["p"], "left"),
        helper.make_node("MatMul", ["b", "wb"], ["q"], "right"),
        helper.make_node("Add", ["p", "q"], ["y"]),
    ]
    return saved(
        tmp_path, nodes, {"a": floats(1, 4), "b": floats(1, 6), "wa": weights(4, 2), "wb": weights(6, 2)}
    )


@pytest.fixture
def calibrated(tmp_path):
    """The content of the file that calibrating a model saves."""

    def calibrate(model, **options):
        strop.load(model, save_calibration=tmp_path / "ranges.json", **PLAIN, **options)
        return json.loads((tmp_path / "ranges.json").read_text())

    return calibrate


@pytest.fixture
def samples(tmp_path):
    (tmp_path / "samples").mkdir()
    return tmp_path / "samples"


def assert_measures(layer, channels_last):
    rows = channels_last.reshape(-1, channels_last.shape[-1])
    expected = {"low": rows.min(0), "high": rows.max(0), "mean": rows.mean(0), "deviation": rows.std(0)}
    for name, numbers in expected.items():
        np.testing.assert_allclose(layer[name], numbers, atol=1e-5, err_msg=name)


def test_a_folder_of_pictures_follows_the_recipe(convolutions, samples, calibrated):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    (samples / "cats").mkdir()
    for name, picture in zip(("a.png", "B.PNG", "cats/c.ppm"), pixels, strict=True):
        Image.fromarray(picture).save(samples / name)
    for stray in ("._a.png", "notes.txt", "labels.npy"):
        (samples / stray).write_text("not a sample")

    file = calibrated(convolutions, samples=samples, recipe={"scale": 0.5, "mean": 10})
    assert file["samples"] == 3
    assert_measures(file["layers"]["first"], pixels * 0.5 - 10)


def test_arrays_may_be_single_or_stacked(convolutions, samples, calibrated):
    x = floats(6, 3, 8, 8)
    np.save(samples / "batch of one.npy", x[:1])
    np.save(samples / "no batch.npy", x[1].astype(np.float64))
    np.savez(samples / "stack.npz", x[2:4])
    np.savez_compressed(samples / "named.npz", x=x[4:, None], labels=["cat", "dog"])
    Image.new("RGB", (4, 4)).save(samples / "plot.png")

    file = calibrated(convolutions, samples=samples, calibration_method="minmax")
    assert (file["samples"], file["method"]) == (6, "minmax")
    assert file["layers"]["first"]["range"] == pytest.approx([x.min(), x.max()])
    assert_measures(file["layers"]["first"], x.transpose(0, 2, 3, 1))


def test_an_archive_feeds_several_inputs(two_inputs, samples, calibrated):
    a, b = floats(5, 4), floats(5, 6)
    np.savez(samples / "all.npz", b=b, a=a)
    layers = calibrated(two_inputs, samples=samples / "all.npz")["layers"]
    assert_measures(layers["left"], a)
    assert_measures(layers["right"], b)


def write_damaged(path, damage):
    np.savez_compressed(path, a=floats(50, 4), b=floats(50, 6))
    path.write_bytes(damage(path.read_bytes()))


def write_other_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.npy", "no array")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.txt", Path.touch, "no pictures, .npy files or .npz files"),
        ("a.png", Path.touch, "the model has 2 inputs"),
        ("a.npy", lambda path: np.save(path, floats(4)), "a.npy: the model has 2 inputs"),
        (
            "a.npz",
            lambda path: np.savez(path, a=floats(4), c=floats(6)),
            "no array for input 'b', only 'a', 'c'",
        ),
        ("a.npz", lambda path: np.savez(path, a=floats(4), b=floats(7)), "a.npz: input 'b' is 1x6"),
        ("a.npz", lambda path: write_damaged(path, lambda data: data[:500]), "a.npz: it is cut short"),
        (
            "a.npz",
            lambda path: write_damaged(path, lambda data: data[:300] + b"1234" + data[304:]),
            "damaged",
        ),
        ("a.npz", write_other_archive, "array 'a': it is not a .npy file"),
    ],
)
def test_samples_that_do_not_fit_are_named(two_inputs, samples, name, write, message):
    write(samples / name)
    with pytest.raises(strop.Error, match=message):
        strop.load(two_inputs, samples=samples, **PLAIN)


def test_a_saved_calibration_gives_the_same_engine(convolutions, tmp_path):
    x = floats(4, 1, 3, 8, 8) * np.float32([100, 1, 1])[:, None, None]
    first = strop.load(convolutions, samples=list(x), save_calibration=tmp_path / "a.json", **PLAIN)
    renamed = shutil.copy(convolutions, tmp_path / "renamed.onnx")
    second = strop.load(renamed, calibration=tmp_path / "a.json", **PLAIN)
    np.testing.assert_array_equal(second.run({"x": x[0]})["y"], first.run({"x": x[0]})["y"])


@pytest.mark.parametrize("as_saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_format_1_opens_whole(tmp_path, calibrated, as_saved):
    (tmp_path / "old.json").write_bytes(as_saved(FORMAT_1.read_text()).encode())
    old = json.loads(FORMAT_1.read_text())
    assert calibrated(FORMAT_1_MODEL, calibration=tmp_path / "old.json")["layers"] == old["layers"]

    # The first layer's range is from 0 to 2.55, in steps of 0.01.
    engine = strop.load(FORMAT_1_MODEL, calibration=tmp_path / "old.json", **PLAIN)
    y = engine.run({"x": np.float32([[-1, 0.014, 1.276, 9]] * 4)})["y"]
    np.testing.assert_allclose(y, [[0, 0.01, 1.28, 2.55]] * 4, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(version=2), "format 2, and this Strop reads up to 1"),
        (lambda file: file.update(fingerprint="0" * 32), "made for another model"),
        (lambda file: file.pop("layers"), "damaged"),
        (lambda file: file.pop("format"), "neither Strop's calibration file nor TensorRT's cache"),
        (lambda file: file["layers"]["first"].update(range=[2, 1]), "layer 'first': its range"),
        (lambda file: file["layers"]["first"].update(range=[0, 1e39]), "too large"),
        (lambda file: file["layers"]["first"].update(mean=[0]), "must have one length"),
        (lambda file: file["layers"]["first"].update(correlation=3), "between -1 and 1"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, change, message):
    file = json.loads(FORMAT_1.read_text())
    change(file)
    (tmp_path / "faulty.json").write_text(json.dumps(file))
    with pytest.raises(strop.Error, match=f"faulty.json: .*{message}"):
        strop.load(FORMAT_1_MODEL, calibration=tmp_path / "faulty.json", **PLAIN)


def test_a_file_may_be_edited(tmp_path):
    file = json.loads(FORMAT_1.read_text()) | {"layers": {"second": {"range": [0, 510]}}, "note": "by hand"}
    (tmp_path / "edited.json").write_text(json.dumps(file))
    engine = strop.load(FORMAT_1_MODEL, calibration=tmp_path / "edited.json", **PLAIN)
    y = engine.run({"x": np.float32([[-1, 0.4, 99.7, 300]] * 4)})["y"]
    np.testing.assert_allclose(y, [[0, 0, 100, 255]] * 4, atol=1e-3)


def test_external_weights_are_part_of_the_model(tmp_path, calibrated):
    def model_with(factor):
        (tmp_path / "weights").unlink(missing_ok=True)
        inputs = {"x": floats(1, 4), "w": constant(factor * np.eye(4))}
        options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
        return saved(tmp_path, [helper.make_node("MatMul", ["x", "w"], ["y"])], inputs, **options)

    calibrated(model_with(1), samples=[floats(1, 4)])
    with pytest.raises(strop.Error, match="made for another model"):
        strop.load(model_with(2), calibration=tmp_path / "ranges.json", **PLAIN)


def test_saving_replaces_only_a_calibration(convolutions, tmp_path, calibrated):
    for _ in range(2):
        calibrated(convolutions, samples=[floats(1, 3, 8, 8)])
    (tmp_path / "ranges.json").write_text('{"my": "results"}')
    with pytest.raises(strop.Error, match="not one of Strop's calibrations"):
        calibrated(convolutions, samples=[floats(1, 3, 8, 8)])
    assert (tmp_path / "ranges.json").read_text() == '{"my": "results"}'


def tensorrt_cache(folder, limits, newline="\n"):
    lines = [f"{name}: {struct.pack('>f', limit / 127).hex()}" for name, limit in limits.items()]
    (folder / "cache").write_bytes(newline.join(["TRT-8601-EntropyCalibration2", *lines, ""]).encode())
    return folder / "cache"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_tensorrts_cache_gives_the_ranges_of_tensors(convolutions, tmp_path, calibrated, newline):
    limits = {"x": 3, "sums": 9, "hidden: 1": 5, "(Unnamed Layer* 3) [Constant]_output": 1, "y": np.inf}
    file = calibrated(convolutions, calibration=tensorrt_cache(tmp_path, limits, newline))
    assert file["method"] == "tensorrt"
    assert file["layers"]["first"]["range"] == pytest.approx([-3, 3])
    assert file["layers"]["second"]["range"] == pytest.approx([0, 5])


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"x": 1, "conv1": 1, "relu1": 1}, "another model: this one has only 1 of its 3 tensors"),
        ({"y": 1}, "another model: it has the inputs of only 0 of this one's 2 layers"),
        ({"x\nsums": 1}, "line 2 is not a tensor's name"),
    ],
)
def test_tensorrts_cache_must_match(convolutions, tmp_path, limits, message):
    with pytest.raises(strop.Error, match=message):
        strop.load(convolutions, calibration=tensorrt_cache(tmp_path, limits), **PLAIN)
