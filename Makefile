PYTHON ?= python3
BIN := .venv/bin
SYNC := $(BIN)/uv sync --quiet --frozen --inexact

.PHONY: run test lint package bench chaos

run: .venv/.product
	$(BIN)/rhythms run deployments/hello

test: .venv/.development
	$(BIN)/pytest --numprocesses auto

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: | $(BIN)/uv
	$(BIN)/python .ci/check_package.py

bench: .venv/.benchmarks
	$(BIN)/python -m benchmarks $(BENCH)

chaos: .venv/.development
	$(BIN)/python -m chaos $(CHAOS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.product: pyproject.toml uv.lock | $(BIN)/uv
	$(SYNC) --no-dev
	touch $@

.venv/.development: pyproject.toml uv.lock | $(BIN)/uv
	$(SYNC) --all-extras
	touch $@

.venv/.benchmarks: pyproject.toml uv.lock | $(BIN)/uv
	$(SYNC) --all-extras --group bench
	touch $@
