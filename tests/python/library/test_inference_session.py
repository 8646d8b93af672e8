"""`import strop as ort`: each test makes the same calls on Strop and on ONNX Runtime."""

import importlib.util
import itertools
import pickle
import queue
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import strop
from toy_models import classifier, identity, noise, write_model

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
FEEDS = {"a": noise(2, 3), "b": noise(4, 5, seed=1)}

both = pytest.mark.parametrize("ort", [onnxruntime, strop], ids=lambda module: module.__name__)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    nodes = [
        helper.make_node("Add", ["a", "w"], ["sum"]),
        helper.make_node("Relu", ["b"], ["relu"]),
        helper.make_node("NonZero", ["relu"], ["positive"]),
        helper.make_node("Concat", ["a", "a"], ["twice"], axis=0),
    ]
    inputs = {"a": ["rows", 3], "b": [None, "a name"]}
    path = tmp_path_factory.mktemp("session") / "model.onnx"
    return write_model(path, nodes, inputs, ["sum", "relu", "positive", "twice"], {"w": noise(3)})


@pytest.fixture(scope="module")
def expected(model):
    session = onnxruntime.InferenceSession(model)
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, FEEDS), strict=True))


def assert_results(results, names, expected):
    assert isinstance(results, list)
    for result, name in zip(results, names, strict=True):
        np.testing.assert_array_equal(result, expected[name], strict=True)


def ports(session):
    return [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]


def assert_same_ports(path):
    assert ports(strop.InferenceSession(path)) == ports(onnxruntime.InferenceSession(path))


@both
@pytest.mark.parametrize("names", [None, [], ["twice"], ("relu", "sum"), ["sum", "sum"]])
def test_run_gives_the_named_outputs_in_order(ort, names, model, expected):
    assert_results(ort.InferenceSession(str(model)).run(names, FEEDS), names or expected, expected)


@both
def test_keywords_and_lists(ort, model, expected):
    session = ort.InferenceSession(path_or_bytes=model, sess_options=None, disabled_optimizers=[])
    feeds = {name: array.tolist() for name, array in FEEDS.items()}
    results = session.run(output_names=["sum"], input_feed=feeds, run_options=ort.RunOptions())
    assert_results(results, ["sum"], expected)


@both
def test_a_model_may_be_bytes(ort, model, expected):
    session = ort.InferenceSession(model.read_bytes())
    assert ports(session) == ports(ort.InferenceSession(model))
    assert session.get_modelmeta().graph_name == "toy"
    assert_results(session.run(None, FEEDS), expected, expected)


def test_a_session_pickles(model, expected):
    session = pickle.loads(pickle.dumps(strop.InferenceSession(model)))
    assert session.get_modelmeta().graph_name == "toy"
    assert_results(session.run(None, FEEDS), expected, expected)


def test_open_sizes_have_the_same_names(model, tmp_path):
    assert_same_ports(model)
    proto = onnx.load(model)
    proto.graph.output[2].CopyFrom(helper.make_tensor_value_info("positive", TensorProto.INT64, [2, "found"]))
    onnx.save(proto, tmp_path / "declared.onnx")
    assert_same_ports(tmp_path / "declared.onnx")


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint8, np.int64, np.bool_])
def test_types_have_the_same_names(dtype, tmp_path):
    assert_same_ports(identity(tmp_path / "model.onnx", [], dtype))


def test_an_open_rank_is_an_empty_shape(tmp_path):
    assert_same_ports(identity(tmp_path / "model.onnx", None))


@pytest.mark.parametrize("described", [False, True])
def test_metadata_is_the_same(described, model, tmp_path):
    proto = onnx.load(model)
    if described:
        proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
        proto.doc_string, proto.graph.doc_string = "A model", "Its graph"
        helper.set_model_props(proto, {"names": "{0: 'café'}", "empty": ""})
    onnx.save(proto, tmp_path / "model.onnx")
    ours = asdict(strop.InferenceSession(tmp_path / "model.onnx").get_modelmeta())
    theirs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_modelmeta()
    assert ours == {name: getattr(theirs, name) for name in dir(theirs) if not name.startswith("_")}


@both
def test_wrong_calls_fail_alike(ort, model):
    session = ort.InferenceSession(model)
    with pytest.raises(ValueError, match="'b'"):
        session.run(None, {"a": FEEDS["a"]})
    with pytest.raises(TypeError):
        session.run("sum", FEEDS)
    with pytest.raises(Exception, match="nowhere"):
        session.run(["nowhere"], FEEDS)
    with pytest.raises(Exception, match="spare"):
        session.run(None, FEEDS | {"spare": noise(1)})
    with pytest.raises(Exception, match=r"float64|double"):
        session.run(None, FEEDS | {"a": np.zeros((2, 3))})
    with pytest.raises(TypeError):
        ort.InferenceSession(3)
    with pytest.raises(ValueError, match="same length"):
        ort.InferenceSession(model, providers=[CPU], provider_options=[{}, {}], enable_fallback=False)
    with pytest.raises(Exception, match=r"absent\.onnx"):
        ort.InferenceSession(model.with_name("absent.onnx"))

    stopped = ort.RunOptions()
    stopped.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, FEEDS, stopped)


@both
@pytest.mark.parametrize("provider", ["ROCMExecutionProvider", (CUDA, {"device_id": 99})])
def test_a_provider_that_cannot_be_used_is_passed_over(ort, provider, model, expected):
    with pytest.warns(UserWarning, match="(ROCM|CUDA)ExecutionProvider"):
        session = ort.InferenceSession(model, providers=[provider, CPU])
    assert session.get_providers() == [CPU]
    assert session.get_provider_options() == {CPU: {}}
    session.set_providers([CPU])
    assert_results(session.run(None, FEEDS), expected, expected)
    assert ort.get_available_providers()[-1] == CPU


