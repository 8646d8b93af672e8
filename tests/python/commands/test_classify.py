import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import strop
from folders import ROOT
from toy_models import classifier, colour_meter, identity, softmax

COLOURS = ["red", "green", "blue"]
VIOLET = np.uint8([[[102, 0, 255]]])


def plain(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (9, 6), colour).save(path)
    return path


def probabilities(predictions):
    return [each["probability"] for each in sorted(predictions, key=lambda each: each["class"])]


@pytest.fixture
def published():
    return Path(os.environ.get("STROP_TEST_MODELS") or pytest.skip("STROP_TEST_MODELS is not set"))


@pytest.mark.parametrize(
    ("name", "options"), [("mobilenet_uint_classifier", []), ("resnet_cifar_classifier", ["--recipe", "raw"])]
)
def test_published_classifiers_name_their_pictures(command, published, name, options):
    case = json.loads((published / name / "case.json").read_text())
    words = ["model.tflite", case["picture"], "--labels", case["labels"], "--tune", "off", "--json", "-"]
    report = json.loads(command("classify", *words, *options, cwd=published / name).stdout)
    best = report["pictures"][0]["predictions"][0]
    assert (best["class"], best["label"]) == (case["expected_class"], case["expected_label"])
    reference = np.load(published / name / "output_0.npy")
    assert best["probability"] == pytest.approx(reference.max() / (256 if case["quantized"] else 1), abs=0.02)


def test_imagenet_gives_other_formats_caffes_values_and_bytes_as_they_are(command, published):
    def report(name):
        return command("imagenet", "--model=model.tflite", "picture.ppm", cwd=published / name).stdout

    assert "bgr --scale 1 --mean 104.00698793,116.66876762,122.67891434" in report("resnet_cifar_classifier")
    assert "% class #286 " in report("mobilenet_uint_classifier")


def test_real_values_are_quantised_for_an_integer_input(published):
    folder = published / "mobilenet_uint_classifier"
    engine = strop.load(folder / "model.tflite", recipe="inception", tune=False)
    scale, zero_point = engine.inputs[0].quantization
    real = np.load(folder / "input_0.npy") / 127.5 - 1
    got = engine.preprocess(folder / "picture.ppm")
    assert np.abs(got - np.clip(real / scale + zero_point, 0, 255)).max() <= 0.501


@pytest.mark.parametrize(
    ("last", "gain", "scores", "expected"),
    [
        (None, 4, None, softmax),
        (None, 1 / 1.4, None, softmax),  # logits that happen to sum to 1
        ("Softmax", 4, None, softmax),
        ("LogSoftmax", 4, None, softmax),
        ("Sigmoid", 4, None, lambda logits: 1 / (1 + np.exp(-logits))),
        ("Hardmax", 4, None, lambda logits: [0, 0, 1]),
        (None, 0.5, "probabilities", lambda logits: logits),
        ("Softmax", 4, "logits", lambda logits: softmax(softmax(logits))),
    ],
)
def test_softmax_is_applied_only_to_logits(tmp_path, last, gain, scores, expected):
    engine = strop.load(colour_meter(tmp_path / "m.onnx", last, gain=gain), recipe="unit", scores=scores)
    logits = gain * VIOLET.ravel().astype(float) / 255
    np.testing.assert_allclose(probabilities(engine.classify(VIOLET)), expected(logits), atol=1e-6)


def test_top_k_and_threshold_cut_the_list(tmp_path):
    engine = strop.load(colour_meter(tmp_path / "m.onnx"), recipe="unit", labels=COLOURS)
    for options, labels in [
        ({"top_k": 0}, ["blue", "red", "green"]),
        ({"top_k": 1}, ["blue"]),
        ({"threshold": 0.05}, ["blue", "red"]),
        ({"threshold": 0.95}, []),
    ]:
        assert [each["label"] for each in engine.classify(VIOLET, **options)] == labels


@pytest.mark.parametrize(("batch", "threads"), [(1, 1), ("n", 3), (4, 2)])
def test_a_folder_comes_out_in_order_despite_a_bad_file(tmp_path, command, batch, threads):
    photos = tmp_path / "photos"
    names = [f"{index // 5}/{index:02}.{['png', 'JPG'][index % 2]}" for index in range(14)]
    for index, name in enumerate(names):
        plain(photos / name, COLOURS[index % 3])
    for name in ["1/06.png", "notes.txt", "._00.png", ".thumbnails/00.png"]:
        (photos / name).parent.mkdir(exist_ok=True)
        (photos / name).write_text("no picture")
    words = [colour_meter(tmp_path / "m.onnx", batch=batch), photos, "--recipe", "unit", "--threads", threads]
    done = command("classify", *words, "--top-k", 1, "--json", tmp_path / "r.json", status=1)

    assert done.stdout.startswith("Preprocessing: unit (--size 4x4 --crop none --filter bilinear")
    assert "06.png: it is not a JPEG" in done.stderr
    assert "1 of 14 pictures" in done.stderr
    pictures = json.loads((tmp_path / "r.json").read_text())["pictures"]
    assert [each["file"] for each in pictures] == [str(photos / name) for name in names]
    classes = [each["predictions"][0]["class"] if "error" not in each else None for each in pictures]
    assert classes == [None if index == 6 else index % 3 for index in range(14)]


