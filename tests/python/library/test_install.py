"""What `cmake --install` leaves for other programs. tests/install/ checks the packages."""

import os
import re
import subprocess

import strop
from folders import BUILD
from programs import output
from toy_models import identity

PROGRAM = """
#include <strop/engine.h>

#include <cstdio>

int main(int, char** words) {
  std::puts(to_string(strop::Engine::load(words[1]).inputs().front()).c_str());
  try {
    strop::Engine::load("absent.onnx");
  } catch (const strop::Error&) {
    std::puts("caught");
  }
}
"""


def exports(library):
    return [line.split(maxsplit=2)[2] for line in output("nm", "-DC", "--defined-only", library).splitlines()]


def test_pkg_config_builds_a_program(prefix, tmp_path):
    (description,) = prefix.rglob("strop.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    assert output("pkg-config", "--modversion", "strop", env=environment).strip() == strop.__version__
    flags = output("pkg-config", "--cflags", "--libs", "strop", env=environment).split()
    program = tmp_path / "program"
    rpath = f"-Wl,-rpath,{description.parents[1]}"
    output("c++", "-std=c++20", "-xc++", "-", "-o", program, rpath, *flags, input=PROGRAM)
    assert output(program, identity(tmp_path / "model.onnx", [3])) == "x: float32 3\ncaught\n"


def test_the_library_exports_only_what_its_headers_declare(prefix):
    (library,) = prefix.rglob("libstrop.so")
    declared = set(re.findall(r"\w+", "".join(path.read_text() for path in prefix.rglob("*.h")))) - {"Impl"}
    symbols = exports(library)
    assert any(symbol.startswith("strop::Engine::load(") for symbol in symbols)
    for symbol in symbols:
        name = re.sub(r"^(typeinfo|typeinfo name|vtable) for |[(\[<].*", "", symbol)
        assert name.startswith("strop") and set(re.findall(r"\w+", name)) <= declared, symbol


def test_the_extension_exports_only_its_entry():
    assert exports(strop._native.__file__) == ["PyInit__native"]


def test_the_installed_program_finds_the_cuda_module_if_it_was_built(prefix, tmp_path):
    words = [prefix / "bin/strop", "run", identity(tmp_path / "model.onnx", [3]), "--device", "cuda"]
    error = subprocess.run(words, capture_output=True, text=True).stderr
    assert ("no CUDA module" not in error) == (BUILD / "libstrop_cuda.so").exists(), error
