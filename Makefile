PYTHON ?= python3
BIN := .venv/bin
# timm and torchvision are kept off the import path: a torchvision for CUDA breaks transformers beside a CPU-only torch.
TIMM := .venv/timm

.PHONY: run test install

run: install
	$(BIN)/zslbench run --method lzsl --protocol lifelong-gzsl
	$(BIN)/zslbench leaderboard

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
	OMP_NUM_THREADS=1 PYTHONPATH=$(TIMM) $(BIN)/pytest tests/test_timm.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
ifeq ($(TORCH),cpu)
	$(BIN)/pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch
else
	@echo "On Linux, PyPI's torch brings several GB of CUDA packages. 'make run TORCH=cpu' installs it without them."
endif
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev,encoders]'
	$(BIN)/pip install --constraint constraints.txt --no-deps --upgrade --target $(TIMM) timm torchvision
	touch $@
