"""`bench` and `profile`, from the command line and from Python."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from onnx import TensorProto, helper

import strop
from toy_models import HOSTILE_NAME, classifier, named_layers, noise, sum_over_given_axes, write_model

QUICKLY = ["--runs", 10, "--warm-up", 0, "--tune", "off"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("profile") / "m.onnx")


@pytest.fixture
def report(command):
    def run(*words, **options):
        return json.loads(command(*words, *QUICKLY, "--json", "-", **options).stdout)

    return run


def test_a_profile_accounts_for_every_node_and_all_the_arithmetic(model, report):
    profile = report("profile", model)
    layers = profile["layers"]
    assert {"conv1", "relu", "conv2", "mean", "dense"} <= {name for row in layers for name in row["sources"]}
    assert sum(layer["time_ms"] for layer in layers) == pytest.approx(profile["layers_ms"])
    assert sum(layer["share"] for layer in layers) == pytest.approx(1)

    (dense,) = (layer for layer in layers if "dense" in layer["sources"])
    assert (dense["flops"], dense["weight_bytes"], dense["precision"]) == (
        2 * 96 * 256,
        4 * 96 * 256,
        "float32",
    )
    assert re.fullmatch("float32 (1x)+256", *dense["outputs"])
    assert dense["gflops_per_second"] == pytest.approx(dense["flops"] / dense["time_ms"] / 1e6)
    limits = profile["roofline"].items()
    assert dense["of_roofline"] == pytest.approx(max(dense[speed] / limit for speed, limit in limits))


def test_the_text_has_the_tables_that_are_asked_for(model, command):
    def titles(*words):
        return re.findall(
            r"^(?:Layers|Time) (?:in|by) (.*):$", command("profile", model, *QUICKLY, *words).stdout, re.M
        )

    assert titles() == ["run order", "time", "memory", "type"]
    assert titles("--table", "type,time") == ["type", "time"]


def test_a_loop_counts_each_call_of_its_body(tmp_path):
    def declared(name, kind, shape):
        return helper.make_tensor_value_info(name, kind, shape)

    flag, state = (TensorProto.BOOL, []), (TensorProto.FLOAT, [4, 16])
    body = helper.make_graph(
        [helper.make_node("Softmax", ["a"], ["b"], "inside"), helper.make_node("Identity", ["go"], ["on"])],
        "body",
        [declared("i", TensorProto.INT64, []), declared("go", *flag), declared("a", *state)],
        [declared("on", *flag), declared("b", *state)],
    )
    nodes = [helper.make_node("Loop", ["count", "", "x"], ["y"], "loop", body=body)]
    engine = strop.load(
        write_model(tmp_path / "m.onnx", nodes, {"count": (np.int64, []), "x": [4, 16]}, ["y"])
    )
    profile = engine.profile({"count": np.array(7), "x": noise(4, 16)}, runs=3, warm_up=0)
    calls = {layer["type"]: layer["calls"] for layer in profile["layers"]}
    assert (calls["Softmax"], calls["Loop"]) == (7, 1)
    assert {event["row"] for event in profile["timeline"]} == {0}


def test_a_model_that_is_lowered_late_has_layers(tmp_path):
    engine = strop.load(sum_over_given_axes(tmp_path / "m.onnx"))
    layers = engine.profile({"x": noise(5, 300), "axes": np.array([1])}, runs=2, warm_up=0)["layers"]
    assert re.fullmatch("float32 5(x1)?", *layers[-1]["outputs"])


def test_python_returns_what_the_commands_write(model, report):
    engine = strop.load(model, tune=False)
    assert engine.bench(runs=3, warm_up=0).keys() == report("bench", model).keys()
    profile, written = engine.profile(runs=3, warm_up=0), report("profile", model)
    assert profile.keys() == written.keys()
    assert [layer["name"] for layer in profile["layers"]] == [layer["name"] for layer in written["layers"]]
    assert profile["runs"] == 3


@pytest.mark.parametrize(
    "settings",
    [
        {"runs": 0},
        {"streams": 0},
        {"rate": -1},
        {"duration": float("nan")},
        {"inputs": {"x": noise(2)}, "streams": 2},
    ],
)
def test_bad_settings_are_errors(model, settings):
    with pytest.raises(strop.Error):
        strop.load(model, tune=False).bench(**settings)


def test_each_stream_makes_its_runs_and_keeps_to_the_rate(model, report):
    paced = report("bench", model, "--streams", 3, "--rate", 200)
    assert (paced["runs"], paced["streams"]) == (30, 3)
    assert paced["runs_per_second"] <= 600 * (1 + 1e-9)
    assert report("bench", model, "--rate", 1e9)["late_runs"] == 10


@pytest.mark.parametrize(("old_time", "status", "verdict"), [(1e-9, 1, "slower"), (1e9, 0, "faster")])
def test_only_a_slowdown_fails_against_a_baseline(
    tmp_path, model, command, report, old_time, status, verdict
):
    old = report("bench", model, "--threads", 1) | {"block_medians_ms": [old_time] * 10}
    (tmp_path / "old.json").write_text(json.dumps(old))
    words = ["--baseline", tmp_path / "old.json", "--max-slowdown", 5, "--threads", 2]
    done = command("bench", model, *QUICKLY, *words, status=status)
    assert re.search(rf"Baseline: +{verdict}: .*95% interval", done.stdout)
    assert "threads was 1, not 2" in done.stderr


@pytest.mark.parametrize("text", ["", "[]", '{"device": 3}'])
def test_a_bad_baseline_is_named(tmp_path, model, command, text):
    (tmp_path / "old.json").write_text(text)
    assert (
        "old.json: this is not the JSON"
        in command("bench", model, "--baseline", tmp_path / "old.json", status=1).stderr
    )


def data_of_page(path):
    return json.loads(path.read_text().split('type="application/json">')[1].split("<")[0])


def test_names_stay_text_in_every_export(tmp_path, command):
    names = [HOSTILE_NAME, "<!--<script>", "line\nbreak\x1b[2J", "é" * 100, "INVALID"]
    path = named_layers(tmp_path / "m.onnx", names)
    path.write_bytes(path.read_bytes().replace(b"INVALID", b"INVALI\xff"))
    names[-1] = "INVALI\ufffd"
    words = ["--json", "p.json", "--trace", "t.json", "--html", "p.html"]
    text = command("profile", path, *QUICKLY, *words, cwd=tmp_path, errors="replace").stdout
    assert "line break [2J" in text
    assert "éé..." in text

    profile = json.loads((tmp_path / "p.json").read_text())
    assert [layer["name"] for layer in profile["layers"]] == names
    slices = [
        event for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert [event["name"] for event in slices] == names
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(slices) if a["tid"] == b["tid"])
    assert data_of_page(tmp_path / "p.html") == {"profile": profile, "baseline": None}


def test_the_page_takes_a_baseline_that_an_editor_has_saved(tmp_path, command):
    model, baseline = named_layers(tmp_path / "m.onnx", ["only"]), tmp_path / "before.json"
    earlier = command("profile", model, *QUICKLY, "--json", "-").stdout
    baseline.write_text(earlier, encoding="utf-8-sig", newline="\r\n")
    command("profile", model, *QUICKLY, "--baseline", baseline, "--html", tmp_path / "p.html")
    assert data_of_page(tmp_path / "p.html")["baseline"] == json.loads(earlier)
