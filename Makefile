PYTHON ?= python3
# TFX pins older libraries, so it needs an environment of its own.
TFX_PYTHON ?= python3
BIN := .venv/bin
# The dev install leaves bytecode to the first import, which saves a minute only if it is kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint notebooks install tfx clean

demo: .venv/installed
	@$(BIN)/funck demo

install: .venv/installed

# Tests run side by side, so each keeps to one thread.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

notebooks: $(patsubst %,runs/%,$(wildcard notebooks/*.ipynb))

runs/notebooks/%.ipynb: notebooks/%.ipynb .venv/installed-dev $(shell find funck_tf -name '*.py')
	@mkdir -p $(@D)
	PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_CPP_MIN_LOG_LEVEL=3 \
	    jupyter execute --timeout=600 --output="$(CURDIR)/$@" $<

tfx:
	$(TFX_PYTHON) export/pipeline/run.py --out runs/tfx

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/pip:
	@echo "Creating .venv with $$($(PYTHON) --version)..."
	@$(PYTHON) -m venv .venv

.venv/installed: setup.py | $(BIN)/pip
	@echo "Installing funck-tf and TensorFlow into .venv. This takes a few minutes, once."
	$(BIN)/pip install --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	@touch .venv/installed $@
