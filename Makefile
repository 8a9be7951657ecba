PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
CPP := $(shell find cpp examples benchmarks tests -name '*.cc' -o -name '*.h')

.PHONY: run test lint setup

run: setup
	$(BIN)/sagsin

test: lint
	$(BIN)/pytest -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/lint-imports
	$(BIN)/mypy

setup: .venv/installed

.venv/tools: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) scikit-build-core pybind11 cmake ninja 'ns3; platform_machine == "x86_64"'
	touch $@

.venv/installed: .venv/tools pyproject.toml CMakeLists.txt $(shell find cpp -type f)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation --editable '.[dev]' \
		-C build-dir=build -C cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON
	touch $@
