import json

import numpy as np
import onnx
import pytest
from onnx import helper

import strop
from folders import ROOT
from toy_models import careless_names, classifier, identity, noise, write_model


def test_run_saves_what_the_library_computes(tmp_path, command):
    model, x = classifier(tmp_path / "m.onnx"), noise(1, 8, 8, 8)
    np.save(tmp_path / "x.npy", x)
    done = command("run", "--input", f"x={tmp_path}/x.npy", model, "--save", tmp_path / "new" / "folder")
    assert done.stdout.startswith("y: float32 1x256")
    assert done.stderr == ""
    expected = strop.load(model).run({"x": x})["y"]
    np.testing.assert_array_equal(np.load(tmp_path / "new/folder/output_0.npy"), expected, strict=True)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(noise(2, 3, 4)),
        noise(5).astype(">f8"),
        np.array(7, ">i2"),
        np.array([True, False]),
        np.zeros((0, 2), np.float16),
    ],
    ids=lambda x: f"{x.dtype}{x.shape}",
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0)], ids=str)
def test_npy_files_of_any_order_and_type_survive(tmp_path, command, x, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    native = x.dtype.newbyteorder("=")
    command(
        "run", identity(tmp_path / "m.onnx", None, native), "--input", tmp_path / "x.npy", "--save", tmp_path
    )
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), x.astype(native), strict=True)


def test_a_bad_npy_file_is_named(tmp_path, command):
    model, path = identity(tmp_path / "m.onnx", [4]), tmp_path / "x.npy"
    np.save(path, noise(4))
    sound = path.read_bytes()
    changes = [
        (b"(4,)", b"(5,)"),
        (b"(4,)", b"(-4)"),
        (b"(4,)", b"(4,,"),
        (b"<f4", b"<c8"),
        (b"shape", b"shove"),
    ]
    for content in [b"", sound[:40], sound[:-1], *(sound.replace(*change) for change in changes)]:
        path.write_bytes(content)
        assert "x.npy: " in command("run", model, "--input", path, status=1).stderr


def test_run_says_when_inputs_are_made_up_and_refuses_half_of_them(tmp_path, command):
    assert "made up" in command("run", classifier(tmp_path / "m.onnx")).stderr
    np.save(tmp_path / "a.npy", noise(2))
    words = ["run", careless_names(tmp_path / "two.onnx"), "--shape", "b=2", "--input", f"a={tmp_path}/a.npy"]
    assert "there is no --input for b" in command(*words, status=1).stderr


def test_made_up_inputs_take_open_sizes_from_the_others(tmp_path, command):
    node = helper.make_node("Add", ["x", "state"], ["y"])
    model = write_model(tmp_path / "m.onnx", [node], {"x": ["batch", 4], "state": [2, "batch", 4]}, ["y"])
    np.save(tmp_path / "x.npy", noise(3, 4))
    for words, batch in [([], 1), (["--input", f"x={tmp_path}/x.npy"], 3)]:
        report = json.loads(
            command("bench", model, "--runs", 1, "--warm-up", 0, "--json", "-", *words).stdout
        )
        assert f"2x{batch}x4" in report["inputs"][1]


def test_options_that_would_do_nothing_or_surprise_are_named(tmp_path, command):
    model = classifier(tmp_path / "m.onnx")
    assert "ONNX files have no signatures" in command("run", model, "--signature", "serve").stderr
    assert "give --trace and --html a file" in command("profile", model, "--html", "-", status=2).stderr


