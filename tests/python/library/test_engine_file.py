"""Saving engines, opening them elsewhere, and refusing damaged ones."""

import os
import signal
import struct
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest

import strop
from folders import RELEASED
from toy_models import (
    assert_matches_oracle,
    careless_names,
    classifier,
    identity,
    limit_file_size,
    noise,
    sum_over_given_axes,
)

FEEDS = {"x": noise(1, 8, 8, 8)}


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "m.onnx")


def saved(model, **options):
    path = model.with_suffix(".engine")
    strop.load(model, cache=False, **options).save(path)
    return path


def blobs(content):
    """The (offset, size) of each blob, as docs/engines.md gives the layout."""
    (count,) = struct.unpack_from("<Q", content, 24)
    return [struct.unpack_from("<QQ", content, 40 + 24 * index) for index in range(count)]


def flip(path, content, position):
    """Replaces the file by rename, since an engine may have it mapped."""
    damaged = path.with_suffix(".damaged")
    damaged.write_bytes(content[:position] + bytes([content[position] ^ 0x10]) + content[position + 1 :])
    damaged.replace(path)


def test_an_engine_gives_the_bits_that_it_gave_when_built_and_needs_no_model(model, capfd):
    built = strop.load(model, cache=False)
    built.save(model.with_name("any.name"))
    model.unlink()
    opened = strop.load(model.with_name("any.name"), verbose=True, shapes={"x": (1, 8, 8, 8)}, outputs=["y"])
    assert "Choosing" not in capfd.readouterr().err
    assert repr(opened.inputs + opened.outputs) == repr(built.inputs + built.outputs)
    np.testing.assert_array_equal(opened.run(FEEDS)["y"], built.run(FEEDS)["y"])


def test_every_command_takes_an_engine(model, command):
    path = model.with_suffix(".engine")
    command("build", model, "-o", path)
    assert command("run", path).stdout == command("run", model).stdout
    assert "conv2" in command("inspect", path).stdout
    assert "median" in command("bench", path, "--runs", 1, "--warm-up", 0).stdout
    command("build", path, "-o", model.with_name("copy.engine"))
    assert model.with_name("copy.engine").read_bytes() == path.read_bytes()


def test_without_tuning_every_build_is_the_same(model):
    assert saved(model, tune=False).read_bytes() == saved(model, tune=False).read_bytes()


def test_options_may_narrow_an_engine_but_not_change_it(tmp_path):
    model = classifier(tmp_path / "m.onnx", ("batch", 8, 8, 8))
    path = saved(model, ranges={"x": ((1, 8, 8, 8), (2, 8, 8, 8), (4, 8, 8, 8))})
    assert_matches_oracle(strop.load(path), model, {"x": noise(3, 8, 8, 8)})
    assert strop.load(path, shapes={"x": (4, 8, 8, 8)}).inputs[0].shape == (4, 8, 8, 8)
    with pytest.raises(strop.Error, match="from 1x8x8x8 to 4x8x8x8"):
        strop.load(path, shapes={"x": (5, 8, 8, 8)})
    with pytest.raises(strop.Error, match="outputs are chosen when it is built"):
        strop.load(path, outputs=["inner"])


@pytest.mark.parametrize("external", [False, True])
def test_a_model_that_is_lowered_late_can_be_saved(tmp_path, external):
    (tmp_path / "source").mkdir()
    model = sum_over_given_axes(tmp_path / "source/m.onnx", save_as_external_data=external)
    saved(model).rename(tmp_path / "first.engine")
    strop.load(tmp_path / "first.engine").save(tmp_path / "second.engine")
    model = (tmp_path / "source").rename(tmp_path / "moved") / model.name
    for axis in (0, 1):
        feeds = {"x": noise(2, 300), "axes": np.array([axis])}
        assert_matches_oracle(strop.load(tmp_path / "second.engine"), model, feeds)


def test_an_engine_too_takes_inputs_that_disagree_about_a_name(tmp_path):
    engine = strop.load(saved(careless_names(tmp_path / "m.onnx")))
    assert engine.run({"a": [1.0], "b": [2.0, 3.0]})["y"].tolist() == [1, 2, 3]


