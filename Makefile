# Each target first installs what it lacks. Python's packages go into the active environment, or else .venv.

VENV ?= $(or $(VIRTUAL_ENV),.venv)
PRESET ?= release

BUILD := build/$(PRESET)
PYTHON := $(abspath $(VENV))/bin/python
SETUP := scripts/setup $(abspath $(VENV))
CPP_FILES = $(shell find include src tests python bench examples -name '*.h' -o -name '*.c' -o -name '*.cpp' -o -name '*.cuh')

export PYTHONPATH := $(abspath $(BUILD)/python)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: build demo test sanitize races emulate cluster bench wheel sdist deb lint format configure

build: configure
	cmake --build $(BUILD) --target strop_shared strop_cli strop_python

demo: build build/models/resnet_dream.onnx
	$(BUILD)/strop run build/models/resnet_dream.onnx
	$(BUILD)/strop bench build/models/resnet_dream.onnx

test: configure
	$(SETUP) test
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(PYTHON) -m pytest

# Inside a run qemu reads denormal fp16 weights as zero, which processors do not; `make test` covers these on AVX2.
MISREAD_BY_QEMU := Permits.BoundItWhereLargeChannelsMeetSmallWeights:Recurrent.TakesWeightsOf16Bits

emulate: configure
	$(SETUP) emulate
	cmake --build $(BUILD) --target test_cpu
	cmake -S tests/aarch64 -B build/aarch64 -G Ninja --log-level=WARNING
	cmake --build build/aarch64 --target test_cpu
	qemu-x86_64 -cpu Haswell $(BUILD)/src/cpu/test_cpu --gtest_brief=1 --gtest_filter=-$(MISREAD_BY_QEMU)
	qemu-x86_64 -cpu Nehalem $(BUILD)/src/cpu/test_cpu --gtest_brief=1
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/cpu/test_cpu --gtest_brief=1

sanitize races:
	$(SETUP)
	cmake --preset $@ --log-level=WARNING
	cmake --build --preset $@
	ctest --preset $@

cluster: build
	$(SETUP) test ray
	$(PYTHON) -m pytest -m slow tests/python/library/test_ray.py

bench: build
	$(SETUP) bench
	$(PYTHON) bench/suite.py --strop $(BUILD)/strop $(SETS)

# The wheel's build folder takes the release build's objects from ccache.
wheel:
	$(SETUP) package
	rm -f build/wheel/*.whl
	$(PYTHON) -m build --wheel --no-isolation --config-setting build-dir=build/wheel --outdir build/wheel
	PATH="$(abspath $(VENV))/bin:$$PATH" scripts/bundle build/wheel/*.whl dist

sdist:
	$(SETUP) package
	$(PYTHON) -m build --sdist --no-isolation --outdir dist

deb: build
	$(SETUP) package
	cd $(BUILD) && cpack -D CPACK_OUTPUT_FILE_PREFIX=$(abspath dist)

# clang-tidy reads the build's own translation units, which in the release preset are one to a folder.
lint: build
	$(SETUP) lint
	@clang-format --dry-run --Werror $(CPP_FILES)
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	run-clang-tidy -quiet -p $(BUILD) -extra-arg=-Wno-unknown-warning-option '^(?!.*nanobind)'

format:
	$(SETUP) lint
	@clang-format -i $(CPP_FILES)
	$(PYTHON) -m ruff format

configure:
	$(SETUP)
	cmake --preset $(PRESET) --log-level=WARNING -DPython_EXECUTABLE=$(PYTHON)

build/models/%.onnx: | configure
	$(PYTHON) bench/networks/make.py $(@D) onnx $*
