import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from toy_models import colour_meter, softmax

COLOURS = {"a.png": (200, 90, 10), "b.png": (10, 90, 200)}


def expected(name):
    return softmax((np.array(COLOURS[name]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])


def confidences(text):
    lines = re.findall(r"^imagenet:  (\d+\.\d{5})% class #(\d) \((\w+)\)$", text, re.MULTILINE)
    return [(int(index), label, float(percent) / 100) for percent, index, label in lines]


@pytest.fixture
def imagenet(tmp_path, command):
    colour_meter(tmp_path / "m.onnx", "Softmax", gain=1)
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue")
    for name, colour in COLOURS.items():
        # Squashing 8x8 to 4x4 takes the even rows and columns, and must not mix in the others.
        pixels = np.zeros((8, 8, 3), np.uint8)
        pixels[::2, ::2] = colour
        Image.fromarray(pixels).save(tmp_path / name)

    def run(line, status=0):
        return command(
            "imagenet", "--model=m.onnx", "--labels=labels.txt", *line.split(), status=status, cwd=tmp_path
        )

    return run


def test_the_report_has_the_originals_lines(imagenet):
    text = imagenet("a.png --profile").stdout
    assert confidences(text) == [(0, "red", pytest.approx(expected("a.png")[0], abs=1e-5))]
    stages = ["Pre-Process ", "Network     ", "Post-Process", "Visualize   ", "Total       "]
    for pattern in [
        r"detected model format - ONNX.*",
        r"Layer\(Softmax\): last, Tactic: .*",
        r"binding -- index 0 -- name 'picture' -- type FP32 -- in/out INPUT -- # dims 4 -- dim #0 1 .*",
        r"binding to input 0 picture  dims \(b=1 c=3 h=4 w=4\) size=192",
        r"binding to output 0 scores  dims \(b=1 c=3 h=1 w=1\) size=12",
        r"imageNet -- loaded 3 class info entries",
        r"layer last - \d+\.\d{6} ms",
        r"layer network time - \d+\.\d{6} ms",
        r"Timing Report m.onnx",
        *(stage + r"  CPU [ \d]{3}\.\d{5}ms  CUDA   0\.00000ms" for stage in stages),
    ]:
        assert re.search(rf"^\[TRT\]    {pattern}$", text, re.MULTILINE), pattern
    assert "layer network time" not in imagenet("a.png").stdout


@pytest.mark.parametrize(
    "flags", ["--input-blob=data", "--output-blob=prob", "--input_blob=data --output_blob=prob"]
)
def test_a_wrong_blob_fails_and_lists_the_real_names(imagenet, flags):
    done = imagenet(f"a.png {flags}", status=1)
    assert "scores: float32 1x3" in done.stderr
    assert "input" not in flags or "picture: float32 1x3x4x4" in done.stderr
    assert "initialized" not in done.stdout


def test_flags_ignore_case_and_take_the_next_word(imagenet):
    text = imagenet("--INPUT_blob picture --output-blob=logits --topK=0 --Threshold=0.05 b.png").stdout
    assert [label for _, label, _ in confidences(text)] == ["blue", "green"]


@pytest.mark.parametrize("smoothing", [0.25, 4])
def test_smoothing_averages_over_the_pictures_of_a_pattern(imagenet, smoothing):
    last = confidences(imagenet(f"*.png --smoothing={smoothing}").stdout)[-1]
    assert last == (
        0,
        "red",
        pytest.approx(0.75 * expected("a.png")[0] + 0.25 * expected("b.png")[0], abs=1e-5),
    )


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("a.png out.jpg", 0, "out.jpg is not written"),
        ("a.png --prototxt=deploy.prototxt", 0, "--prototxt does not apply"),
        ("", 0, "no picture is given"),
        ("a.png --treshold=0.5", 2, "the nearest is --threshold"),
        ("a.png --network=googlenet", 1, "no built-in networks"),
        ("csi://0", 1, "Strop reads picture files"),
        ("*.jpg", 1, "no file matches"),
    ],
)
def test_what_cannot_apply_is_reported(imagenet, line, status, message):
    assert message in imagenet(line, status).stderr


def test_a_link_of_that_name_is_the_tool(tmp_path, executable):
    (tmp_path / "imagenet").symlink_to(executable)
    assert "--input-blob" in subprocess.check_output([tmp_path / "imagenet", "--help"], text=True)
