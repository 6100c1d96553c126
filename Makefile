# The first Python on the path that lmlab supports. Name another with `make PYTHON=...`.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: train install test lint acceptance

train: .venv/.core
	$(BIN)/python train.py model=gpt data=wiki

install: .venv/.dev

# The models are so small that a process for each core is faster than threads. The tests start many processes, which
# would each compile the source where PYTHONDONTWRITEBYTECODE is set.
test: .venv/.dev
	@$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Also the tests that are slow or download from the Hugging Face hub.
acceptance: .venv/.dev
	$(BIN)/python -m pytest -m ""

$(BIN)/python:
	$(or $(PYTHON),$(error lmlab needs Python 3.11, 3.12 or 3.13. Install one, or name it with PYTHON=PATH)) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	@touch $@ .venv/.core
