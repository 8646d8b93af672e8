"""TFLite's subgraphs, variables and recurrent state, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

import strop
from tflite_cases import CASES
from tflite_file import File, table
from tflite_models import LiteRT, assert_same, check, load, normal

VECTOR = [3]


def combine(graph, kind, a, b, **output):
    return graph.apply(kind, a, b, options=table(f"{kind.title()}Options"), **{"shape": VECTOR} | output)


def handle(graph, name="total"):
    options = table("VarHandleOptions", container="", sharedName=name)
    return graph.apply("VAR_HANDLE", options=options, type=TensorType.RESOURCE)


def read(graph, variable, **output):
    return graph.apply("READ_VARIABLE", variable, shape=VECTOR, **output)


def accumulate(graph, variable, x):
    graph.operator("ASSIGN_VARIABLE", [variable, combine(graph, "ADD", read(graph, variable), x)], [])


def initialize(graph, values):
    initializer = graph.file.subgraph()
    initializer.operator(
        "ASSIGN_VARIABLE", [handle(initializer), initializer.constant(np.float32(values))], []
    )
    graph.operator("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=initializer.index))


def function(file, build):
    """A subgraph from one vector to another."""
    graph = file.subgraph()
    graph.outputs = [build(graph, graph.input(VECTOR))]
    return graph.index


def branch(graph, x, build_then, build_else):
    then, otherwise = function(graph.file, build_then), function(graph.file, build_else)
    options = table("IfOptions", thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
    return graph.apply(
        "IF", graph.input([], np.bool_, "test"), x, options=options, shape=VECTOR, name="chosen"
    )


def count_down(graph, count, carried, build_step):
    """Carries tensors, given with their descriptions, through `count` steps."""
    test, body = graph.file.subgraph(), graph.file.subgraph()
    for part in (test, body):
        part.input([], np.int32)
        for description in carried.values():
            part.input(**description)
    test.outputs = [test.apply("GREATER", test.inputs[0], test.constant(np.int32(0)), dtype=np.bool_)]
    fewer = combine(body, "SUB", body.inputs[0], body.constant(np.int32(1)), shape=[], dtype=np.int32)
    body.outputs = [fewer, *build_step(body, *body.inputs[1:])]
    results = [graph.tensor([], np.int32), *(graph.tensor(**description) for description in carried.values())]
    options = table("WhileOptions", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    graph.operator("WHILE", [count, *carried], results, options)
    return results[1:]


def test_if(tmp_path):
    graph = File().subgraph()
    square, negate = (lambda g, x, kind=kind: g.apply(kind, x, shape=VECTOR) for kind in ["SQUARE", "NEG"])
    graph.outputs = [branch(graph, graph.input(VECTOR), square, negate)]
    check(graph.file, tmp_path, *[{"x0": normal(3), "test": np.array(test)} for test in [True, False]])


@pytest.mark.parametrize("fixed_count", [None, 3, 40])
def test_while_with_a_growing_tensor(fixed_count, tmp_path):
    def step(body, x, history):
        longer = body.apply("CONCATENATION", history, x, options=table("ConcatenationOptions"), shape=[-1])
        return [body.apply("SIN", x, shape=VECTOR), longer]

    graph = File().subgraph()
    carried = {graph.input(VECTOR): {"shape": VECTOR}, graph.constant(normal(1)): {"shape": [-1]}}
    count = graph.constant(np.int32(fixed_count)) if fixed_count else graph.input([], np.int32, "count")
    graph.outputs = count_down(graph, count, carried, step)
    counts = [{}] if fixed_count else [{"count": np.array(count, np.int32)} for count in [5, 0, 1]]
    check(graph.file, tmp_path, *[{"x0": normal(3), **count} for count in counts])


def test_a_composite_runs_its_decomposition(tmp_path):
    graph = File().subgraph()
    decomposition = function(graph.file, lambda g, x: g.apply("COS", x, shape=VECTOR))
    options = table(
        "StableHLOCompositeOptions",
        name="test.cosine",
        decompositionSubgraphIndex=decomposition,
        compositeAttributes=[],
    )
    graph.outputs = [graph.apply("STABLEHLO_COMPOSITE", graph.input(VECTOR), options=options, shape=VECTOR)]
    check(graph.file, tmp_path, {"x0": normal(3)})


def running_total():
    graph = File().subgraph()
    initialize(graph, [1, 2, 3])
    total = handle(graph)
    before = read(graph, total, name="before")
    accumulate(graph, total, graph.input(VECTOR))
    graph.outputs = [before, read(graph, total, name="after")]
    return graph.file


def test_a_variable_is_kept_between_runs(tmp_path):
    check(running_total(), tmp_path, *[{"x0": normal(3)} for _ in range(3)])


def test_an_assignment_runs_even_if_no_output_needs_it(tmp_path):
    context = load(running_total(), tmp_path, outputs=["before"]).context()
    assert [context.run({"x0": np.ones(3, np.float32)})["before"][0] for _ in range(3)] == [1, 2, 3]


def test_a_variable_that_is_only_read(tmp_path):
    graph = File().subgraph()
    initialize(graph, [1, 2, 3])
    graph.outputs = [combine(graph, "MUL", graph.input(VECTOR), read(graph, handle(graph)))]
    check(graph.file, tmp_path, {"x0": normal(3)}, {"x0": normal(3)})


def test_variables_inside_branches_and_loops(tmp_path):
    def add_and_negate(g, x):
        accumulate(g, handle(g), x)
        return g.apply("NEG", x, shape=VECTOR)

    def step(body, x, variable):
        accumulate(body, variable, x)
        return [body.apply("SIN", x, shape=VECTOR), variable]

    graph = File().subgraph()
    initialize(graph, [1, 2, 3])
    x = branch(graph, graph.input(VECTOR), add_and_negate, lambda g, x: g.apply("ABS", x, shape=VECTOR))
    carried = {x: {"shape": VECTOR}, handle(graph): {"shape": [], "type": TensorType.RESOURCE}}
    count_down(graph, graph.input([], np.int32, "count"), carried, step)
    graph.outputs = [read(graph, handle(graph))]
    runs = [(True, 2), (False, 3), (True, 0)]
    check(
        graph.file,
        tmp_path,
        *[{"x0": normal(3), "test": np.array(t), "count": np.array(n, np.int32)} for t, n in runs],
    )


@pytest.mark.parametrize("kind", ["variable", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_state_belongs_to_a_context_and_can_be_reset(kind, tmp_path):
    case = next((case for case in CASES if case.kind == kind), None)
    file, feeds = (case.file(), case.feeds()) if case else (running_total(), {"x0": normal(3)})
    oracle, engine = LiteRT(file), load(file, tmp_path)
    first, second = oracle.run(feeds), oracle.run(feeds)
    assert not any(np.allclose(first[name], second[name]) for name in first)

    context, other = engine.context(), engine.context()
    assert_same(context.run(feeds), first)
    assert_same(other.run(feeds), first)
    assert_same(context.run(feeds), second)
    assert_same(engine.run(feeds), first)
    context.reset()
    assert_same(context.run(feeds), first)
    assert_same(other.run(feeds), second)


def test_a_variable_without_a_value_is_refused(tmp_path):
    graph = File().subgraph()
    graph.outputs = [read(graph, handle(graph), name="y")]
    with pytest.raises(strop.Error, match=r"node 'y' \(READ_VARIABLE\).*total.*before it has a value"):
        load(graph.file, tmp_path)


def test_a_subgraph_that_calls_itself_is_refused(tmp_path):
    graph = File().subgraph()
    options = table("StableHLOCompositeOptions", decompositionSubgraphIndex=0)
    graph.outputs = [graph.apply("STABLEHLO_COMPOSITE", graph.input(VECTOR), options=options)]
    with pytest.raises(strop.Error, match="without end"):
        load(graph.file, tmp_path)
