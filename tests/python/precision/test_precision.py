"""Lower precision and its guard. STROP_TEST_DEVICE=cuda runs the float tests on a GPU."""

import os
import warnings
from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

import strop
from folders import RELEASED
from precision_models import (
    ROWS,
    WIDTH,
    cancelling,
    dense_weights,
    error_of,
    fallbacks,
    healthy,
    layer_norm,
    node,
    outlier_channel,
    samples,
)
from toy_models import classifier, noise, write_model

DEVICE = os.environ.get("STROP_TEST_DEVICE", "cpu")
HALVES = ["bf16", "fp16"]

on_device = partial(strop.load, device=DEVICE, cache=False)
strictly = partial(on_device, strict_precision=True, tune=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.onnx"


def precisions(engine):
    """By a comparison, since a profile shows a chain of layers as one."""
    return {layer["name"].split(" + ")[0]: layer["precision"] for layer in strop.compare(engine)["layers"]}


@pytest.mark.parametrize("precision", HALVES)
def test_a_healthy_model_keeps_its_precision(path, precision):
    engine = strictly(healthy(path), precision=precision)
    (check,) = engine.precision_report["checks"]
    assert (check["subject"], check["fallbacks"]) == (precision, [])
    assert "seeded inputs" in check["inputs"] and "0 to 255" in check["inputs"]
    assert 1e-5 < error_of(engine, path) < check["tolerance"]
    assert precisions(engine)["dense1"] == {"bf16": "bfloat16", "fp16": "float16"}[precision]


@pytest.mark.parametrize("usual", [False, True], ids=["unknown spelling", "usual spelling"])
def test_a_layer_norm_that_overflows_fp16_comes_out_right(path, usual):
    engine = on_device(layer_norm(path, usual), precision="fp16")
    assert error_of(engine, path) < 0.01
    assert "head" not in fallbacks(engine)
    if DEVICE != "cpu" and not usual:  # on the CPU, fp16 rounds only weights
        assert "norm/" in engine.precision_report["text"]
        assert not error_of(on_device(path, precision="fp16", guard=False), path) < 0.5


@pytest.mark.parametrize("precision", HALVES)
def test_the_guard_names_the_one_fragile_layer(path, precision):
    assert error_of(strictly(cancelling(path), precision=precision, guard=False), path) > 0.05
    engine = strictly(path, precision=precision)
    assert fallbacks(engine) == ["fragile"]
    assert error_of(engine, path) < 0.03
    assert precisions(engine)["fragile"] == "float32" != precisions(engine)["after"]
    assert fallbacks(strictly(path, precision=precision, tolerance=10)) == []


def test_open_sizes_are_guarded_and_stay_so(path):
    engine = strictly(cancelling(path, rows="rows"), precision="bf16")
    assert fallbacks(engine) == ["fragile"]
    for rows in (1, 200):
        assert error_of(engine, path, {"x": noise(rows, WIDTH)}) < 0.03


def test_a_decoders_mask_is_seeded_to_span_the_past_and_the_new(path):
    nodes = [node("Concat", ["past", "x"], "all", axis=1), node("Mul", ["all", "mask"], "masked")]
    nodes.append(node("MatMul", ["masked", "w"], "y"))
    inputs = {"mask": [1, "total", 1], "past": [1, "past", WIDTH], "x": [1, "new", WIDTH]}
    write_model(path, nodes, inputs, ["y"], {"w": dense_weights(0)})
    assert "Checked bf16" in strictly(path, precision="bf16").precision_report["text"]


def test_a_graph_that_waits_for_its_inputs_is_guarded_then(path):
    large = dense_weights(2, 3000)
    nodes = [node("MatMul", ["x", "w"], "fragile"), node("Tanh", ["fragile"], "bounded")]
    nodes.append(node("ReduceMax", ["bounded", "axes"], "y", keepdims=0))
    inputs = {"x": [1, ROWS, 2 * WIDTH], "axes": (np.int64, [1])}
    write_model(path, nodes, inputs, ["y"], {"w": np.vstack([large + dense_weights(3), -large])})
    feeds = {"x": np.tile(noise(1, ROWS, WIDTH), 2), "axes": np.array([0])}
    assert error_of(strictly(path, precision="bf16", guard=False), path, feeds) > 0.1
    assert error_of(strictly(path, precision="bf16"), path, feeds) < 0.03


def test_overrides_force_a_choice(path):
    engine = strictly(healthy(path), precision="bf16", layer_precisions={"dense*": "fp16", "dense1": "fp32"})
    assert [precisions(engine)[f"dense{index}"] for index in range(3)] == ["float16", "float32", "float16"]
    with pytest.warns(UserWarning, match="over the tolerance"):
        assert fallbacks(on_device(cancelling(path), layer_precisions={"fragile": "bf16"})) == []


def test_an_engine_file_keeps_the_decisions_and_the_report(path, tmp_path):
    built = strictly(cancelling(path), precision="bf16")
    built.save(tmp_path / "e")
    opened = on_device(tmp_path / "e")
    assert opened.precision_report == built.precision_report
    assert error_of(opened, path) == error_of(built, path)


def test_an_engine_takes_another_float_precision(path, tmp_path):
    on_device(cancelling(path)).save(tmp_path / "e")
    assert fallbacks(strictly(tmp_path / "e", precision="bf16")) == ["fragile"]
    with pytest.raises(strop.Error, match="load its model"):
        on_device(tmp_path / "e", precision="int8", samples=samples())


def test_an_engine_of_format_2_is_planned_again_with_its_decisions(path):
    """The fixture is the model below in strict bf16. A later format must still read it as it is."""
    with pytest.warns(UserWarning, match="planned again"):
        engine = on_device(RELEASED / "format_2.engine", guard=False)
    assert (engine.precision_report["precision"], fallbacks(engine)) == ("bf16", ["fragile"])
    assert 1e-5 < error_of(engine, cancelling(path, gain=300)) < 0.03


def test_the_cache_tells_precisions_and_policies_apart(path):
    load = partial(strop.load, cancelling(path), device=DEVICE, strict_precision=True)
    cases = [{}, {"precision": "bf16"}, {"precision": "bf16", "guard": False}, {"precision": "fp16"}]
    errors = [error_of(load(**options), path) for options in cases]
    assert len(set(errors)) == len(cases)
    assert errors == [error_of(load(**options), path) for options in cases]
    assert fallbacks(load(precision="bf16")) == ["fragile"]


def test_fast_sums_give_way_where_a_model_magnifies_them(path):
    """A plain sum of the two equal halves cancels exactly; Winograd's tiles round them differently."""
    nodes = [
        node("Concat", ["x", "x"], "twice", axis=3),
        node("Conv", ["twice", "w"], "conv", pads=[1] * 4),
        node("Slice", ["conv", "left", "left_end", "last"], "a"),
        node("Slice", ["conv", "right", "right_end", "last"], "b"),
        node("Sub", ["a", "b"], "noise"),
        node("Mul", ["noise", "gain"], "loud"),
        node("Add", ["loud", "a"], "y"),
    ]
    bounds = {"left": 1, "left_end": 28, "right": 30, "right_end": 57, "last": 3}
    weights = {name: np.array([bound]) for name, bound in bounds.items()}
    weights |= {"w": noise(64, 64, 3, 3) / 24, "gain": np.array(1000, np.float32)}
    write_model(path, nodes, {"x": [1, 64, 28, 29]}, ["y"], weights)
    feeds = {"x": noise(1, 64, 28, 29, seed=5)}
    assert error_of(strop.load(path, tune=False, guard=False), path, feeds) > 2e-4
    engine = strop.load(path, tune=False)
    assert fallbacks(engine) == ["conv"]
    assert error_of(engine, path, feeds) < 1e-4


def test_seeded_inputs_cannot_hang_a_load(path):
    """The loop ends only for a value of zero or less, which seeded inputs do not give it."""
    declare = helper.make_tensor_value_info
    flag, value = (
        partial(declare, elem_type=TensorProto.BOOL, shape=[]),
        partial(declare, elem_type=TensorProto.FLOAT, shape=[1]),
    )
    body = helper.make_graph(
        [
            node("Greater", ["v", "zero"], "positive"),
            node("Squeeze", ["positive"], "more"),
            node("Sqrt", ["v"], "next"),
        ],
        "body",
        [declare("trip", TensorProto.INT64, []), flag("go"), value("v")],
        [flag("more"), value("next")],
    )
    nodes = [node("Loop", ["", "true", "start"], "end", body=body), node("MatMul", ["x", "w"], "dense")]
    weights = {"w": dense_weights(0), "true": np.array(True), "zero": np.zeros(1, np.float32)}
    write_model(path, nodes, {"x": [ROWS, WIDTH], "start": [1]}, ["dense", "end"], weights)
    engine = strop.load(path)
    assert "takes too long" in engine.precision_report["text"]
    assert error_of(engine, path, {"x": noise(ROWS, WIDTH), "start": np.zeros(1, np.float32)}) < 1e-4


def test_an_outlier_channel_comes_out_right_in_int8(path):
    engine = strop.load(outlier_channel(path), precision="int8", samples=samples())
    assert 1e-3 < error_of(engine, path) < 0.1
    assert "victim" in engine.precision_report["text"]


def test_the_guard_leaves_a_layer_unquantised_and_a_calibration_remembers(path, tmp_path):
    ranges = tmp_path / "ranges.json"
    engine = strop.load(cancelling(path), precision="int8", samples=iter(samples()), save_calibration=ranges)
    assert fallbacks(engine) == ["fragile"]
    assert 1e-3 < error_of(engine, path) < 0.12
    again = strop.load(path, precision="int8", calibration=ranges)
    assert error_of(again, path) == error_of(engine, path)
    with pytest.raises(strop.Error, match=r"ranges\.json"):
        strop.load(healthy(path), precision="int8", calibration=ranges)


def test_samples_come_from_a_folder_a_list_or_one_reused_array(path, tmp_path):
    def reused():
        array = np.empty((ROWS, WIDTH), np.float32)
        for sample in samples():
            array[:] = sample["x"]
            yield array

    (tmp_path / "data").mkdir()
    for index, sample in enumerate(samples()):
        np.save(tmp_path / "data" / f"{index}.npy", sample["x"])
    engines = [
        strop.load(healthy(path), precision="int8", samples=given)
        for given in (samples(), reused(), tmp_path / "data")
    ]
    assert len({error_of(engine, path) for engine in engines}) == 1
    assert {engine.precision_report["checks"][0]["inputs"] for engine in engines} == {
        "8 of the given samples"
    }


def test_a_failing_iterable_fails_the_load(path):
    def broken():
        yield samples()[0]
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        strop.load(healthy(path), precision="int8", samples=broken())


def test_fastest_takes_int8_only_if_it_can_calibrate(path):
    assert "int8" not in strop.load(healthy(path), precision="fastest").precision_report["precision"]
    assert "int8" in strop.load(path, precision="fastest", samples=samples()).precision_report["precision"]


def test_made_up_ranges_are_only_for_timing(path, tmp_path, command):
    with pytest.warns(UserWarning, match="results mean nothing"):
        engine = strop.load(healthy(path), precision="int8", timing_only=True)
    with pytest.raises(strop.Error, match="cannot be saved"):
        engine.save(tmp_path / "e")
    assert "made up" in command("bench", path, "--precision", "int8", "--runs", 1, "--warm-up", 0).stderr
    for words in (["run"], ["build", "-o", tmp_path / "e"]):
        assert "int8 needs the ranges" in command(*words, path, "--precision", "int8", status=1).stderr


def test_a_quantised_model_needs_no_samples(path):
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], "codes"),
        node("DequantizeLinear", ["codes", "scale", "zero"], "rounded"),
        node("MatMul", ["rounded", "w"], "y"),
    ]
    weights = {"scale": np.array(0.03, np.float32), "zero": np.array(128, np.uint8), "w": dense_weights(0)}
    write_model(path, nodes, {"x": [ROWS, WIDTH]}, ["y"], weights)
    assert error_of(strop.load(path, precision="int8"), path) < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp16+bf16"}, "there is no precision"),
        ({"layer_precisions": {"nowhere": "fp16"}}, "no layer comes from a node named 'nowhere'"),
        ({"layer_precisions": {"dense0": "fp8"}}, "there is no precision 'fp8'"),
        ({"tolerance": -1}, "above 0"),
        ({"calibration": "ranges.json"}, "calibration is for int8"),
        ({"precision": "int8", "samples": []}, "sample"),
        ({"precision": "bf16", "samples": [{"y": 0}]}, "there is no input 'y'"),
        ({"precision": "bf16", "samples": [np.zeros((2, 2), np.float32)]}, "cannot have the shape 2x2"),
        ({"precision": "int8", "samples": samples(1), "calibration_method": "best"}, "entropy"),
    ],
)
def test_options_that_make_no_sense_are_refused(path, options, message):
    with pytest.raises(strop.Error, match=message):
        strop.load(healthy(path), **options)


