"""Accuracy on the public data sets. See docs/benchmarks.md."""
