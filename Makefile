PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
INSTALL := PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation \
	-C build-dir=build/cmake -C cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=$(if $(CI),ON,OFF) --editable
CPP := $(shell find cpp examples benchmarks -name '*.cc' -o -name '*.cpp' -o -name '*.h')

.PHONY: run test lint validation bench

run: .venv/installed
	$(BIN)/sagsin

test: lint
	$(BIN)/pytest -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

validation: .venv/dev
	PYTHONPATH=tests:benchmarks $(BIN)/python -m validation > build/validation.md
	mv build/validation.md docs/validation.md

# DATA is a folder with Fashion-MNIST's four IDX files.
bench: .venv/dev build/peers/installed
	$(BIN)/python benchmarks/compare.py "$(or $(DATA),$(error Set DATA=FOLDER))" build/peers/bin/python

.venv/tools: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) scikit-build-core pybind11 cmake ninja 'ns3; platform_machine == "x86_64"'
	touch $@

.venv/installed: .venv/tools pyproject.toml CMakeLists.txt $(shell find cpp -type f)
	$(INSTALL) .
	touch $@

.venv/dev: .venv/installed
	$(INSTALL) '.[dev]'
	touch $@

build/peers/installed: benchmarks/requirements.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --requirement $<
	touch $@
