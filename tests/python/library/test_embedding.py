"""Strop inside a program that goes on living: bytes, pickles, signals, threads, forks and memory."""

import contextlib
import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller

import ml_dtypes
import numpy as np
import pytest

import strop
from onnx_models import parse
from toy_models import assert_matches_oracle, classifier, identity, named_layers, noise, sum_over_given_axes

FEEDS = {"x": noise(1, 8, 8, 8)}
COUNTER = """counter (int64 trips, float[1] x) => (float[1] y) {
    y = Loop<body = body (int64 trip, bool going, float[1] total) => (bool still, float[1] next) {
        still = Identity(going)
        one = Constant<value_floats = [1.0]>()
        next = Add(total, one)
    }>(trips, , x)
}"""
ENDLESS = {"trips": 2**62, "x": [0]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("model") / "m.onnx")


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_loads_from_memory(kind, model):
    assert_matches_oracle(strop.load(kind(model.read_bytes()), tune=False), model, FEEDS)


def test_an_engine_goes_to_bytes_and_back(model, tmp_path):
    engine = strop.load(model, tune=False)
    engine.save(tmp_path / "m.engine")
    assert engine.to_bytes() == (tmp_path / "m.engine").read_bytes()
    np.testing.assert_array_equal(strop.load(engine.to_bytes()).run(FEEDS)["y"], engine.run(FEEDS)["y"])


def test_bad_bytes_are_refused(model, tmp_path, monkeypatch):
    for content in [b"", model.read_bytes()[:5000], strop.load(model, tune=False).to_bytes()[:-1]]:
        with pytest.raises(strop.Error, match="the model in memory"):
            strop.load(content)
    monkeypatch.chdir(tmp_path)
    split = classifier(tmp_path / "split.onnx", save_as_external_data=True)
    with pytest.raises(strop.Error, match="must be loaded from its path"):
        strop.load(split.read_bytes())


def test_a_session_takes_bytes(model):
    (result,) = strop.InferenceSession(model.read_bytes(), tune=False).run(None, FEEDS)
    np.testing.assert_array_equal(result, strop.load(model, tune=False).run(FEEDS)["y"])


def test_a_pickle_needs_no_file_and_keeps_the_options(tmp_path):
    engine = strop.load(classifier(tmp_path / "m.onnx"), threads=1, tune=False, scores="logits")
    (tmp_path / "m.onnx").unlink()
    twin = copy.deepcopy(engine)
    assert twin.metadata == engine.metadata
    assert twin.bench(runs=1, warm_up=0)["threads"] == 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        elsewhere = pool.submit(methodcaller("run", FEEDS), engine).result()
    np.testing.assert_array_equal(elsewhere["y"], engine.run(FEEDS)["y"])


def test_a_pickle_keeps_the_seed_and_a_model_that_waits_for_inputs(tmp_path):
    dice = strop.load(
        parse("m () => (float[4] y) { y = RandomNormal<shape = [4]>() }").SerializeToString(), seed=3
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dice)).run({})["y"], dice.run({})["y"])
    model = sum_over_given_axes(tmp_path / "m.onnx")
    twin = pickle.loads(pickle.dumps(strop.load(model)))
    assert_matches_oracle(twin, model, {"x": noise(3, 300), "axes": np.array([1])})


@contextlib.contextmanager
def interrupted(after=0.1):
    """The body must end by Ctrl-C."""
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_a_loop_and_leaves_the_engine_usable():
    engine = strop.load(parse(COUNTER).SerializeToString())
    for runner in (engine, engine.context()):
        with interrupted():
            runner.run(ENDLESS)
        assert runner.run({"trips": 5, "x": [1]})["y"] == 6
    with interrupted():
        engine.bench(ENDLESS)


@pytest.mark.parametrize(
    "measure",
    [
        methodcaller("bench", duration=1e6, warm_up=0),
        methodcaller("bench", duration=1e6, warm_up=0, streams=3),
        methodcaller("bench", runs=2, warm_up=0, rate=1e-6, streams=2),
        methodcaller("profile", duration=1e6, warm_up=0),
    ],
    ids=repr,
)
def test_ctrl_c_stops_a_measurement(measure, model):
    engine = strop.load(model, tune=False)
    with interrupted():
        measure(engine)


