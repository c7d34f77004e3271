PYTHON ?= python3
BIN := .venv/bin

.PHONY: test demo benchmark wheel

# The package is installed without its dependencies, so that only the pinned versions get in.
.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2

demo: .venv/installed
	$(BIN)/kiteprior demo

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks.accuracy

wheel: .venv/installed-dev
	$(BIN)/python -m build --wheel --no-isolation
