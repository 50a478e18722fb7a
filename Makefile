PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data
PEERS := .venv-peers
LABEL := .venv-label
ADDED := .venv-added
STUDIES ?= runs/studies
WORKSPACE ?= runs/label
PORT ?= 8000

OWN_UV := .venv-uv/bin/uv
UV := $(or $(shell command -v uv),$(OWN_UV))
NEEDS_UV := $(filter $(OWN_UV),$(UV))
COMPILE ?= --compile-bytecode
INSTALL = $(UV) pip install --quiet $(COMPILE) --python $(@D)
# Each of the two workers has one core.
PYTEST = OMP_NUM_THREADS=1 LOKY_MAX_CPU_COUNT=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

.PHONY: install test test-slow lint demo demo-breast density-starter gpu-check image-packages release test-release label-server test-label bench results
.SECONDARY:

install: .venv/.installed

# Any Python will do for uv. Inside this folder, pyenv would insist on the one in .python-version.
$(OWN_UV):
	cd .. && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv

# uv reads .python-version, and fetches that Python where the machine lacks it.
%/.created: .python-version | $(NEEDS_UV)
	$(UV) venv --quiet --seed --clear $(@D)
	touch $@

# On Linux, PyPI's torch is the CUDA build, and constraints.txt pins no build of its own.
.venv/.installed: .venv/.created pyproject.toml constraints.txt | $(NEEDS_UV)
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	@if nvidia-smi --list-gpus >/dev/null 2>&1; then $(BIN)/python -m scripts.require_gpu; fi
	touch $@

test: install
	$(PYTEST)

test-slow: install $(LABEL)/.installed
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

demo: install
	$(BIN)/python -m scripts.demo cardiac

demo-breast: install
	$(BIN)/python -m scripts.demo breast

density-starter: install
	$(BIN)/python -m scripts.density_starter $(DATA)

# Without .venv, a Python that has PyTorch is taken for a cluster's image, into which nothing may be installed.
gpu-check:
	@if [ ! -e .venv/.created ] && $(PYTHON) -c 'import torch' 2>/dev/null; then \
		$(MAKE) image-packages && \
		PYTHONPATH="$(ADDED)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m scripts.gpu_check $(CHECK); \
	else \
		$(MAKE) install && $(BIN)/python -m scripts.gpu_check $(CHECK); \
	fi

image-packages:
	PYTHONPATH="$(ADDED)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m scripts.image_packages $(ADDED) $(if $(WHEELS),--wheels "$(WHEELS)")

release: install
	$(BIN)/python -m scripts.release dist

test-release: install
	$(BIN)/python -m pytest -m new_environments

$(LABEL)/.installed: $(LABEL)/.created pyproject.toml constraints.txt | $(NEEDS_UV)
	$(INSTALL) --constraint constraints.txt --editable '.[label]'
	$(INSTALL) --no-deps monailabel==0.8.5 pydicom-seg==0.4.1
	touch $@

label-server: $(LABEL)/.installed
	$(LABEL)/bin/python -m common.label_app --studies "$(STUDIES)" --workspace "$(WORKSPACE)" --port $(PORT) \
		--site_name "$(SITE_NAME)" $(if $(CARDIAC_MODEL),--cardiac_model "$(CARDIAC_MODEL)") \
		$(if $(BREAST_MODEL),--breast_model "$(BREAST_MODEL)") $(if $(BACKBONE),--backbone "$(BACKBONE)") \
		$(if $(ANATOMY_MODEL),--anatomy_model "$(ANATOMY_MODEL)")

test-label: install $(LABEL)/.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m 'label_server and not slow'

$(PEERS)/.installed: $(PEERS)/.created benchmarks/peers/requirements.txt | $(NEEDS_UV)
	$(INSTALL) --requirement benchmarks/peers/requirements.txt
	touch $@

# About a day on one core. PARTS names some of the benchmarks alone.
bench: install $(PEERS)/.installed
	$(BIN)/python -m benchmarks --data $(DATA) --work runs/bench --peers $(PEERS)/bin/python $(PARTS)
	$(MAKE) results

results: install
	$(BIN)/python -m benchmarks.page
