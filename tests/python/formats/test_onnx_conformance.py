"""The ONNX project's own node tests."""

import re

import pytest
from conformance import counted_cases, judge

import strop
from onnx_models import check

# It divides by the cells that ceil_mode hangs over the input's end. The specification lets
# count_include_pad count only pads, and this node has none.
DOUBTFUL = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def cases():
    return {case.name: case for case in counted_cases()}


def test_nearly_all_pass_and_none_is_wrong(cases, tmp_path):
    verdicts = {name: judge(strop, case, tmp_path / "model.onnx") for name, case in cases.items()}
    failures = {name: verdict for name, verdict in verdicts.items() if verdict[0] != "passed"}
    assert len(failures) <= 0.04 * len(cases)
    # A later release of onnx may bring operators that Strop lacks, but no other reason to fail.
    lacking = {name for name, (_, why) in failures.items() if re.search("unsupported|not supported", why)}
    assert failures.keys() - lacking <= {DOUBTFUL}


def test_the_doubtful_case_gives_what_onnx_runtime_gives(cases, tmp_path):
    case = cases[DOUBTFUL]
    (x,), _ = case.data_sets[0]
    check(case.model, {"x": x}, tmp_path)
