"""What a worker of strop.ray does, which needs no Ray, and the launch of the tests that do."""

import pickle
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import strop
from strop.ray.batching import Batcher
from strop.ray.rows import RowPredictor
from strop.ray.shipment import Shipment
from toy_models import assert_matches_oracle, classifier, identity, noise, sum_over_given_axes, write_model

EXTERNAL = {"save_as_external_data": True, "size_threshold": 100}


class Counted:
    """An engine that records the number of rows of each run."""

    def __init__(self, path):
        self.engine = strop.load(path)
        self.inputs, self.outputs = self.engine.inputs, self.engine.outputs
        self.rows = []

    def run(self, feeds):
        self.rows.append(len(feeds["x"]))
        return self.engine.run(feeds)


def one_node(folder, operator, shape, **attributes):
    node = helper.make_node(operator, ["x"], ["y"], **attributes)
    return Counted(write_model(folder / "model.onnx", [node], {"x": shape}, ["y"]))


def assert_answered_as_alone(batcher, counted, requests):
    for request, answer in zip(requests, batcher.run_each(requests), strict=True):
        np.testing.assert_allclose(answer["y"], counted.engine.run(request)["y"], rtol=1e-6, strict=True)


def test_requests_that_differ_only_in_their_rows_share_a_run(tmp_path):
    engine = one_node(tmp_path, "Softmax", ["n", "width"])
    shapes = [(1, 4), (2, 6), (3, 4), (1, 5), (0, 4), (1, 6)]
    requests = [{"x": noise(*shape, seed=seed)} for seed, shape in enumerate(shapes)]
    batcher = Batcher(engine)
    assert_answered_as_alone(batcher, engine, requests)
    assert engine.rows == [4, 1, 1, 3, 1, 0]  # Only the first batch's end rows also run alone.


def test_a_model_that_mixes_rows_is_never_batched(tmp_path, caplog):
    engine = one_node(tmp_path, "Softmax", ["n", 4], axis=0)
    batcher = Batcher(engine)
    for _ in range(2):
        engine.rows.clear()
        assert_answered_as_alone(batcher, engine, [{"x": noise(2, 4, seed=seed)} for seed in range(3)])
    assert engine.rows == [2, 2, 2]
    assert "each runs alone" in caplog.text


def test_equal_rows_do_not_pass_for_a_check(tmp_path):
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["most"]),
        helper.make_node("Div", ["x", "most"], ["y"]),
    ]
    engine = Counted(write_model(tmp_path / "model.onnx", nodes, {"x": ["n", 4]}, ["y"]))
    batcher = Batcher(engine)
    assert_answered_as_alone(batcher, engine, [{"x": noise(1, 4)}] * 2)
    assert_answered_as_alone(batcher, engine, [{"x": noise(1, 4)}, {"x": 9 * noise(1, 4)}])


@pytest.mark.parametrize(
    ("operator", "shape"), [("Relu", [1, 4]), ("Transpose", ["n", 4]), ("NonZero", ["n", 4])]
)
def test_a_model_without_a_batch_axis_runs_each_request_alone(operator, shape, tmp_path):
    engine = one_node(tmp_path, operator, shape)
    assert_answered_as_alone(Batcher(engine), engine, [{"x": noise(1, 4, seed=seed)} for seed in range(4)])
    assert engine.rows == [1] * 4


def test_a_bad_request_fails_alone(tmp_path):
    node = helper.make_node("Gather", ["table", "x"], ["y"])
    table = noise(5, 2)
    engine = Counted(
        write_model(tmp_path / "m.onnx", [node], {"x": (np.int32, ["n"])}, ["y"], {"table": table})
    )
    batcher = Batcher(engine)
    first, outside, fraction, last = batcher.run_each([batcher.convert({"x": [x]}) for x in (1, 99, 0.5, 3)])
    assert isinstance(outside, strop.Error)
    assert "float64, not int32" in str(fraction)
    np.testing.assert_array_equal([first["y"], last["y"]], table[[[1], [3]]])


@pytest.mark.parametrize(
    ("declared", "cell", "runs"),
    [
        (["n", 4], (4,), [5, 1, 1]),
        ([1, 4], (4,), [1] * 5),
        ([1, 4], (1, 4), [1] * 5),
        ([3, 4], (3, 4), [3] * 5),
    ],
)
def test_an_output_has_the_batch_axis_only_if_the_cell_has(declared, cell, runs, tmp_path):
    engine = one_node(tmp_path, "Relu", declared)
    x = noise(5, *cell)
    table = RowPredictor(engine, {"x": "sample"}, False)({"id": np.arange(5), "sample": x.astype(np.float64)})
    assert (list(table), engine.rows) == (["id", "y"], runs)
    np.testing.assert_array_equal(table["y"], np.maximum(x, 0), strict=True)


