"""Model files as people come by them: with external data, damaged, or not models at all."""

import contextlib
import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import pytest

import strop
from onnx_models import assert_same, floats, one_node, oracle, weights

MODEL, FEEDS = one_node("Conv", 17, floats(1, 2, 5, 5), weights(3, 2, 3, 3), weights(3), pads=[1] * 4)


def run(path):
    return strop.load(path, cache=False).run(FEEDS)


def assert_runs(path):
    assert_same(run(path), oracle(MODEL).run(None, FEEDS))


def save_apart(folder, location="weights.bin"):
    """Saves the weights as folder/weights.bin, and a model that looks for them at `location`."""
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.load_from_string(MODEL.SerializeToString())
    onnx.save(
        model, folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0
    )
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = str(location)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_found_beside_the_model(tmp_path, monkeypatch):
    assert_runs(save_apart(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert_runs("model.onnx")


def test_external_data_is_found_in_a_hugging_face_cache(tmp_path):
    save_apart(tmp_path / "blobs")
    snapshot = tmp_path / "snapshots" / "main" / "onnx"
    snapshot.mkdir(parents=True)
    for name, digest in (("model.onnx", "1f0a"), ("weights.bin", "77c3")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / digest)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    assert_runs(snapshot / "model.onnx")


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_from_another_folder_is_refused(way, tmp_path):
    elsewhere = save_apart(tmp_path / "other").with_name("weights.bin")
    location = {"relative": "a/../../other/weights.bin", "absolute": elsewhere, "link": "link"}[way]
    path = save_apart(tmp_path / "own", location)
    path.with_name("link").symlink_to(elsewhere)
    with pytest.raises(strop.Error, match="outside the model's folder"):
        run(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing"),
        (b"1234", "is truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_faulty_external_data_is_named(content, message, tmp_path):
    path = save_apart(tmp_path)
    (tmp_path / "weights.bin").unlink()
    if content:
        (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(strop.Error, match=f"'weights.bin'.*{message}"):
        run(path)


def test_the_extension_does_not_matter(tmp_path):
    (tmp_path / "model.tflite").write_bytes(MODEL.SerializeToString())
    assert_runs(tmp_path / "model.tflite")


def zipped(name, content=b"0"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return buffer.getvalue()


def field(number, content):
    """A length-delimited field of a protocol buffer, for a number and a length that fit a byte."""
    return bytes([number << 3 | 2, len(content)]) + content


META_GRAPH = field(1, field(4, b"serve")) + field(2, field(1, field(1, b"x") + field(2, b"Placeholder")))

OTHER_FILES = [
    (b"", "the file is empty"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
    (b"\n\n<!DOCTYPE html>\n<html lang='en'>", "an HTML page"),
    (zipped("resnet/data.pkl"), "a PyTorch checkpoint"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "a PyTorch checkpoint"),
    (pickle.dumps({"w": [1.0]}), "a Python pickle"),
    (b"ftrt\0\0\0\0\xef\0\0\0", "a TensorRT engine"),
    (field(1, b"AlexNet") + b"\xa2\x06\x07" + field(1, b"conv1"), "a Caffe model"),
    (b'name: "AlexNet"\nlayer {\n  name: "data"\n}', "a Caffe model"),
    (b"\x89HDF\r\n\x1a\n\0\0\0\0", "a Keras model"),
    (zipped("metadata.json", b'{"keras_version": "3.0"}'), "a Keras model"),
    (b'\x38\0\0\0\0\0\0\0{"w":{"dtype":"F32"', "a safetensors file"),
    (zipped("model.onnx"), "a ZIP archive"),
    (gzip.compress(b"model"), "a gzip archive"),
    (tarred(), "a tar archive"),
    (b"\x08\x01" + field(2, META_GRAPH), "a TensorFlow SavedModel.*freeze"),
    (META_GRAPH, "a TensorFlow MetaGraph.*freeze"),
    (b'node {\n  name: "x"\n}', "a GraphDef written as text"),
    (b"Entry not found", "text, not a model"),
    (bytes(1000), "not an ONNX, TFLite, GraphDef or UFF model"),
    (MODEL.SerializeToString()[:200], "truncated"),
]


@pytest.mark.parametrize(("content", "message"), OTHER_FILES, ids=[message for _, message in OTHER_FILES])
def test_another_file_is_told_for_what_it_is(content, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(strop.Error, match=f"model.onnx: .*{message}"):
        run(tmp_path / "model.onnx")


def test_folders_are_told_apart(tmp_path):
    with pytest.raises(strop.Error, match="name the model file inside it"):
        run(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(strop.Error, match="SavedModel folder; freeze it"):
        run(tmp_path)


def test_a_file_cut_anywhere_before_its_opsets_is_refused(tmp_path):
    whole = MODEL.SerializeToString()
    for size in range(whole.rindex(MODEL.opset_import[0].SerializeToString())):
        (tmp_path / "model.onnx").write_bytes(whole[:size])
        with pytest.raises(strop.Error):
            run(tmp_path / "model.onnx")


def test_a_changed_byte_gives_a_result_or_an_error_but_never_a_crash(tmp_path):
    whole = MODEL.SerializeToString()
    results = 0
    for place, byte in enumerate(np.random.default_rng(0).bytes(len(whole))):
        (tmp_path / "model.onnx").write_bytes(whole[:place] + bytes([byte]) + whole[place + 1 :])
        with contextlib.suppress(strop.Error):
            results += len(run(tmp_path / "model.onnx"))
    assert 0 < results < len(whole)
