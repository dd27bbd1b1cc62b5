PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test lint

run: .venv/run.stamp
	dvc repro

test: .venv/test.stamp
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 pytest -n auto --maxprocesses 4 --dist loadgroup -q

lint: .venv/test.stamp
	ruff check .
	ruff format --check .
	mypy
	mypy --platform win32 --cache-dir .mypy_cache/win32
	mypy --platform darwin --cache-dir .mypy_cache/darwin
	lint-imports --no-cache

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet -e ".[bm3d]"
	.venv/bin/python -m compileall -q isptune stages flows
	touch $@

.venv/test.stamp: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --quiet -e ".[bm3d,detection,dask,s3,benchmarks,dev]"
	.venv/bin/python -m compileall -q isptune stages flows
	touch $@ .venv/run.stamp
