PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test lint types docs

run: .venv/run.stamp
	dvc repro

test: .venv/test.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 pytest -n auto --maxprocesses 4 --dist loadgroup -q

lint: .venv/test.stamp
	ruff check .
	ruff format --check .
	$(MAKE) -j types types-win32 types-darwin
	lint-imports --no-cache

types:
	mypy

# These look for calls that the platform's standard library lacks, so they skip torch, Prefect and the like.
types-%:
	mypy --platform $* --cache-dir .mypy_cache/$* --follow-imports skip --no-warn-unused-ignores

docs: .venv/test.stamp
	python docs/reference/generate.py
	python -m mkdocs build

.venv/bin/uv:
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet uv

# uv unpacks and compiles on every core, and takes under half of pip's time.
INSTALL = .venv/bin/uv pip install --quiet --python .venv --compile-bytecode

.venv/run.stamp: pyproject.toml | .venv/bin/uv
	$(INSTALL) -e ".[bm3d]"
	.venv/bin/python -m compileall -q isptune stages flows
	touch $@

.venv/test.stamp: pyproject.toml | .venv/bin/uv
	$(INSTALL) -e ".[bm3d,detection,dask,s3,benchmarks,dev]"
	.venv/bin/python -m compileall -q isptune stages flows
	touch $@ .venv/run.stamp
