import csv
import re

import numpy as np
import pytest
from onnx import helper

from real_models import model_path
from toy_models import HOSTILE_NAME, named_layers, noise, write_model

QUICKLY = ["--num_runs=3", "--min_secs=0", "--warmup_min_secs=0"]
NUMBER = r"[\d.e+-]+"
COUNTS = rf"count=3 (first=\d+ curr=\d+ min=\d+ max=\d+ avg={NUMBER} std=\d+|curr=\d+\(all same\))"


@pytest.fixture
def benchmark_model(command, tmp_path):
    return lambda *words, **options: command("benchmark_model", *words, cwd=tmp_path, **options)


@pytest.fixture
def two_inputs(tmp_path):
    nodes = [helper.make_node("Neg", ["a"], ["y"]), helper.make_node("Neg", ["b"], ["z"])]
    return write_model(tmp_path / "m.onnx", nodes, {"a": ["n"], "b": (np.int32, ["m"])}, ["y", "z"])


def assert_lines_in_order(text, patterns):
    lines = iter(text.splitlines())
    for pattern in patterns:
        assert any(re.fullmatch(pattern, line) for line in lines), f"{pattern} in\n{text}"


def title(name):
    return f"{'=' * 30} {name} {'=' * 30}"


def last_table(text, name):
    rows = text.split(title(name) + "\n")[-1].split("\n\n")[0].splitlines()
    headings, *cells = ([cell.strip() for cell in row.split("\t")[1:]] for row in rows)
    return [dict(zip(headings, row, strict=True)) for row in cells]


def test_a_tflite_file_gets_tflites_report(benchmark_model, generated_models):
    model = model_path(generated_models, "ssrnet", ".tflite")
    text = benchmark_model(
        f"--graph={model}", "--num_threads=1", "--enable_op_profiling=true", *QUICKLY
    ).stdout
    block = [
        title("Run Order"),
        title("Top by Computation Time"),
        r"Number of nodes executed: \d+",
        title("Summary by node type"),
        r"Timings \(microseconds\): count=.*",
        r"Memory \(bytes\): count=.*",
        r"\d+ nodes observed",
    ]
    running = (
        "Running benchmark for at least {} iterations and at least 0 seconds "
        "but terminate if exceeding 150 seconds."
    )
    expected = [
        "STARTING!",
        r"Num threads: \[1\]",
        r"Enable op profiling: \[1\]",
        rf"The input model file size \(MB\): {model.stat().st_size / 1e6:g}",
        rf"Initialized session in {NUMBER}ms\.",
        running.format(1),
        r"count=1 curr=\d+",
        running.format(3),
        COUNTS,
        r"Inference timings in us: Init: \d+, First inference: \d+, "
        rf"Warmup \(avg\): {NUMBER}, Inference \(avg\): {NUMBER}",
        rf"Peak memory footprint \(MB\): init={NUMBER} overall={NUMBER}",
        "Profiling Info for Benchmark Initialization:",
        *block,
        "Operator-wise Profiling Info for Regular Benchmark Runs:",
        *block,
    ]
    assert_lines_in_order(text, expected)
    rows = last_table(text, "Run Order")
    assert rows[-1]["[cdf%]"] == "100.000%"
    assert sum(int(row["[count]"]) for row in last_table(text, "Summary by node type")) == len(rows)


