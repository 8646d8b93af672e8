"""The Python interface: arrays in and out, ports, options and errors."""

import os
import signal
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import strop
from toy_models import assert_matches_oracle, classifier, identity, noise, write_model

DTYPES = [np.dtype(code) for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]]


@pytest.fixture
def echo(tmp_path):
    return strop.load(identity(tmp_path / "echo.onnx", ["rows", 3]), cache=False)


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype(ml_dtypes.bfloat16)], ids=str)
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 3)], ids=str)
def test_every_type_and_rank_comes_back_as_it_went_in(tmp_path, dtype, shape):
    engine = strop.load(identity(tmp_path / "m.onnx", ["n", 3] if shape else [], dtype), cache=False)
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    y = engine.run({"x": x})["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (dtype, shape, x.tobytes())
    assert engine.inputs[0].dtype == dtype


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        misaligned,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        memoryview,
        np.ndarray.tolist,
    ],
)
def test_arrays_in_any_form_just_work(echo, disguise):
    x = noise(4, 3)
    np.testing.assert_array_equal(echo.run({"x": disguise(x)})["y"], x, strict=True)


def test_plain_numbers_take_the_inputs_type_unless_that_loses_them(tmp_path):
    engine = strop.load(identity(tmp_path / "m.onnx", [], np.uint8), cache=False)
    assert engine.run({"x": 200})["y"] == 200
    with pytest.raises(strop.Error, match="is float64, not uint8"):
        engine.run({"x": 1.5})
    with pytest.raises(OverflowError):
        engine.run({"x": 300})


def test_numpys_integers_in_a_list_do_not_wrap_around(tmp_path):
    engine = strop.load(identity(tmp_path / "m.onnx", [1, 2], np.uint8), cache=False)
    assert engine.run({"x": [np.array([1, 200])]})["y"].tolist() == [[1, 200]]
    with pytest.raises(strop.Error, match="is int64, not uint8"):
        engine.run({"x": [np.array([1, 300])]})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threads", 1.5),
        ("tune", "off"),
        ("shapes", (4,)),
        ("shapes", {"x": "4"}),
        ("ranges", {"x": ([1], [4])}),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(tmp_path, name, value):
    with pytest.raises(TypeError, match=f"^{name} cannot be "):
        strop.load(identity(tmp_path / "m.onnx", [4]), **{name: value})


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(strop.Error, match="a sample is an array of <U7"):
        strop.load(classifier(tmp_path / "m.onnx"), precision="int8", samples=["cat.jpg"])


def test_results_are_the_callers_own(echo):
    x = noise(2, 3)
    first = echo.run(types.MappingProxyType({"x": x}))["y"]
    second = echo.run({"x": x + 1})["y"]
    second += 1
    np.testing.assert_array_equal(first, x)
    assert not np.shares_memory(first, x)


def test_a_run_leaks_no_references(echo):
    x = noise(2, 3)
    before = sys.getrefcount(x)
    y = echo.run({"x": x})["y"]
    assert sys.getrefcount(x) == before
    assert sys.getrefcount(y) == sys.getrefcount(x)


def test_ports_have_names_types_and_shapes_in_the_models_order(tmp_path):
    nodes = [helper.make_node("Shape", ["x"], ["z"]), helper.make_node("Relu", ["x"], ["a"])]
    engine = strop.load(write_model(tmp_path / "m.onnx", nodes, {"x": ["batch", 3]}, ["z", "a"]), cache=False)
    ports = [(port.name, port.dtype, port.shape) for port in engine.inputs + engine.outputs]
    assert ports == [("x", np.float32, ("batch", 3)), ("z", np.int64, (2,)), ("a", np.float32, ("batch", 3))]
    assert list(engine.run({"x": noise(1, 3)})) == ["z", "a"]


@pytest.mark.parametrize(
    ("feeds", "fault"),
    [
        ({"data": noise(1, 3)}, "there is no input 'data'"),
        ({"x": noise(1, 3), "extra": noise(1)}, "there is no input 'extra'"),
        ({}, "input 'x' is missing"),
        ({"x": np.zeros((1, 3))}, "input 'x' is float64, not float32"),
        ({"x": np.zeros((1, 3), np.complex64)}, "input 'x' is complex64, not float32"),
        ({"x": None}, "input 'x' is object, not float32"),
        ({"x": noise(3, 1)}, "input 'x' cannot have the shape 3x1"),
        ([noise(1, 3)], "run takes a dict"),
    ],
)
def test_wrong_inputs_get_a_list_of_the_right_ones(echo, feeds, fault):
    with pytest.raises(strop.Error, match=f"{fault}.*the model takes\n  x: float32 rows x 3"):
        echo.run(feeds)


def test_inner_tensors_become_outputs_and_inputs(tmp_path):
    model, x = classifier(tmp_path / "m.onnx"), noise(1, 8, 8, 8)
    whole = strop.load(model, outputs=["inner", "y"], cache=False).run({"x": x})
    tail = strop.load(model, shapes={"inner": whole["inner"].shape}, cache=False)
    assert [port.name for port in tail.inputs] == ["inner"]
    np.testing.assert_allclose(tail.run({"inner": whole["inner"]})["y"], whole["y"], atol=1e-4)


def test_threads_share_an_engine(tmp_path):
    model = classifier(tmp_path / "m.onnx")
    engine = strop.load(model, cache=False)
    feeds = [{"x": noise(1, 8, 8, 8, seed=seed)} for seed in range(8)]
    assert_matches_oracle(engine, model, feeds[0])
    alone = [engine.run(feed)["y"] for feed in feeds]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda feed: engine.run(feed)["y"], feeds * 50))
    np.testing.assert_array_equal(together, alone * 50)


def test_a_seed_repeats_the_random_sequence(tmp_path):
    model = write_model(
        tmp_path / "m.onnx", [helper.make_node("RandomNormal", [], ["y"], shape=[4])], {}, ["y"]
    )

    def draws(runner):
        return [runner.run({})["y"].tolist() for _ in range(2)]

    first, second = draws(strop.load(model, seed=1))
    assert first != second
    assert draws(strop.load(model, seed=1)) == draws(strop.load(model).context(seed=1)) == [first, second]
    assert draws(strop.load(model)) != draws(strop.load(model))


def test_the_library_is_silent_unless_asked(tmp_path, capfd):
    model = classifier(tmp_path / "m.onnx")
    strop.load(model).run({"x": noise(1, 8, 8, 8)})
    assert capfd.readouterr() == ("", "")
    strop.load(model, verbose=True, cache=False)
    assert "Ready after" in capfd.readouterr().err


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(strop.Error, match=r"absent\.onnx: No such file"):
        strop.load(tmp_path / "absent.onnx")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_right_after_a_run_can_use_and_drop_the_engine(tmp_path):
    feeds = {"x": noise(1, 8, 96, 96)}
    engines = [strop.load(classifier(tmp_path / "m.onnx", shape=feeds["x"].shape), threads=2, tune=False)]
    for _ in range(60):  # since only some forks catch a worker still in its lane
        expected = engines[0].run(feeds)["y"]
        child = os.fork()
        if child == 0:
            same = False
            try:
                signal.alarm(20)
                same = all(np.array_equal(engines[0].run(feeds)["y"], expected) for _ in range(3))
                engines.clear()
            finally:
                os._exit(0 if same else 1)
        assert os.waitpid(child, 0)[1] == 0
