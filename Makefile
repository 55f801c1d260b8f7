PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench clean

demo: $(VENV)/.base
	$(BIN)/manifit demo

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# SUITES picks some of them, such as `make bench SUITES=linear`.
# adelie pins NumPy below 2, but runs on it.
bench: $(VENV)/.bench
	$(BIN)/pip install --quiet --no-deps adelie
	$(BIN)/python -m benchmarks $(SUITES)

# Numba's cache misses an edit to a kernel's callee in another file.
clean:
	find src -name '*.nb[ic]' -delete

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
