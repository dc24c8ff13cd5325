PYTHON ?= python3
BIN := .venv/bin
# Without cached bytecode, every worker process would take seconds longer to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve kernels test lint bench paper lock

serve: .venv/installed-base
	$(BIN)/ldsfit serve $(ARGS)

# Compiling first lets the parallel test processes share one set of kernels.
kernels: .venv/installed-base
	$(BIN)/python -c 'import engine; engine.warm_up()'

test: .venv/installed-test kernels
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

paper: .venv/installed-bench
	$(BIN)/python -m benchmarks.paper

# The container's libraries. Versions stay as they are, unless ARGS=--upgrade.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra cluster --python $(BIN)/python --python-version 3.13 \
		--python-platform x86_64-manylinux_2_39 --only-binary :all: --generate-hashes --no-header --no-annotate \
		--output-file deploy/requirements.lock $(ARGS)

EXTRAS_base :=
EXTRAS_test := [test]
EXTRAS_lint := [lint,cluster]
EXTRAS_bench := [test,bench]

.venv/installed-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.$(EXTRAS_$*)'
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