def test_an_engine_keeps_its_recipe_and_labels_and_the_cache_does_not(tmp_path, command):
    model, engine, red = (
        colour_meter(tmp_path / "m.onnx"),
        tmp_path / "m.engine",
        plain(tmp_path / "p.png", "red"),
    )
    (tmp_path / "labels.txt").write_text("\n".join(COLOURS))
    command(
        "build",
        model,
        "-o",
        engine,
        "--recipe",
        "unit",
        "--channels",
        "bgr",
        "--labels",
        tmp_path / "labels.txt",
    )

    assert "Labels: 3, from 'red' to 'blue'" in command("inspect", engine).stdout
    assert command("classify", engine, red, "--top-k", 1).stdout.endswith("96.47%     2  blue\n")
    assert strop.load(engine).classify(red)[0]["label"] == "blue"
    assert command("classify", engine, red, "--recipe", "unit", "--top-k", 1).stdout.endswith("0  red\n")
    assert "--channels bgr --scale 1/255 --mean 1 " in command("classify", engine, red, "--mean", 1).stdout
    assert "does not say what values" in command("classify", model, red, status=1).stderr


def test_the_printed_options_repeat_the_recipe(tmp_path, command):
    words = ["classify", colour_meter(tmp_path / "m.onnx"), plain(tmp_path / "p.png", "teal")]
    named = command(*words, "--recipe", "imagenet").stdout
    assert command(*words, *re.search(r"\((.*)\)", named)[1].split()).stdout == named


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfred\r\ngreen, grass \r\nbl\xc3\xa9\r\n\r\n \r\n",
        b'red\r\n"green, grass"\r\nbl\xc3\xa9\r\n',
        b"{0: 'red',\n 1: 'green, grass',\n 2: 'bl\xc3\xa9'}",
        b'[\n  "red",\n  "green, grass",\n  "bl\xc3\xa9"\n]\n',
        b'{\n "2": "bl\xc3\xa9",\n "0": "red",\n "1": "green, grass"\n}',
        b"red\rgreen, grass\rbl\xc3\xa9",
        b"n01440764 red\nn01443537\tgreen, grass\nn01484850 bl\xc3\xa9\n",
        b"0 red\n1 green, grass\n2 bl\xc3\xa9\n",
        b"  3: bl\xc3\xa9\n  1: red\n  2: green, grass\n",
        b"0,n01440764,red\n1,n01443537,green, grass\n2,n01484850,bl\xc3\xa9\n",
    ],
)
def test_label_files_as_people_write_them(tmp_path, content):
    (tmp_path / "l.txt").write_bytes(content)
    engine = strop.load(colour_meter(tmp_path / "m.onnx"), labels=tmp_path / "l.txt")
    assert engine.metadata["labels"].splitlines() == ["red", "green, grass", "blé"]


@pytest.mark.parametrize(
    "labels",
    [
        ["0", "1", "2"],
        ["[noise]", "'", "[silence]"],
        ["20 km/h", "30 km/h", "50 km/h"],
        ["1 a", "1 b", "2 c"],
        ["0.5 l", "1.5 l", "2.5 l"],
    ],
)
def test_what_only_looks_like_a_prefix_stays(tmp_path, labels):
    (tmp_path / "l.txt").write_text("\n".join(labels))
    engine = strop.load(colour_meter(tmp_path / "m.onnx"), labels=tmp_path / "l.txt")
    assert engine.metadata["labels"].splitlines() == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"red\ngreen\n", "labels is 2, but output 'scores' scores 3 classes; some models have a background"),
        (b"colour\nred\ngreen\nblue", "labels is 4"),
        (b"\n\n", "has no labels"),
        ("red\ngreen\nblue".encode("utf-16"), "not UTF-8"),
        ("red\ngreen\nblé".encode("latin-1"), "not UTF-8"),
    ],
)
def test_wrong_labels_stop_a_build_and_a_classification(tmp_path, command, content, message):
    (tmp_path / "l.txt").write_bytes(content)
    words = [colour_meter(tmp_path / "m.onnx"), "--recipe", "unit", "--labels", tmp_path / "l.txt"]
    assert message in command("build", *words, "-o", tmp_path / "m.engine", status=1).stderr
    assert message in command("classify", *words, plain(tmp_path / "p.png", "red"), status=1).stderr


