# Every target sets up what it needs in .venv. PYTHON chooses the interpreter: 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test thorough lint bench peers docs

demo: .venv/.with-examples
	$(BIN)/python examples/digits.py

test: .venv/.with-dev
	$(BIN)/python -m pytest -n auto $(ARGS)

thorough: .venv/.with-dev
	HYPOTHESIS_PROFILE=thorough NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n auto tests/contracts $(ARGS)

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: peers
	$(BIN)/python -m perf $(ARGS)

# PyTorch, torchvision and JAX: several gigabytes. Without them, the tests against them are skipped.
peers: .venv/.with-dev .venv/.with-peers

docs: .venv/.with-dev
	$(BIN)/python tools/op_table.py
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "numbaops needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q numbaops
	@touch $@
