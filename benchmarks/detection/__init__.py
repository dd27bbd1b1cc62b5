"""The protocol of docs/benchmarks/detection.md."""