def test_a_graph_def_gets_tensorflows_report(benchmark_model, generated_models):
    model = model_path(generated_models, "ssrnet", ".pb")
    inputs = ["--input_layer=input_1:0", "--input_layer_shape=1,64,64,3", "--input_layer_type=float"]
    text = benchmark_model(
        f"--graph={model}", *inputs, "--max_num_runs=3", "--time_limit=4", "--show_flops"
    ).stdout
    running = (
        "Running benchmark for max 3 iterations, max 10 seconds{} detailed stat logging, "
        "with -1s sleep between inferences"
    )
    expected = [
        r"count=1 curr=\d+",
        running.format("without"),
        COUNTS,
        running.format("with"),
        COUNTS,
        r"Average inference timings in us: Warmup: \d+, no stats: \d+, with stats: \d+",
        *map(title, ["Run Order", "Top by Computation Time", "Top by Memory Use", "Summary by node type"]),
        rf"Timings \(microseconds\): {COUNTS}",
        r"Memory \(bytes\): count=3 curr=\d+\(all same\)",
        "FLOPs estimate: .*",
        "FLOPs/second: .*",
    ]
    assert_lines_in_order(text, expected)
    times = sorted((float(row["[avg ms]"]) for row in last_table(text, "Run Order")), reverse=True)
    assert [float(row["[avg ms]"]) for row in last_table(text, "Top by Computation Time")] == times[:4]
    total = float(re.search(r"Timings.*(?:avg|curr)=([\d.e+]+)", text)[1]) / 1000
    assert sum(times) == pytest.approx(total, abs=0.0005 * (len(times) + 2), rel=1e-5)


def test_names_stay_in_their_cell_of_the_csv(tmp_path, benchmark_model):
    model = named_layers(tmp_path / "m.onnx", [HOSTILE_NAME, "=1+1\n=2"])
    benchmark_model(
        f"--graph={model}", "--enable_op_profiling", "--profiling_output_csv_file=p.csv", *QUICKLY
    )
    table = (tmp_path / "p.csv").read_text().split(title("Run Order") + "\n")[-1].split("\n\n")[0]
    headings, *rows = csv.reader(table.split("\n"), skipinitialspace=True)
    assert headings == ["node type", "first", "avg_ms", "%", "cdf%", "mem KB", "times called", "name"]
    assert [row[7:] for row in rows] == [['[</script>\t"=1+1]:0'], ["[=1+1 =2]:1"]]


def test_tflites_inputs_go_by_position(tmp_path, benchmark_model, two_inputs):
    noise(5).tofile(tmp_path / "a.raw")
    words = ["--input_layer=in:0,other", "--input_layer_shape=5:200", "--input_layer_value_range=other,3,5"]
    words += ["--input_layer_value_files=in::0:a.raw", "--output_filepath=out"]
    benchmark_model(f"--graph={two_inputs}", *words, *QUICKLY)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out", np.float32, 5), -noise(5))
    assert set(np.fromfile(tmp_path / "out", np.int32, offset=20)) == {-3, -4, -5}


def test_the_longest_time_ends_a_pass(benchmark_model, two_inputs):
    words = [f"--graph={two_inputs}", "--input_layer_shape=1:1"]
    assert "count=3" not in benchmark_model(*words, *QUICKLY, "--max_secs=0.01", "--run_delay=1").stdout
    assert "count=" not in benchmark_model(*words, "--dry_run").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([*QUICKLY, "--use_gpu=true"], 0, "--use_gpu does not apply: Strop runs on the CPU"),
        ([*QUICKLY, "--xnnpack_weight_cache_file_path=x"], 0, "no delegates"),
        ([*QUICKLY, "--profiling_output_csv_file=p.csv"], 0, "--profiling_output_csv_file does not apply"),
        (["--max_num_runs=1", "--min_secs=1"], 0, "--min_secs does not apply: TensorFlow's"),
        (["--num_thread=2"], 2, "the nearest is --num_threads"),
        (["--enable_op_profiling=yes"], 2, "true or false"),
        (["--input_layer_shape=-1:1"], 2, "not '-1'"),
        (["--input_layer_shape=1"], 2, "1 shapes for 2 inputs"),
        (["--input_layer_type=float,float"], 1, "input 'b' is int32, not float"),
        (["--input_layer_values=1,2,3"], 1, "has 2 elements, but 3 values"),
        (["--output_filepath=m.onnx"], 1, "is an input"),
    ],
)
def test_no_flag_is_taken_in_silence(benchmark_model, two_inputs, words, status, message):
    assert (
        message
        in benchmark_model(f"--graph={two_inputs}", "--input_layer_shape=2:2", *words, status=status).stderr
    )
