import json
import re
import subprocess

import numpy as np
import pytest
from onnx import helper

import strop
from real_models import model_path
from toy_models import HOSTILE_NAME, classifier, identity, named_layers, noise, write_model

QUICKLY = ["--warmUp=0", "--duration=0", "--builderOptimizationLevel=0"]
NUMBER = r"[\d.e+-]+"


@pytest.fixture
def trtexec(command, tmp_path):
    return lambda *words, **options: command("trtexec", *QUICKLY, *words, cwd=tmp_path, **options)


@pytest.fixture
def exported(tmp_path):
    return lambda name: json.loads((tmp_path / name).read_text())


def test_a_uff_model_gets_the_rounds_of_version_5(command, generated_models):
    model = model_path(generated_models, "ssrnet", ".uff")
    words = [f"--uff={model}", "--uffInput=input_1,3,64,64", "--builderOptimizationLevel=0", "--avgRuns=4"]
    lines = command("trtexec", *words).stdout.splitlines()
    assert lines[0] == "&&&& RUNNING Strop.trtexec # trtexec " + " ".join(words)
    assert lines[1:3] == [f"[I] uff: {model}", "[I] uffInput: input_1,3,64,64"]
    assert lines[-1] == lines[0].replace("RUNNING", "PASSED")

    rounds = re.findall(
        rf"((?:^.{{40}} {NUMBER}ms\n)+)Time over all layers: ({NUMBER})\n"
        rf"\[I\] Average over 4 runs is ({NUMBER}) ms "
        rf"\(host walltime is {NUMBER} ms, 99% percentile time is {NUMBER}\)\.",
        "\n".join(lines),
        re.M,
    )
    assert len(rounds) == 10
    for table, total, average in rounds:
        times = [float(row[41:-2]) for row in table.splitlines()]
        assert sum(times) == pytest.approx(float(total), abs=0.0005 * (len(times) + 1))
        assert float(total) <= float(average) + 0.001, "rounds must not pile up"

    assert "=== Performance summary ===" in command("trtexec", *words, "--report=10", *QUICKLY).stdout


def test_the_summary_is_of_the_exported_times(tmp_path, trtexec, exported):
    words = ["--iterations=25", "--infStreams=2", "--percentile=0,90", "--exportTimes=t.json"]
    text = trtexec(f"--onnx={classifier(tmp_path / 'm.onnx')}", *words).stdout
    records = exported("t.json")
    assert " ".join(records[0]) == (
        "startEnqMs endEnqMs startH2dMs endH2dMs startComputeMs endComputeMs startD2hMs endD2hMs "
        "h2dMs computeMs d2hMs latencyMs"
    )
    times = sorted(record["latencyMs"] for record in records)
    assert len(times) == 50
    line = re.search(r"^\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[I\] Latency: (.*)", text, re.M)[1]
    figures = {name: float(value) for name, value in re.findall(r"(\S+) = (\S+) ms", line)}
    expected = {"min": times[0], "max": times[-1], "mean": np.mean(times), "median": np.median(times)}
    assert figures == pytest.approx(
        expected | {"percentile(0%)": times[0], "percentile(90%)": times[44]}, rel=1e-4
    )
    assert text.count("Average on 10 runs - GPU latency") == 5
    assert "Strop runs on the CPU" in text


def test_profiles_and_layers_keep_their_names_and_members(tmp_path, trtexec, exported):
    names = [HOSTILE_NAME, "second"]
    words = ["--dumpProfile", "--exportProfile=p.json", "--exportLayerInfo=l.json"]
    text = trtexec(f"--onnx={named_layers(tmp_path / 'm.onnx', names)}", *words).stdout
    assert re.search(
        r"=== Profile \(10 iterations \) ===\n.*Layer\n.*=1\+1\n.*second\n.* 100\.0 +Total\n", text
    )
    count, *records = exported("p.json")
    assert count == {"count": 10}
    assert [list(record) for record in records] == [
        ["name", "timeMs", "averageMs", "medianMs", "percentage"]
    ] * 2
    assert [record["name"] for record in records] == names
    assert sum(record["percentage"] for record in records) == pytest.approx(100)
    info = exported("l.json")
    assert ([layer["Name"] for layer in info["Layers"]], info["Bindings"]) == (names, ["x", "y"])
    assert info["Layers"][1]["Inputs"] == info["Layers"][0]["Outputs"]


