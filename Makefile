# `make demo` and `make test` each start from a fresh machine.
PYTHON ?= python3
BIN := .venv/bin
TORCH_VERSION := 2.13.0
# TORCH may name another build of torch, in pip's words. Left out, it has CUDA only if there is an NVIDIA card.
INSTALL_TORCH := $(if $(TORCH),$(BIN)/pip install "$(TORCH)",tools/install-torch $(BIN)/pip $(TORCH_VERSION))
# Each of the tests' processes has one core, and these libraries' idle threads would spin on the other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1

.PHONY: demo test pytest lint install

demo: install
	$(BIN)/nelu3d demo

# The tests import a small part of what is installed, so Python compiles it as they go, instead of pip compiling it all.
test: export PIP_COMPILE = 0
test: export PYTHONDONTWRITEBYTECODE =
test: install .venv/installed-dev
	tools/system-packages run test
	tools/second-producer
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: install .venv/installed-dev
	$(ONE_THREAD) $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tools/check-package

install: .venv/installed
	tools/system-packages run

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Error: nelu3d needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL_TORCH)
	$(BIN)/pip install --editable .
	$(BIN)/python -m compileall -q nelu3d calibration drivers profiles reconstruction scanner ui
	$(BIN)/nelu3d compile
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --editable ".[dev]"
	touch $@
