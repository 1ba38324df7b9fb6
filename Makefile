PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# Inspect AI is installed only if the benchmark's part `peer` is to run.
PEER := $(if $(filter peer,$(or $(ONLY),peer)),.venv/inspect/ready)

.PHONY: bench demo hindsight openviking peers test test-slow faults lint

demo: $(READY)  ## A small sweep through the real stack. Needs no key.
	$(BIN)/memsweep demo

test: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal -m 'not slow'

test-slow: $(READY) .venv/test-model  ## Real models and memory systems, installs, several hosts, and the longest scenarios.
	$(BIN)/pytest -n 3 --dist worksteal -m slow

hindsight: $(READY) .venv/hindsight/ready  ## Tests against a real Hindsight server. RECORD=1 saves its replies anew.
	HINDSIGHT_PROGRAM=.venv/hindsight/bin/hindsight-api $(BIN)/pytest tests/peers/test_hindsight_server.py

openviking: $(READY) .venv/openviking/ready  ## Tests against a real OpenViking server.
	OPENVIKING_PROGRAM=.venv/openviking/bin/openviking-server $(BIN)/pytest tests/peers/test_openviking_server.py

peers: $(READY) .venv/hindsight/ready .venv/openviking/ready  ## One metered sweep through five memory systems.
	HINDSIGHT_PROGRAM=.venv/hindsight/bin/hindsight-api OPENVIKING_PROGRAM=.venv/openviking/bin/openviking-server \
		$(BIN)/pytest -s -o faulthandler_timeout=0 tests/peers/test_five_systems.py

faults: $(READY)  ## The long form of the fault suite: 200 seeded schedules on real processes.
	MEMSWEEP_FAULT_SCHEDULES=200 $(BIN)/pytest -o faulthandler_timeout=0 tests/faults

bench: $(READY) $(PEER)  ## About an hour, on a machine that is otherwise idle. ONLY=overhead runs one part.
	$(BIN)/python -m tests.performance.bench $(ONLY)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/test-model: $(READY)  # llama.cpp and a small model for it: about 1.3 GB, in the user's cache.
	$(BIN)/python -c 'from worker.llm.local.program import find; find()'
	$(BIN)/python -m tests.smol
	touch $@

.venv/hindsight/ready: tests/peers/hindsight.txt  # About 1 GB.
	$(PYTHON) -m venv .venv/hindsight
	.venv/hindsight/bin/pip install --quiet --no-compile --requirement $<
	touch $@

.venv/openviking/ready: tests/peers/openviking.txt  # About 1 GB.
	$(PYTHON) -m venv .venv/openviking
	.venv/openviking/bin/pip install --quiet --no-compile --requirement $<
	touch $@

.venv/inspect/ready: tests/performance/inspect.txt
	$(PYTHON) -m venv .venv/inspect
	.venv/inspect/bin/pip install --quiet --requirement $<
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,embeddings,graphiti,mem0]'
	$(BIN)/python -m compileall -q models prompts worker orchestrator
	touch $@
