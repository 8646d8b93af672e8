"""One engine for many shapes, and models that can be lowered only when their inputs arrive."""

import numpy as np
import pytest
from onnx import helper

import strop
from toy_models import (
    assert_matches_oracle,
    careless_names,
    classifier,
    identity,
    noise,
    sum_over_given_axes,
    write_model,
)

OPEN = ("batch", 8, "height", "width")
RANGE = ((1, 8, 4, 4), (1, 8, 8, 8), (2, 8, 16, 16))


def test_one_engine_takes_any_valid_shape(tmp_path):
    model = classifier(tmp_path / "m.onnx", OPEN)
    engine = strop.load(model, cache=False)
    for shape in [(1, 8, 8, 8), (3, 8, 1, 17), (1, 8, 8, 8), (2, 8, 21, 5)]:
        assert_matches_oracle(engine, model, {"x": noise(*shape)})


def test_sizes_given_in_shapes_are_fixed(tmp_path):
    engine = strop.load(classifier(tmp_path / "m.onnx", OPEN), shapes={"x": (None, 8, 6, 6)}, cache=False)
    assert engine.inputs[0].shape == ("batch", 8, 6, 6)
    assert engine.run({"x": noise(2, 8, 6, 6)})["y"].shape == (2, 256)
    with pytest.raises(strop.Error, match="cannot have the shape 2x8x7x6"):
        engine.run({"x": noise(2, 8, 7, 6)})


def test_a_range_bounds_the_shapes(tmp_path):
    model = classifier(tmp_path / "m.onnx", OPEN)
    engine = strop.load(model, ranges={"x": RANGE}, cache=False)
    for shape in RANGE:
        assert_matches_oracle(engine, model, {"x": noise(*shape)})
    for shape in [(3, 8, 8, 8), (1, 8, 3, 8)]:
        with pytest.raises(strop.Error, match="from 1x8x4x4 to 2x8x16x16"):
            engine.run({"x": noise(*shape)})
    with pytest.raises(strop.Error, match="min <= opt <= max"):
        strop.load(model, ranges={"x": RANGE[::-1]})


def test_a_new_shape_times_nothing_and_repacks_nothing(tmp_path, capfd):
    engine = strop.load(classifier(tmp_path / "m.onnx", OPEN), ranges={"x": RANGE}, cache=False, verbose=True)
    engine.save(tmp_path / "before.engine")
    capfd.readouterr()
    for shape in RANGE:
        engine.run({"x": noise(*shape)})
    engine.save(tmp_path / "after.engine")
    assert "after round" not in capfd.readouterr().err
    assert (tmp_path / "after.engine").read_bytes() == (tmp_path / "before.engine").read_bytes()


def test_a_shape_that_the_graph_cannot_take_is_an_error_and_harms_nothing(tmp_path):
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["y"], "fold")]
    model = write_model(tmp_path / "m.onnx", nodes, {"x": ["n"]}, ["y"], {"shape": np.array([2, 3])})
    engine = strop.load(model, cache=False)
    assert_matches_oracle(engine, model, {"x": noise(6)})
    with pytest.raises(strop.Error, match=r"m\.onnx, where x is 7: node 'fold'"):
        engine.run({"x": noise(7)})
    assert_matches_oracle(engine, model, {"x": noise(6)})


def test_an_open_rank_is_settled_by_each_run(tmp_path):
    engine = strop.load(identity(tmp_path / "m.onnx", None), cache=False)
    assert engine.inputs[0].shape is None
    for rank in [*range(12), 0]:
        x = noise(*[2] * rank)
        np.testing.assert_array_equal(engine.run({"x": x})["y"], x, strict=True)


def test_an_input_may_decide_axes(tmp_path):
    model = sum_over_given_axes(tmp_path / "m.onnx")
    engine = strop.load(model, cache=False)
    axes = np.array([0])
    for rows, axes[0] in [(2, 0), (2, 1), (5, 1), (5, 0)]:
        assert_matches_oracle(engine, model, {"x": noise(rows, 300), "axes": axes})


def test_inputs_may_disagree_about_a_carelessly_shared_name(tmp_path):
    engine = strop.load(careless_names(tmp_path / "m.onnx"), cache=False)
    for sizes in [(2, 2), (2, 5), (3, 3), (1, 0)]:
        a, b = map(noise, sizes)
        np.testing.assert_array_equal(engine.run({"a": a, "b": b})["y"], np.concatenate([a, b]))