def test_a_saved_engine_gives_the_librarys_outputs(tmp_path, trtexec, exported):
    model, x = classifier(tmp_path / "m.onnx", ("batch", 8, 8, 8)), noise(3, 8, 8, 8)
    expected = strop.load(model, tune=False).run({"x": x})["y"]
    x.tofile(tmp_path / "x.raw")
    expected.tofile(tmp_path / "y.raw")
    ranges = ["--minShapes=x:1x8x8x8", "--optShapes=x:2x8x8x8", "--maxShapes=x:4x8x8x8"]
    assert "Throughput" not in trtexec("--onnx=m.onnx", *ranges, "--saveEngine=e", "--skipInference").stdout

    words = [
        "--loadEngine=e",
        "--shapes=*:3x8x8x8",
        "--loadRefOutputs=y:y.raw",
        "--accuracyThreshold=0",
        "--atol=1e-4",
    ]
    trtexec(*words, "--loadInputs='x':x.raw", "--exportOutput=o.json", "--dumpRawBindingsToFile")
    (output,) = exported("o.json")
    assert (output["name"], output["dimensions"]) == ("y", "3x256")
    np.testing.assert_allclose(output["values"], expected.ravel(), atol=1e-4)
    np.testing.assert_array_equal(
        np.fromfile(tmp_path / "y.output.3.256.fp32.raw", np.float32), output["values"]
    )

    assert "over the threshold" in trtexec(*words, status=1).stderr
    assert "y.raw: it has 3072 bytes" in trtexec(*words, "--loadInputs=x:y.raw", status=1).stderr
    assert "is an input" in trtexec(*words, "--exportTimes=y.raw", status=1).stderr


@pytest.mark.parametrize(
    ("words", "dimensions"),
    [
        ([], "1x1"),
        (["--batch=5"], "5x1"),
        (["--shapes='in:0':2x3"], "2x3"),
        (["--optShapes=in:0:4x2"], "4x2"),
        (["--minShapes=in*:1x1", "--optShapes=in*:2x2", "--maxShapes=in*:9x9", "--shapes=in*:7x3"], "7x3"),
    ],
)
def test_open_sizes_take_the_given_values_or_1(tmp_path, trtexec, exported, words, dimensions):
    write_model(tmp_path / "m.onnx", [helper.make_node("Neg", ["in:0"], ["y"])], {"in:0": ["n", "m"]}, ["y"])
    done = trtexec("--onnx=m.onnx", "--exportOutput=o.json", *words)
    assert exported("o.json")[0]["dimensions"] == dimensions
    assert ("overriding shape" in done.stderr) == dimensions.endswith("x1")


@pytest.mark.parametrize(
    ("word", "status", "message"),
    [
        ("--fp8", 0, "[W] --fp8 does not apply: Strop has no such precision"),
        ("--useDLACore=0", 0, "--useDLACore does not apply"),
        ("--report=5", 0, "--duration does not apply"),
        ("--batch=2", 0, "--batch does not apply to x"),
        ("--memPoolSize=workspace:1.5G,dlaSRAM:1", 0, "dlaSRAM does not apply"),
        ("--itrations=3", 2, "the nearest is --iterations"),
        ("--iterations", 2, "needs a value"),
        ("--iterations=ten", 2, "a whole number"),
        ("--percentile=101", 2, "from 0 to 100"),
        ("--minShapes=x:1", 2, "all of --minShapes"),
        ("--uffInput=x,1", 2, "NAME,C,H,W"),
        ("--deploy=net.prototxt", 2, "Caffe"),
        ("--output=absent", 1, "absent"),
    ],
)
def test_no_flag_is_taken_in_silence(tmp_path, trtexec, word, status, message):
    done = trtexec(f"--onnx={identity(tmp_path / 'm.onnx', [4])}", word, status=status)
    assert message in done.stderr
    assert done.stdout.splitlines()[-1].startswith("&&&& FAILED" if status else "&&&& PASSED")


@pytest.mark.parametrize("name", ["trtexec", "benchmark_model"])
def test_a_link_answers_to_its_name(tmp_path, executable, name):
    (tmp_path / name).symlink_to(executable)
    text = subprocess.run([tmp_path / name, "--help"], capture_output=True, text=True, check=True).stdout
    assert f"Examples:\n  strop {name} --" in text
