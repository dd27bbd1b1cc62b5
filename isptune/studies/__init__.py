"""Optimisers compared on noisy test functions, as in the supplement to Tseng and others (2019)."""

from isptune.studies.study import run_study

__all__ = ["run_study"]
