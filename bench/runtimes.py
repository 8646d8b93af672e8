"""Opens a model in strop or in a peer, behind one interface. Each runtime is imported only when opened."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Unless these are set when they are imported, ONNX Runtime and OpenVINO report their use over the network.
os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true")

Array = NDArray[Any]
Feeds = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]
Call = Callable[[], Iterable[Array]]
Bind = Callable[[Feeds], Call]  # also resets the state of a model that has any


@dataclass(frozen=True)
class Setup:
    path: Path
    shapes: Shapes
    threads: int
    precision: str = "fp32"

    @property
    def outputs(self) -> list[str] | None:
        """A GraphDef does not say which nodes are its outputs, so its case.json does."""
        case = read_case(self.path)
        return [output["name"] for output in case["outputs"]] if case and self.path.suffix == ".pb" else None


def read_case(path: Path) -> dict[str, Any] | None:
    case = path.with_name("case.json")
    return dict(json.loads(case.read_text())) if case.exists() else None


def open_strop(setup: Setup) -> Bind:
    import strop

    engine = strop.load(
        setup.path,
        shapes=setup.shapes,
        outputs=setup.outputs,
        threads=setup.threads,
        precision=setup.precision,
        cache=False,
    )
    context = engine.context()  # keeps a model's state from run to run, as LiteRT's interpreter does

    def bind(feeds: Feeds) -> Call:
        context.reset()
        return lambda: context.run(feeds).values()

    return bind


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def open_onnxruntime(setup: Setup) -> Bind:
    session = onnxruntime_session(setup.path, setup.threads)
    return lambda feeds: lambda: session.run(None, feeds)


def open_openvino(setup: Setup) -> Bind:
    import openvino

    shapes = {name: openvino.PartialShape(list(shape)) for name, shape in setup.shapes.items()}
    core = openvino.Core()
    if setup.path.suffix == ".pb":
        # Only the front end can cut a graph at inner nodes.
        front_end = openvino.frontend.FrontEndManager().load_by_framework("tf")
        graph = front_end.load(str(setup.path))
        inputs = [graph.get_place_by_tensor_name(f"{name}:0") for name in shapes]
        graph.extract_subgraph(
            inputs, [graph.get_place_by_tensor_name(f"{y}:0") for y in setup.outputs or ()]
        )
        for place, shape in zip(inputs, shapes.values(), strict=True):
            graph.set_partial_shape(place, shape)
            graph.set_element_type(place, openvino.Type.f32)
        model = front_end.convert(graph)
    else:
        try:
            model = core.read_model(str(setup.path))
            model.reshape(shapes)
        except RuntimeError:  # some models convert only once their shapes are known
            model = openvino.convert_model(str(setup.path), input=shapes)
    options = {
        "INFERENCE_NUM_THREADS": setup.threads,
        "INFERENCE_PRECISION_HINT": setup.precision.replace("fp", "f"),
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", options).create_infer_request()

    def bind(feeds: Feeds) -> Call:
        named = list(feeds.values()) if setup.path.suffix == ".pb" else feeds
        return lambda: request.infer(named, share_inputs=True, share_outputs=True).to_tuple()

    return bind


def open_litert(setup: Setup) -> Bind:
    """Runs a .tflite file, or the channels-last twin of an ONNX file."""
    from ai_edge_litert.interpreter import Interpreter

    is_twin = setup.path.suffix != ".tflite"
    interpreter = Interpreter(str(setup.path.with_suffix(".tflite")), num_threads=setup.threads)
    slots = {detail["name"]: detail["index"] for detail in interpreter.get_input_details()}
    for name, shape in setup.shapes.items() if not is_twin else ():
        interpreter.resize_tensor_input(slots[name], shape)
    interpreter.allocate_tensors()
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call(tensors: dict[int, Array]) -> list[Array]:
        for slot, array in tensors.items():
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        results = [interpreter.get_tensor(output) for output in outputs]
        return [np.moveaxis(y, -1, 1) if y.ndim == 4 else y for y in results] if is_twin else results

    def bind(feeds: Feeds) -> Call:
        interpreter.reset_all_variables()
        tensors = {slots[name]: np.moveaxis(x, 1, -1).copy() if is_twin else x for name, x in feeds.items()}
        return functools.partial(call, tensors)

    return bind


def open_tensorflow(setup: Setup) -> Bind:
    """The oracle for a GraphDef; it is not timed."""
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.GraphDef.FromString(setup.path.read_bytes()), name="")
    session = tf.Session(graph=graph)
    outputs = [f"{name}:0" for name in setup.outputs or ()]
    return lambda feeds: lambda: session.run(outputs, {f"{name}:0": x for name, x in feeds.items()})


OPENERS: dict[str, Callable[[Setup], Bind]] = {
    "strop": open_strop,
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "litert": open_litert,
    "tensorflow": open_tensorflow,
}

# The runtime whose answers count as right, for each format.
ORACLES = {".onnx": "onnxruntime", ".tflite": "litert", ".pb": "tensorflow"}
PEERS = ("onnxruntime", "openvino", "litert")


def peers_for(path: Path) -> list[str]:
    """The peers that read the file's format, or a twin that lies beside it."""
    reads = {
        "onnxruntime": path.suffix == ".onnx",
        "openvino": path.suffix in ORACLES,
        "litert": path.suffix != ".pb" and path.with_suffix(".tflite").exists(),
    }
    return [peer for peer in PEERS if reads[peer]]


def shapes_of(feeds: Feeds) -> Shapes:
    return {name: x.shape for name, x in feeds.items()}


@functools.cache
def usual_feeds(path: Path) -> Feeds:
    """The inputs in the case.json beside a model, or else ones in the shapes that an ONNX file declares."""
    if case := read_case(path):
        return {entry["name"]: np.load(path.with_name(entry["file"])) for entry in case["inputs"]}
    if path.suffix != ".onnx":
        raise SystemExit(f"{path.name} needs a case.json with inputs beside it")
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    types = {value.name: value.type.tensor_type for value in graph.input if value.name not in weights}
    if not all(dim.dim_value for tensor in types.values() for dim in tensor.shape.dim):
        raise SystemExit(f"{path.name} has open dimensions: put a case.json with inputs beside it")
    return {
        name: np.ones(
            [dim.dim_value for dim in t.shape.dim], onnx.helper.tensor_dtype_to_np_dtype(t.elem_type)
        )
        for name, t in types.items()
    }


def fresh_feeds(path: Path) -> list[Feeds]:
    """Four new inputs of different strength: a published model's own, disturbed, or else noise."""
    random, is_published = np.random.default_rng(), read_case(path) is not None

    def vary(x: Array, strength: float) -> Array:
        is_setting = is_published and x.size <= 4  # such as a threshold
        if x.dtype.kind != "f" or is_setting:
            return x
        noise = random.standard_normal(x.shape)
        return np.asarray(x * strength * (1 + 0.01 * noise if is_published else noise), x.dtype)

    feeds = usual_feeds(path)
    return [{name: vary(x, strength) for name, x in feeds.items()} for strength in (0.5, 0.75, 1.0, 1.25)]
