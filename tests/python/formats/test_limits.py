"""Files that ask for too much, and damaged ones, in a process that may have 2 GB."""

import os
import re
import resource
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import strop
from folders import BUILD
from onnx_models import constant, floats, load, one_node, parse
from tflite_file import File, table

MOST_NODES = 2_000_000
FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@contextmanager
def spare_memory(size):
    usual = strop.memory_limit()
    strop.set_memory_limit(strop.memory_in_use() + size)
    try:
        yield
    finally:
        strop.set_memory_limit(usual)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    """Protocol buffers by hand, since the libraries refuse to write some of these files."""
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    content = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(content)) + content


ONE_ELEMENT = field(5, field(1, "shape") + field(2, field(7, field(2, field(1, 1)))))


def onnx_file(graph):
    """The graph may use `c`, a condition that only a run can know."""
    start = parse("g (float[5000] x) => () { top = ReduceMax <keepdims = 0> (x)  c = Cast <to = 9> (top) }")
    return field(1, 9) + field(7, start.graph.SerializeToString() + graph) + field(8, field(2, 17))


def nested_branches(depth):
    graph = leaf = field(12, field(1, "c"))
    for _ in range(depth):
        branches = field(5, field(1, "then_branch") + field(6, graph))
        branches += field(5, field(1, "else_branch") + field(6, leaf))
        graph = field(1, field(1, "c") + field(2, "y") + field(4, "If") + branches) + field(12, field(1, "y"))
    return onnx_file(graph)


def onnx_program(body, inputs="float[1] x", functions=""):
    return parse(f"g ({inputs}) => (float[n] y) {{ {body} }} {functions}").SerializeToString()


def onnx_doubling_calls():
    calls = [f"f{i} (a) => (b) {{ t = local.f{i + 1} (a)  b = local.f{i + 1} (t) }}" for i in range(40)]
    functions = [*calls, "f40 (a) => (b) { b = Neg (a) }"]
    return onnx_program("y = local.f0 (x)", functions=" ".join(FUNCTION + text for text in functions))


def node_def(name, operation, *inputs):
    return field(1, name) + field(2, operation) + b"".join(field(3, source) for source in inputs)


def graph_def_doubling_calls(depth=40, idle_nodes=0):
    def function(index):
        callee = f"f{index + 1}" if index < depth else "Neg"
        signature = field(1, f"f{index}") + field(2, field(1, "a")) + field(3, field(1, "b"))
        nodes = field(3, node_def("t", callee, "a")) + field(3, node_def("u", callee, "t"))
        nodes += b"".join(field(3, node_def(f"idle{number}", "Neg", "a")) for number in range(idle_nodes))
        return field(1, field(1, signature) + nodes + field(4, field(1, "b") + field(2, "u")))

    nodes = field(1, node_def("x", "Placeholder") + ONE_ELEMENT) + field(1, node_def("y", "f0", "x"))
    return nodes + field(2, b"".join(map(function, range(depth + 1))))


def tflite_doubling_calls(depth=40, idle_tensors=0):
    file = File()
    for index in range(depth + 1):
        graph = file.subgraph()
        for _ in range(idle_tensors if index == depth else 0):
            graph.constant(np.zeros(1, np.float32))
        y = graph.input([1])
        for _ in range(2):
            options = table("StableHLOCompositeOptions", decompositionSubgraphIndex=index + 1)
            y = (
                graph.apply("STABLEHLO_COMPOSITE", y, options=options)
                if index < depth
                else graph.apply("NEG", y)
            )
        graph.outputs = [y]
    return file.to_bytes()


def ones(name, *shape):
    sizes = ", ".join(map(str, shape))
    return f"""{name}_shape = Constant <value_ints = [{sizes}]> ()
               {name} = ConstantOfShape <value = float[1] {{1}}> ({name}_shape)"""


def doubling_constants(times):
    steps = "\n".join(f"t{i + 1} = Concat <axis = 0> (t{i}, t{i})" for i in range(times))
    return onnx_program(f"{ones('t0', 1024)} {steps} y = Add (x, t{times})")


def costly_shape():
    return onnx_program(f"""{ones("m", 4096, 4096)}
        square = MatMul (m, m)  total = ReduceMax <keepdims = 0> (square)
        size = Cast <to = 7> (total)  y = HannWindow (size)""")


def serialized(model_and_feeds):
    return model_and_feeds[0].SerializeToString()


