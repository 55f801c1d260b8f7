PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(TESTS)

.PHONY: demo quick test javascript lint docs pictures bench wheel test-bounds test-generic test-lowest

demo: $(VENV)/.base
	$(BIN)/manifit compile
	$(BIN)/manifit demo

quick: $(VENV)/.dev
	$(BIN)/$(PYTEST) -m 'not slow'

test: $(VENV)/.dev
	$(BIN)/manifit compile
	$(BIN)/$(PYTEST)

# ONNX Runtime for Node.js, without which the test of the manual's JavaScript is skipped.
javascript:
	npm install --prefix out/node --silent --no-audit --no-fund --ignore-scripts onnxruntime-web@1

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

pictures: $(VENV)/.base
	cd docs/pictures && for script in ../../examples/*.py; do $(abspath $(BIN))/python $$script || exit; done

# SUITES picks some of them, such as `make bench SUITES=linear`.
# adelie pins NumPy below 2, but runs on it.
bench: $(VENV)/.bench
	$(BIN)/pip install --quiet --no-deps adelie
	$(BIN)/python -m benchmarks $(SUITES)

# A wheel for other machines, with kernels for each common level of CPU.
wheel: $(VENV)/.base
	MANIFIT_WHEEL_FOR_OTHERS=1 $(BIN)/pip wheel --no-deps --wheel-dir dist .

test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/$(PYTEST)

test-generic: $(VENV)/.dev
	NUMBA_CPU_NAME=generic $(BIN)/$(PYTEST)

test-3.%: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.$* out/$@
	$(BIN)/uv pip install --quiet --python out/$@ --editable '.[dev]'
	out/$@/bin/$(PYTEST)

# The oldest Typer, anndata, Matplotlib and scikit-learn need companions of their own time.
test-lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.11 out/$@
	$(BIN)/uv pip compile --quiet --python out/$@ --resolution lowest-direct --no-deps --extra dask --extra formula --extra h5ad pyproject.toml > out/$@/lowest.txt
	printf '%s\n' 'click<8.3' 'pandas<3' 'pyparsing<3.3' 'pytest<9.1' >> out/$@/lowest.txt
	$(BIN)/uv pip install --quiet --python out/$@ --constraints out/$@/lowest.txt --editable '.[dev]'
	out/$@/bin/$(PYTEST)

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

$(BIN)/uv: | $(VENV)/.base
	$(BIN)/pip install --quiet uv
