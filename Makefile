PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
export ORT_DISABLE_TELEMETRY := 1

.PHONY: serve install test lint bench redis

# The demo market, or your own with RANKGLU_DATA=/path/to/data.
serve: .venv/base
	$(BIN)/rankglu serve $(if $(RANKGLU_DATA),,--demo)

install: .venv/all

test: install redis
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install redis .venv-mlserver/bin/mlserver
	$(BIN)/python -m benchmarks $(ARGS)

redis:
	@command -v redis-server >/dev/null \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq redis-server; } \
	  || { echo "The tests need redis-server: sudo apt-get install redis-server, or brew install redis."; exit 1; }

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/all: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[train,ray,dev]'
	touch $@ .venv/base

.venv-mlserver/bin/mlserver:
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt
