"""Writes the tests' small models and arrays as a corpus for the fuzz targets: `seed_corpus.py FOLDER`."""

import shutil
import sys
from pathlib import Path

import numpy as np
from onnx import numpy_helper

import control_flow_cases
import tensorflow_cases
import test_onnx_contrib
import test_onnx_graphs
import test_onnx_operators
import test_tflite_control_flow
import test_uff
import tflite_cases
from graph_defs import dataflow_primitives, trace
from onnx_models import floats, parse, with_open_sizes

LARGEST_SEED = 32 << 10


def with_external_data():
    """The targets keep a file of that name beside the model."""
    model = parse("g (float[4] x) => (float[4] y) <float[4] w = {1, 2, 3, 4}> { y = Add(x, w) }")
    weights = model.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = weights.EXTERNAL
    for key, value in {"location": "weights.bin", "offset": "16", "length": "16"}.items():
        weights.external_data.add(key=key, value=value)
    return model


def convolutions():
    """Large enough for Winograd's tactics and for a chain."""
    model = parse("""g (float[1, 16, 20, 20] x) => (float[1, 16, 8, 8] y) {
        a = Conv(x, w)
        b = Relu(a)
        c = Conv(b, w)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(floats(16, 16, 3, 3), "w"))
    return model


def onnx_models():
    tables = test_onnx_operators.CASES, test_onnx_contrib.FLOAT_CASES, test_onnx_contrib.QUANTISED_CASES
    models = [model for table in tables for model, _ in table.values()]
    models += map(parse, test_onnx_graphs.PROGRAMS.values())
    models += [with_external_data(), convolutions()]
    return [model.SerializeToString() for model in [*models, *map(with_open_sizes, models[::4])]]


def tflite_models():
    files = [case.file(open_sizes=index % 4 == 0) for index, case in enumerate(tflite_cases.CASES)]
    return [file.to_bytes() for file in [*files, test_tflite_control_flow.running_total()]]


def graph_defs():
    programs = [(function, samples[0], [0]) for function, samples in control_flow_cases.CASES.items()]
    with dataflow_primitives():
        graphs = [trace(*program)[0] for program in programs]
    graphs += [trace(*program)[0] for program in programs]
    graphs += [trace(case.function, case.arrays)[0] for case in tensorflow_cases.CASES]
    return [graph.as_graph_def().SerializeToString() for graph in graphs]


def write_corpus(corpus):
    for target in ("onnx", "tflite", "graph_def", "uff", "engine", "npy"):
        (corpus / target).mkdir(parents=True, exist_ok=True)
    for target, models in {
        "onnx": onnx_models(),
        "tflite": tflite_models(),
        "graph_def": graph_defs(),
    }.items():
        for index, model in enumerate(models):
            if len(model) <= LARGEST_SEED:
                (corpus / target / str(index)).write_bytes(model)
    for index, case in enumerate(test_uff.CASES):
        graph = test_uff.with_input([-1, *case.x.shape[1:]])
        graph.save(corpus / "uff" / str(index), case.add_to(graph, "x"))
    cube = np.arange(24).reshape(2, 3, 4)
    for index, array in enumerate(
        [cube.astype("<f4"), cube.T.astype(">i2"), cube > 5, cube[:0], np.float16(1)]
    ):
        np.save(corpus / "npy" / str(index), array)
    np.savez(corpus / "npy" / "plain", cube=cube, empty=cube[:0])
    np.savez_compressed(corpus / "npy" / "compressed", cube=cube.T)
    for engine in (Path(__file__).parents[1] / "released").glob("format_*.engine"):
        shutil.copy(engine, corpus / "engine")


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
