"""Custom operators, in each format."""

import pickle

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import numpy_helper

import strop
from graph_defs import tf
from onnx_models import floats, one_node
from plugin_models import X, assert_stretches, content, stretched_model
from programs import PROBE_SOURCE, compile_plugin
from tflite_file import File, flex_options
from write_uff import Graph


def only_result(engine, x=X):
    (result,) = engine.run({"x": x}).values()
    return result


def node_def(operation, attributes):
    node = tf.compat.v1.NodeDef(name="y", op=operation, input=["x"])
    for name, value in attributes.items():
        field = {int: "i", float: "f", str: "s"}[type(value[0] if isinstance(value, list) else value)]
        if isinstance(value, list):
            getattr(node.attr[name].list, field).extend(value)
        else:
            setattr(node.attr[name], field, value.encode() if field == "s" else value)
    return node


def as_onnx(operation, attributes, _folder):
    model, _ = one_node(operation, 17, X, domain="anywhere", **attributes)
    model.graph.input[0].name = model.graph.node[0].input[0] = "x"
    return model.SerializeToString()


def as_graph_def(operation, attributes, _folder):
    with tf.Graph().as_default() as graph:
        tf.compat.v1.placeholder(tf.float32, X.shape, "x")
    graph_def = graph.as_graph_def()
    graph_def.node.append(node_def(operation, attributes))
    return graph_def.SerializeToString()


def tflite_of(kind, options):
    graph = File().subgraph()
    dtype = np.uint8 if kind.endswith("Report") else np.float32
    graph.outputs = [graph.apply(kind, graph.input(X.shape, name="x"), options=options, dtype=dtype)]
    return graph.file.to_bytes()


def as_tflite(operation, attributes, _folder):
    return tflite_of(operation, bytes(flexbuffers.Dumps(attributes)))


def as_flex(operation, attributes, _folder):
    message = node_def(operation, attributes).SerializeToString()
    return tflite_of("Flex" + operation, flex_options(operation, message))


def as_uff(operation, attributes, folder):
    graph = Graph()
    graph.node("Input", name="x", shape=[-1, X.shape[1]])
    graph.save(folder / "model.uff", graph.node("_" + operation, "x", **attributes))
    return folder / "model.uff"


in_each_format = pytest.mark.parametrize("write", [as_onnx, as_graph_def, as_tflite, as_flex, as_uff])


@in_each_format
def test_one_operator_serves_every_format(write, stretch, tmp_path):
    model = write("Stretch", {"times": 3, "gain": 0.5}, tmp_path)
    np.testing.assert_array_equal(only_result(strop.load(model, plugins=[stretch])), np.repeat(X, 3, -1) / 2)
    with pytest.raises(strop.Error, match=r"(?s)unsupported nodes.*Stretch.*give a plug-in"):
        strop.load(model)


def report_of(model, probe, x=X):
    return (
        only_result(strop.load(model, plugins=probe), x).tobytes().rstrip(b"\0").decode("latin-1").split("\n")
    )


@in_each_format
def test_attributes_arrive(write, probe, tmp_path):
    model = write("Report", {"count": -7, "rate": 0.25, "mode": "fast", "sizes": [3, 1, 2]}, tmp_path)
    assert {"count -7", "rate 0.25", "mode 'fast'", "sizes 3 1 2"} <= set(report_of(model, probe))


def test_tensors_and_lists_arrive_as_lists(probe):
    attributes = {"table": numpy_helper.from_array(np.float32([[1, 2], [3, 4]])), "words": ["a", "bc"]}
    report = report_of(as_onnx("Report", attributes, None), probe)
    assert {"table 1.00 2.00 3.00 4.00", "words 'a' 'bc'"} <= set(report)


def test_tflite_options_in_a_form_of_their_own_arrive_as_bytes(probe):
    assert "custom_options 'raw'" in report_of(tflite_of("Report", b"raw"), probe)


def test_a_kernel_gets_the_models_own_types(probe):
    model = content("half (float16[2, 5] x) => (uint8[?] y) { bent = Tanh(x) \n y = local.Report(bent) }")
    assert "dtype 2" in report_of(model, probe, X.astype(np.float16))


def test_an_open_size_that_the_rule_copies_stays_open(stretch):
    engine = strop.load(stretched_model(), plugins=[stretch])
    assert engine.outputs[0].shape == ("N", 15)
    for rows in (1, 7, 0):
        assert_stretches(engine, floats(rows, 5))


def test_a_rule_that_needs_a_size_is_asked_when_inputs_arrive(stretch, probe):
    engine = strop.load(stretched_model(length="L"), plugins=[stretch])
    for length in (5, 9):
        assert_stretches(engine, floats(2, length))
    engine = strop.load(content("m (float[N] x) => (float[?] y) { y = local.OneMore(x) }"), plugins=[probe])
    assert [only_result(engine, floats(size)).shape for size in (2, 5)] == [(3,), (6,)]