def test_ctrl_c_stops_a_build(tmp_path, capfd):
    model = named_layers(tmp_path / "m.onnx", [f"n{index}" for index in range(100_000)])
    with interrupted(after=0.05):
        strop.load(model, tune=False, cache=False, verbose=True)
    assert "Ready after" not in capfd.readouterr().err


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_dlpack_input_is_read_in_place():
    engine = strop.load(parse("m (float[N] x) => (float[1] y) { y = ReduceMax(x) }").SerializeToString())
    x = np.arange(1e6, dtype=np.float32)
    tracemalloc.start()
    result = engine.run({"x": OnlyDLPack(x)})["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == x[-1] and peak < x.nbytes / 10
    assert engine.run({"x": OnlyDLPack(x[:10:4])})["y"] == 8
    with pytest.raises(strop.Error, match="float64, not float32"):
        engine.run({"x": OnlyDLPack(np.zeros(3))})


def test_torch_tensors_are_inputs(tmp_path):
    torch = pytest.importorskip("torch")
    x = torch.arange(6.0).reshape(2, 3)
    engine = strop.load(identity(tmp_path / "m.onnx", ["a", "b"]))
    for tensor in (x, x.T, x[1:], x[:0], x.clone().requires_grad_()):
        np.testing.assert_array_equal(engine.run({"x": tensor})["y"], tensor.detach().numpy())
    engine = strop.load(identity(tmp_path / "m.onnx", [2, 3], ml_dtypes.bfloat16))
    np.testing.assert_array_equal(engine.run({"x": x.bfloat16()})["y"].astype(np.float32), x.numpy())


def count_differences(engines, runs):
    """Runs each of the engines in a thread of its own, on inputs of its own, `runs` times in all."""
    feeds = [{"x": noise(*engine.inputs[0].shape, seed=seed)} for seed, engine in enumerate(engines)]
    alone = [engine.run(feed)["y"].tobytes() for engine, feed in zip(engines, feeds, strict=True)]

    def differences(engine, feed, expected):
        return sum(engine.run(feed)["y"].tobytes() != expected for _ in range(runs // len(engines)))

    with ThreadPoolExecutor(len(engines)) as pool:
        return sum(pool.map(differences, engines, feeds, alone))


# Only the larger model has enough work for a second thread to join its runs.
SIZES = pytest.mark.parametrize("side", [8, pytest.param(48, marks=pytest.mark.slow)])


@SIZES
def test_eight_threads_get_the_bits_that_one_does(side, tmp_path):
    engine = strop.load(classifier(tmp_path / "m.onnx", (1, 8, side, side)), threads=2, tune=False)
    assert count_differences([engine] * 8, 100_000) == 0


@SIZES
def test_engines_with_different_thread_counts_do_not_disturb_each_other(side, tmp_path):
    model = classifier(tmp_path / "m.onnx", (1, 8, side, side))
    engines = [strop.load(model, threads=threads, tune=False) for threads in (1, 2)]
    assert count_differences(engines, 100_000) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_plan_though_another_thread_was_planning_at_the_fork(tmp_path):
    engine = strop.load(classifier(tmp_path / "m.onnx", (1, 8, "rows", 4)), tune=False)
    feeds = [{"x": noise(1, 8, rows, 4)} for rows in range(1, 100)]  # more shapes than it keeps plans for
    done = threading.Event()

    def keep_planning():
        while not done.is_set():
            for feed in feeds:
                engine.run(feed)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_planning)
        try:
            for _ in range(20):
                if (child := os.fork()) == 0:
                    status = 1
                    try:
                        signal.alarm(20)
                        status = 0 if engine.run({"x": noise(1, 8, 101, 4)})["y"].shape == (1, 256) else 1
                    finally:
                        os._exit(status)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()


GROWTH = """
import resource, sys
import numpy as np, strop

def resident():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize()

model = sys.argv[1]
engine = strop.load(model, tune=False)
saved = engine.to_bytes()
x = np.ones((1, 8, 8, 8), np.float32)
for step in range(1200):
    if step == 200:
        before = resident()
    {step}
print(resident() - before)
"""
STEPS = {
    "builds": "strop.load(model, tune=False, cache=False, guard=False).run({'x': x})",
    "cached loads": "strop.load(model, tune=False).run({'x': x})",
    "loads of bytes": "strop.load(saved, tune=False).context().run({'x': x})",
    # All differ, and the largest come early.
    "shapes": "engine.run({'x': np.ones((1, 8, 30 - step // 40, 40 - step % 40), np.float32)})",
}


@pytest.mark.parametrize("step", STEPS)
def test_memory_is_flat_over_a_thousand(step, tmp_path):
    model = classifier(tmp_path / "m.onnx", (1, 8, "rows", "columns"), channels=16, classes=16)
    script = GROWTH.format(step=STEPS[step])
    growth = int(subprocess.check_output([sys.executable, "-c", script, model]))
    assert growth < 1_000_000
