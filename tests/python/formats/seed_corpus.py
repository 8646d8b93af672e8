"""Writes the tests' small models and arrays as a corpus for the fuzz targets: `seed_corpus.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np

import control_flow_cases
import tensorflow_cases
import test_onnx_contrib
import test_onnx_graphs
import test_onnx_operators
import test_tflite_control_flow
import test_uff
import tflite_cases
from graph_defs import dataflow_primitives, trace
from onnx_models import parse, with_open_sizes

LARGEST_SEED = 32 << 10


def onnx_models():
    tables = test_onnx_operators.CASES, test_onnx_contrib.FLOAT_CASES, test_onnx_contrib.QUANTISED_CASES
    models = [model for table in tables for model, _ in table.values()]
    models += map(parse, test_onnx_graphs.PROGRAMS.values())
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
    for target in ("onnx", "tflite", "graph_def", "uff", "npy"):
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


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
