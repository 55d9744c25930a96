# Every target does its own set-up, and needs only make and python3 with pip, of any version.
# uv finds or downloads the Python version in .python-version.
PYTHON ?= python3
UV := $(or $(shell uv --version >/dev/null 2>&1 && echo uv),.tools/bin/uv)
LOCAL_UV := $(filter .tools/%,$(UV))
BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
LOCK = $(UV) pip compile --quiet --universal --python-version $(PYTHON_VERSION) --generate-hashes --no-header --no-annotate pyproject.toml

.PHONY: demo test test-all pytest lint lock openapi benchmark-setup

demo: .venv/.runtime
	$(BIN)/kernelsos demo

test: .venv/.dev
	$(MAKE) --no-print-directory -j 2 lint pytest MARKERS="not slow"

test-all: lint pytest

# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again.
pytest: .venv/.dev
	$(BIN)/python -m compileall -q app solver
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder -m "$(MARKERS)"

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/.dev
	$(BIN)/python -m kernelsos.app.openapi > openapi/openapi.json
	$(BIN)/python openapi/generate_client_types.py

benchmark-setup: .venv/.dev
	$(UV) pip install --python .venv --group benchmarks --constraint requirements/dev.txt

lock: | $(LOCAL_UV)
	$(LOCK) --group dev --output-file requirements/dev.txt
	$(LOCK) --constraint requirements/dev.txt --extra dask --extra postgres --output-file requirements/runtime.txt

.venv/.runtime .venv/.dev: .venv/.%: requirements/%.txt pyproject.toml .venv/lib/python$(PYTHON_VERSION) | $(LOCAL_UV)
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement $<
	$(UV) pip install --quiet --python .venv --no-deps --editable .
	touch $@

# The target names the version, so that an environment of another version is replaced.
.venv/lib/python$(PYTHON_VERSION): | $(LOCAL_UV)
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) .venv

# Inside the checkout, pyenv's python3 fails unless pyenv itself has the version in .python-version.
.tools/bin/uv:
	cd / && $(PYTHON) -m pip install --quiet --target "$(CURDIR)/.tools" uv
