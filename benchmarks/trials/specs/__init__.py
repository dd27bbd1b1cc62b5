"""Trials until a tight spec is met. See docs/benchmarks/spec-trials.md."""
