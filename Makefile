# Each target sets up what it needs, in .venv, the first time and again when the core changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORE := pyproject.toml setup.py $(shell find src -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')

.PHONY: demo test lint bench

demo: $(VENV)/built
	$(BIN)/python examples/eight_schools.py

test: $(VENV)/extra-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxd %.pxi,$(CORE))
	$(BIN)/mypy

bench: $(VENV)/extra-bench
	$(BIN)/python -m bench $(AREAS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(CORE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

# An extra's packages are installed by name, so that the core is not compiled again.
$(VENV)/extra-%: $(VENV)/built
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install -q -r $@.txt
	touch $@
