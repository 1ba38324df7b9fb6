PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint

demo: $(READY)  ## A small sweep through the real stack. Needs no key.
	$(BIN)/memsweep demo

test: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
