PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# What the command line is compared with. It has an environment of its own, as both install `agent-mail`.
PEER := $(VENV)/agent-mail-cli/bin/agent-mail

.PHONY: run test lint bench pins

run: $(READY)
	@$(BIN)/agent-mail serve $(ARGS)

test: $(READY) $(PEER)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(PEER)
	$(BIN)/python -m tests.bench $(ARGS)

# After changing dependencies in pyproject.toml. Needs uv.
pins:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra nats \
		pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		-c requirements.txt pyproject.toml -o requirements-dev.txt

$(PEER): | $(READY)
	@$(PYTHON) -m venv $(VENV)/agent-mail-cli
	@$(VENV)/agent-mail-cli/bin/pip install --quiet agent-mail-cli==0.5.1 >&2

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	@echo "Setting up $(VENV) from the pinned versions" >&2
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet -r requirements-dev.txt >&2
	@$(BIN)/pip install --quiet --no-deps --editable . >&2
	@touch $@
