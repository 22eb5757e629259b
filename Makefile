PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test install

run: install
	$(BIN)/zslbench run --method lzsl --protocol lifelong-gzsl
	$(BIN)/zslbench leaderboard

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,extract]'
	touch $@
