# Every target sets up what it needs in .venv. PYTHON chooses the interpreter: 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
CONDA_CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge
# A processor without SVE or pointer authentication, which are slow to emulate.
QEMU := qemu-aarch64 -cpu neoverse-n1 -L .envs/arm/aarch64-conda-linux-gnu/sysroot

# The other stacks. The oldest has the lower bounds in pyproject.toml.
oldest_python := 3.11
oldest_packages := numba==0.63.0 numpy==2.1.0 scipy==1.13.0
newest_python := 3.14
newest_packages := 'numpy>=2.5'
arm_python := 3.12

.PHONY: demo test test-all test-oldest test-newest test-arm thorough lint bench gpu peers engines generate docs

demo: .venv/.with-examples
	$(BIN)/python examples/digits.py

# docs/testing.md says what each of these runs.
test: .venv/.with-dev
	NUMBAOPS_SKIP_CUBINS=$${NUMBAOPS_SKIP_CUBINS:-1} $(BIN)/python -m pytest -n auto -m quick $(ARGS)

test-all: .venv/.with-dev
	$(BIN)/python -m pytest -n auto $(ARGS)

test-oldest test-newest: test-%: .envs/%/.ready
	.envs/$*/bin/python -m pytest -n auto $(ARGS)

# One process: an emulated program cannot start another.
test-arm: .envs/arm/.ready
	$(QEMU) .envs/arm/bin/python -m pytest tests/contracts/test_values.py -k 'tuned and not float64' $(ARGS)

thorough: .venv/.with-dev
	HYPOTHESIS_PROFILE=thorough NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n auto tests/contracts $(ARGS)

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: peers
	$(BIN)/python -m perf $(ARGS)

# The suite and the benchmarks on a real GPU, into gpu-report.md. docs/gpu.md says how to run it in parts.
gpu: .venv/.with-dev
	@$(BIN)/python -m numbaops check --device gpu relu
	$(MAKE) .venv/.with-gpu-peers
	$(BIN)/python -m perf.gpu $(ARGS)

# PyTorch, torchvision and JAX: several gigabytes. Without them, the tests against them are skipped.
peers: .venv/.with-dev .venv/.with-peers

# ONNX Runtime and OpenVINO. Without them, the benchmarks of inference face PyTorch alone.
engines: peers .venv/.with-engines

# Run this after changing a signature, a docstring or the published benchmarks.
generate: .venv/.with-dev
	$(BIN)/python tools/generate.py

docs: generate
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "numbaops needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q numbaops
	@touch $@

.envs/%/.ready: pyproject.toml
	rm -rf $(@D)
	$(CONDA_CREATE) --prefix $(CURDIR)/$(@D) python=$($*_python) pip
	$(@D)/bin/python -m pip install --quiet --editable '.[suite]' $($*_packages)
	@touch $@

# The host's pip fetches the wheels, since an emulated one takes minutes.
.envs/arm/.ready: pyproject.toml
	rm -rf $(@D)
	$(CONDA_CREATE) --prefix $(CURDIR)/$(@D) --platform linux-aarch64 python=$(arm_python) 'sysroot_linux-aarch64>=2.28'
	$(PYTHON) -m pip install --quiet --no-compile --only-binary :all: --python-version $(arm_python) \
		--platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
		--target $(@D)/lib/python$(arm_python)/site-packages numba scipy ml_dtypes hypothesis pytest pytest-xdist
	@touch $@
