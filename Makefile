PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# For `make wheelhouse`: linux-x86_64, linux-aarch64 or windows-x86_64, and that machine's Python.
PLATFORM ?= linux-x86_64
PYTHON_VERSION ?= 3.10

.PHONY: demo test lint gpu-check wheelhouse

demo: $(VENV)/.training
	$(BIN)/fenlei demo

test: $(VENV)/.development
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python protos/generate.py --check

gpu-check: $(VENV)/.development
	$(BIN)/python -m benchmarks.gpu

wheelhouse: $(VENV)/pyvenv.cfg
	$(BIN)/python scripts/wheelhouse.py $(PLATFORM) $(PYTHON_VERSION)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.training: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) ".[train,cpu]"
	touch $@

$(VENV)/.development: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) ".[train,cpu,dev]"
	touch $@ $(VENV)/.training
