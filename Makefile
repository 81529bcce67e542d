# `make demo` and `make test` each start from a fresh machine.
PYTHON ?= python3
BIN := .venv/bin
TORCH ?= torch==2.13.0

.PHONY: demo test lint install

demo: install
	$(BIN)/nelu3d demo

test: lint
	tools/system-packages run test
	tools/second-producer
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tools/check-package

install: .venv/installed
	tools/system-packages run

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@
