PYTHON ?= python3
# For a particular CPU or CUDA build, set TORCH_INDEX to the index that pytorch.org lists for it.
TORCH ?= torch==2.13.0
TORCH_INDEX ?=
BIN := .venv/bin

LABEL_TORCH ?= torch==2.14.1 torchvision==0.29.1

.PHONY: install install-label demo test test-label lint gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)" $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	$(BIN)/python -m pip install --quiet --editable ".[dev,dicom-seg,registration]"
	touch $@

# MONAI Label needs an older pydicom than DICOM SEG does, and a torchvision that fits its torch.
install-label: .venv-label/installed

.venv-label/installed: pyproject.toml
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/python -m pip install --quiet $(LABEL_TORCH) $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	.venv-label/bin/python -m pip install --quiet --editable ".[label]" pytest hypothesis
	touch $@

demo: install
	$(BIN)/susan demo demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/label

test-label: install-label
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv-label/bin/python -m pytest tests/label

# This installs nothing, since a machine with a GPU often has no network. Without .venv it takes PYTHON as it is.
gpu-check:
	PYTHONPATH="$(CURDIR)/bundle" $(or $(wildcard $(BIN)/python),$(PYTHON)) scripts/gpu_check.py build
