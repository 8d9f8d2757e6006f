# Needs only Python 3.11 or later. Everything is installed into .venv.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo console test lint bench

demo: .venv/has-package
	@$(BIN)/stayhand demo --from-make

# The console, on the ledger that `make demo` printed. Without STORE, on a new run of the demo.
NEW_DEMO = $$($(BIN)/stayhand demo --json | $(BIN)/python -c 'import json, sys; print(json.load(sys.stdin)["store"])')
console: .venv/has-console
	@$(BIN)/stayhand console --as maria --gate stayhand.demo.app:gate --store "$(or $(STORE),$(NEW_DEMO))"

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Some parts only: make bench ARGS="allowed mcp". ARGS=--help lists them.
bench: .venv/has-test .tools/bench/has-rivals
	@$(BIN)/python -m benchmarks $(ARGS)

.tools/bench/has-rivals: benchmarks/rivals.txt | $(BIN)/python
	@$(BIN)/python -m venv .tools/bench
	@.tools/bench/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "stayhand needs Python 3.11 or later"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@
