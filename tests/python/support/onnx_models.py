"""Makes small ONNX models, and compares Strop's results on them with ONNX Runtime's."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import strop

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape).astype(dtype)


@dataclass
class Constant:
    """An input that the model holds as an initialiser."""

    array: np.ndarray


def weights(*shape):
    return Constant(0.3 * floats(*shape))


def constant(value, dtype=None):
    array = np.asarray(value, dtype)
    return Constant(array.astype(np.float32) if array.dtype == np.float64 else array)


def declare(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def make_model(nodes, inputs, outputs, opset=17):
    """Returns the model and its feeds. `inputs` maps names to arrays, Constants and TensorProtos."""
    feeds = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, x) for name, x in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    for name, x in inputs.items():
        if name not in feeds:
            graph.initializer.append(numpy_helper.from_array(x.array) if isinstance(x, Constant) else x)
            graph.initializer[-1].name = name
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def one_node(op_type, opset, /, *inputs, outputs=1, domain="", **attributes):
    """A model of one node, and its feeds. An input that is None is left out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    node = helper.make_node(op_type, names, results, "tested", domain=domain, **attributes)
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    return make_model([node], given, filter(None, results), opset)


def parse(text, opset=17):
    """A model from ONNX's textual syntax. Its functions are in the domain `local`."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def with_open_sizes(model):
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    for value in opened.graph.input:
        for axis, size in enumerate(value.type.tensor_type.shape.dim):
            size.dim_param = f"{value.name}_{axis}"
    return opened


def load(model, folder, **options):
    onnx.save(model, folder / "model.onnx")
    return strop.load(folder / "model.onnx", cache=False, **options)


def oracle(model):
    """ONNX Runtime's session for a model or a path, with the graph left as it is."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def assert_same(results, expected, tolerance=1e-5, steps=0):
    """Floats may differ by `tolerance` of the largest, and integers by `steps`."""
    for (name, got), wanted in zip(results.items(), expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        bound = tolerance * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else steps
        np.testing.assert_allclose(got.astype(np.float64), wanted, rtol=0, atol=bound, err_msg=name)


def check(model, feeds, folder, **bounds):
    """Compares the model with ONNX Runtime, both as it is and with every size of its inputs open."""
    expected = oracle(model).run(None, feeds)
    for variant in (model, with_open_sizes(model)):
        assert_same(load(variant, folder).run(feeds), expected, **bounds)
