import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from folders import BUILD
from programs import PROBE_SOURCE, compile_plugin, output

# Unless this is set when it is imported, ONNX Runtime reports its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STROP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("STROP_CACHE_MB", raising=False)
        yield


@pytest.fixture(scope="session")
def executable():
    """The `strop` of the build folder that the package comes from, or else the installed one."""
    search = os.pathsep.join([str(BUILD), os.environ["PATH"]])
    return shutil.which("strop", path=search) or pytest.fail("the strop executable has not been built")


@pytest.fixture
def command(executable):
    """Runs `strop` with these words, checks its exit status, and gives the finished process."""

    def run(*words, status=0, **options):
        done = subprocess.run([executable, *map(str, words)], capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def layer_types(command):
    """The type of each layer of a model's engine, in order. Layers that run as one chain count apart."""

    def inspect(model, *options):
        table = command("inspect", model, "--tune", "off", "--no-cache", *options).stdout.split("Layers:")[1]
        chains = re.findall(r"^ *\d+  (\w+(?: > \w+)*)", table, re.MULTILINE)
        return [layer for chain in chains for layer in chain.split(" > ")]

    return inspect


@pytest.fixture(scope="session")
def generated_models(tmp_path_factory):
    """Where models that are slow to make are written. STROP_GENERATED_MODELS keeps them between runs."""
    folder = Path(os.environ.get("STROP_GENERATED_MODELS") or tmp_path_factory.mktemp("generated"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture
def supported_operators(command):
    """The names in the table of a format's importer."""

    def names(model_format):
        section = command("operators").stdout.split(f"## {model_format}\n")[1].split("##")[0]
        return set(section.split("`")[1::2])

    return names


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("the package does not come from a build folder")
    folder = tmp_path_factory.mktemp("install")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def stretch(tmp_path_factory):
    return compile_plugin("examples/stretch_plugin.c", tmp_path_factory.mktemp("plugin") / "libstretch.so")


@pytest.fixture(scope="session")
def probe(tmp_path_factory):
    return compile_plugin(PROBE_SOURCE, tmp_path_factory.mktemp("plugin") / "libprobe.so")
