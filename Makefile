PYTHON ?= python3
VENV := .venv
LOWEST := .venv-lowest
READY := $(VENV)/.installed
# DVC's stages take `python` from PATH.
ACTIVE := PATH="$$PWD/$(VENV)/bin:$$PATH"

.PHONY: repro record paper test test-lowest gpu lint docs venv

repro: $(READY)
	$(ACTIVE) dvc repro

record: repro
	$(ACTIVE) python -m paper.docs
	$(ACTIVE) python -m docs.api

paper: $(READY)
	$(ACTIVE) python -m paper $(ARGS)

# The tests start Python some hundred times, so it is compiled first. glibc is told to keep freed
# memory, since mapping it anew for each large tensor is slow on virtual machines.
test: export MALLOC_MMAP_THRESHOLD_ = 1000000000
test: export MALLOC_TRIM_THRESHOLD_ = 2000000000
test: $(READY)
	$(ACTIVE) python -m compileall -q rkm stages paper
	$(ACTIVE) OMP_NUM_THREADS=1 python -m pytest --numprocesses logical --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder

# A quick part of the tests, on the lowest versions that pyproject.toml allows the library.
test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest -k 'not packed' \
		tests/io tests/genrkm/test_stored_models.py tests/test_stored_files.py \
		tests/cli/test_commands.py tests/cli/test_users_files.py tests/cli/test_scan.py \
		tests/scan/test_backbone.py tests/machines/test_contract.py tests/repair \
		tests/review/test_store.py tests/review/test_reviewed_set.py tests/review/test_from_python.py \
		tests/cli/test_export.py tests/review/test_server.py

# It installs and downloads nothing: PYTHON needs rkm's own requirements, pytest and hypothesis.
# All three parts run even if one fails, and the file has them all.
gpu:
	mkdir -p build
	export HF_HUB_OFFLINE=1 PYTHONUNBUFFERED=1; $(ACTIVE) bash -o pipefail -c '(failed=0; \
		for part in "pytest -q -m gpu" "benchmarks.speed --gpu" benchmarks.gpu; do \
			$(PYTHON) -m $$part || failed=1; \
		done; exit $$failed) 2>&1 | tee build/gpu.txt'

lint: $(READY)
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) mypy
	$(ACTIVE) lint-imports --no-cache

# Any warning, such as a link to no heading, is an error.
docs: $(READY)
	$(ACTIVE) python -m sphinx --fail-on-warning --fresh-env --quiet docs build/site

venv: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("rkm needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --constraint constraints.txt --editable '.[pipeline,docs,dev]'
	touch $@

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[a-zA-Z_-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/>=/==/' | grep -v setuptools >$(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --constraint $(LOWEST)/floors.txt --editable '.[heic]' hypothesis pandas pycocotools pytest
	touch $@
