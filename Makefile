PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.installed
# DVC's stages take `python` from PATH.
ACTIVE := PATH="$$PWD/$(VENV)/bin:$$PATH"

.PHONY: repro record paper test lint venv

repro: $(READY)
	@$(ACTIVE) python -m stages.check >/dev/null # DVC alone would fail on an empty path, and not say why
	$(ACTIVE) dvc repro

record: repro
	$(ACTIVE) python -m paper.docs

paper: $(READY)
	$(ACTIVE) python -m paper $(ARGS)

test: $(READY)
	$(ACTIVE) OMP_NUM_THREADS=1 python -m pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy

venv: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rkm needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --constraint constraints.txt --editable '.[pipeline,dev]'
	touch $@
