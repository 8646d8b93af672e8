"""Real exports against ONNX Runtime. They need PyTorch, torchvision, transformers and the network."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

import strop
from onnx_models import floats, integers, make_model, oracle

pytestmark = pytest.mark.slow

BOTH_EXPORTERS = [
    "convnext_tiny",
    "densenet121",
    "distilgpt2",
    "efficientnet_b0",
    "mobilenet_v2",
    "mobilenet_v3",
    "regnet_y_400mf",
    "resnet50",
    "resnext50",
    "shufflenet_v2",
    "squeezenet",
    "swin_tiny",
    "vit_b16",
]
ONE_EXPORTER = ["lstm", "minilm_16", "minilm_256", "unet", "whisper_tiny_encoder", "yolo"]
EXPORTS = [(name, "torchscript") for name in BOTH_EXPORTERS + ONE_EXPORTER]
EXPORTS += [(name, "dynamo") for name in BOTH_EXPORTERS]


@pytest.fixture(scope="module")
def export(generated_models):
    zoo = pytest.importorskip("zoo")
    return lambda name, exporter: zoo.export(name, generated_models / "zoo", exporter)


def assert_close(results, expected):
    for (name, got), wanted in zip(results.items(), expected, strict=True):
        assert got.shape == wanted.shape, name
        assert np.linalg.norm(got - wanted) <= 1e-4 * np.linalg.norm(wanted), name


@pytest.mark.parametrize(("name", "exporter"), EXPORTS)
def test_export_matches(name, exporter, export):
    case = export(name, exporter)
    inputs = json.loads((case / "case.json").read_text())["inputs"]
    feeds = {entry["name"]: np.load(case / entry["file"]) for entry in inputs}
    expected = oracle(case / "model.onnx").run(None, feeds)
    assert_close(strop.load(case / "model.onnx", cache=False).run(feeds), expected)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_decoding_with_a_growing_cache(exporter, export):
    path = export("distilgpt2", exporter) / "model.onnx"
    engine, session = strop.load(path, cache=False), oracle(path)
    ids = np.array([[464, 3139, 286, 4881, 318]])
    cache = [np.zeros((1, 12, 0, 64), np.float32)] * 12
    for _ in range(4):
        total = cache[0].shape[2] + ids.shape[1]
        arrays = [ids, np.arange(total)[None, -ids.shape[1] :], np.ones((1, total), np.int64), *cache]
        feeds = {port.name: array for port, array in zip(engine.inputs, arrays, strict=True)}
        results = engine.run(feeds)
        assert_close(results, session.run(None, feeds))
        logits, *cache = results.values()
        ids = logits[:, -1:].argmax(-1)


@pytest.mark.parametrize("optimised", [False, True], ids=["as published", "with fused operators"])
def test_minilm_at_changing_batch_and_length(optimised, tmp_path):
    path = pytest.importorskip("huggingface_hub").hf_hub_download(
        "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
    )
    if optimised:
        from onnxruntime.transformers.optimizer import optimize_model

        model = optimize_model(path, "bert", num_heads=12, hidden_size=384)
        assert model.get_fused_operator_statistics()["Attention"] == 6
        model.save_model_to_file(path := str(tmp_path / "model.onnx"))
    engine, session = strop.load(path, cache=False), oracle(path)
    for batch, length in [(1, 16), (3, 41), (8, 7), (1, 1), (2, 200), (1, 16)]:
        ids = integers(1000, 30000, batch, length)
        mask = (np.arange(length) < integers(1, length + 1, batch, 1)).astype(np.int64)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        assert_close(engine.run(feeds), session.run(None, feeds))


def test_weights_of_over_two_gigabytes(tmp_path):
    width, layers = 8192, 9
    inputs = {"t0": floats(1, width)}
    matrix = floats(width, width) / np.float32(np.sqrt(width))
    with (tmp_path / "weights.bin").open("wb") as file:
        for i in range(layers):
            tensor = inputs[f"w{i}"] = onnx.TensorProto(
                dims=matrix.shape, data_type=onnx.TensorProto.FLOAT, data_location=onnx.TensorProto.EXTERNAL
            )
            tensor.external_data.add(key="location", value="weights.bin")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            np.roll(matrix, i, 0).tofile(file)
        assert file.tell() > 2**31
    nodes = [helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(layers)]
    model, feeds = make_model(nodes, inputs, [f"t{layers}"])
    onnx.save(model, tmp_path / "model.onnx")
    expected = oracle(tmp_path / "model.onnx").run(None, feeds)
    assert_close(strop.load(tmp_path / "model.onnx", cache=False).run(feeds), expected)
    (tmp_path / "weights.bin").unlink()
