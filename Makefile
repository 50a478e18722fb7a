PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
PEERS := .venv-peers
LABEL := .venv-label
STUDIES ?= runs/studies
WORKSPACE ?= runs/label
PORT ?= 8000

.PHONY: install test lint demo demo-breast gpu-check release test-release label-server test-label bench results

install: .venv/.installed

# On Linux, PyPI's torch is the CUDA build, and constraints.txt pins no build of its own.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@if nvidia-smi --list-gpus >/dev/null 2>&1; then \
		$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("This machine has a GPU, but torch " + torch.__version__ + " cannot use it. Install the build of that version for your driver (pytorch.org) into .venv, then run make install again.")'; \
	fi
	touch $@

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: install
	$(BIN)/python -m scripts.demo cardiac

demo-breast: install
	$(BIN)/python -m scripts.demo breast

gpu-check: install
	$(BIN)/python -m scripts.gpu_check

release: install
	$(BIN)/python -m scripts.release dist

test-release: install
	$(BIN)/python -m pytest -m new_environments

$(LABEL)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(LABEL)
	$(LABEL)/bin/python -m pip install --quiet --no-warn-conflicts --constraint constraints.txt --editable '.[label]'
	$(LABEL)/bin/python -m pip install --quiet --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@

label-server: $(LABEL)/.installed
	$(LABEL)/bin/python -m common.label_app --studies "$(STUDIES)" --workspace "$(WORKSPACE)" --port $(PORT) \
		--site_name "$(SITE_NAME)" $(if $(CARDIAC_MODEL),--cardiac_model "$(CARDIAC_MODEL)") \
		$(if $(BREAST_MODEL),--breast_model "$(BREAST_MODEL)")

test-label: install $(LABEL)/.installed
	$(BIN)/python -m pytest -m label_server

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement $<
	touch $@

# About ten hours on one core. PARTS names some of the benchmarks alone.
bench: install $(PEERS)/.installed
	$(BIN)/python -m benchmarks --data $(DATA) --work runs/bench --peers $(PEERS)/bin/python $(PARTS)
	$(MAKE) results

results: install
	$(BIN)/python -m benchmarks.page
