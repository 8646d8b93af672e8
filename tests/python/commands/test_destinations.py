"""What the commands write, and what they leave alone."""

import json
import os
import stat

import numpy as np
import pytest
from onnx import helper

from toy_models import identity, noise, write_model

QUICKLY = ["--runs", 5, "--warm-up", 0]
ONE_RUN = ["--num_runs=1", "--min_secs=0", "--warmup_min_secs=0"]


def test_no_command_overwrites_its_own_input(tmp_path, command):
    model = identity(tmp_path / "m.onnx", [4])
    np.save(tmp_path / "output_0.npy", noise(4))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for words in [
        ["build", model, "-o", model],
        ["bench", model, "--json", model],
        ["run", model, "--input", tmp_path / "output_0.npy", "--save", tmp_path],
    ]:
        assert "is an input of this command" in command(*words, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "option"), [("bench", "--json"), ("profile", "--trace"), ("profile", "--html")]
)
def test_a_report_replaces_only_text(tmp_path, command, name, option):
    model, timings, report = identity(tmp_path / "m.onnx", [4]), tmp_path / "timings", tmp_path / "report"
    command("build", model, "-o", tmp_path / "m.engine", "--timing-cache", timings)
    noise(64).tofile(tmp_path / "m.onnx.data")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    words = [name, model, "--runs", 5, "--warm-up", 0, option]
    for kept in ["m.engine", "m.onnx.data"]:
        assert "is left alone" in command(*words, tmp_path / kept, status=1).stderr
    assert "is an input" in command(*words, timings, "--timing-cache", timings, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    report.write_text("an older report\n")
    command(*words, report)
    assert "an older report" not in report.read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build m.onnx -o absent/m.engine", "there is no folder absent"),
        ("build m.onnx -o .", "is a folder"),
        ("build m.onnx -o twice --save-calib twice", "written twice"),
        ("profile m.onnx --json twice --html ./twice", "written twice"),
        ("compare m.onnx --json absent/errors.json", "there is no folder absent"),
        ("trtexec --onnx=m.onnx --exportTimes=twice --exportOutput=twice", "written twice"),
    ],
)
def test_a_bad_destination_is_refused_before_the_model_is_read(tmp_path, command, line, message):
    assert message in command(*line.split(), status=1, cwd=tmp_path).stderr


def test_save_names_a_folder_that_cannot_be_made(tmp_path, command):
    model = identity(tmp_path / "m.onnx", [4])
    assert "--save takes a folder" in command("run", model, "--save", model, status=1).stderr


def test_a_private_file_stays_private(tmp_path, command):
    model, engine = identity(tmp_path / "m.onnx", [4]), tmp_path / "m.engine"
    engine.touch(0o600)
    command("build", model, "-o", engine, umask=0o022)
    assert engine.stat().st_size > 0
    assert stat.S_IMODE(engine.stat().st_mode) == 0o600


def test_a_report_goes_through_an_open_descriptor(tmp_path, command):
    model, path = identity(tmp_path / "m.onnx", [4]), tmp_path / "log"
    path.write_text("earlier\n")
    with path.open("a") as log:
        command("bench", model, *QUICKLY, "--json", f"/dev/fd/{log.fileno()}", pass_fds=[log.fileno()])
    earlier, report = path.read_text().split("\n", 1)
    assert (earlier, json.loads(report)["runs"]) == ("earlier", 5)


@pytest.fixture
def sum_with_external_weights(tmp_path):
    """Its weights are a file of exactly its output's size."""
    nodes, external = [helper.make_node("Add", ["x", "w"], ["y"])], {"save_as_external_data": True}
    return write_model(
        tmp_path / "m.onnx", nodes, {"x": [512]}, ["y"], {"w": noise(512)}, location="weights", **external
    )


def test_a_raw_dump_leaves_other_files_of_its_size_alone(tmp_path, command, sum_with_external_weights):
    noise(512).tofile(tmp_path / "y.output.512.fp32.raw")
    for kept, words in {
        "weights": ["benchmark_model", "--graph=m.onnx", *ONE_RUN, "--output_filepath=weights"],
        "y.output.512.fp32.raw": ["trtexec", "--onnx=m.onnx", "--duration=0", "--dumpRawBindingsToFile"],
    }.items():
        assert "is left alone" in command(*words, status=1, cwd=tmp_path).stderr
        np.testing.assert_array_equal(np.fromfile(tmp_path / kept, np.float32), noise(512))


def test_a_raw_dump_replaces_an_earlier_one_that_is_unchanged(tmp_path, command):
    model, path = identity(tmp_path / "m.onnx", ["n"]), tmp_path / "dump"

    def dump(size, **options):
        words = [f"--graph={model}", f"--input_layer_shape={size}", f"--output_filepath={path}"]
        return command("benchmark_model", *words, *ONE_RUN, **options)

    dump(3)
    if not os.listxattr(path):
        pytest.skip("the file system keeps no extended attributes")
    dump(5)
    assert path.stat().st_size == 20
    os.removexattr(path, "user.strop.dump")
    dump(5)
    path.write_bytes(noise(5).tobytes())
    assert "is left alone" in dump(5, status=1).stderr
