"""The CUDA back end as users meet it. Most need a GPU; tests/cuda holds its kernels to the reference."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from check_cases import check, read_case

import strop
from folders import BUILD
from networks import NETWORKS
from onnx_models import floats, load, oracle, parse
from plugin_models import assert_stretches, content, stretched_model
from real_models import CHAOTIC, FOLDERS, model_path
from strop.ray.shipment import Shipment

COMPILER = BUILD / "src" / "cuda" / "compile_kernels"
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}
DENSE = """dense (float[N, 64] x, float[64, 64] w) => (float[N, 64] y) {
    product = MatMul(x, w)
    y = Tanh(product)
}"""
LOOKUP = "lookup (float[5, 4] table, int64[2] at) => (float[2, 4] y) { [picker] y = Gather(table, at) }"
RUNNING_SUM = """running (float[3, 50] x) => (float[3, 50] y) {
    axis = Constant<value_int = 1>()
    bent = Tanh(x)
    [adder] sums = CumSum(bent, axis)
    y = Sigmoid(sums)
}"""


@pytest.fixture(scope="session")
def why_no_gpu(tmp_path_factory):
    try:
        load(parse(DENSE), tmp_path_factory.mktemp("probe"), device="cuda")
    except strop.Error as error:
        return str(error)
    return None


@pytest.fixture
def gpu(why_no_gpu):
    if why_no_gpu and os.environ.get("STROP_TEST_DEVICE") != "cuda":
        pytest.skip(why_no_gpu)


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.fixture
def dense(gpu, tmp_path):
    return load(parse(DENSE), tmp_path, device="cuda")


def distance(result, expected):
    return np.linalg.norm(result.astype(np.float64) - expected) / max(np.linalg.norm(expected), 1e-30)


def test_a_machine_without_a_gpu_is_told_why(why_no_gpu):
    if not why_no_gpu:
        pytest.skip("this machine has a GPU")
    assert "the device cuda cannot be used" in why_no_gpu
    assert any(cause in why_no_gpu for cause in ["no NVIDIA driver", "finds no GPU", "has no CUDA module"])


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda0"])
def test_a_misspelt_device_is_refused(name, tmp_path):
    with pytest.raises(strop.Error, match="is not one of cpu, cuda and cuda:N"):
        load(parse(DENSE), tmp_path, device=name)


def test_an_engine_on_the_cpu_takes_no_stream(tmp_path):
    with pytest.raises(strop.Error, match="load it with the device cuda"):
        load(parse(DENSE), tmp_path).context().enqueue({})


@pytest.mark.skipif(not COMPILER.exists(), reason="the CUDA module has not been built")
@pytest.mark.parametrize(
    ("name", "architecture", "precision"),
    [*((name, 90, "fp16") for name in NETWORKS), ("ssrnet", 75, "fp16"), ("h_classifier", 87, "fp32")],
)
def test_the_kernels_of_the_reference_networks_compile(name, architecture, precision, generated_models):
    command = [COMPILER, str(architecture), precision, model_path(generated_models, name, ".onnx")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    steps = [line.split("\t") for line in done.stdout.splitlines()]
    assert len(steps) > 10
    assert all(int(code_bytes) > 0 for _, _, code_bytes in steps), "a layer was left to the CPU"


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", ["ssrnet", "resnet_dream"])
def test_reference_networks_match_onnx_runtime(gpu, name, precision, generated_models):
    path = model_path(generated_models, name, ".onnx")
    engine = strop.load(path, device="cuda", precision=precision, cache=False, tune=False)
    feeds = {port.name: floats(*port.shape) for port in engine.inputs}
    (result,) = engine.run(feeds).values()
    assert distance(result, oracle(path).run(None, feeds)[0]) < TOLERANCES[precision]
    assert all((next(iter(engine.run(feeds).values())) == result).all() for _ in range(200))


@pytest.mark.parametrize("folder", [f for f in FOLDERS if f.name != CHAOTIC], ids=lambda folder: folder.name)
def test_published_models_match_their_runtimes_and_the_cpu(gpu, folder):
    check(folder, "cuda")
    case, feeds, load_case = read_case(folder)
    if not case["quantized"]:
        expected = load_case().run(feeds)
        for precision in ["fp32", "fp16"]:
            for name, result in load_case(device="cuda", precision=precision).run(feeds).items():
                assert distance(result, expected[name]) <= TOLERANCES[precision], (name, precision)


def test_an_engine_file_holds_its_kernels_and_opens_on_either_device(
    gpu, generated_models, tmp_path, command
):
    built = strop.load(model_path(generated_models, "ssrnet", ".onnx"), device="cuda", cache=False)
    feeds = {port.name: floats(*port.shape) for port in built.inputs}
    (expected,) = built.run(feeds).values()
    built.save(tmp_path / "net.engine")
    assert b"\x7fELF" in (tmp_path / "net.engine").read_bytes()
    np.save(tmp_path / "x.npy", *feeds.values())
    words = ["--input", f"{built.inputs[0].name}={tmp_path / 'x.npy'}", "--save", tmp_path / "results"]
    command("run", tmp_path / "net.engine", "--device", "cuda", "--no-cache", *words)
    np.testing.assert_array_equal(np.load(tmp_path / "results" / "output_0.npy"), expected)
    with pytest.warns(match="planned again"):
        (result,) = strop.load(tmp_path / "net.engine", cache=False).run(feeds).values()
    assert distance(result, expected) < 1e-4


def test_threads_and_changing_shapes_give_the_same_bits(dense):
    cases = [{"x": floats(rows, 64), "w": floats(64, 64)} for rows in [1, 7, 20000, 0, 7]]
    expected = [dense.run(feeds)["y"] for feeds in cases]
    for feeds, result in zip(cases, expected, strict=True):
        np.testing.assert_allclose(result, np.tanh(feeds["x"] @ feeds["w"]), atol=1e-4)
    with ThreadPoolExecutor(6) as pool:
        for result, wanted in zip(pool.map(dense.run, cases * 40), expected * 40, strict=True):
            np.testing.assert_array_equal(result["y"], wanted)


def test_torch_tensors_stay_on_the_gpu_and_on_the_callers_stream(dense, torch):
    context = dense.context()
    weights = torch.randn(64, 64, device="cuda") / 8
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for offset in [0, 1, 4, 0]:  # the second is not aligned for the kernels
            x = torch.randn(offset + 9 * 64, device="cuda")[offset:].view(9, 64)
            expected = torch.tanh(x.double() @ weights.double()).float()
            result = context.enqueue({"x": x, "w": weights}, stream=stream.cuda_stream)["y"]
            assert (result.shape, result.dtype) == ((9, 64), np.float32)
            torch.testing.assert_close(torch.from_dlpack(result), expected, atol=1e-5, rtol=0)
            own = torch.zeros(offset + 9 * 64, device="cuda")[offset:].view(9, 64)
            context.enqueue({"x": x, "w": weights}, stream=stream.cuda_stream, outputs={"y": own})
            torch.testing.assert_close(own, expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(torch.from_dlpack(context.enqueue({"x": x, "w": weights})["y"]), own)


def test_unfit_arrays_are_refused(dense, torch):
    square = torch.ones(64, 64, device="cuda")
    for x, message in [
        (square.cpu(), "not a DLPack array on GPU 0"),
        (square.T, "contiguous"),
        (square.half(), "float32"),
    ]:
        with pytest.raises(strop.Error, match=message):
            dense.context().enqueue({"x": x, "w": square})


def test_a_bad_index_is_an_error_and_the_engine_goes_on(gpu, tmp_path):
    engine = load(parse(LOOKUP), tmp_path, device="cuda")
    table = floats(5, 4)
    with pytest.raises(strop.Error, match="picker: an index is out of range"):
        engine.run({"table": table, "at": np.array([1, 5])})
    np.testing.assert_array_equal(engine.run({"table": table, "at": np.array([1, -1])})["y"], table[[1, -1]])


def test_the_profile_shows_what_runs_on_the_cpu_and_its_copies(gpu, tmp_path):
    model = parse(RUNNING_SUM)
    engine = load(model, tmp_path, device="cuda")
    feeds = {"x": floats(3, 50)}
    assert distance(engine.run(feeds)["y"], oracle(model).run(None, feeds)[0]) < 1e-5
    profile = engine.profile(feeds, runs=5)
    tactics = [layer["tactic"].split()[0] for layer in profile["layers"]]
    assert tactics == ["upload", "elementwise", "transfer", "cpu", "transfer", "elementwise", "download"]
    assert all(layer["time_ms"] > 0 for layer in profile["layers"])
    assert set(profile["gpu_ms"]) == {"compute", "upload", "download", "enqueue"}


def test_a_session_and_a_ray_worker_run_on_the_gpu(gpu, tmp_path):
    path = tmp_path / "dense.onnx"
    onnx.save(parse(DENSE), path)
    session = strop.InferenceSession(path, providers=["CUDAExecutionProvider"])
    worker = Shipment(path, {}).load({"GPU": 1})
    feeds = {"x": floats(3, 64), "w": floats(64, 64)}
    for engine in (session.engine, worker):
        assert "gpu_ms" in engine.profile(feeds, runs=1, warm_up=0)
    for result in (session.run(None, feeds)[0], worker.run(feeds)["y"]):
        np.testing.assert_allclose(result, np.tanh(feeds["x"] @ feeds["w"]), atol=1e-4)


def test_a_missing_gpu_is_a_clear_error(gpu, tmp_path, command):
    onnx.save(parse(DENSE), tmp_path / "dense.onnx")
    arguments = ["run", tmp_path / "dense.onnx", "--shape", "x=1x64", "--device"]
    assert "there is no GPU 99" in command(*arguments, "cuda:99", status=1).stderr
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "finds no GPU" in command(*arguments, "cuda", status=1, env=hidden).stderr


def test_the_command_line_reports_the_gpus_times(gpu, generated_models, tmp_path, command):
    path = model_path(generated_models, "ssrnet", ".onnx")
    done = command("bench", path, "--device", "cuda", "--tune", "off", "--json", tmp_path / "times.json")
    assert "GPU:" in done.stdout
    assert json.loads((tmp_path / "times.json").read_text())["gpu_ms"]["compute"] > 0
    report = command("trtexec", f"--onnx={path}", "--device=0", "--fp16", "--duration=0.1").stdout
    assert "Strop runs on the GPU" in report
    assert "H2D Latency: min = 0 ms" not in report


@pytest.mark.parametrize("body", ["y = local.Copy(x)", "a = Abs(x) \n b = local.Copy(a) \n y = Abs(b)"])
def test_a_plugins_cuda_kernel_runs(body, gpu, probe):
    engine = strop.load(
        content(f"m (float[2, 5] x) => (float[2, 5] y) {{ {body} }}"), plugins=probe, device="cuda"
    )
    for x in (abs(floats(2, 5)), abs(floats(2, 5))):
        np.testing.assert_array_equal(engine.run({"x": x})["y"], x)
    layers = engine.profile({"x": x}, runs=1, warm_up=0)["layers"]
    copies = [layer["tactic"] for layer in layers if layer["type"] == "Copy"]
    assert copies == ["upload", "plugin", "download"]


def test_a_plugin_without_a_cuda_kernel_runs_on_the_cpu(gpu, stretch):
    assert_stretches(strop.load(stretched_model(), plugins=stretch, device="cuda"))
