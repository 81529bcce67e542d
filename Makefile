# `make demo` and `make test` each start from a fresh machine.
PYTHON ?= python3
BIN := .venv/bin
TORCH_VERSION := 2.13.0
# TORCH may name another build of torch, in pip's words. Left out, it has CUDA only if there is an NVIDIA card.
INSTALL_TORCH := $(if $(TORCH),$(BIN)/pip install "$(TORCH)",tools/install-torch $(BIN)/pip $(TORCH_VERSION))

.PHONY: demo test lint install

demo: install
	$(BIN)/nelu3d demo

test: lint
	tools/system-packages run test
	tools/second-producer
	$(BIN)/pytest --numprocesses 2 --dist loadfile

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
