"""A TFLite model's inputs and outputs, other shapes for it, and what is said of files that cannot be run."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

import strop
from tflite_cases import CASES, kinds
from tflite_file import File, table
from tflite_models import RANDOM, Case, LiteRT, assert_same, check, constant, load, normal


def names(ports):
    return [port.name for port in ports]


def classifier(batch=1, sizes=(4, 4), flat=None):
    """A convolution, a flattening with the batch baked in, a dense layer and a softmax."""
    random = np.random.default_rng(1)
    graph = File().subgraph()

    def parameter(*shape):
        return graph.constant(random.standard_normal(shape, np.float32))

    x = graph.input([batch, *sizes, 2], name="image")
    options = table("Conv2DOptions", strideH=2, strideW=2)
    x = graph.apply(
        "CONV_2D",
        x,
        parameter(3, 3, 3, 2),
        parameter(3),
        options=options,
        name="features",
        shape=[batch, 2, 2, 3],
    )
    x = graph.apply(
        "RESHAPE", x, graph.constant(np.int32(flat or [batch, -1])), name="flat", shape=[batch, 12]
    )
    x = graph.apply(
        "FULLY_CONNECTED", x, parameter(5, 12), -1, options=table("FullyConnectedOptions"), name="logits"
    )
    graph.outputs = [graph.apply("SOFTMAX", x, options=table("SoftmaxOptions", beta=1), name="scores")]
    return graph.file


def two_signatures():
    file = File()
    for key, kind in [("sine", "SIN"), ("negative", "NEG")]:
        graph = file.subgraph()
        x = graph.input([3], name=f"{key}_x:0")
        graph.outputs = [graph.apply(kind, x, name=f"{key}:0"), graph.apply("ABS", x, name=f"{key}:1")]
        graph.sign(key, {"x": x}, {"size": graph.outputs[1], "y": graph.outputs[0]})
    return file


@pytest.mark.parametrize("key", ["sine", "negative"])
def test_a_signature_has_its_own_names(key, tmp_path):
    file, x = two_signatures(), normal(3)
    expected = LiteRT(file).interpreter.get_signature_runner(key)(x=x)
    assert_same(load(file, tmp_path, signature=key).run({"x": x}), expected)


def test_without_a_signature_the_first_runs_under_its_tensors_names(tmp_path):
    check(two_signatures(), tmp_path, {"sine_x:0": normal(3)})
    engine = load(two_signatures(), tmp_path, shapes={"x": [5]}, outputs=["y"])
    assert (names(engine.inputs), names(engine.outputs)) == (["x"], ["y"])


def test_inner_tensors_are_fetched_and_fed(tmp_path):
    feeds = {"image": normal(1, 4, 4, 2)}
    features = load(classifier(), tmp_path, outputs=["features"]).run(feeds)
    head = load(classifier(), tmp_path, shapes={"features": [1, 2, 2, 3]})
    assert names(head.inputs) == ["features"]
    assert_same(head.run(features), LiteRT(classifier()).run(feeds))


def test_tensors_without_distinct_names_get_them(tmp_path):
    graph = File().subgraph()
    inputs = [graph.input([2]), graph.input([2])]
    graph.outputs = [graph.apply("SUB", *inputs)]
    for tensor, name in zip(graph.tensors, ["x", "x", None], strict=True):
        tensor.name = name
    results = load(graph.file, tmp_path).run({"x": np.float32([5, 7]), "x#1": np.float32([1, 2])})
    assert_same(results, {"#2": np.float32([4, 5])})


def test_old_files_fill_only_the_narrow_operator_code(tmp_path):
    file = classifier()
    for code in file.codes.values():
        code.builtinCode = 0
    check(file, tmp_path, {"image": normal(1, 4, 4, 2)})


def test_one_engine_takes_any_size_that_the_file_leaves_open(tmp_path):
    file = classifier(batch=-1, flat=[-1, 12])
    assert isinstance(load(file, tmp_path).inputs[0].shape[0], str)
    check(file, tmp_path, *[{"image": normal(batch, 4, 4, 2)} for batch in [1, 5, 2]])


@pytest.mark.parametrize(("own", "wanted"), [(1, 3), (4, 1), (4, 6), (1, None), (2, None)])
def test_a_fixed_batch_is_changed(own, wanted, tmp_path):
    engine = load(classifier(own), tmp_path, shapes={"image": [wanted, 4, 4, 2]})
    for batch in [wanted] if wanted else [1, 3]:
        feeds = {"image": normal(batch, 4, 4, 2)}
        assert_same(engine.run(feeds), LiteRT(classifier(batch)).run(feeds))


def test_other_fixed_sizes_change_as_they_do_in_litert(tmp_path):
    feeds = {"image": normal(1, 3, 4, 2)}
    engine = load(classifier(), tmp_path, shapes={"image": [1, 3, 4, 2]})
    assert_same(engine.run(feeds), LiteRT(classifier()).run(feeds))
    with pytest.raises(strop.Error, match=r"node 'logits' \(FULLY_CONNECTED\)"):
        load(classifier(), tmp_path, shapes={"image": [1, 6, 4, 2]})


ALWAYS_WIDENED = kinds(
    """AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE FULLY_CONNECTED GELU LSTM MAX_POOL_2D PRELU
    RESIZE_BILINEAR RFFT2D SOFTMAX SPLIT SVDF TOPK_V2 TRANSPOSE TRANSPOSE_CONV"""
)


def has_one_batched_input(case):
    return [array.ndim >= 2 and array.dtype == np.float32 for array in case.feeds().values()] == [True]


@pytest.mark.parametrize("case", list(filter(has_one_batched_input, CASES)), ids=lambda case: case.kind)
def test_a_doubled_batch_is_two_runs_or_is_refused(case, tmp_path):
    first = case.feeds()["x0"]
    second = RANDOM.permuted(first)
    both = np.concatenate([first, second])
    try:
        engine = load(case.file(), tmp_path, shapes={"x0": both.shape})
    except strop.Error as refusal:
        assert "export it with an open batch size" in str(refusal)
        assert case.kind not in ALWAYS_WIDENED
        return
    runs = [load(case.file(), tmp_path).run({"x0": x}) for x in (first, second)]
    for name, result in engine.run({"x0": both}).items():
        halves = [run[name] for run in runs]
        grown = [axis for axis in range(result.ndim) if result.shape[axis] != halves[0].shape[axis]]
        for index, half in enumerate(halves):
            part = np.split(result, 2, grown[0])[index] if grown else result
            assert_same({name: part}, {name: half})


def test_a_recurrent_state_grows_with_the_batch(tmp_path):
    case = next(case for case in CASES if case.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM")
    states = [
        replace(x, array=np.zeros((5, 4), np.float32)) if x and x.role == "state" else x for x in case.inputs
    ]
    wider = replace(case, inputs=[normal(5, 5, 3), *states[1:]])
    oracle, context = LiteRT(wider.file()), load(case.file(), tmp_path, shapes={"x0": [5, 5, 3]}).context()
    for _ in range(2):
        assert_same(context.run(wider.feeds()), oracle.run(wider.feeds()))


def test_a_model_that_mixes_its_samples_keeps_its_batch(tmp_path):
    case = Case("MEAN", [normal(2, 3), [0]], table("ReducerOptions"))
    with pytest.raises(strop.Error, match=r"fixes the first size of 'x0' at 2.*node 'y0'.*apart"):
        load(case.file(), tmp_path, shapes={"x0": [4, 3]})


def test_all_unsupported_nodes_that_the_outputs_need_are_listed(tmp_path):
    graph = File().subgraph()
    x = graph.apply("ABS", graph.input([2]), name="fine")
    for kind, name in [
        ("LSH_PROJECTION", "a"),
        ("edgetpu-custom-op", "b"),
        ("FlexQr", "c"),
        ("LSH_PROJECTION", "d"),
    ]:
        x = graph.apply(kind, x, name=name)
    graph.outputs = [graph.apply("RESHAPE", x, name="e", type=TensorType.STRING)]
    graph.apply("SKIP_GRAM", x, name="unused")
    graph.file.codes["LSH_PROJECTION"].version = 3
    with pytest.raises(strop.Error) as refusal:
        load(graph.file, tmp_path)
    assert [line.strip() for line in str(refusal.value).splitlines()[1:-1]] == [
        "FlexQr (version 1): 'c'",
        "LSH_PROJECTION (version 3): 'a', 'd'",
        "RESHAPE (version 1), on tensors of type STRING: 'e'",
        "edgetpu-custom-op (version 1), a custom operator: 'b'",
    ]
    assert names(load(graph.file, tmp_path, outputs=["fine"]).outputs) == ["fine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "cosine"}, "no signature 'cosine'; it has 'sine', 'negative'"),
        ({"outputs": ["z"]}, "no tensor 'z'; its inputs are 'sine_x:0', and its outputs 'sine:0', 'sine:1'"),
        ({"shapes": {"x": [1, 3]}}, "'x' has shape 3, so it cannot take the shape 1 x 3"),
    ],
)
def test_a_wrong_request_is_explained(options, message, tmp_path):
    with pytest.raises(strop.Error, match=f"model.tflite.*{message}"):
        load(two_signatures(), tmp_path, **options)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("ADD", [normal(2)]), "input 1 is missing"),
        (Case("CONV_2D", [normal(1, 4, 4, 2), constant(normal(3, 2))]), r"input 1 \('t1'\) must have 4 axes"),
        (Case("MAX_POOL_2D", [normal(1, 4, 4, 2)]), "must be at least 1"),
        (Case("ABS", [constant(normal(2), shape=[3])]), "tensor 't0'"),
        (Case("ABS", [normal(2)], outputs=[np.float32] * 2), "it has 2 outputs"),
        (Case("EXP", [normal(2).astype(np.complex64)]), "complex numbers are not supported"),
        (Case("FlexAbs", [normal(2)], b"\xff" * 9), "its options are damaged"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_faulty_node_is_named(case, message, tmp_path):
    with pytest.raises(strop.Error, match=rf"node 'y0' \({case.kind}\): .*{message}"):
        load(case.file(), tmp_path)


def test_a_truncated_file_is_refused(tmp_path):
    content = classifier().to_bytes()
    with pytest.raises(strop.Error, match="damaged or truncated"):
        load(content[: len(content) // 2], tmp_path)


@pytest.mark.parametrize("spacing", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_file_with_a_damaged_byte_loads_or_is_refused(spacing, tmp_path):
    content, refusals = classifier().to_bytes(), 0
    for position in range(0, len(content), spacing):
        try:
            load(content[:position] + bytes([content[position] ^ 0x83]) + content[position + 1 :], tmp_path)
        except strop.Error:
            refusals += 1
    assert 0 < refusals < len(content) // spacing
