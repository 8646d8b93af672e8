import json

import numpy as np
import pytest

import strop
from precision_models import ROWS, WIDTH, cancelling, dense_weights, error_of, healthy, node, samples
from toy_models import HOSTILE_NAME, named_layers, noise, write_model

FEEDS = {"x": noise(ROWS, WIDTH, seed=7)}
UNGUARDED = {"precision": "bf16", "strict_precision": True, "guard": False}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


def test_it_finds_the_first_layer_to_diverge(path):
    engine = strop.load(cancelling(path), **UNGUARDED)
    result = strop.compare(engine, FEEDS)
    assert not result["passed"]
    assert result["first_diverging_layer"].startswith("fragile")
    assert [layer["passed"] for layer in result["layers"]] == [True, False, False]
    assert {layer["precision"] for layer in result["layers"]} == {"bfloat16"}
    assert result["outputs"][0]["error"] == pytest.approx(error_of(engine, path, FEEDS), rel=0.01)


def test_a_guarded_build_passes_on_its_samples(path):
    result = strop.compare(cancelling(path), precision="bf16", strict_precision=True, samples=samples(5))
    assert (result["passed"], result["samples"], result["first_diverging_layer"]) == (True, 5, None)


def test_int8_is_compared_layer_by_layer_with_its_float_model(path, tmp_path):
    engine = strop.load(cancelling(path), precision="int8", samples=samples(), guard=False)
    result = strop.compare(engine, FEEDS)
    assert result["first_diverging_layer"].startswith("fragile")
    assert 0 < result["layers"][0]["error"] < 0.05

    engine.save(tmp_path / "e")
    with pytest.raises(strop.Error, match="compare it against its model"):
        strop.compare(tmp_path / "e")
    assert strop.compare(tmp_path / "e", FEEDS, against=path)["outputs"] == result["outputs"]


def test_another_engine_or_device_is_a_reference(path):
    engine = strop.load(healthy(path), **UNGUARDED)
    assert strop.compare(engine, against="cpu")["outputs"][0]["error"] == 0
    assert not strop.compare(engine, against=strop.load(path), tolerance=1e-4)["passed"]


def test_arrays_are_a_reference(path):
    engine = strop.load(healthy(path))
    expected = engine.run(FEEDS)["relu2"]
    (output,) = strop.compare(engine, FEEDS, against={"relu2": 2 * expected})["outputs"]
    assert (output["error"], output["cosine"]) == pytest.approx((0.5, 1))
    assert output["largest_difference"] == pytest.approx(expected.max())

    (output,) = strop.compare(engine, FEEDS, against={"relu2": expected[1:]})["outputs"]
    assert (output["passed"], output["fault"]) == (False, "its shape is 32x64, not 31x64")
    expected[0, 0] = np.nan
    assert not strop.compare(engine, FEEDS, against={"relu2": expected})["passed"]
    with pytest.raises(strop.Error, match="there is no output 'y'"):
        strop.compare(engine, FEEDS, against={"y": expected})


def test_it_finds_where_nan_begins(path):
    nodes = [
        node("Softmax", ["x"], "fine"),
        node("Sub", ["fine", "half"], "shift"),
        node("Sqrt", ["shift"], "root"),
    ]
    nodes.append(node("MatMul", ["root", "w"], "y"))
    write_model(
        path, nodes, {"x": [ROWS, WIDTH]}, ["y"], {"w": dense_weights(0), "half": np.array(0.5, np.float32)}
    )
    result = strop.compare(path, FEEDS, against={"y": np.zeros((ROWS, WIDTH), np.float32)})
    assert (result["passed"], result["outputs"][0]["nans"]) == (False, ROWS * WIDTH)
    assert "root" in result["first_diverging_layer"]


def test_indices_count_by_the_share_that_differ(path):
    write_model(path, [node("ArgMax", ["x"], "y", axis=1, keepdims=0)], {"x": [ROWS, WIDTH]}, ["y"])
    expected = FEEDS["x"].argmax(1)
    expected[:8] += 1
    assert strop.compare(path, FEEDS, against={"y": expected})["outputs"][0]["error"] == 0.25


def test_the_command_has_an_exit_status_and_json(path, command):
    words = ["compare", cancelling(path), "--precision", "bf16", "--strict"]
    assert "Passed" in command(*words).stdout
    assert "First layer to diverge: fragile" in command(*words, "--guard", "off", status=1).stdout
    assert not json.loads(command(*words, "--guard", "off", "--json", "-", status=1).stdout)["passed"]


def test_the_command_reads_what_run_saves(path, tmp_path, command):
    np.save(tmp_path / "x.npy", FEEDS["x"])
    command("run", healthy(path), "--input", "x.npy", "--save", "saved", cwd=tmp_path)
    for against in ("saved", "saved/output_0.npy", "relu2=saved/output_0.npy"):
        command("compare", path, "--input", "x.npy", "--against", against, cwd=tmp_path)
        command("compare", path, "--input", "zeros", "--against", against, cwd=tmp_path, status=1)


def test_names_stay_text(path, command):
    names = [HOSTILE_NAME, "line\nbreak\x1b"]
    result = json.loads(command("compare", named_layers(path, names), "--json", "-").stdout)
    assert [layer["name"] for layer in result["layers"]] == names
    assert "\x1b" not in command("compare", path).stdout
