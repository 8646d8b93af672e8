"""Whole networks: the published ones of STROP_TEST_MODELS, and the reference ones that are generated."""

import os
from importlib import import_module
from pathlib import Path

from builder import Builder
from networks import NETWORKS

MODELS = os.environ.get("STROP_TEST_MODELS")
FOLDERS = sorted(case.parent for case in Path(MODELS).glob("*/case.json")) if MODELS else []
CHAOTIC = "minifas_dynamic_quant"

WRITERS = {
    ".onnx": "write_onnx",
    ".pb": "write_tensorflow",
    ".tflite": "write_tensorflow",
    ".uff": "write_uff",
}


def model_path(folder, name, suffix):
    path = folder / "reference" / (name + suffix)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        builder = Builder()
        NETWORKS[name](builder)
        # The GraphDef's writer converts it to TFLite too.
        import_module(WRITERS[suffix]).write(
            builder.steps, path.with_suffix(".pb") if suffix == ".tflite" else path
        )
    return path