@pytest.fixture
def load_arguments(monkeypatch):
    """What the last session asked of `strop.load`, which here builds for the CPU whatever it is asked."""
    arguments, load = {}, strop.load
    monkeypatch.setattr(strop, "load", lambda path, **given: arguments.update(given) or load(path))
    return arguments


def test_gpu_providers_choose_a_cuda_device(model, load_arguments, monkeypatch):
    monkeypatch.setattr(strop._native, "check_device", lambda name: None)
    session = strop.InferenceSession(model, providers=[CUDA, CPU], provider_options=[{"device_id": 1}, {}])
    assert (load_arguments["device"], session.get_providers()) == ("cuda:1", [CUDA, CPU])
    session.set_providers(["TensorrtExecutionProvider"])
    assert load_arguments["device"] == "cuda:0"
    session.set_providers([CPU, CUDA])
    assert (load_arguments["device"], strop.get_device()) == ("cpu", "GPU")


@both
def test_either_kind_of_options_reaches_the_engine(ort, model, load_arguments):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.use_deterministic_compute = True
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert strop.InferenceSession(model, options, seed=5).get_session_options() is options
    assert load_arguments.items() >= {"threads": 3, "tune": False, "seed": 5}.items()


def test_options_have_the_same_defaults():
    ours, theirs = strop.SessionOptions(), onnxruntime.SessionOptions()
    for name in dir(theirs):
        if not name.startswith("_") and not callable(value := getattr(theirs, name)):
            assert getattr(ours, name) == getattr(value, "value", value), name


def test_an_option_that_asks_for_a_file_warns(model):
    with pytest.warns(UserWarning, match="engine.profile") as caught:
        strop.InferenceSession(model, strop.SessionOptions(enable_profiling=True))
    assert caught[0].filename == __file__


@both
def test_a_named_size_can_be_fixed(ort, model):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("rows", 2)
    shapes = {name: shape for name, _, shape in ports(ort.InferenceSession(model, options))}
    assert (shapes["a"], shapes["b"], shapes["twice"]) == ([2, 3], [None, "a name"], [4, 3])


@both
def test_run_async_calls_back(ort, model, expected):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, calls = ort.InferenceSession(model, options), queue.Queue()
    session.run_async(["sum"], FEEDS, lambda *arguments: calls.put(arguments), "mine")
    results, user_data, error = calls.get(timeout=60)
    assert_results(results, ["sum"], expected)
    assert (user_data, error) == ("mine", "")

    session.run_async(["sum"], FEEDS | {"a": noise(7)}, lambda *arguments: calls.put(arguments), None)
    assert calls.get(timeout=60)[2]


@both
def test_bound_values_are_read_and_written_on_every_run(ort, model, expected):
    session = ort.InferenceSession(model)
    a = ort.OrtValue.ortvalue_from_numpy(np.zeros((2, 3), np.float32))
    total = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    b, twice = FEEDS["b"], np.zeros((4, 3), np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("a", a)
    binding.bind_input("b", "cpu", 0, np.float32, b.shape, b.ctypes.data)
    binding.bind_output("relu")
    binding.bind_ortvalue_output("sum", total)
    binding.bind_output("twice", "cpu", 0, np.float32, twice.shape, twice.ctypes.data)
    session.run_with_iobinding(binding)
    a.update_inplace(FEEDS["a"])
    session.run_with_iobinding(binding)

    assert_results(binding.copy_outputs_to_cpu(), ["relu", "sum", "twice"], expected)
    assert_results([total.numpy(), twice], ["sum", "twice"], expected)
    relu = binding.get_outputs()[0]
    assert (relu.shape(), relu.data_type(), relu.device_name()) == ([4, 5], "tensor(float)", "cpu")

    binding.bind_cpu_input("a", noise(1, 3))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_an_address_on_a_device_is_refused(model):
    with pytest.raises(strop.Error, match="host's memory"):
        strop.InferenceSession(model).io_binding().bind_input("a", "cuda", 0, np.float32, [2, 3], 4096)


def test_a_session_opens_its_saved_engine(model, expected, tmp_path):
    strop.InferenceSession(model).engine.save(tmp_path / "model.engine")
    session = strop.InferenceSession(tmp_path / "model.engine")
    assert session.get_inputs()[0] == strop.NodeArg("a", "tensor(float)", ["rows", 3])
    assert_results(session.run(None, FEEDS), expected, expected)


IMPORT_AND_USE = """
import importlib, sys
import numpy as np

model, *order = sys.argv[1:]
x = np.ones((1, 8, 8, 8), np.float32)
results = []
for name in order:
    module = importlib.import_module(name)
    if name in ("strop", "onnxruntime"):
        results += module.InferenceSession(model).run(None, {"x": x})
    else:
        assert float(module.matmul(module.ones((1, 64)), module.ones((64, 1)))[0, 0]) == 64
np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-4)

strop = sys.modules["strop"]
try:
    strop.load(model + ".absent")
except strop.Error:
    print("caught")
"""


def every_place_among(*others):
    """An order for each choice of the modules that come before Strop."""
    choices = [first for count in range(len(others) + 1) for first in itertools.combinations(others, count)]
    return [(*first, "strop", *(name for name in others if name not in first)) for first in choices]


@pytest.mark.slow
@pytest.mark.parametrize("order", every_place_among("onnxruntime", "torch", "tensorflow"), ids="-".join)
def test_strop_works_beside_other_runtimes_in_any_order(order, tmp_path):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    model = classifier(tmp_path / "model.onnx")
    done = subprocess.run(
        [sys.executable, "-c", IMPORT_AND_USE, model, *order], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "caught\n"), done.stderr