TOO_MANY_NODES = "more than 2000000 nodes"
PAST_A_LIMIT = {
    "subgraphs": (lambda: nested_branches(101), "nested more than 100 deep"),
    "branches": (lambda: nested_branches(33), "more than 32 levels"),
    "ONNX nodes": (lambda: onnx_file(field(1, field(4, "Neg")) * (MOST_NODES + 1)), TOO_MANY_NODES),
    "GraphDef nodes": (lambda: field(1, node_def("n", "NoOp")) * (MOST_NODES + 1), TOO_MANY_NODES),
    "UFF nodes": (
        lambda: field(1, 1) + field(2, 1) + field(4, field(2, field(1, "n")) * (MOST_NODES + 1)),
        TOO_MANY_NODES,
    ),
    "ONNX calls": (onnx_doubling_calls, TOO_MANY_NODES),
    "GraphDef calls": (graph_def_doubling_calls, TOO_MANY_NODES),
    "TFLite calls": (tflite_doubling_calls, TOO_MANY_NODES),
    "GraphDef idle nodes": (lambda: graph_def_doubling_calls(14, 1000), TOO_MANY_NODES),
    "TFLite idle tensors": (lambda: tflite_doubling_calls(14, 4000), TOO_MANY_NODES),
    "parts": (lambda: onnx_program("y = LRN <size = 70000> (x)", "float[1,70000,1] x"), "the most is 65536"),
    "rank": (lambda: serialized(one_node("Neg", 17, floats(*[1] * 17))), "17 axes, but the most is 16"),
    "elements": (lambda: onnx_program(ones("y", 1 << 21, 1 << 20)), "may have 1099511627776 elements"),
    "elements by doubling": (lambda: doubling_constants(31), "may have 1099511627776 elements"),
    "memory": (lambda: onnx_program(ones("y", 1 << 30)), "takes 4.29 GB, and the limit is 1.93 GB"),
    "memory by doubling": (lambda: doubling_constants(22), "the limit is 1.93 GB"),
    "folding": (costly_shape, "limit on constant folding"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(name, command, tmp_path):
    make, message = PAST_A_LIMIT[name]
    (tmp_path / "model").write_bytes(make())
    assert message in command("run", tmp_path / "model", status=1, preexec_fn=cap_memory, timeout=300).stderr


def test_branches_may_nest_up_to_the_limit(tmp_path):
    (tmp_path / "model").write_bytes(nested_branches(32))
    assert strop.load(tmp_path / "model", cache=False).run({"x": floats(5000)})["y"]


def test_what_folding_leaves_is_computed_by_the_run(tmp_path):
    steps = "\n".join(f"t{i + 1} = Add (t{i}, one)" for i in range(99))
    model = parse(f"""g (float[1] x) => (float[n] y) <float one = {{1}}> {{
        {ones("t0", 1 << 20)} {steps} y = Mul (x, t99) }}""")
    before = strop.memory_in_use()
    engine = load(model, tmp_path)
    assert strop.memory_in_use() - before < 50e6
    assert np.all(engine.run({"x": np.float32([2])})["y"] == 200)


def test_the_memory_limit_counts_what_is_held_and_can_be_changed(tmp_path):
    model, feeds = one_node("Expand", 17, floats(1), constant([10_000_000]))
    engine = load(model, tmp_path)
    with spare_memory(100_000_000):
        held = [engine.run(feeds), engine.run(feeds)]
        with pytest.raises(strop.Error, match=r"out of memory: 40\.0 MB more are needed"):
            engine.run(feeds)
        held.clear()
        assert engine.run(feeds)["y0"].shape == (10_000_000,)


def test_the_states_of_a_tensor_list_count_towards_the_memory_limit():
    def typed(attribute, number):
        return field(5, field(1, attribute) + field(2, field(6, number)))

    nodes = [
        node_def("x", "Placeholder") + typed("dtype", 3) + ONE_ELEMENT,
        node_def("list0", "EmptyTensorList", "x", "x") + typed("element_dtype", 3),
        *(node_def(f"list{i + 1}", "TensorListSetItem", f"list{i}", "x", "x") for i in range(5000)),
        node_def("y", "TensorListLength", "list5000"),
    ]
    with spare_memory(50_000_000), pytest.raises(strop.Error, match=r"TensorListSetItem.*out of memory"):
        strop.load(b"".join(field(1, node) for node in nodes), cache=False)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_window_may_dwarf_its_image(dtype, tmp_path):
    size = 2**31 - 1
    image = np.arange(12).reshape(1, 1, 3, 4).astype(dtype)
    model, feeds = one_node("MaxPool", 17, image, kernel_shape=[size, 2], pads=[size - 2, 0, 0, 0])
    assert load(model, tmp_path).run(feeds)["y0"].tolist() == [[[[5, 6, 7], [9, 10, 11]]]]


def test_the_environment_sets_the_memory_limit():
    words = [sys.executable, "-c", "import strop; print(strop.memory_limit())"]
    assert subprocess.check_output(words, env=os.environ | {"STROP_MEMORY_MB": "123"}) == b"123000000\n"


def test_mutated_files_give_a_result_or_an_error_but_no_crash_or_hang(tmp_path):
    from seed_corpus import write_corpus

    replay = BUILD / "fuzz_replay"
    if not replay.exists():
        pytest.skip("fuzz_replay is only in a build folder")
    write_corpus(tmp_path)
    subprocess.run([replay, "seed", tmp_path], check=True)
    done = subprocess.run(
        [replay, "mutate", tmp_path, "500"], capture_output=True, text=True, preexec_fn=cap_memory
    )
    assert done.returncode == 0, done.stdout + done.stderr
    accepted = [int(count) for count in re.findall(r"500 tried, (\d+) accepted", done.stdout)]
    assert len(accepted) == 7
    assert min(accepted) > 25, "the mutations no longer reach past the parsers"
