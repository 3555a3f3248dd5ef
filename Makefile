# Each target does its own set-up in .venv, and needs only Python 3.11 or later, git and make.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt

.PHONY: help demo test lint bench cluster pins

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

demo: .venv/.farm ## Run a whole job, with no key and no service
	$(BIN)/farm demo $(ARGS)

test: .venv/.dev ## Run the tests; ARGS go to pytest
	$(BIN)/python -m pytest --numprocesses=auto --dist=loadgroup $(ARGS)

lint: .venv/.dev ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.peers ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

cluster: ## Make the secrets, build the image and start the Compose stack; ARGS go to `docker compose up`
	deploy/up $(ARGS)

pins: $(BIN)/uv ## Bring constraints.txt in line with pyproject.toml; ARGS=--upgrade takes the newest versions
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --group peers --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	$(or $(PYTHON),$(error Python 3.11 or later is needed; name it with PYTHON=path)) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.farm: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.dev .venv/.peers: .venv/.%: .venv/.farm
	$(INSTALL) --group $*
	@touch $@
