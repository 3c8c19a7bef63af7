# `make demo` and `make test` need only Python 3.11 to 3.13: each sets up its own environment.
PYTHON ?= $(firstword $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null \
	&& echo $$p; done))
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test lint install requirements

demo: $(READY)
	$(BIN)/zoo demo --out demo

test: $(READY)
	$(BIN)/python -m pytest $(TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(READY)

# Debian's Python comes without ensurepip, and so makes environments without pip. The system's own
# pip can fill those, and those that uv has made.
$(READY): requirements.txt pyproject.toml
	@test -n "$(PYTHON)" || { echo "Python 3.11 to 3.13 is needed; name it with PYTHON=..."; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv --without-pip $(VENV)
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip \
		|| $(PYTHON) -m pip --python $(BIN)/python install pip \
		|| { echo "This Python has no pip; on Debian or Ubuntu, install python3-venv"; exit 1; }
	$(BIN)/python -m pip install --requirement requirements.txt
	$(BIN)/python -m pip install --no-deps --editable .
	touch $@

# Pins pyproject.toml's dependencies for every supported Python. Needs uv.
requirements:
	uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--custom-compile-command "make requirements" --no-annotate --quiet -o requirements.txt