@pytest.mark.parametrize(
    "labels",
    [
        {2: "blue", 0: "red", 1: "green"},
        {"2": "blue", "0": "red", "1": "green"},
        {"blue": 2, "red": 0, "green": 1},
    ],
)
def test_a_dict_of_labels_is_ordered_by_its_indices(tmp_path, labels):
    engine = strop.load(colour_meter(tmp_path / "m.onnx"), labels=labels)
    assert engine.metadata["labels"].splitlines() == COLOURS


def test_labels_with_a_gap_and_misspelt_scores_stop_a_load(tmp_path):
    model = colour_meter(tmp_path / "m.onnx")
    with pytest.raises(ValueError, match="each index from 0 to 2"):
        strop.load(model, labels={0: "red", 1: "green", 3: "blue"})
    with pytest.raises(strop.Error, match="not 'logit'"):
        strop.load(model, scores="logit")


def test_pictures_that_a_folder_has_in_other_formats_are_counted(tmp_path, command):
    words = ["classify", colour_meter(tmp_path / "m.onnx"), tmp_path / "phone", "--recipe", "unit"]
    plain(tmp_path / "phone" / "IMG_1.JPG", "red")
    clean = command(*words)
    for name in ["IMG_2.HEIC", "IMG_2.AAE", "._IMG_2.HEIC", "saved.webp"]:
        (tmp_path / "phone" / name).write_bytes(b"content")
    mixed = command(*words)
    assert (clean.stderr, mixed.stdout) == ("", clean.stdout)
    assert re.search(r"leaving out 2 pictures .*IMG_2.HEIC; convert", mixed.stderr)


def test_odd_labels_stay_text(tmp_path, command):
    labels = ['</script>,"=1+1', "\x1b[2J", "{}"]
    (tmp_path / "l.txt").write_text("\n".join(labels))
    words = [
        colour_meter(tmp_path / "m.onnx"),
        plain(tmp_path / "p.png", "black"),
        "--labels",
        tmp_path / "l.txt",
    ]
    assert "\x1b" not in command("classify", *words, "--recipe", "raw", "--json", tmp_path / "r.json").stdout
    predictions = json.loads((tmp_path / "r.json").read_text())["pictures"][0]["predictions"]
    assert [each["label"] for each in predictions] == labels


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("m.onnx p.png --recipe vgg", 2, "there is no recipe"),
        ("m.onnx p.png --threshold 50", 2, "--threshold"),
        ("m.onnx empty --recipe raw", 1, "no JPEG, PNG or PPM files in empty"),
        ("m.onnx . --recipe raw --json p.png", 1, "is an input of this command"),
        ("m.onnx p.png --recipe raw --output mean --output scores", 1, "choose one of these"),
        ("eight_channels.onnx p.png --recipe raw", 1, "x: float32 1x8x8x8"),
        ("open.onnx p.png --recipe raw", 1, "the recipe needs a size"),
        ("open.onnx p.png --recipe raw --size 4", 1, "not one score for each class"),
    ],
)
def test_refusals_say_why(tmp_path, command, line, status, message):
    colour_meter(tmp_path / "m.onnx")
    classifier(tmp_path / "eight_channels.onnx", channels=4, classes=4)
    identity(tmp_path / "open.onnx", [1, 3, "h", "w"])
    plain(tmp_path / "p.png", "red")
    (tmp_path / "empty").mkdir()
    assert message in command("classify", *line.split(), status=status, cwd=tmp_path).stderr


@pytest.mark.slow
def test_the_readme_gives_pytorchs_top_five(tmp_path, monkeypatch, published, executable):
    timm = pytest.importorskip("timm")
    section = (ROOT / "README.md").read_text().split("## Classify a photo")[1]
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    cat = Image.open(published / "mobilenet_uint_classifier/picture.ppm")
    cat.resize((1000, 750)).save("cat.png")

    line = re.search(r"^\$ strop (classify .*)", section.replace("\\\n", ""), re.MULTILINE)[1]
    subprocess.run([executable, *line.split(), "--json", "r.json"], check=True)
    predictions = json.loads(Path("r.json").read_text())["pictures"][0]["predictions"]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(names["model"]))
    expected = names["model"](transform(Image.open("cat.png"))[None]).softmax(1)[0].topk(5)
    assert [each["class"] for each in predictions] == expected.indices.tolist()
    np.testing.assert_allclose(
        [each["probability"] for each in predictions], expected.values.tolist(), rtol=1e-4
    )