def test_a_row_may_be_one_number(tmp_path):
    table = RowPredictor(one_node(tmp_path, "Neg", ["n"]), {}, True)({"x": np.arange(3.0)})
    assert (table["x"].tolist(), table["y"].tolist()) == ([0, 1, 2], [0, -1, -2])


def test_columns_may_be_ragged(tmp_path):
    column = np.array([noise(length, seed=length) for length in (2, 5, 2)], object)
    negated = RowPredictor(one_node(tmp_path, "Neg", ["n", "length"]), {}, False)({"x": column})
    found = RowPredictor(one_node(tmp_path, "NonZero", [1, "length"]), {}, False)({"x": column})
    for row, cell in enumerate(column):
        np.testing.assert_array_equal(negated["y"][row], -cell, strict=True)
        np.testing.assert_array_equal(found["y"][row], np.nonzero(cell[None]))


def test_columns_that_do_not_fit_are_named(tmp_path):
    engine = one_node(tmp_path, "Relu", ["n", 4])
    with pytest.raises(strop.Error, match="no input 'image'"):
        RowPredictor(engine, {"image": "data"}, False)
    with pytest.raises(strop.Error, match=r"needs a column 'x', and the data has \['data'\]"):
        RowPredictor(engine, {}, False)({"data": noise(2, 4)})
    with pytest.raises(strop.Error, match="'y' would replace a column"):
        RowPredictor(engine, {}, False)({"x": noise(2, 4), "y": np.arange(2)})
    with pytest.raises(strop.Error, match="uint8, not float32"):
        RowPredictor(engine, {}, False)({"x": np.ones((2, 4), np.uint8)})


@pytest.mark.parametrize("form", ["model", "engine", "waits for its inputs"])
def test_a_shipment_needs_none_of_the_drivers_files(form, tmp_path):
    original, driver = tmp_path / "original", tmp_path / "driver"
    (original / "weights").mkdir(parents=True)
    write, feeds = classifier, {"x": noise(1, 8, 8, 8)}
    if form == "waits for its inputs":
        write, feeds = sum_over_given_axes, {"x": noise(2, 300), "axes": np.array([1])}
    model = write(original / "model.onnx", location="weights/all.bin", **EXTERNAL)
    path = shutil.copytree(original, driver) / "model.onnx"
    if form == "engine":
        strop.load(model).save(path := driver / "model.engine")

    sent = pickle.dumps(Shipment(path, {"cache": False}))
    shutil.rmtree(driver)
    assert_matches_oracle(pickle.loads(sent).load({"CPU": 1}), model, feeds)


def test_a_shipment_takes_no_file_from_outside_the_models_folder(tmp_path):
    proto = onnx.load(
        classifier(tmp_path / "model.onnx", location="w.bin", **EXTERNAL), load_external_data=False
    )
    proto.graph.initializer[0].external_data[0].value = "../w.bin"
    inner = shutil.copytree(tmp_path, tmp_path / "inner") / "model.onnx"
    inner.write_bytes(proto.SerializeToString())
    with pytest.raises(strop.Error, match="outside the model's folder"):
        Shipment(inner, {})


def test_mistakes_are_found_on_the_driver(tmp_path):
    with pytest.raises(TypeError, match="thread"):
        Shipment(identity(tmp_path / "model.onnx", [1]), {"thread": 1})
    with pytest.raises(strop.Error, match=r"absent\.onnx"):
        Shipment(tmp_path / "absent.onnx", {})


@pytest.mark.parametrize(
    ("resources", "options", "threads", "device"),
    [
        ({}, {}, 1, "cpu"),
        ({"CPU": 0.5}, {"threads": None}, 1, "cpu"),
        ({"CPU": 4.5}, {}, 4, "cpu"),
        ({"CPU": 4}, {"threads": 2}, 2, "cpu"),
        ({"CPU": 2, "GPU": 0.5}, {"threads": 8}, 2, "cuda"),
        ({"GPU": 1}, {"device": "cpu"}, 1, "cpu"),
    ],
)
def test_a_worker_keeps_to_its_share(resources, options, threads, device, monkeypatch):
    monkeypatch.setattr(strop, "load", lambda path, **given: (path, given))
    shipment = Shipment("/on/the/workers.onnx", options, shared_disk=True)
    assert shipment.load(resources) == (Path("/on/the/workers.onnx"), {"threads": threads, "device": device})


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ray"), reason="needs Ray; run `make cluster`")
def test_on_a_cluster():
    """Serve's replicas listen on every interface, so the cluster gets a network that has only loopback."""
    own_network = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    tests = Path(__file__).with_name("ray_cluster.py")
    subprocess.run([*own_network, sys.executable, "-m", "pytest", "--disable-warnings", tests], check=True)