def test_bench_reports_as_text_and_json(tmp_path, command):
    model = classifier(tmp_path / "m.onnx", ("batch", 8, "height", "width"))
    assert "--shape x=" in command("bench", model, status=1).stderr
    words = [
        "--shape",
        "x=2x8x4x4",
        "--runs",
        7,
        "--warm-up",
        0,
        "--threads",
        1,
        "--json",
        tmp_path / "b.json",
    ]
    assert "median" in command("bench", model, *words).stdout
    report = json.loads((tmp_path / "b.json").read_text())
    latency = report["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    assert (report["runs"], report["warm_up_runs"], report["threads"]) == (7, 0, 1)


def test_inspect_shows_layouts_and_counts(tmp_path, command):
    helper = onnx.helper
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["planes"], pads=[1, 1, 1, 1]),
        helper.make_node("Transpose", ["planes"], ["y"], perm=[0, 2, 3, 1]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 4, 50, 100])
    weights = onnx.numpy_helper.from_array(noise(10, 4, 3, 3), "w")
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("y")], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "m.onnx")
    text = command("inspect", tmp_path / "m.onnx").stdout
    assert (
        "Layouts: x is NCHW, y is NHWC\nOperators, once fused: 1 Conv, 1 Transpose\nParameters: 360\n" in text
    )
    assert "1.80 M multiply-adds" in text


def test_inspect_shows_ports_and_then_layers(tmp_path, command):
    text = command("inspect", classifier(tmp_path / "m.onnx"), "--output", "inner", "--output", "y").stdout
    parts = [
        "m.onnx (ONNX opset",
        "x: float32 1x8x8x8",
        "inner: float32 1x16x8x8",
        "y: float32 1x256",
        "conv1",
        "Total",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_verbose_tells_the_story_on_standard_error(tmp_path, command):
    done = command("build", classifier(tmp_path / "m.onnx"), "-o", tmp_path / "m.engine", "--no-cache", "-v")
    for part in ["Choosing a tactic for conv2", "after round", "chose", "from the timing cache", "Layers:"]:
        assert part in done.stderr
        assert part not in done.stdout


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("", 2),
        ("dance", 2),
        ("run", 2),
        ("cache", 2),
        ("build m.onnx", 2),
        ("run m.onnx --thread 1", 2),
        ("run m.onnx --threads many", 2),
        ("run m.onnx --shape x", 2),
        ("run m.onnx --shape x=1xtwo", 2),
        ("run m.onnx --shape x=1:2", 2),
        ("run m.onnx --tune sometimes", 2),
        ("bench m.onnx --runs 0", 2),
        ("run absent.onnx", 1),
        ("run m.onnx --precision int3", 1),
        ("run m.onnx --device cuda:99", 1),
        ("run m.onnx --shape z=4", 1),
        ("run m.onnx --tune off --workspace 1MiB --seed 3 --shape x=1:4:8", 0),
        ("bench --help", 0),
        ("--version", 0),
    ],
)
def test_the_exit_status_tells_failure_from_wrong_usage(tmp_path, command, line, status):
    identity(tmp_path / "m.onnx", ["n"])
    done = command(*line.split(), status=status, cwd=tmp_path)
    assert done.stdout if status == 0 else done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu m.onnx", "'rnu' is not a command"),
        ("run m.onnx --thread 1", "run has no option --thread, and the nearest is --threads"),
        ("bench m.onnx --warmup=1", "the nearest is --warm-up"),
        ("run m.onnx x.npy", "run has no use for 'x.npy'"),
        ("cache list --all", "cache has no option --all"),
    ],
)
def test_the_first_unexpected_word_is_named(command, line, message):
    assert message in command(*line.split(), status=2).stderr


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("inspect m.onnx", 0),
        ("run m.onnx -v --no-cache", 0),
        ("run m.onnx --output other", 1),
        ("profile m.onnx --runs 5 --warm-up 0", 0),
        ("compare m.onnx", 0),
        ("trtexec --onnx=m.onnx --loadInputs=other:x.raw", 1),
    ],
)
def test_a_models_names_cannot_command_the_terminal(tmp_path, command, line, status):
    x, y, node = (f"{name}\x1b[2J" for name in ("x", "y", "node"))
    nodes = [onnx.helper.make_node("MatMul", [x, "w"], [y], node)]
    write_model(tmp_path / "m.onnx", nodes, {x: [4, 16]}, [y], {"w": noise(16, 16)})
    done = command(*line.split(), status=status, cwd=tmp_path)
    assert "x [2J" in done.stdout + done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_the_page_of_operators_is_current(command):
    page = ROOT / "docs" / "operators.md"
    assert page.read_text() == command("operators").stdout, "run `strop operators > docs/operators.md`"