def test_a_truncated_engine_is_refused(model):
    path = saved(model)
    content = path.read_bytes()
    for size in [8, 39, 40, 100, len(content) // 2, len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(strop.Error, match=r"m\.engine: the engine file is damaged: it is cut short"):
            strop.load(path)


def test_a_flipped_byte_never_gives_wrong_numbers(model):
    path = saved(model)
    content, expected = path.read_bytes(), strop.load(path).run(FEEDS)["y"]
    table = blobs(content)
    in_blobs = [offset + at for offset, size in table for at in (0, size // 2, size - 1)]
    unread = set()
    for position in [*range(40 + 24 * len(table)), *in_blobs]:
        flip(path, content, position)
        try:
            engine = strop.load(path)
        except strop.Error:
            continue
        np.testing.assert_array_equal(engine.run(FEEDS)["y"], expected)
        with pytest.raises(strop.Error, match="fail their checksum"):
            engine.save(path.with_name("copy.engine"))
        unread.update(size for offset, size in table if offset <= position < offset + size)
    assert unread == {96 * 256 * 4}, "only the dense layer's original weights go unread"


def test_another_instruction_set_plans_again_and_says_so(model, command, executable, tmp_path):
    path = saved(model)
    narrow = {**os.environ, "STROP_ISA": "avx2"}
    has_avx2 = subprocess.run([executable, "inspect", model], env=narrow, capture_output=True).returncode == 0
    if not has_avx2 or "(avx512)" not in command("inspect", path).stdout:
        pytest.skip("needs a processor and a build with both AVX2 and AVX-512")
    np.save(tmp_path / "x.npy", FEEDS["x"])
    words = ["run", path, "--input", tmp_path / "x.npy", "--save", tmp_path]
    message = command(*words, env=narrow).stderr
    assert message.index("(avx512)") < message.index("planned again") < message.index("(avx2)")
    np.testing.assert_allclose(
        np.load(tmp_path / "output_0.npy"), strop.load(path).run(FEEDS)["y"], atol=1e-4
    )

    content = path.read_bytes()
    original_weights = [offset for offset, size in blobs(content) if size == 96 * 256 * 4][-1]
    flip(path, content, original_weights)
    command(*words)
    assert "fail their checksum" in command(*words, env=narrow, status=1).stderr


def test_an_engine_of_format_1_still_opens(tmp_path):
    """The fixture was saved from the model below. A later format must still read it as it is."""
    with pytest.warns(UserWarning, match="planned again"):
        engine = strop.load(RELEASED / "format_1.engine")
    model = classifier(tmp_path / "m.onnx", ("batch", 8, 8, 8), channels=4, classes=4)
    assert_matches_oracle(engine, model, {"x": noise(2, 8, 8, 8)})
    engine.save(tmp_path / "new.engine")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        strop.load(tmp_path / "new.engine")


def test_a_later_format_is_refused_by_number(model):
    path = saved(model)
    flip(path, path.read_bytes(), 8)
    with pytest.raises(strop.Error, match=r"has format 18, and this release of Strop reads formats 1 to 2"):
        strop.load(path)


def test_saving_over_an_engine_in_use_disturbs_nothing(model, tmp_path):
    path = saved(model)
    in_use = strop.load(path)
    expected = in_use.run(FEEDS)["y"]
    in_use.save(path)
    strop.load(identity(tmp_path / "other.onnx", [2])).save(path)
    np.testing.assert_array_equal(in_use.run(FEEDS)["y"], expected)
    assert strop.load(path).inputs[0].shape == (2,)


def test_saving_replaces_no_other_kind_of_file(model, tmp_path):
    foreign = tmp_path / "other.engine"
    foreign.write_bytes(b"ftrt" + bytes(100))
    for path in (foreign, model):
        before = path.read_bytes()
        with pytest.raises(strop.Error, match="is not one of Strop's engines"):
            strop.load(model).save(path)
        assert path.read_bytes() == before


def test_a_full_disk_leaves_the_old_engine_and_no_litter(model, command):
    path = saved(model)
    before = path.read_bytes()
    done = command("build", model, "-o", path, "--no-cache", status=1, **limit_file_size(50_000))
    assert f"cannot write {path}" in done.stderr
    assert path.read_bytes() == before
    assert sorted(path.parent.iterdir()) == [path, model]


def test_kill_9_during_a_write_leaves_the_old_engine(model):
    path = saved(model)
    script = "import strop, sys\nengine = strop.load(sys.argv[1])\nwhile True: engine.save(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", script, path]) as writer:
        try:
            while True:
                time.sleep(0.01)
                writer.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(writer.pid, os.WUNTRACED)[1])
                if any(path.parent.glob("*.partial")):
                    break
                writer.send_signal(signal.SIGCONT)
        finally:
            writer.kill()
    assert_matches_oracle(strop.load(path), model, FEEDS)
