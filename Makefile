# Each target sets up what it needs, in .venv, the first time and again when the core changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORE := pyproject.toml setup.py $(shell find src -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')
PYTEST = $(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(TESTS)
CHECKED := $(CURDIR)/build/checked/site

.PHONY: demo test test-checked test-vectors lint bench api dist

demo: $(VENV)/built
	$(BIN)/python examples/eight_schools.py

test: $(VENV)/extra-test
	$(PYTEST)

# With bounds checks and AddressSanitizer, on a build of its own. Needs Linux and GCC.
test-checked: $(VENV)/extra-test
	FASTMCMC_CHECKED=1 CFLAGS="-fwrapv -fsanitize=address" LDFLAGS=-fsanitize=address \
		$(BIN)/python setup.py -q build --build-lib $(CHECKED)
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(CHECKED) \
		$(PYTEST) --capture=sys

test-vectors: $(VENV)/extra-test
	FASTMCMC_VECTOR=avx2 $(PYTEST)
	FASTMCMC_VECTOR=baseline $(PYTEST)

# cython-lint looks for pycodestyle on the PATH.
lint: $(VENV)/extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxd %.pxi,$(CORE))
	$(BIN)/mypy

bench: $(VENV)/extra-bench
	$(BIN)/python -m bench $(AREAS)

api: $(VENV)/extra-sklearn
	$(BIN)/python -m tools.api_reference

# The wheel is built from the sdist, which shows that the sdist is complete.
dist: $(VENV)/extra-dist
	$(BIN)/python -m build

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
