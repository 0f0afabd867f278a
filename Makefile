# Each target sets up what it needs, in the virtual environment $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

CXX_SOURCES := $(shell find csrc -name '*.cpp' -o -name '*.h')
PACKAGE_SOURCES := $(shell find python -name '*.py' -o -name '*.pyi')

.PHONY: demo test lint format bench install clean

demo: install $(VENV)/.demo
	$(BIN)/python examples/digits.py

test: install $(VENV)/.dev
	$(BIN)/python -m pytest $(ARGS)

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
	rm -rf build $(VENV)/.quickgrad

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The build tools live in the environment, so that a rebuild compiles only what changed.
$(VENV)/.build-tools: | $(BIN)/python
	$(PIP) 'scikit-build-core>=0.10' 'pybind11>=3.0' cmake ninja
	touch $@

$(VENV)/.quickgrad: $(CXX_SOURCES) $(PACKAGE_SOURCES) CMakeLists.txt pyproject.toml $(VENV)/.build-tools
	@echo "Building quickgrad; the first time takes about two minutes."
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
