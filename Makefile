PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# In the files' own order, the two processes seldom wait for the same tiny model.
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install serve test test-all lint docs graphs lock

install: $(VENV)/.installed

$(VENV)/.installed: requirements.lock setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

serve: install
	$(BIN)/zoo serve $(ARGS)

test: install
	$(PYTEST) -m "not slow" $(ARGS)

test-all: install
	$(PYTEST) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python -m training.reference > docs/settings.md
	$(BIN)/python -m docs.generate_api > docs/api.md

graphs: install
	$(BIN)/python -m training.recipes.graphs

# Needs uv. The lock holds versions only, for every supported Python and platform.
lock:
	uv pip compile setup.py --extra dev --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file requirements.lock
