PYTHON ?= python3
VENV ?= .venv
DEMO_FLAGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -c constraints.txt

.PHONY: demo test lint docs

demo: $(VENV)/.base
	$(BIN)/onlooker run Reacher-v5 --features generic --out runs/demo --force $(DEMO_FLAGS)

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -rfEs

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

# mypy names a package after its folder and cannot follow the editable install. The checkout may
# have any name, so it is checked through a link called onlooker.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && \
	ln -s "$(CURDIR)" "$$links/onlooker" && \
	$(BIN)/mypy $(addprefix "$$links"/onlooker/,$(wildcard *.py) demos features irl)
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[all,dev]'
	touch $@ $(VENV)/.base
