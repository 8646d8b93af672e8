"""strop.ray on a cluster that the tests start. test_ray.py runs them in a network of their own."""

import json
import shutil
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from socket import if_nameindex

import numpy as np
import pytest

import strop
from toy_models import classifier, identity, noise

PORT = 8000
SAMPLES = noise(96, 8, 8, 8)


@pytest.fixture(scope="module")
def ray():
    assert [name for _, name in if_nameindex()] == ["lo"], "only loopback may be within reach"
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks the clouds' metadata servers where it is, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this is what makes Ray take the loopback address, and not seek a route outside.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        ray.init(
            "local",
            num_cpus=3,
            num_gpus=0,
            object_store_memory=2**28,
            include_dashboard=False,
            _temp_dir=home,
        )
        yield ray
        ray.shutdown()


@pytest.fixture
def model(tmp_path):
    """In a folder of its own, with its weights in another file."""
    (tmp_path / "driver").mkdir()
    return classifier(tmp_path / "driver/model.onnx", ("n", 8, 8, 8), save_as_external_data=True)


def assert_close(results, expected):
    """Workers time their own tactics, whose sums may run in another order."""
    np.testing.assert_allclose(results, expected, rtol=0, atol=1e-5 * np.abs(expected).max(), strict=True)


def workers(title):
    """The processes of this test's cluster that have this in their title."""
    import psutil  # Ray brings it.

    found = []
    for process in psutil.Process().children(recursive=True):
        if title in " ".join(process.as_dict(["cmdline"])["cmdline"] or ()):
            found.append(process)
    return found


def helper_threads(process):
    names = [path.read_text().strip() for path in Path(f"/proc/{process.pid}/task").glob("*/comm")]
    return names.count("strop-worker")


def test_a_data_set_gives_the_local_results_though_a_worker_is_killed(ray, model, tmp_path):
    from strop.ray.data import predict

    expected = strop.load(model).run({"x": SAMPLES})["y"]
    gate, samples = tmp_path / "gate", SAMPLES

    def read_samples(batch):
        """Ray fuses this into the workers, so the second half of the rows waits there."""
        while batch["id"].max() >= len(samples) // 2 and not gate.exists():
            time.sleep(0.05)
        return batch | {"picture": samples[batch["id"]]}

    dataset = ray.data.range(len(SAMPLES), override_num_blocks=12).map_batches(read_samples, batch_size=8)
    results = predict(dataset, model, columns={"x": "picture"}, batch_size=8, workers=2)
    shutil.rmtree(model.parent)

    rows = []
    for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
        assert list(batch) == ["id", "y"]
        rows += zip(batch["id"], batch["y"], strict=True)
        if not gate.exists():
            victims = workers("Predict")
            assert victims
            assert [helper_threads(worker) for worker in victims] == [0] * len(victims)
            for worker in victims:
                worker.kill()
            gate.touch()

    rows.sort(key=lambda row: row[0])
    assert [row for row, _ in rows] == list(range(len(SAMPLES)))
    assert_close(np.stack([scores for _, scores in rows]), expected)


@pytest.fixture(scope="module")
def serve(ray):
    from ray import serve

    serve.start(http_options={"host": "127.0.0.1", "port": PORT})
    yield serve
    serve.shutdown()


def post(route, body):
    connection = HTTPConnection("127.0.0.1", PORT, timeout=600)
    connection.request("POST", route, body)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_a_deployment_batches_requests_and_outlives_its_replica(serve, model):
    from strop.ray.serve import application

    expected = strop.load(model).run({"x": SAMPLES})["y"]
    # The wait is far longer than the test allows, so only a full batch can start a run.
    app = application(model, batch_size=8, batch_wait=3600, deployment={"health_check_period_s": 1})
    shutil.rmtree(model.parent)
    handle = serve.run(app, name="scores", route_prefix=None)

    def run_in_eights():
        results = []
        for eight in SAMPLES.reshape(-1, 8, 1, *SAMPLES.shape[1:]):
            responses = [handle.run.remote({"x": sample}) for sample in eight]
            results += [response.result(timeout_s=600)["y"] for response in responses]
        return np.concatenate(results)

    assert_close(run_in_eights(), expected)
    (replica,) = workers("ServeReplica:scores")
    assert helper_threads(replica) == 0
    replica.kill()
    replica.wait()
    assert_close(run_in_eights(), expected)
    serve.delete("scores")


def test_a_deployment_answers_json(serve, tmp_path):
    from strop.ray.serve import application

    handle = serve.run(
        application(identity(tmp_path / "echo.onnx", ["n", 2])), name="echo", route_prefix="/echo"
    )
    assert post("/echo", '{"x": [[1, 0.5], [1e999, -2]]}') == (200, {"y": [[1, 0.5], [None, -2]]})
    for body, cause in [
        ('{"z": [[1, 2]]}', "no input 'z'"),
        ('{"x": [[1, 2, 3]]}', "cannot have the shape"),
        ('{"x": [[1], [1, 2]]}', "inhomogeneous"),
        ('{"x": [["a", null]]}', "not float32"),
        ("[1]", "JSON object"),
        ("{", "Expecting"),
    ]:
        status, answer = post("/echo", body)
        assert (status, cause in answer["error"]) == (400, True), answer
    with pytest.raises(strop.Error, match="'x' is missing"):
        handle.run.remote({}).result()
    serve.delete("echo")