def test_a_rule_that_misreads_an_open_size_never_gets_too_small_a_buffer(probe):
    engine = strop.load(
        content("m (float[N] x) => (float[?] y) { y = local.AtLeastOne(x) }"), plugins=[probe]
    )
    with pytest.raises(strop.Error, match=r"now gives float32\[9\], and gave float32\[1\]"):
        only_result(engine, floats(9))


def test_several_inputs_and_outputs_in_a_loop_and_on_constants(probe):
    model = content("""m (float[2, 5] x, int64 trips) => (float[2, 5] a, float[2, 5] b, float[1] folded) {
        one = Constant<value_floats = [1.0]>()
        folded, unused = local.Butterfly(one, one)
        flipped = Neg(x)
        a, b = Loop<body = body (int64 trip, bool going, float[2, 5] p, float[2, 5] q)
                            => (bool still, float[2, 5] r, float[2, 5] s) {
            still = Identity(going)
            r, s = local.Butterfly(p, q)
        }>(trips, , x, flipped)
    }""")
    a, b, folded = strop.load(model, plugins=[probe]).run({"x": X, "trips": 4}).values()
    np.testing.assert_array_equal([a, b], [4 * X, -4 * X])
    assert folded == 2


def test_a_domain_in_the_name_binds_the_operator_to_it(probe):
    with pytest.raises(strop.Error, match="unsupported nodes"):
        strop.load(as_onnx("Butterfly", {}, None), plugins=[probe])


def test_strops_own_operators_win(probe):
    engine = strop.load(content("m (float[2, 5] x) => (float[2, 5] y) { y = Relu(x) }"), plugins=[probe])
    np.testing.assert_array_equal(only_result(engine), np.maximum(X, 0))


def test_failures_name_the_node_and_the_plugin(stretch, probe):
    with pytest.raises(strop.Error, match=r"'stretcher'.*plug-in 'stretch': times must be"):
        strop.load(stretched_model(times=0), plugins=[stretch], shapes={"x": X.shape})
    engine = strop.load(as_onnx("Copy", {}, None), plugins=[probe])
    with pytest.raises(strop.Error, match=r"tested.*plug-in 'probe': the first element is negative"):
        only_result(engine, -abs(X))
    np.testing.assert_array_equal(only_result(engine, abs(X)), abs(X))


@pytest.mark.parametrize("length", [5, "L"])
def test_an_engine_names_its_plugin_and_loads_nothing(length, stretch):
    engine = strop.load(stretched_model(length), plugins=[stretch])
    saved = engine.to_bytes()
    assert stretch.name.encode() not in saved
    with pytest.raises(strop.Error, match="needs the plug-in 'stretch'"):
        strop.load(saved)
    assert_stretches(strop.load(saved, plugins=[stretch]))
    assert_stretches(pickle.loads(pickle.dumps(engine)))


def test_an_engine_needs_only_the_plugins_that_it_uses(stretch, probe):
    saved = strop.load(stretched_model(), plugins=[probe, stretch, stretch]).to_bytes()
    assert_stretches(strop.load(saved, plugins=[stretch]))


def test_lower_precisions_and_comparisons_pass_through(stretch, tmp_path):
    (tmp_path / "m.onnx").write_bytes(stretched_model())
    samples = [floats(2, 5) for _ in range(4)]
    for options in [{"precision": "fastest"}, {"precision": "int8", "samples": samples}]:
        engine = strop.load(tmp_path / "m.onnx", plugins=[stretch], **options)
        assert_stretches(engine)
        assert strop.compare(engine, {"x": X})["passed"]


def test_what_is_no_plugin_is_refused(probe, tmp_path):
    (tmp_path / "text.so").write_text("not a library")

    cases = {
        "No such file": [tmp_path / "absent.so"],
        "cannot use .*text.so as a plug-in": [tmp_path / "text.so"],
        "strop_plugin_entry": [compile_plugin(PROBE_SOURCE, tmp_path / "a.so", "-Dstrop_plugin_entry=other")],
        "version 99 of the interface": [compile_plugin(PROBE_SOURCE, tmp_path / "b.so", "-DABI=99")],
        "two plug-ins are named 'probe'": [probe, compile_plugin(PROBE_SOURCE, tmp_path / "c.so")],
    }
    for message, plugins in cases.items():
        with pytest.raises(strop.Error, match=message):
            strop.load(stretched_model(), plugins=plugins)


def test_the_commands_take_a_plugin(command, stretch, tmp_path):
    (tmp_path / "m.onnx").write_bytes(stretched_model())
    command(
        "build",
        tmp_path / "m.onnx",
        "--plugin",
        stretch.name,
        "-o",
        tmp_path / "m.engine",
        cwd=stretch.parent,
    )
    assert "--plugin" in command("run", tmp_path / "m.engine", status=1).stderr
    layers = command("inspect", tmp_path / "m.engine", "--plugin", stretch, "--shape", "x=1x5").stdout
    assert any({"Stretch", "plugin"} <= set(line.split()) for line in layers.splitlines())
    assert_stretches(strop.load(tmp_path / "m.engine", plugins=[stretch]))
