"""Each TFLite operator against LiteRT's own result."""

import re

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import BuiltinOperator
from flatbuffers import flexbuffers

import strop
from tflite_cases import CASES
from tflite_file import File, table
from tflite_models import RANDOM, Case, LiteRT, assert_same, check, constant, load, normal

RANDOM_MOMENTS = {"RANDOM_STANDARD_NORMAL": (0, 1), "RANDOM_UNIFORM": (0.5, 12**-0.5)}
IN_CONTROL_FLOW_TESTS = {
    "ASSIGN_VARIABLE",
    "CALL_ONCE",
    "IF",
    "READ_VARIABLE",
    "STABLEHLO_COMPOSITE",
    "VAR_HANDLE",
    "WHILE",
}
IN_WEIGHTS_TESTS = {"DENSIFY"}


@pytest.mark.parametrize("open_sizes", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_operator(case, open_sizes, tmp_path):
    has_state = any(operand and operand.role == "state" for operand in case.inputs)
    check(case.file(open_sizes), tmp_path, *[case.feeds()] * (3 if has_state else 1), xnnpack=case.xnnpack)


def test_every_supported_built_in_has_a_test(tmp_path):
    built_ins = {name for name in vars(BuiltinOperator) if name.isupper()} - {"CUSTOM"}
    graph = File().subgraph()
    x = graph.input([1])
    composite = table("StableHLOCompositeOptions")
    graph.outputs = [graph.apply(kind, x, options=composite) for kind in sorted(built_ins)]
    with pytest.raises(strop.Error, match="unsupported") as refusal:
        load(graph.file, tmp_path)
    supported = built_ins - set(re.findall(r"(\w+) \(version 1\)", str(refusal.value)))
    tested = {case.kind for case in CASES} | set(RANDOM_MOMENTS) | IN_CONTROL_FLOW_TESTS | IN_WEIGHTS_TESTS
    assert supported == tested & built_ins


@pytest.mark.parametrize("kind", RANDOM_MOMENTS)
def test_random_numbers_are_distributed_as_litert_draws_them(kind, tmp_path):
    file = Case(kind, [[100, 100]], table("RandomOptions", seed=1, seed2=2)).file()
    engine = load(file, tmp_path, seed=1)
    first, second, oracle = engine.run({})["y0"], engine.run({})["y0"], LiteRT(file).run({})["y0"]
    assert (first.dtype, first.shape) == (oracle.dtype, oracle.shape)
    for draw in [first, second, oracle]:
        assert (draw.mean(), draw.std()) == pytest.approx(RANDOM_MOMENTS[kind], abs=0.04)
    assert not np.array_equal(first, second)


def detection_case(scores, **options):
    count = scores.shape[1]
    anchors = np.hstack([RANDOM.random((count, 2)), 0.2 + 0.3 * RANDOM.random((count, 2))]).astype(np.float32)
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    usual = {"num_classes": 3, "max_detections": 10, "max_classes_per_detection": 1, "nms_iou_threshold": 0.3}
    options = bytes(flexbuffers.Dumps(scales | usual | options))
    operands = [normal(1, count, 4), scores, constant(anchors)]
    return Case("TFLite_Detection_PostProcess", operands, options, [np.float32] * 4)


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("threshold", [0.0, 0.93, 2.0])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
    ],
    ids=str,
)
def test_detection_post_processing(options, threshold, background, tmp_path):
    case = detection_case(
        RANDOM.random((1, 40, 3 + background), np.float32), nms_score_threshold=threshold, **options
    )
    expected = LiteRT(case.file()).run(case.feeds())
    # LiteRT leaves the rows past the last detection unset.
    filled = int(expected["y3"][0]) * options.get("max_classes_per_detection", 1)
    for name in ["y0", "y1", "y2"]:
        expected[name][:, filled:] = 0
    assert_same(load(case.file(), tmp_path).run(case.feeds()), expected)


@pytest.mark.parametrize("score", [0.0, 0.5])
def test_a_score_equal_to_the_threshold_is_a_detection(score, tmp_path):
    case = detection_case(
        np.full((1, 1, 1), score, np.float32), num_classes=1, max_detections=1, nms_score_threshold=score
    )
    assert LiteRT(case.file()).run(case.feeds())["y3"] == [1]
    check(case.file(), tmp_path, case.feeds())
