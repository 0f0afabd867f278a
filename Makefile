# Each target sets up what it needs, in the virtual environment $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

CXX_SOURCES := $(shell find csrc tests/cuda_host -name '*.cpp' -o -name '*.h' -o -name '*.cu*')
PACKAGE_SOURCES := $(shell find python -name '*.py' -o -name '*.pyi')

.PHONY: demo test test-cuda-host gpu gpu-sanitize gpu-build lint format bench install clean

demo: install $(VENV)/.demo
	$(BIN)/python examples/digits.py

test: install $(VENV)/.dev
	$(BIN)/python -m pytest $(ARGS)

# Twice: with the caching allocator, and with every block exact so that any overrun is caught.
test-cuda-host: install $(VENV)/.dev
	$(BIN)/cmake --build build --target cuda_host
	for exact in 0 1; do \
	  QUICKGRAD_CUDA_EXACT_MEMORY=$$exact REQUIRE_CUDA=1 PYTHONPATH=$(CURDIR)/build/cuda_host \
	    $(BIN)/python -m pytest tests/cuda $(ARGS) || exit; \
	done

# The GPU targets download nothing: they use $(PYTHON) with the packages that it already has.
ON_GPU := REQUIRE_CUDA=1 PYTHONPATH=$(CURDIR)/build-gpu/site:$$PYTHONPATH

gpu-build:
	SKBUILD_BUILD_DIR=build-gpu/cmake SKBUILD_CMAKE_DEFINE=QUICKGRAD_CUDA=ON $(PYTHON) -m pip install \
	  --quiet --no-build-isolation --no-deps --no-index --upgrade --target build-gpu/site .
	$(ON_GPU) $(PYTHON) -c 'import quickgrad; print(quickgrad.cuda.get_device_name())'

gpu: gpu-build
	$(ON_GPU) $(PYTHON) -m pytest tests/cuda
	$(ON_GPU) $(PYTHON) -m bench --device cuda $(ARGS)

# Left out: the runtime tests, which make CUDA calls fail on purpose.
gpu-sanitize: gpu-build
	for tool in memcheck racecheck initcheck synccheck; do \
	  QUICKGRAD_CUDA_EXACT_MEMORY=1 $(ON_GPU) compute-sanitizer --tool $$tool --error-exitcode 1 \
	    $(PYTHON) -m pytest tests/cuda/test_cuda_kernels.py tests/cuda/test_cuda_training.py || exit; \
	done

lint: install $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(VENV)/.dev
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_SOURCES)

bench: install $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python -m bench $(ARGS)

install: $(VENV)/.quickgrad

clean:
	rm -rf build build-gpu $(VENV)/.quickgrad

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The build tools live in the environment, so that a rebuild compiles only what changed.
$(VENV)/.build-tools: | $(BIN)/python
	$(PIP) 'scikit-build-core>=0.10' 'pybind11>=3.0' cmake ninja
	touch $@

$(VENV)/.quickgrad: $(CXX_SOURCES) $(PACKAGE_SOURCES) CMakeLists.txt cmake/cuda.cmake pyproject.toml $(VENV)/.build-tools
	@echo "Building quickgrad; the first time takes a few minutes."
	SKBUILD_BUILD_DIR=build $(PIP) --no-build-isolation .
	touch $@

$(VENV)/.demo: | $(BIN)/python
	$(PIP) scikit-learn
	touch $@

$(VENV)/.dev: requirements-dev.txt | $(BIN)/python
	$(PIP) -r requirements-dev.txt
	touch $@

$(VENV)/.bench: | $(BIN)/python
	$(PIP) jax optax
	touch $@
