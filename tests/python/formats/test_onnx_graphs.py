"""The structure of ONNX models: functions, control flow, sequences, inputs, outputs and faults."""

import numpy as np
import onnx
import pytest
from onnx import helper

import strop
from onnx_models import assert_same, check, floats, load, make_model, one_node, oracle, parse, weights

X = floats(3, 4)
FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'

PROGRAMS = {
    "functions": f"""
        g (float[3,4] x) => (float[3,4] y, float[3,4] z) {{
            y = local.outer <slope = 0.3> (x)  z = local.inner (x) }}
        {FUNCTION} outer <slope> (a) => (b) {{ t = local.inner <factor: float = @slope> (a)  b = Neg (t) }}
        {FUNCTION} inner <factor: float = 0.5> (a, low) => (b) {{
            t = LeakyRelu <alpha: float = @factor> (a)  b = Clip (t, low) }}""",
    "branches of different sizes": """
        g (float[3,4] x) => (float[?,?] y) <float zero = {0}> {
            s = ReduceSum <keepdims = 0> (x)  c = Greater (s, zero)
            y = If (c) <then_branch = t () => (float[?,?] a) { a = Concat <axis = 0> (x, x) },
                        else_branch = e () => (float[?,?] b) { b = Transpose (x) }> }""",
    "a branch that decides a rank": """
        g (float[rows,4] x) => (float[] y) <int64[1] one = {1}, int64[1] first = {0}> {
            s = Shape (x)  n = Gather (s, first)  c = Equal (n, one)
            y = If (c) <then_branch = t () => (float[] a) { a = Squeeze (x, first) },
                        else_branch = e () => (float[] b) { b = Identity (x) }> }""",
    "a loop that the data ends": """
        g (float[3,4] x) => (float[?,4] y, float[?] sums) <float limit = {100}, bool go = {1}> {
            y, sums = Loop ("", go, x) <
                body = b (int64 i, bool c, float[?,4] v) => (bool d, float[?,4] w, float s) {
                    w = Concat <axis = 0> (v, x)  s = ReduceL1 <keepdims = 0> (w)
                    d = Less (s, limit) }> }""",
    "a scan in reverse": """
        g (float[3,4] x) => (float[3] y, float[3,4] z) <float[3] zeros = {0, 0, 0}> {
            y, z = Scan (zeros, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
                                    scan_input_directions = [1], scan_output_directions = [1],
                body = b (float[3] s, float[3] v) => (float[3] t, float[3] u) {
                    t = Add (s, v)  u = Tanh (t) }> }""",
    "sequences": """
        g (float[3,4] x) => (float[?,?] y, float[?] z, int64 n) <int64 one = {1}, int64 last = {-1}> {
            s = SplitToSequence <axis = 1, keepdims = 0> (x)  z = SequenceAt (s, last)
            t = SequenceErase (s, one)  u = SequenceInsert (t, z, last)  n = SequenceLength (u)
            v = SequenceMap (u, z) <body = b (float[?] p, float[?] q) => (float[?] r) { r = Mul (p, q) }>
            y = ConcatFromSequence <axis = 0, new_axis = 1> (v) }""",
    "uneven chunks": """
        g (float[3,4] x) => (float[?,?] y) <int64 three = {3}, int64 one = {1}> {
            s = SplitToSequence <axis = 1> (x, three)  a = SequenceAt (s, one)
            t = SequenceConstruct (a, x)  y = ConcatFromSequence <axis = 1> (t) }""",
    "a loop that reads a sequence and fills another": """
        g (float[3,4] x) => (float[?,?] y) <bool go = {1}> {
            rows = SplitToSequence (x)  n = SequenceLength (rows)  none = SequenceEmpty ()
            all = Loop (n, go, none) <
                body = b (int64 i, bool c, seq(float[1,4]) s) => (bool d, seq(float[1,4]) t) {
                    r = SequenceAt (rows, i)  e = Exp (r)  t = SequenceInsert (s, e)  d = Identity (c) }>
            y = ConcatFromSequence <axis = 1> (all) }""",
    "a resize of a size that the data decides": """
        g (float[3,4] x) => (float[?,?] y) <float[2] scales = {1, 0.7}, float zero = {0}> {
            positive = Greater (x, zero)  places = NonZero (positive)
            t = Cast <to = 1> (places)  y = Resize (t, "", scales) }""",
    "nodes out of order": "g (float[3,4] x) => (float[3,4] y) { y = Add (t, x)  t = Relu (x) }",
    "outputs that no node makes": "g (float[3,4] x) => (float[3,4] x, float[2] w) <float[2] w = {1, 2}> {}",
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_matches_onnx_runtime(name, sign, tmp_path):
    check(parse(PROGRAMS[name]), {"x": sign * X}, tmp_path)


def test_declared_output_shapes_are_hints(tmp_path):
    engine = load(parse("g (float[3,4] x) => (float[1,7,2] y) { y = Neg (x) }"), tmp_path)
    assert_same(engine.run({"x": X}), [-X])


def test_an_initialiser_among_the_inputs_is_a_constant_unless_given_a_shape(tmp_path):
    model = parse("g (float[3,4] x, float[1] w) => (float[3,4] y) <float[1] w = {2}> { y = Mul (x, w) }")
    assert_same(load(model, tmp_path).run({"x": X}), [2 * X])
    assert_same(load(model, tmp_path, shapes={"w": (1,)}).run({"x": X, "w": np.float32([3])}), [3 * X])


def test_a_size_name_that_an_input_repeats_promises_nothing(tmp_path):
    engine = load(parse("g (float[n,n] x) => (float[n,n] y) { y = Transpose (x) }"), tmp_path)
    assert_same(engine.run({"x": X}), [X.T])


def test_inner_tensors_become_ports_and_cut_unsupported_nodes_off(tmp_path):
    model = parse("g (float[3,4] x) => (float[3,4] y) { a = local.Odd (x)  b = Abs (a)  y = local.Odd (b) }")
    assert_same(load(model, tmp_path, shapes={"a": (3, 4)}, outputs=["b"]).run({"a": X}), [np.abs(X)])


def test_a_fixed_batch_that_a_reshape_bakes_in_is_changed_correctly(tmp_path):
    nodes = [
        helper.make_node("Reshape", ["x", "flat"], ["rows"]),
        helper.make_node("Gemm", ["rows", "w"], ["y"]),
    ]
    flat = onnx.numpy_helper.from_array(np.array([1, -1]))
    model, _ = make_model(nodes, {"x": floats(1, 2, 3), "flat": flat, "w": weights(6, 4)}, ["y"])
    batch = floats(5, 2, 3)
    expected = np.concatenate([oracle(model).run(None, {"x": sample[None]})[0] for sample in batch])
    assert_same(load(model, tmp_path, shapes={"x": batch.shape}).run({"x": batch}), [expected])


def test_a_fixed_batch_that_the_model_mixes_is_refused(tmp_path):
    model, _ = one_node("Softmax", 17, floats(2, 3), axis=0)
    with pytest.raises(strop.Error, match="open batch size"):
        load(model, tmp_path, shapes={"x0": (4, 3)})


def test_all_unsupported_nodes_are_listed_at_once(tmp_path):
    model = parse(f"""
        g (float[3,4] x, bool c) => (float[3,4] y) {{
            [first] a = Strange (x)  b = local.wrapped (a)  unused = Unneeded (x)
            y = If (c) <then_branch = t () => (float[3,4] p) {{ [second] p = local.Odd (b) }},
                        else_branch = e () => (float[3,4] q) {{ q = Neg (b) }}> }}
        {FUNCTION} wrapped (a) => (b) {{ [third] b = Peculiar (a) }}""")
    with pytest.raises(strop.Error) as caught:
        load(model, tmp_path)
    for line in (
        "Strange (opset 17): 'first'",
        "local.Odd (opset 1): 'second'",
        "Peculiar (opset 17): 'third'",
    ):
        assert line in str(caught.value)
    assert "Unneeded" not in str(caught.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "[act] y = Relu <gain = 2.0> (x)",
            r"model.onnx: node 'act' \(Relu\): attribute 'gain' is not supported",
        ),
        ("y = Softmax <axis = 1.5> (x)", "attribute 'axis' has the wrong type"),
        ("y = Cast (x)", "attribute 'to' is missing"),
        ("y = Cast <to = 8> (x)", "type string are not supported"),
        ('y = Pad <mode = "odd"> (x, pads)', "mode 'odd' is not supported"),
        ("y = Add (x)", "input 1 is missing"),
        (
            "t = Unsqueeze (x, first)  y = LinearAttention <q_num_heads = 1, kv_num_heads = 1> (t)",
            "input 1 is missing",
        ),
        ("y = Add (x, ghost)", "nothing makes the tensor 'ghost'"),
        ("t = Neg (y)  y = Neg (t)", "cycle"),
        ("y = Neg (x)  y = Abs (x)", "more than one node makes the tensor 'y'"),
        ("t, y = Neg (x)", "output 1 is not supported"),
        ("y = SequenceConstruct (x)", "output 'y': a sequence"),
        ("t = NonZero (x)  y = Squeeze (t)", r"\(Squeeze\): a size that depends on data"),
        ("y = local.again (x)", "nested more than"),
    ],
)
def test_faults_are_named(body, message, tmp_path):
    model = parse(f"""
        g (float[3,4] x) => (float[3,4] y) <int64[4] pads = {{0, 0, 0, 0}}, int64 first = {{0}}> {{
            {body} }}
        {FUNCTION} again (a) => (b) {{ b = local.again (a) }}""")
    with pytest.raises(strop.Error, match=message):
        load(model, tmp_path)


def test_inspect_shows_the_opset_and_the_producer(command, tmp_path):
    model, _ = one_node("Neg", 13, X)
    model.producer_name, model.producer_version = "exporter", "2.1"
    onnx.save(model, tmp_path / "model.onnx")
    assert "(ONNX opset 13, from exporter 2.1)" in command("inspect", tmp_path / "model.onnx").stdout


def test_an_unknown_output_lists_the_known_ones(tmp_path):
    with pytest.raises(strop.Error, match="no tensor 'z'; its inputs are 'x0' and its outputs 'y0'"):
        load(one_node("Neg", 17, X)[0], tmp_path, outputs=["z"])


def test_a_chain_longer_than_the_call_stack(tmp_path):
    count = 100_000
    nodes = [helper.make_node("Identity", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(count))]
    model, feeds = make_model(nodes, {"t0": X}, [f"t{count}"])
    assert_same(load(model, tmp_path).run(feeds), [X])