def test_a_precision_that_the_device_lacks_is_fp32(path):
    with pytest.warns(UserWarning, match="has no tf32"):
        assert strop.load(healthy(path), precision="tf32").precision_report["precision"] == "fp32"


def test_the_commands_report_what_went_back(path, tmp_path, command):
    words = [cancelling(path), "--precision", "bf16", "--strict"]
    built = command("build", *words, "-o", tmp_path / "e").stdout
    assert "fragile" in built and "to fp32" in built and "% to the time" in built
    assert "fragile" in command("run", tmp_path / "e").stderr
    assert "bfloat16" in command("inspect", tmp_path / "e").stdout
    assert "went back" not in command("inspect", *words, "--layer-precision", "fragile=fp32").stdout


def test_build_calibrates_on_pictures(path, tmp_path, command):
    nodes = [
        node("Conv", ["x", "w1"], "conv1"),
        node("Relu", ["conv1"], "relu"),
        node("Conv", ["relu", "w2"], "y"),
    ]
    write_model(
        path,
        nodes,
        {"x": [1, 3, 16, 16]},
        ["y"],
        {"w1": noise(32, 3, 3, 3) / 5, "w2": noise(32, 32, 3, 3) / 17},
    )
    (tmp_path / "photos").mkdir()
    for index in range(3):
        pixels = np.random.default_rng(index).integers(0, 256, (20, 20, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{index}.png")
    words = ["--precision", "int8", "--samples", "photos", "--recipe", "unit", "--save-calib", "ranges"]
    assert "int8 on 3 of the given samples" in command("build", path, *words, "-o", "e", cwd=tmp_path).stdout
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        engine = strop.load(tmp_path / "e")
    assert 1e-4 < error_of(engine, path, {"x": engine.preprocess(tmp_path / "photos" / "0.png")}) < 0.05
    assert (
        "Precision: int8"
        in command("inspect", path, "--precision", "int8", "--calib", tmp_path / "ranges").stdout
    )


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--fp16", "--noTF32"], 0, "Precision: fp16"),
        (
            [
                "--bf16",
                "--precisionConstraints=obey",
                "--layerPrecisions=*:fp32,dense:fp16",
                "--dumpLayerInfo",
            ],
            0,
            "float16",
        ),
        (["--fp16", "--layerPrecisions=dense:fp32"], 0, "needs --precisionConstraints"),
        (["--int8", "--fp16"], 0, "Precision: int8+fp16"),
        (["--int8", "--saveEngine=e"], 1, "int8 needs the ranges"),
        (["--int8", "--dumpOutput"], 1, "int8 needs the ranges"),
        (["--int8", "--calib=absent"], 1, "absent"),
        (["--best"], 0, "Precision: int8"),
        (["--best", "--saveEngine=e"], 0, "--best leaves out int8"),
        (["--calib=absent"], 0, "--calib does not apply"),
    ],
)
def test_the_precision_flags_of_trtexec(path, tmp_path, command, words, status, message):
    quickly = ["--warmUp=0", "--duration=0", "--builderOptimizationLevel=0"]
    done = command("trtexec", f"--onnx={classifier(path)}", *quickly, *words, cwd=tmp_path, status=status)
    assert message in done.stdout + done.stderr


def test_benchmark_model_allows_fp16_and_spares_a_strange_file(path, tmp_path, command):
    words = [
        "benchmark_model",
        f"--graph={healthy(path)}",
        "--min_secs=0",
        "--warmup_min_secs=0",
        "--output_filepath=out",
    ]
    for _ in range(2):  # the second run replaces the first's dump
        assert "Precision: fp16" in command(*words, "--allow_fp16", cwd=tmp_path).stdout
    (tmp_path / "out").write_bytes(b"\0precious")
    assert "left alone" in command(*words, cwd=tmp_path, status=1).stderr
    assert (tmp_path / "out").read_bytes() == b"\0precious"
