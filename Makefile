# Every target sets up what it needs in .venv. Only Python 3.11 or later is required.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock --editable .

.PHONY: demo test slow lint benchmark lock

demo: .venv/runtime
	$(BIN)/tutee train toss --open

test: .venv/development
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

slow: .venv/development
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal -m slow --durations 10

lint: .venv/development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/runtime
	$(BIN)/python benchmarks/toss.py

lock: .venv/installer
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock

.venv/installer:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	touch $@

.venv/runtime: .venv/installer pyproject.toml requirements.lock
	$(INSTALL)
	touch $@

.venv/development: .venv/installer pyproject.toml requirements.lock
	$(INSTALL) --all-extras --requirement pyproject.toml --group dev
	$(BIN)/python -m compileall -q src
	touch $@
